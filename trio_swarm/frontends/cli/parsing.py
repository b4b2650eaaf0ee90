"""Declaring verbs, and the arguments that several share."""

import argparse
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

from trio_swarm.frontends.cli import table
from trio_swarm.frontends.shared.plain_text import plain
from trio_swarm.frontends.shared.times import future, seconds
from trio_swarm.protocol.errors import Code, SwarmError, suggestion

Args = argparse.Namespace
Act = Callable[[Args], int | None]
Flags = argparse._ActionsContainer  # A parser, or a group of flags in its help.

# The command speaks only English, and argparse would search the disk for each phrase's translation.
vars(argparse)["_"] = str

ON_HOST = "do it on a machine that `swarm host add` named"
PERMISSIONS = ("ask", "edits", "all")
LIMITS = ("max_usd", "max_tokens", "request_timeout")
GOAL = ("check", "review", "land", "tries", "timeout")
# What other tools call our verbs.
_OTHER_NAMES = {
    **dict.fromkeys(("list", "ps", "status"), "ls"),
    **dict.fromkeys(("remove", "delete"), "rm"),
    **dict.fromkeys(("start", "spawn", "new"), "run"),
    "kill": "stop",
}


class Parser(argparse.ArgumentParser):
    """For a wrong word it offers the nearest. Its help lists its verbs first, in groups."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, formatter_class=_formatter, allow_abbrev=False)
        self.verbs: Verbs | None = None

    def format_help(self) -> str:
        if self.verbs is None:
            return super().format_help()
        page = self._get_formatter()
        page.add_usage(self.usage, self._actions, [])
        page.add_text(self.description)
        page.add_text(self.verbs.listing())
        page.start_section("options")
        page.add_arguments(self._optionals._group_actions)
        page.end_section()
        page.add_text(self.epilog)
        return page.format_help()

    def leave_out_of_help(self, *flags: str) -> None:
        """For flags that are parsed only to be refused with a reason."""
        for flag in flags:
            self._option_string_actions[flag].help = argparse.SUPPRESS

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.format_usage()}{self.prog}: {plain(message)}\n")

    def refuse(self, stray: list[str]) -> NoReturn:
        if stray[0].startswith("-"):
            flag = stray[0].partition("=")[0]
            flags = [known for known in self._option_string_actions if known.startswith("--")]
            self.error(f"unexpected: {flag}.{suggestion(flag, flags)}")
        hint = " (quote a prompt of several words)" * ("PROMPT" in self.format_usage())
        self.error(f"unexpected: {' '.join(stray)}{hint}")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            choices, is_verb = list(action.choices), isinstance(action.choices, dict)
            usual = {
                word: verb for word, verb in _OTHER_NAMES.items() if is_verb and verb in choices
            }
            hint = suggestion(value, {choice: choice for choice in choices} | usual)
            hint = hint or f" Choose from: {', '.join(choices)}." * (len(choices) < 12)
            what = "verb" if is_verb else (action.option_strings or [action.dest])[-1]
            self.error(f"there is no {what} {value!r}.{hint}")


def _formatter(prog: str) -> argparse.HelpFormatter:
    """Left to find the width itself, argparse imports three compression libraries."""
    return argparse.RawDescriptionHelpFormatter(prog, width=(table.columns() or 80) - 2)


class Verbs:
    def __init__(self, parser: Parser, groups: Mapping[str, str] | None = None) -> None:
        """`groups` has each heading of the help, with the verbs that go under it."""
        self._verbs = parser.add_subparsers(metavar="VERB", help="what to do")
        self._groups = groups
        self._summaries: dict[str, str] = {}
        parser.verbs = self

    def listing(self) -> str:
        lines = []
        for heading, names in (self._groups or {"verbs": " ".join(self._summaries)}).items():
            if known := [name for name in names.split() if name in self._summaries]:
                lines += ["", f"{heading}:", *(f"  {it:<12}{self._summaries[it]}" for it in known)]
        return "\n".join(lines[1:])

    def add(self, name: str, act: Act | None, summary: str, example: str) -> Parser:
        self._summaries[name] = summary
        parser = self._verbs.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  swarm {example}",
        )
        parser.add_argument(
            "--json",
            action="store_true",
            default=argparse.SUPPRESS,
            help="print the result as JSON",
        )
        parser.add_argument("--host", metavar="NAME", default=argparse.SUPPRESS, help=ON_HOST)
        parser.set_defaults(parser=parser, **({"act": act} if act else {}))
        return parser

    def add_for_agent(
        self, name: str, act: Act, summary: str, example: str, *, several: bool = False
    ) -> Parser:
        parser = self.add(name, act, summary, example)
        parser.add_argument(
            "agents" if several else "agent",
            metavar="AGENT",
            nargs="*" if several else None,
            help="a name, an id, or a unique prefix of either; HOST:AGENT on another machine",
        )
        if several:
            parser.add_argument(
                "--scope", help="in place of names: all agents of exactly that scope"
            )
        return parser


def add_no_background(parser: Flags) -> None:
    parser.add_argument(
        "--no-background",
        action="store_false",
        dest="background",
        help="do not wait for background work, or for turns that follow by themselves",
    )


def add_images(parser: Flags) -> None:
    parser.add_argument(
        "--image", metavar="FILE", action="append", help="a PNG, JPEG, GIF or WebP for the model"
    )


def add_limits(parser: Flags) -> None:
    for flag, unit, kind, meaning in (
        ("--max-usd", "N", _dollars, "hold the agent once it has cost this much"),
        ("--max-tokens", "N", count, "hold the agent once it has used this many tokens"),
        ("--request-timeout", "S", seconds, "deny what nobody answers in time, such as 10m"),
    ):
        parser.add_argument(
            flag, metavar=unit, type=optional(kind), default=argparse.SUPPRESS, help=meaning
        )


def add_rules(parser: Flags) -> None:
    for flag, meaning in (
        ("--allow", "what needs no approval, such as 'pytest *' or 'edit:src/**'"),
        ("--deny", "what is refused at any level, such as 'git push *'"),
    ):
        parser.add_argument(flag, metavar="RULE", action="append", help=meaning)


def add_fallbacks(parser: Flags) -> None:
    meaning = "a profile or an engine to move to at a usage limit; may be repeated"
    parser.add_argument(
        "--fallback", metavar="TARGET", action="extend", type=lambda it: it.split(","), help=meaning
    )


def add_brief(parser: argparse.ArgumentParser) -> None:
    meaning = "give the model a brief from the log, not the engine's own history"
    parser.add_argument("--brief", action="store_true", help=meaning)


def add_goal(parser: argparse.ArgumentParser, *, with_timeout: bool = True) -> None:
    group = parser.add_argument_group(
        "when it is done (the goal)", "A check runs code that the agent wrote, as you."
    )
    for flag, unit, kind, meaning in (
        ("--check", "CMD", str, "keep the agent working until this command passes"),
        (
            "--review",
            "ENGINE",
            _word_or_none,
            "and until this engine approves its change; implies -w",
        ),
        ("--land", "merge|pr", _landing, "then merge it, or open a pull request; implies -w"),
        ("--tries", "N", optional(count), "how often the agent may try; default: 5"),
        ("--timeout", "S", optional(seconds), "a time limit for the whole task, such as 2h"),
    ):
        if with_timeout or flag != "--timeout":
            group.add_argument(
                flag, metavar=unit, type=kind, default=argparse.SUPPRESS, help=meaning
            )


class TypedTime(NamedTuple):
    text: str
    moment: str | None


def _typed_time(text: str) -> TypedTime:
    return TypedTime(text, future(text).isoformat() if _word_or_none(text) else None)


def add_waiting(parser: Flags) -> None:
    meaning = "start once AGENT has succeeded, from its result; may be repeated"
    parser.add_argument("--after", metavar="AGENT", action="extend", type=words_in, help=meaning)
    parser.add_argument(
        "--at",
        metavar="TIME",
        type=_typed_time,
        default=argparse.SUPPRESS,
        help="start no sooner: 2h, 22:00, tomorrow or a date",
    )


def waiting_given(args: Args) -> dict[str, Any]:
    after = {} if getattr(args, "after", None) is None else {"after": args.after}
    return after | ({"at": args.at.moment} if "at" in args else {})


def words_in(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def goal_given(args: Args) -> dict[str, Any]:
    return {name: getattr(args, name) for name in GOAL if name in args}


def _landing(text: str) -> str | None:
    if _word_or_none(text) not in (None, "merge", "pr"):
        raise argparse.ArgumentTypeError(f"there is no landing {text!r}. Choose merge or pr.")
    return _word_or_none(text)


def _word_or_none(text: str) -> str | None:
    return None if text in ("", "none") else text


def limits_given(args: Args) -> dict[str, float | None]:
    return {name: getattr(args, name) for name in LIMITS if name in args}


def optional(kind: Callable[[str], float]) -> Callable[[str], float | None]:
    """A positive amount, or `none`."""

    def parse(text: str) -> float | None:
        if text in ("", "none"):
            return None
        if amount := kind(text):
            return amount
        raise argparse.ArgumentTypeError("it must be more than 0, or none")

    return parse


def _dollars(text: str) -> float:
    try:
        if 0 <= (value := float(text.removeprefix("$"))) < math.inf:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not an amount, such as 2.50")


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)


def read_prompt(prompt: str) -> str:
    try:
        if prompt == "-":
            return sys.stdin.buffer.read().decode("utf-8-sig")
        prompt.encode()
    except UnicodeError:
        raise SwarmError(Code.INVALID_PARAMS, "The prompt is not valid UTF-8.") from None
    return prompt
