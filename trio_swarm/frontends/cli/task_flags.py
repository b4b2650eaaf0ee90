"""The flags that describe a task: those of `run`, of a job's new agents, and a backlog's keys."""

import os
from argparse import ArgumentParser, BooleanOptionalAction

from trio_swarm.client.blocking import Json
from trio_swarm.client.route import Route
from trio_swarm.frontends.cli import images, parsing
from trio_swarm.frontends.cli.parsing import Args, Flags
from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.errors import Code, SwarmError

_AS_GIVEN = (
    *("model", "provider", "profile", "scope", "conversation", "permissions", "threading"),
    *("worktree", "base", "from", "allow", "deny", "sandbox", "fallback"),
)


def add(parser: ArgumentParser, *, for_job: bool = False, has_attempts: bool = True) -> None:
    _add_engine(parser.add_argument_group("who does it"), has_attempts and not for_job)
    _add_place(parser.add_argument_group("where it works"))
    parsing.add_goal(parser, with_timeout=not for_job)
    _add_permissions(parser.add_argument_group("what it may do"))
    limits = parser.add_argument_group("limits")
    parsing.add_limits(limits)
    parsing.add_fallbacks(limits)
    if not for_job:
        parsing.add_waiting(parser.add_argument_group("when it starts"))
    _add_conversation(parser.add_argument_group("its conversation"), for_job)
    parser.add_argument("--scope", help="a label, by which `ls` and others pick agents")


def _add_engine(flags: Flags, has_attempts: bool) -> None:
    several = "; several, such as claude,codex, each make an attempt" if has_attempts else ""
    flags.add_argument(
        "-e",
        "--engine",
        action="extend",
        type=parsing.words_in,
        help=f"default: the first coding engine installed{several}",
    )
    flags.add_argument("-m", "--model", help="default: the engine's")
    flags.add_argument("--provider", help="who serves the model, in the engine's words")
    flags.add_argument("--profile", help="an account or gateway from the settings")
    flags.add_argument(
        "-t", "--terminal", action="store_true", help="run the engine's own interface, in tmux"
    )


def _add_place(flags: Flags) -> None:
    flags.add_argument(
        "-C",
        "--cwd",
        metavar="DIR",
        help="the folder to work in; default: this one, or a host's home",
    )
    flags.add_argument(
        "-w", "--worktree", action=BooleanOptionalAction, help="in a git worktree of its own"
    )
    flags.add_argument("--base", metavar="REF", help="in a worktree that starts at REF")
    flags.add_argument("--from", metavar="AGENT", help="in a worktree with AGENT's latest work")


def _add_permissions(flags: Flags) -> None:
    flags.add_argument(
        "--permissions",
        choices=parsing.PERMISSIONS,
        help="ask before commands and edits, only before commands, or never",
    )
    parsing.add_rules(flags)
    flags.add_argument(
        "--sandbox", action=BooleanOptionalAction, help="confine it to its folder, and never ask"
    )


def _add_conversation(flags: Flags, for_job: bool) -> None:
    parsing.add_images(flags)
    flags.add_argument(
        "--threading",
        choices=("single", "multi"),
        help="one conversation (default), or a fresh one for each turn",
    )
    if not for_job:
        flags.add_argument("--conversation", metavar="ID", help="take over one begun elsewhere")


def parameters(args: Args) -> Json:
    """Those of `agent.spawn`, without any that were not given, which a host may be too old for."""
    params = {name: value for name in _AS_GIVEN if (value := getattr(args, name, None)) is not None}
    params |= {"engine": ",".join(args.engine)} if args.engine else {}
    params |= {"terminal": True} if args.terminal else {}
    params |= parsing.limits_given(args) | parsing.goal_given(args) | parsing.waiting_given(args)
    return params | images.as_parameter(args.image or ())


def folder(route: Route, path: str | None) -> str:
    """Return the whole path of a `--cwd`, on the machine that the command is for."""
    if route.host is not None:
        return route.from_home(wording.folder(path or "."))  # This machine's shell may have seen ~.
    try:
        found = os.path.realpath(path or ".")
        found.encode()
    except FileNotFoundError:
        raise SwarmError(Code.CWD_NOT_FOUND, "The current folder has been deleted.") from None
    except UnicodeEncodeError:
        unusable = f"The path {found!a} is not valid UTF-8. Rename the folder."
        raise SwarmError(Code.CWD_NOT_FOUND, unusable) from None
    return found
