"""The flags that describe a task: those of `run`, of a job's new agents, and a backlog's keys."""

import os
from argparse import ArgumentParser, BooleanOptionalAction

from trio_swarm.client.blocking import Json
from trio_swarm.client.route import Route
from trio_swarm.frontends.cli import images, parsing
from trio_swarm.frontends.cli.parsing import Args
from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.errors import Code, SwarmError

_AS_GIVEN = (
    *("model", "provider", "profile", "scope", "conversation", "permissions", "threading"),
    *("worktree", "base", "from", "allow", "deny", "sandbox", "fallback"),
)


def add(parser: ArgumentParser, *, for_job: bool = False) -> None:
    several = "" if for_job else "; several, such as claude,codex, each make an attempt"
    parser.add_argument(
        "-e",
        "--engine",
        action="extend",
        type=parsing.words_in,
        help=f"default: the first coding engine installed{several}",
    )
    parser.add_argument(
        "-C",
        "--cwd",
        metavar="DIR",
        help="the folder to work in; default: this one, or a host's home",
    )
    parser.add_argument("-m", "--model", help="default: the engine's")
    parser.add_argument("--provider", help="who serves the model, in the engine's words")
    parser.add_argument("--profile", help="an account or gateway from the settings")
    parser.add_argument("--scope", help="a label that narrows listings")
    parser.add_argument("--permissions", choices=parsing.PERMISSIONS, help="what needs no approval")
    parser.add_argument(
        "-t", "--terminal", action="store_true", help="in its own interface, in tmux"
    )
    parser.add_argument(
        "--threading",
        choices=("single", "multi"),
        help="one conversation (default), or a fresh one for each turn",
    )
    parsing.add_images(parser)
    parsing.add_rules(parser)
    parser.add_argument(
        "--sandbox", action=BooleanOptionalAction, help="confined to its folder, and never asking"
    )
    parsing.add_limits(parser)
    parsing.add_fallbacks(parser)
    parsing.add_goal(parser, with_timeout=not for_job)
    parser.add_argument(
        "-w", "--worktree", action=BooleanOptionalAction, help="on a git branch of its own"
    )
    parser.add_argument("--base", metavar="REF", help="in a worktree that starts there")
    parser.add_argument("--from", metavar="AGENT", help="in a worktree with that one's latest work")
    if not for_job:
        parser.add_argument("--conversation", metavar="ID", help="take over one begun elsewhere")
        parsing.add_waiting(parser)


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
