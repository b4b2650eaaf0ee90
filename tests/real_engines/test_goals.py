"""Goals on each real engine."""

import pytest

from tests.support.engines import NAMES
from tests.support.repository import Repository


def run(machine, repo, *words):
    flags = ("-n", "a", "--permissions", "all", "--land", "merge")
    return machine.swarm("run", *flags, *words, cwd=repo.top)


@pytest.mark.parametrize(
    ("engine", "flags"), [*((name, ()) for name in NAMES), ("claude", ("-t",))], ids=str
)
@pytest.mark.either_acp_engine
def test_a_check_that_fails_once_is_fixed_in_the_same_conversation_and_lands(
    machine, model, engine, flags
):
    model.install(engine).accept_dialogs(machine)
    repo = Repository(machine)
    if (settings := machine.home / ".claude.json").exists():
        settings.write_text(settings.read_text().replace(str(machine.work), str(repo.top)))
    machine.install("check", "grep -q right a.txt || { echo 'RUN: echo right > a.txt'; exit 1; }")
    run(machine, repo, "-e", engine, *flags, "--check", "check", "RUN: echo wrong > a.txt")
    first, second = machine.turns()
    assert (second["source"], second["conversation"]) == ("check", first["conversation"])
    assert len(model.prompts()) == 2
    assert machine.agent()["doing"] == first["prompt"]
    assert "echo wrong" in str(model.requests()[-1]["messages"])
    assert (repo.top / "a.txt").read_text() == "right\n"


@pytest.mark.parametrize("reviewer", NAMES[1:])
def test_work_is_rejected_fixed_and_approved_by_another_engine(machine, model, reviewer):
    model.install("claude")
    model.install(reviewer)
    repo = Repository(machine)
    task = "RUN: echo first > a.txt\nREVIEW: unless second, echo second >> a.txt"
    ran = run(machine, repo, "-e", "claude", "--review", reviewer, task)
    assert ran.stderr.count(f"● Review by {reviewer}") == 2
    assert [turn["source"] for turn in machine.turns()] == ["client", "review"]
    assert (repo.top / "a.txt").read_text() == "first\nsecond\n"
    own = sum(turn["usage"]["output_tokens"] for turn in machine.turns())
    assert machine.agent()["usage"]["output_tokens"] > own
