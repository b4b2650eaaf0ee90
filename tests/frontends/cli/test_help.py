"""The command line's help, and what it says to a wrong word."""

import argparse
import re
import shlex
import subprocess
import sys

import pytest

from trio_swarm.frontends.cli import table
from trio_swarm.frontends.cli.main import GROUPS, MODULES, build_parser


def verbs_of(parser):
    found = (it.choices for it in parser._actions if isinstance(it, argparse._SubParsersAction))
    return next(found, {})


def all_parsers(parser):
    yield parser
    for verb in verbs_of(parser).values():
        yield from all_parsers(verb)


def test_each_module_declares_the_verbs_that_it_is_listed_for():
    for verbs in map(str.split, MODULES.values()):
        assert list(verbs_of(build_parser(verbs[0]))) == verbs


def test_the_help_has_each_verb_in_one_group_and_a_beginners_five_first():
    top = build_parser()
    listed = re.findall(r"^  (\w+)  +\w", top.format_help(), re.MULTILINE)
    assert listed == " ".join(GROUPS.values()).split()
    assert sorted(listed) == sorted(verbs_of(top))
    assert "start here:\n  run " in top.format_help()
    assert listed[:5] == ["run", "ls", "logs", "approve", "send"]
    assert [it.prog for it in all_parsers(top) if "None" in it.format_help()] == []


def test_the_flags_of_run_are_grouped():
    sections = verbs_of(build_parser("run"))["run"].format_help().split("\n\n")
    flags = {it.partition(":")[0]: re.findall(r"^  -", it, re.MULTILINE) for it in sections}
    assert max(map(len, flags.values())) <= 7
    assert all(flags[it] for it in ("who does it", "where it works", "what it may do"))


def test_a_closed_standard_output_is_named(machine):
    assert "output is closed" in machine.run("sh", "-c", "swarm ls >&-", status=2).stderr


def test_every_help_has_an_example_that_parses_and_describes_each_argument():
    top = build_parser()
    for parser in all_parsers(top):
        assert all(action.help for action in parser._actions if action.dest != "==SUPPRESS=="), (
            parser.prog
        )
        examples = parser.format_help().partition("\nexample:\n")[2].splitlines()
        assert examples, parser.prog
        assert [line for line in parser.format_help().splitlines() if len(line) > 80] == []
        for example in examples:
            words = shlex.split(example.partition(" >")[0].partition(" -- ")[0], comments=True)
            assert "act" in top.parse_args(words[1:]), example


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("aprove a", "Did you mean approve?"),
        ("ps", "Did you mean ls?"),
        ("job remove j", "Did you mean rm?"),
        ("run --permisions=all", "Did you mean --permissions?"),
        ("run --permissions edit", "Did you mean edits?"),
        ("run --threading x", "Choose from: single, multi."),
        ("run fix the test", "quote a prompt"),
    ],
)
def test_a_wrong_word_gets_the_nearest(machine, words, said):
    assert said in machine.swarm(*words.split(), status=2).stderr


def test_a_common_verb_imports_only_the_standard_library_and_its_own_module():
    code = "from trio_swarm.frontends.cli.main import *; build_parser('ls'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    heavy = {"trio", "msgspec", "psutil", "rich", "shutil", "subprocess", "threading"}
    assert loaded & {*heavy, "trio_swarm.frontends.cli.verbs.run"} == set()


@pytest.mark.slow
def test_the_tail_of_a_log_with_no_line_breaks_is_bounded(machine):
    machine.spawn("printf %09000000d 7")
    machine.wait()
    tail = machine.swarm("logs", "-n", "2", "a").stdout
    assert (tail[0], len(tail) <= 2 * 65536 + 1, "007\n" in tail) == ("…", True, True)


@pytest.mark.parametrize("room", [40, 80])
def test_a_table_fits_however_long_its_cells(monkeypatch, capsys, room):
    monkeypatch.setattr(table, "columns", lambda: room)
    table.print_table(("NAME", "NEXT", "TEXT"), [["n" * 64, "日" * 20, "t" * 200]])
    assert max(map(table.width, capsys.readouterr().out.splitlines())) == room
