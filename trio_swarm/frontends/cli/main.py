import argparse
import io
import os
import sys

from trio_swarm import __version__
from trio_swarm.frontends.cli import output, placement
from trio_swarm.frontends.cli.parsing import ON_HOST, Verbs
from trio_swarm.frontends.cli.verbs import (
    acp,
    attach,
    bridge,
    completion,
    control,
    daemon,
    digest,
    doctor,
    host,
    job,
    listing,
    logs,
    mcp,
    relay,
    requests,
    run,
    search,
    service,
    top,
    wait,
    web,
    worktree,
)
from trio_swarm.protocol.errors import SwarmError

_MODULES = (
    *(top, run, listing, logs, attach, wait, requests, control),
    *(worktree, job, relay, digest, search),
    *(web, acp, mcp),
    *(daemon, service, doctor, host, bridge, completion),
)
_EPILOG = """\
AGENT is a name, an id, or a unique prefix of either; HOST:AGENT is one on another machine.
PROMPT may be - for standard input.

exit status: 0 done, 1 failed or any error, 2 wrong usage, 3 blocked,
             4 cancelled or interrupted, 124 timed out, 130 detached with Ctrl-C

example:
  swarm run "Fix the failing test"
"""


def build_parser(up_to: str = "") -> argparse.ArgumentParser:
    """Declaring verbs takes time, so those after `up_to` are left out. Common ones come first."""
    parser = argparse.ArgumentParser(
        prog="swarm",
        description="Keep coding agents working while you are away.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"trio-swarm {__version__}")
    parser.add_argument("--json", action="store_true", help="print results as JSON")
    parser.add_argument("--host", metavar="NAME", help=ON_HOST)
    verbs = Verbs(parser)
    for module in _MODULES:
        module.add_verbs(verbs)
        if up_to in verbs:
            break
    return parser


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    words = sys.argv[1:]
    if not words and top.has_screen():
        words = ["top"]
    engine_args: list[str] = []
    verb = next((word for word in placement.without_host(words) if word != "--json"), "")
    parser = build_parser(verb)
    if "--" in words and verb == "run":
        words, engine_args = words[: words.index("--")], words[words.index("--") + 1 :]
    args, stray = parser.parse_known_args(words, argparse.Namespace(engine_args=engine_args))
    if stray:
        hint = "" if stray[0].startswith("-") else " (quote a prompt of several words)"
        getattr(args, "parser", parser).error(f"unexpected: {' '.join(stray)}{hint}")
    if "act" not in args:
        getattr(args, "parser", parser).print_help(sys.stderr)
        return output.WRONG_USAGE
    try:
        status = placement.perform(args, words)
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
