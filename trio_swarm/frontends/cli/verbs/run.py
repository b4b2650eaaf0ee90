"""`run`, `term` and `send`."""

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import images, output, starting, task_flags
from trio_swarm.frontends.cli.following import follow
from trio_swarm.frontends.cli.parsing import (
    Args,
    Verbs,
    add_images,
    add_no_background,
    read_prompt,
)
from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.errors import Code, SwarmError

_EXAMPLES = """run "Fix the login test"
  swarm run -d -n login --check 'make test' --land merge "Fix the login test"
  swarm run -e claude "Update the manual" -- --add-dir ../docs"""


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add(
        "run",
        run,
        "start an agent on a task, and follow it",
        _EXAMPLES,
    )
    parser.usage = "%(prog)s [FLAGS] [PROMPT] [-- ARGUMENTS FOR THE ENGINE]"
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", help="the task, or - to read it")
    parser.add_argument("-d", "--detach", action="store_true", help="print its name and return")
    parser.add_argument("-n", "--name", help="default: made from the task")
    task_flags.add(parser)
    add_no_background(parser)
    parser.set_defaults(agent_fields=["name", "from"])

    parser = verbs.add("term", run, "start a shell that comes back after a reboot", "term -n build")
    parser.add_argument("-d", "--detach", action="store_true", help="print its name and return")
    parser.add_argument("-n", "--name", help="default: shell")
    parser.add_argument("-C", "--cwd", metavar="DIR", help="the folder to start in")
    parser.add_argument("--scope", help="a label that narrows listings")
    parser.set_defaults(engine=["shell"], terminal=True, prompt=None, image=[])
    parser.set_defaults(agent_fields=["name"])

    parser = verbs.add_for_agent(
        "send",
        send,
        "queue a prompt for an agent, or steer it",
        'send --wait login "Now add a test"',
    )
    parser.add_argument("prompt", metavar="PROMPT", help="the text, or - to read it")
    when = parser.add_mutually_exclusive_group()
    for name, meaning in (("now", "into the running turn"), ("next", "ahead of the queue")):
        when.add_argument(f"--{name}", action="store_const", const=name, dest="when", help=meaning)
    parser.add_argument("--if-done", action="store_true", help="only if the turn before it is done")
    add_images(parser)
    parser.add_argument("--wait", action="store_true", help="follow the turn to its end")
    add_no_background(parser)
    parser.add_argument("--shell", action="store_true", help="for the shell that an engine left")


def run(args: Args) -> int:
    if args.prompt is None and args.engine_args and not args.engine_args[0].startswith("-"):
        args.parser.error("what follows -- goes to the engine: put the prompt before it")
    params = task_flags.parameters(args) | {"name": args.name, "args": args.engine_args}
    if "base" in params and not params.setdefault("worktree", True):
        args.parser.error("--base needs a worktree")
    if (has_attempts := len(args.engine or ()) > 1) and args.prompt is None:
        args.parser.error("several engines need a prompt to make their attempts at")
    params["prompt"] = args.prompt and read_prompt(args.prompt)
    with BlockingClient() as client:
        for problem in client.call_until_answered("daemon.info")["problems"]:
            if problem["code"] == Code.INVALID_SETTINGS:
                output.hint(f"warning: {problem['detail']}", output.YELLOW)
        if has_attempts:
            from trio_swarm.frontends.cli import attempts  # Most runs need not pay for it.

            return attempts.run(client, params, args)
        agent = _spawn(client, params, args.cwd or ".")
        return starting.show(client, agent, args)


def send(args: Args) -> int:
    if args.when == "now" and args.if_done:
        args.parser.error("--now goes into the running turn, and --if-done waits for its end")
    params = {"agent": args.agent, "prompt": read_prompt(args.prompt), "shell": args.shell}
    params |= {name: given for name in ("when", "if_done") if (given := getattr(args, name))}
    params |= images.as_parameter(args.image or ())
    with BlockingClient() as client:
        turn = starting.submit(client, "agent.send", params)
        agent = client.call_until_answered("agent.get", agent=turn["agent"])
        if agent["state"] == "held":
            output.hint(f"{agent['name']} is held: {agent['reason']['detail']}", output.YELLOW)
        warnings = turn.get("warnings", ())
        for warning in warnings if args.wait or args.json or not args.when else ():
            output.hint(warning, output.YELLOW)
        if args.wait:
            return follow(client, agent, turn["id"], turn["first_seq"] - 1, args, warnings)
    if args.json:
        output.print_json(turn)
    elif args.if_done and turn["status"] == "cancelled":
        output.say(wording.outcome(turn["id"], turn, turn["ended_at"]))
    elif args.when == "now":
        output.say(wording.steering(turn, agent))
    elif args.when:
        output.say(wording.placing(turn, agent["name"]))
    else:
        output.say(f"Queued {turn['id']} for {agent['name']}.")
    return output.CUT_SHORT if args.if_done and turn["status"] == "cancelled" else output.DONE


def _spawn(client: BlockingClient, params: Json, path: str) -> Json:
    login = client.route.login
    params = params | {"env": login.env, "umask": login.umask}
    if client.route.host is None:
        return starting.submit(
            client, "agent.spawn", params | {"cwd": task_flags.folder(client.route, path)}
        )
    try:
        return starting.submit(client, "agent.spawn", params | {"cwd": path})
    except SwarmError as error:
        if error.code != Code.CWD_NOT_FOUND or wording.folder(path) == path:
            raise
    # It began with ~ until this machine's shell saw it.
    return starting.submit(client, "agent.spawn", params | {"cwd": wording.folder(path)})
