"""`merge`, `pr` and `retry`."""

import threading
from collections import Counter

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.route import aimed
from trio_swarm.frontends.cli import following, output
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.cli.several import for_each, in_scope, is_list
from trio_swarm.frontends.cli.verbs import worktree
from trio_swarm.frontends.shared import goals
from trio_swarm.protocol.errors import Code, SwarmError

_QUIET_SECONDS = 5


def add_verbs(verbs: Verbs) -> None:
    summary, example = "merge agents' work into their base", "merge --check 'make test' login"
    parser = verbs.add_for_agent("merge", merge, summary, example, several=True)
    parser.add_argument("--squash", action="store_true", help="as one commit")
    parser.add_argument(
        "--check",
        metavar="CMD",
        help="only if this passes on the merged result; default: the settings' or the goal's check",
    )
    parser.add_argument("--into", metavar="BRANCH", help="default: the branch it began on")
    parser.add_argument(
        "-m", "--message", help="for new commits; default: a subject made from the prompt"
    )
    parser.add_argument(
        "--force", action="store_true", help="even if its last turn or its goal did not end well"
    )
    parser.add_argument(
        "--resolve", action="store_true", help="have the agent mend a conflict or a failed check"
    )
    parser.add_argument(
        "-d", "--detach", action="store_true", help="as --resolve, but queue it and return"
    )

    summary = "push an agent's work, and open a pull request with gh"
    parser = verbs.add_for_agent("pr", pr, summary, "pr --draft login")
    parser.add_argument("--draft", action="store_true", help="as a draft")
    parser.add_argument("--title", help="default: made from the agent's commit or its task")
    parser.add_argument("--force", action="store_true", help="even if its last turn is not done")

    verbs.add_for_agent("retry", retry, "try a goal that failed again", "retry login")


def merge(args: Args) -> int:
    landed: list[str] = []

    def act(client: BlockingClient, agent: Json) -> tuple[Json, str]:
        name, merged = agent["name"], _ask(client, agent, args)
        if args.detach and merged.get("queued"):
            cure = aimed(f"`swarm wait {name}` gets the outcome.")
            return merged, f"Queued {name} for merging into {merged['into']}. {cure}"
        merged = _follow(client, agent, merged, args) if merged.get("queued") else merged
        if merged["commit"]:
            landed.append(name)
        return merged, worktree.outcome(name, merged)

    words, left_out = _fit_to_merge(args) if args.scope else (args.agents, False)
    try:
        status = for_each(args, words, act, as_list=is_list(args)) | (1 if left_out else 0)
    except KeyboardInterrupt:
        return output.DETACHED
    if landed and not args.json:
        which = "its worktree" if len(landed) == 1 else "their worktrees"
        output.hint(f"`swarm archive {' '.join(landed)}` frees {which}, and keeps what was said.")
    return status


def _fit_to_merge(args: Args) -> tuple[list[str], bool]:
    """Choose those of a scope that need no word from a person, and say if any that do are left."""
    agents = in_scope(args)
    tasks = Counter(it.get("attempt_at") for it in agents if not _has_fallen_short(it))
    if any(tasks):  # An attempt that has been merged may have been archived since.
        archived = (it for it in in_scope(args, with_archived=True) if it["archived"])
        tasks.update(it["attempt_at"] for it in archived if _has_landed(it))
    chosen, has_left_out = [], False
    for agent in agents:
        name, task = agent["name"], agent.get("attempt_at")
        if task and (tasks[task] > 1 or _has_fallen_short(agent)):
            why = f"it is one of several attempts at {task}"
        elif (agent.get("goal") or {}).get("url"):
            why = "it has a pull request"
        elif _has_fallen_short(agent) and not args.force:
            why = f"its goal is {agent['goal']['stage']}"
        else:
            chosen += [agent["id"]] if agent["branch"] else []
            continue
        has_left_out |= not (task and tasks[task] and _has_fallen_short(agent))
        output.hint(f"Left out {name}, since {why}. `swarm merge {name}` merges it.", output.YELLOW)
    return chosen, has_left_out


def _has_landed(agent: Json) -> bool:
    return agent["goal"] is not None and agent["goal"]["stage"] == "landed"


def _has_fallen_short(agent: Json) -> bool:
    goal = agent.get("goal")
    return goal is not None and goal["outcome"] not in (None, "done")


def _ask(client: BlockingClient, agent: Json, args: Args) -> Json:
    params = {name: getattr(args, name) for name in ("squash", "check", "into", "message")}
    # A host's daemon may be too old to know these words.
    params |= {"force": True} if args.force else {}
    params |= {"detach": True} if args.detach or args.resolve else {}
    name = agent["name"]
    unsure = f"`swarm diff {name}` shows what is still unmerged. Merging again is safe."
    if args.check and agent.get("branch") and not (args.json or "detach" in params):
        output.hint(f"Merging {name}, if this passes on the result: {args.check}")
    # Only the daemon knows whether there is a check, which may take an hour.
    slow = f"Still merging. If there is a check, `swarm logs -f {name}` shows its output."
    reminder = threading.Timer(_QUIET_SECONDS, output.hint, [slow])
    try:
        if not args.json:
            reminder.start()
        env = client.route.login.env
        return dict(client.call("agent.merge", agent=agent["word"], env=env, **params))
    except KeyboardInterrupt:
        output.hint(f"\nCalled off, unless it was already landing. {unsure}")
        raise
    except SwarmError as error:
        if error.code != Code.CONNECTION_LOST:
            raise
        raise SwarmError(error.code, f"{error} {unsure}") from None
    finally:
        reminder.cancel()


def _follow(client: BlockingClient, before: Json, queued: Json, args: Args) -> Json:
    agent = following.follow_goal(client, before, args)
    if (goal := agent["goal"]) is None or goal["stage"] != "landed":
        why = goal and goal["reason"]
        raise SwarmError(
            why["code"] if why else Code.AGENT_BUSY, f"{agent['name']} was not merged."
        )
    counts = {name: agent["work"][name] for name in ("files_changed", "insertions", "deletions")}
    return queued | counts | {"commit": goal["commit"], "queued": False}


def pr(args: Args) -> None:
    with BlockingClient() as client:
        params = {name: getattr(args, name) for name in ("agent", "draft", "title", "force")}
        agent = client.call_until_answered("agent.pr", **params)
    if args.json:
        return output.print_json(agent)
    output.say(agent["goal"]["url"])
    if goals.is_open(agent):
        output.hint(
            f"Its checks are being followed. `swarm wait {agent['name']}` gets the outcome."
        )
    return None


def retry(args: Args) -> None:
    with BlockingClient() as client:
        agent = client.call("agent.retry", agent=args.agent)
    if args.json:
        return output.print_json(agent)
    output.say(f"{agent['name']} is {goals.stage(agent)}.")
    return output.hint(f"`swarm wait {agent['name']}` gets the outcome.")
