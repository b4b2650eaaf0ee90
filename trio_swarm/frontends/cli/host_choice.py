"""Which machine a command is for. It is settled ahead of the verb, whose clients then go there."""

import os
import time

from trio_swarm.client.hosts import LOCAL
from trio_swarm.client.route import defaults
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import builds, files
from trio_swarm.system.places import Places

# These look at their own machine's files, programs or processes, so the host's swarm runs them.
_SPEAK_ON_STDIO = ("acp", "mcp", "bridge")
_RUN_THERE = ("daemon", "service", "socket", "schema", "doctor", "relay", *_SPEAK_ON_STDIO)
# These need no daemon, or decide for themselves when to replace an older one.
_LEAVE_THE_DAEMON = ("schema", "completion", "host", "service", "daemon", "bridge", "pool")
# What a verb acts on. Where it takes both, that is the job.
_EXISTING = ("job", "agent")
_REFUSED = {
    "host": "hosts are named on this machine",
    "pool": "the pool is reached through its server",
    "daemon run": "it would end with the link: use `daemon start` or `service install`",
}


def perform(args: Args, words: list[str]) -> int:
    host, verb = settle(args), args.parser.prog.split()[1]
    defaults.host, defaults.report = host, lambda text: output.hint(text, output.YELLOW)
    defaults.may_prompt = _has_person()
    defaults.deadline = None
    if verb == "wait" and args.timeout is not None:
        defaults.deadline = time.monotonic() + args.timeout
    if host is None or verb not in _RUN_THERE:
        return _act(args, may_upgrade=host is None and verb not in _LEAVE_THE_DAEMON)
    from trio_swarm.frontends.cli import remote_command

    is_server, is_json = verb in _SPEAK_ON_STDIO, args.json or verb == "schema"
    return remote_command.run(host, without_host(words), is_server=is_server, is_json=is_json)


def _act(args: Args, *, may_upgrade: bool) -> int:
    try:
        if may_upgrade:
            upgrade_daemon()
        return args.act(args) or 0
    except SwarmError as error:
        is_late = defaults.deadline is not None and time.monotonic() >= defaults.deadline
        if error.code != Code.DAEMON_NOT_ANSWERING or not is_late:
            raise
        output.complain(f"Timed out. {error}")
        return output.TIMED_OUT


def upgrade_daemon() -> None:
    """Restart this machine's daemon if it is older than this command."""
    places = Places.find()
    if (running := builds.recorded(places)) and not builds.installed().supersedes(running):
        return
    try:
        if not files.is_locked(places.daemon_lock):
            return
    except OSError:
        return  # The verb runs into the same, and explains it.
    from trio_swarm.frontends.cli import upgrading

    upgrading.replace_older_daemon(places)


def without_host(words: list[str]) -> list[str]:
    kept, rest = [], iter(words)
    for word in rest:
        if word == "--":
            kept += [word, *rest]
        elif word == "--host":
            next(rest, None)
        elif not word.startswith("--host="):
            kept.append(word)
    return kept


def split(word: str) -> tuple[str | None, str]:
    """The host that a word names, if any, and the agent. No agent's name has a colon."""
    host, colon, agent = word.partition(":")
    return (host, agent) if host and colon else (None, word)


def by_host(words: list[str]) -> dict[str | None, list[str]]:
    """For a verb that takes several agents. None is the host of the whole command."""
    groups: dict[str | None, list[str]] = {}
    for host, agent in map(split, words):
        groups.setdefault(None if host == LOCAL else host, []).append(agent)
    return groups


def full_name(host: str | None, name: str) -> str:
    """What means this agent in any later command."""
    return name if host in (None, LOCAL) else f"{host}:{name}"


def settle(args: Args) -> str | None:
    """The command's host. It is taken off the agents' names, unless they are on several."""
    fields = [name for name in (*_EXISTING, *getattr(args, "agent_fields", ())) if name in args]
    if "" in (*map(vars(args).get, _EXISTING), *(args.agents if _names_several(args) else ())):
        args.parser.error("a name is empty")
    if _names_several(args) and bool(args.agents) == bool(args.scope):
        args.parser.error("give either AGENT or --scope")
    single = {name: split(word) for name in fields if (word := getattr(args, name))}
    several = [split(word) for word in args.agents] if _names_several(args) else []
    named = set()
    for host, name in (*single.values(), *several):
        if host and (not name or ":" in name):
            args.parser.error(f"{host + ':' + name!r} is not HOST:NAME, such as {host}:login")
        named |= {host} if host else set()
    # A bare name is this machine's: `set a -n box:b` must not rename the `a` on box.
    subject = next((single[name] for name in _EXISTING if name in single), None)
    if subject and not (subject[0] or args.host):
        named.add(LOCAL)
    if args.host == "":
        args.parser.error("--host needs a name")
    if getattr(args, "all_hosts", False) and args.host:
        args.parser.error("give --host or --all-hosts, not both")
    if len(chosen := named | {args.host} - {None}) > 1 and (args.host or not several):
        args.parser.error(f"this names more than one host: {', '.join(sorted(chosen))}")
    if not args.host and len({host or LOCAL for host, _ in several}) > 1:
        return None
    vars(args).update({name: agent for name, (_, agent) in single.items()})
    if several:
        args.agents = [agent for _, agent in several]
    host, verb = next(iter(chosen - {LOCAL}), None), args.parser.prog.split()[1:]
    if host and (why := _REFUSED.get(verb[0]) or _REFUSED.get(" ".join(verb))):
        args.parser.error(f"--host cannot be used here, since {why}")
    return host


def _names_several(args: Args) -> bool:
    return isinstance(getattr(args, "agents", None), list)  # To `daemon stop` it is a flag.


def _has_person() -> bool:
    """Standard input may well be a prompt from a pipe. ssh asks on the terminal itself."""
    try:
        return os.tcgetpgrp(2) == os.getpgrp()
    except OSError:
        return False
