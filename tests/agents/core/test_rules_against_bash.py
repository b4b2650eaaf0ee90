"""Whatever the rules let through, bash itself must agree that it runs nothing else."""

import os
import random
import shutil
import subprocess

import pytest

from tests.agents.core.test_rules import judge, run

SCRIPTS = int(os.environ.get("SCRIPTS", 8000))
PIECES = [
    *["good", "good", " good ", " a", " ", " ", "bad", " bad", "bad ", "out", "x", "=", "PATH=."],
    *[";", "&&", "||", "|", "&", "\n", "(", ")", "{ ", "; }", "!", "#", "\t", "\\", "\\\n", "\r"],
    *["'", '"', "`", "$(", "$", "${x:-", "}", "$((", "))", "<(", ">(", "$'", "\\x62ad", "{", ","],
    *[">", ">>", "<", "<>", "2>", ">&", "&>", ">|", "1", "-", "*", "[", "]", "[[ ", " ]]", "~"],
    *["<<E\n", "<<'E'\n", "<<-E\n", "\nE\n", "\nE", "<<<", "if ", "; then ", "; fi", "time "],
    *["$(bad)", "`bad`", "'bad'", '"bad"', "b'a'd", "\u00a0", "\u2028", "eval ", "coproc "],
    *[" - <<E\n", " -<<'E'\n", "$x"],
]  # fmt: skip


def scripts():
    chance = random.Random(int(os.environ.get("SCRIPT_SEED", 1)))
    drawn = (chance.choices(PIECES, k=chance.randint(1, 7)) for _ in range(SCRIPTS))
    return sorted({"".join([chance.choice(["good ", "good ", ""]), *it]) for it in drawn})


@pytest.fixture
def effects_of(tmp_path):
    """Runs a script where only `good` and `bad` exist, and returns what it ran and wrote."""
    programs, work = tmp_path / "bin", tmp_path / "work"
    programs.mkdir()
    for name in ("good", "bad"):
        (programs / name).write_text(f"#!/bin/sh\necho {name} >> {tmp_path}/ran\n")
        (programs / name).chmod(0o755)
    bash, env = shutil.which("bash"), {"PATH": str(programs), "HOME": str(work)}

    def effects(script):
        work.mkdir()
        (tmp_path / "ran").write_text("")
        done = subprocess.run(
            [bash, "-c", "--", script],
            cwd=work,
            env=env,
            input=b"",
            capture_output=True,
            timeout=20,
        )
        ran, written = set((tmp_path / "ran").read_text().split()), os.listdir(work)
        shutil.rmtree(work)
        return ran | ({"unknown"} if b"command not found" in done.stderr else set()), written

    return effects


@pytest.mark.slow
def test_an_allowed_script_runs_no_other_program_and_writes_no_file(effects_of):
    rules = judge(allow=["good *"])
    allowed = [script for script in scripts() if rules.rule_on(run(script))]
    assert len(allowed) > SCRIPTS / 50
    wrong = [it for it in allowed if effects_of(it) not in (({"good"}, []), (set(), []))]
    assert wrong == []


@pytest.mark.slow
def test_a_script_that_no_deny_rule_stops_does_not_run_the_denied_program(effects_of):
    rules = judge(deny=["bad *"])
    passed = [it for it in scripts() if "ad" in it and not rules.rule_on(run(it))]
    assert len(passed) > SCRIPTS / 50
    assert [script for script in passed if "bad" in effects_of(script)[0]] == []
