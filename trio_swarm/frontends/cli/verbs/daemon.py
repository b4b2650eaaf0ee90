"""`daemon`, and the verbs for people who speak to the socket: `call`, `socket` and `schema`."""

import json
import os
import sys

from trio_swarm.client import autostart, handover
from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import host_choice, output
from trio_swarm.frontends.cli.parsing import Args, Verbs, read_prompt
from trio_swarm.frontends.cli.verbs import service
from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.places import Places


def add_verbs(verbs: Verbs) -> None:
    daemon = Verbs(verbs.add("daemon", None, "start, stop or inspect the daemon", "daemon status"))
    parser = daemon.add("run", run, "run it in the foreground", "daemon run --no-restore")
    parser.add_argument("--no-restore", action="store_true", help="adopt engines, launch none")
    daemon.add("start", start, "start it, if it is not running", "daemon start")
    parser = daemon.add("stop", stop, "stop it, leaving engines running", "daemon stop --agents")
    parser.add_argument("--agents", action="store_true", help="end them too, as a shutdown would")
    daemon.add("restart", restart, "replace it, as after an upgrade", "daemon restart")
    daemon.add("status", status, "say whether it runs, and what is wrong", "daemon status")

    parser = verbs.add(
        "call", call, "call a JSON-RPC method", """call agent.get '{"agent":"login"}'"""
    )
    parser.add_argument("method", metavar="METHOD", help="`swarm schema` lists them")
    parser.add_argument("params", metavar="JSON", nargs="?", help="an object, or -")
    parser.set_defaults(last_word="params")
    verbs.add("socket", socket, "print the socket's path, starting the daemon", "socket")
    verbs.add("schema", schema, "print the protocol as an OpenRPC document", "schema")


def run(args: Args) -> None:
    command, env = autostart.daemon_command(Places.find(), *["--no-restore"] * args.no_restore)
    os.execve(command[0], command, env)


def start(args: Args) -> None:
    host_choice.upgrade_daemon()
    service.start_if_installed(replace=False)
    _reach_and_report(args)


def _reach_and_report(args: Args) -> None:
    with BlockingClient() as client:
        info = client.call_until_answered("daemon.info")
    if args.json:
        output.print_json(info)
    else:
        output.say(f"The daemon is running, pid {info['pid']}.")


def stop(args: Args) -> None:
    places = Places.find()
    silent = handover.lock_holder(places)
    try:
        agents = _stop(agents=args.agents)
    except SwarmError as error:
        if error.code != Code.DAEMON_NOT_ANSWERING:
            raise
        with handover.clients_held_back(places):
            if handover.lock_holder(places) == silent and handover.daemon_process(places):
                files.remove(places.socket)  # First, or followers would take the end for a crash.
            _kill(places, silent)
        agents = _stop(agents=args.agents) or []
    engines = sum(agent["pid"] is not None for agent in agents or ())
    if args.json:
        output.print_json({})
    elif agents is None:
        output.say("The daemon is not running.")
    elif engines and args.agents:
        output.say(f"Stopped the daemon and {wording.counted(engines, 'engine')}.")
    elif engines:
        output.say(f"Stopped the daemon, leaving {wording.counted(engines, 'engine')} running.")
    else:
        output.say("Stopped the daemon.")


def restart(args: Args) -> None:
    places = Places.find()
    silent = handover.lock_holder(places)
    try:
        with BlockingClient() as client:
            handover.check_settings(client, "Not restarted.")
    except SwarmError as error:
        if error.code != Code.DAEMON_NOT_ANSWERING:
            raise
        _replace_by_force(places, silent)
    else:
        if not service.start_if_installed(replace=True):
            _stop(restart=True)
    _reach_and_report(args)


def _replace_by_force(places: Places, pid: int | None) -> None:
    try:
        handover.try_successor(places)
    except SwarmError as error:
        raise SwarmError(error.code, f"Not restarted. {error}") from None
    with handover.clients_held_back(places):
        if _kill(places, pid) and not service.start_by_manager(places):
            autostart.start_in_turn(places).close()


def _kill(places: Places, pid: int | None) -> bool:
    """Kill the daemon that did not answer. Returns False if another command has replaced it."""
    if handover.lock_holder(places) != pid:
        return False
    handover.kill_daemon(places)
    output.hint("The daemon did not answer, so it was killed.", output.YELLOW)
    return True


def _stop(*, agents: bool = False, restart: bool = False) -> list[Json] | None:
    """Returns the agents as they were, or None if no daemon was running."""
    try:
        client = BlockingClient(start=False)
    except SwarmError as error:
        if error.code != Code.DAEMON_NOT_RUNNING:
            raise
        if not (agents and os.path.isdir(Places.find().agents)):
            return None
        # Engines may have outlived it, and only a daemon can end them. This one launches none.
        autostart.connect(Places.find(), True, "--no-restore").close()
        client = BlockingClient(start=False)
    with client:
        pid = client.call("daemon.info")["pid"]
        before: list[Json] = client.call("agent.list")["agents"]
        try:
            client.call("daemon.stop", agents=agents, restart=restart)
        except SwarmError as error:
            if error.code != Code.CONNECTION_LOST:
                raise
    autostart.wait_for_exit(client.places, pid)
    return before


def status(args: Args) -> None:
    with BlockingClient(start=False) as client:
        agents = client.call("agent.list")["agents"]
        info = client.call("daemon.info")
    if args.json:
        return output.print_json(info)
    states = [agent["state"] for agent in agents]
    restore = info["restore"]
    counts = [f"{len(restore[kind])} {kind}" for kind in ("restored", "skipped", "failed")]
    output.say(f"trio-swarm {info['version']} is running on {info['host']}, pid {info['pid']}.")
    output.say(f"socket   {info['socket']}\nlog      {info['log']}")
    by_state = ", ".join(f"{states.count(state)} {state}" for state in dict.fromkeys(states))
    output.say(f"agents   {by_state or 'none'}")
    output.say(f"restore  {', '.join(counts)}{'' if restore['done'] else ', still going on'}")
    for entry in restore["skipped"] + restore["failed"]:
        output.say(wording.indented(f"{entry['agent']}: {entry['reason']['detail']}", " " * 9))
    for problem in info["problems"]:
        output.say(f"problem  {wording.problem(problem)}", output.YELLOW)
    return None


def call(args: Args) -> None:
    try:
        params = {} if args.params is None else json.loads(read_prompt(args.params))
        json.dumps(params, allow_nan=False)
    except (ValueError, RecursionError) as error:
        args.parser.error(f"JSON is not valid: {error}")
    if not isinstance(params, dict):
        args.parser.error("JSON must be an object of parameters")
    with BlockingClient() as client:
        indent = 2 if sys.stdout.isatty() and not args.json else None
        output.print_json(client.call(args.method, **params), indent)
        while args.method == "events.subscribe":
            sys.stdout.flush()
            while (event := client.next_event(output.READER_SECONDS)) is None:
                output.check_for_reader()
            output.print_json(event)


def socket(args: Args) -> None:
    with BlockingClient() as client:
        if args.json:
            output.print_json({"socket": client.places.socket})
        else:
            print(client.places.socket)


def schema(args: Args) -> None:
    from trio_swarm.protocol.schema import openrpc  # It needs msgspec, and no daemon.

    output.print_json(openrpc(), None if args.json else 2)
