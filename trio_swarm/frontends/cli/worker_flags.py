"""The flags of a pool's worker: those of `pool work`, and of the service that runs one."""

import argparse
import os
import re

from trio_swarm.frontends.cli import parsing
from trio_swarm.frontends.cli.parsing import Args


def add(parser: argparse.ArgumentParser, *, are_required: bool) -> None:
    parser.add_argument(
        "--repository",
        metavar="URL",
        nargs="+",
        action="extend",
        required=are_required,
        help="a remote whose tasks the worker takes",
    )
    own_name = os.uname().nodename.partition(".")[0]
    parser.add_argument("--name", type=_name, default=own_name, help="default: this machine's")
    parser.add_argument(
        "--slots", metavar="N", type=_slots, default=2, help="tasks at a time; default: 2"
    )
    parser.add_argument(
        "--permissions",
        choices=parsing.PERMISSIONS,
        help="the most that a task may have; default: ask, or all in a sandbox",
    )
    parser.add_argument("--sandbox", action="store_true", help="run every task in a sandbox")


def as_words(args: Args) -> list[str]:
    urls = [os.path.abspath(url) if os.path.exists(url) else url for url in args.repository]
    words = [f"--name={args.name}", f"--slots={args.slots}", *(f"--repository={it}" for it in urls)]
    words += [f"--permissions={args.permissions}"] if args.permissions else []
    return [*words, "--sandbox"] if args.sandbox else words


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", text):
        raise argparse.ArgumentTypeError("use up to 64 letters, digits, '.', '_' and '-'")
    return text


def _slots(text: str) -> int:
    if not 1 <= (count := parsing.count(text)) <= 1000:
        raise argparse.ArgumentTypeError("it must be from 1 to 1000")
    return count
