"""The list of verbs, and the way from a command line to an exit status."""

import argparse
import importlib
import io
import os
import sys

from trio_swarm import __version__
from trio_swarm.frontends.cli import host_choice, output
from trio_swarm.frontends.cli.parsing import ON_HOST, Parser, Verbs
from trio_swarm.protocol.errors import SwarmError

# The modules in `verbs/`, and what each declares. A command imports only the one that it needs.
MODULES = {
    "top": "top",
    "run": "run term send",
    "apply": "apply",
    "listing": "ls show turns threads",
    "queue": "queue",
    "logs": "logs",
    "attach": "attach",
    "wait": "wait",
    "requests": "approve deny answer",
    "control": "cancel stop resume set",
    "worktree": "path diff",
    "merge": "merge pr retry",
    "undo": "undo",
    "fork": "fork",
    "clearing": "archive rm prune",
    "job": "job",
    "relay": "relay",
    "digest": "digest",
    "search": "search",
    "web": "web",
    "acp": "acp",
    "mcp": "mcp",
    "daemon": "daemon call socket schema",
    "service": "service",
    "doctor": "doctor",
    "host": "host",
    "pool": "pool",
    "bridge": "bridge",
    "completion": "completion",
}
# The help lists the verbs by what a person is doing.
GROUPS = {
    "start here": "run ls logs approve send",
    "watch": "top show wait attach digest search turns threads",
    "answer and steer": "deny answer queue cancel stop resume set",
    "review and land": "diff merge pr retry undo fork path",
    "start more": "apply job term",
    "clear away": "archive rm prune",
    "from elsewhere": "web relay host pool",
    "set up": "doctor service daemon completion",
    "for programs": "acp mcp call socket schema bridge",
}
_EPILOG = """\
A bare `swarm` opens the dashboard, and `swarm VERB --help` explains a verb.
AGENT is a name, an id, or a unique prefix of either; HOST:AGENT is one on
another machine. PROMPT may be - for standard input.

exit status: 0 done, 1 failed or any error, 2 wrong usage, 3 needs a person,
             4 cancelled or interrupted, 124 timed out, 130 detached with Ctrl-C

example:
  swarm run "Fix the failing test"
"""


def build_parser(verb: str = "") -> Parser:
    """With every verb, unless it is given one that there is."""
    parser = Parser(
        prog="swarm",
        description="Keep coding agents working while you are away.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="version", version=f"trio-swarm {__version__}")
    parser.add_argument("--json", action="store_true", help="print results as JSON")
    parser.add_argument("--host", metavar="NAME", help=ON_HOST)
    verbs = Verbs(parser, GROUPS)
    for module in [name for name, its in MODULES.items() if verb in its.split()] or MODULES:
        importlib.import_module(f"trio_swarm.frontends.cli.verbs.{module}").add_verbs(verbs)
    return parser


def _as_always_rule(word: str) -> str:
    """If argparse knew that `--always` may have a value, it would take the agent for that."""
    return f"--always-rule{word[8:]}" if word.startswith("--always=") else word


def main() -> int:
    if sys.stdout is None:  # As with `>&-`. Nothing could be reported, so nothing is done.
        print("swarm: Standard output is closed. To discard it, use >/dev/null.", file=sys.stderr)
        return output.WRONG_USAGE
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    words = sys.argv[1:]
    if not words and output.has_screen():
        words = ["top"]
    engine_args: list[str] = []
    verb = next((word for word in host_choice.without_host(words) if word != "--json"), "")
    parser = build_parser(verb)
    if "--" in words and (
        verb == "run" or (verb == "pool" and "run" in words[: words.index("--")])
    ):
        words, engine_args = words[: words.index("--")], words[words.index("--") + 1 :]
    words = [*map(_as_always_rule, words)] if verb == "approve" else words
    args, stray = parser.parse_known_args(words, argparse.Namespace(engine_args=engine_args))
    # Before Python 3.12, argparse gives up on an optional word at the first flag after the agent.
    if (last := getattr(args, "last_word", None)) and stray and getattr(args, last) is None:
        stray = stray[1:] if stray[0] == "--" and stray[1:] else stray
        if stray[0] == "-" or " " in stray[0] or not stray[0].startswith("-"):
            setattr(args, last, stray.pop(0))
    if stray:
        getattr(args, "parser", parser).refuse(stray)
    if "act" not in args:
        getattr(args, "parser", parser).print_help(sys.stderr)
        return output.WRONG_USAGE
    try:
        status = host_choice.perform(args, words)
        sys.stdout.flush()
    except SwarmError as error:
        output.complain(error.message)
        return output.FAILED
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return output.DETACHED
    except BrokenPipeError:  # Such as `| head`. Without this, Python reports it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return output.FAILED
    except OSError as error:
        output.complain(str(error))
        return output.FAILED
    return status
