"""`completion`: scripts for the shell, and the names that they offer."""

import argparse
import contextlib
from collections.abc import Iterator

from trio_swarm.client.blocking import BlockingClient
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.shared.partial_listing import listed
from trio_swarm.protocol.errors import SwarmError

_NOUNS = ("agent", "job", "relay")
_EXAMPLE = """completion bash > ~/.local/share/bash-completion/completions/swarm
  swarm completion zsh > ~/.zfunc/_swarm      # a folder on $fpath
  swarm completion fish > ~/.config/fish/completions/swarm.fish"""


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add("completion", completion, "print a script that completes words", _EXAMPLE)
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that it is for")
    parser.add_argument("--names", choices=_NOUNS, help=argparse.SUPPRESS)


def completion(args: Args) -> None:
    if args.names:
        return _print_names(args.names)
    import shtab

    from trio_swarm.frontends.cli.main import build_parser

    for argument in _arguments(parser := build_parser()):
        noun = argument.dest.removesuffix("s")
        if noun in _NOUNS and argument.nargs != 0:
            vars(argument)["complete"] = shtab.cmd(f"swarm completion {args.shell} --names {noun}")
            if args.shell == "zsh" and argument.dest == "agents":  # Or it would complete only one.
                argument.nargs = argparse.REMAINDER
        elif argument.metavar in ("DIR", "FILE", "F"):
            vars(argument)["complete"] = shtab.DIR if argument.metavar == "DIR" else shtab.FILE
        elif args.shell == "zsh" and not (argument.option_strings or argument.choices):
            vars(argument)["complete"] = {"zsh": "( )"}  # With no action, it completes no flag.
    print(shtab.complete(parser, args.shell))
    return None


def _arguments(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    for argument in parser._actions:
        if isinstance(argument.choices, dict):
            for verb in argument.choices.values():
                yield from _arguments(verb)
        else:
            yield argument


def _print_names(noun: str) -> None:
    """A Tab starts no daemon, which would set agents to work."""
    with contextlib.suppress(SwarmError), BlockingClient(start=False) as client:
        is_agent = noun == "agent"
        for found in (
            listed(client, ["name"]) if is_agent else client.call(f"{noun}.list")[f"{noun}s"]
        ):
            print(found["name"])
