"""`merge` lands only work that came to its end, and its check always decides."""

import json

import pytest

from tests.support.dashboard import dashboard, on_asyncio
from tests.support.repository import Repository
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("status", ["failed", "interrupted", "cancelled"])
def test_half_a_change_is_merged_only_by_force(machine, status):
    repo, started = Repository(machine), machine.root / "started"
    end = "false" if status == "failed" else "sleep 600"
    repo.spawn(f"echo half > half; touch {started}; {end}")
    until(started.exists)
    if status == "interrupted":
        machine.cut_power()
    elif status == "cancelled":
        machine.call("agent.cancel", agent="a")
    assert machine.wait()["status"] == status
    before = repo.picture()
    said = machine.swarm("merge", "a", status=1).stderr
    assert ("t1" in said, status in said, "swarm merge --force a" in said) == (True, True, True)
    assert machine.refusal("agent.merge", agent="a", check="true").code == "WORK_INCOMPLETE"
    assert repo.picture() == before
    machine.swarm("merge", "--force", "a")
    assert (repo.top / "half").read_text() == "half\n"
    assert "forced" in machine.notices()[-1]


def test_background_work_that_a_reboot_ended_is_merged_only_by_force(machine):
    repo = Repository(machine)
    repo.spawn("echo half > c; (sleep 600; echo whole > c) &")
    until(lambda: machine.agent()["background"] and machine.statuses() == ["done"])
    machine.cut_power()
    assert "background work was interrupted" in machine.swarm("merge", "a", status=1).stderr
    machine.ask("echo whole > c")
    machine.swarm("merge", "a")


def test_background_work_that_was_cancelled_is_merged_only_by_force(machine, model):
    repo = Repository(machine)
    model.install("claude")
    task = {"command": "echo half > c; sleep 600", "run_in_background": True}
    repo.spawn(f"TOOL: Bash {json.dumps(task)}", engine="claude", permissions="all")
    until(lambda: machine.agent()["background"] and machine.statuses() == ["done"])
    machine.swarm("cancel", "a")
    until(lambda: machine.agent()["phase"] not in ("working", "queued"))
    assert "background work was cancelled" in machine.swarm("merge", "a", status=1).stderr


def test_the_last_turn_that_ran_decides(machine):
    repo, gate = Repository(machine), machine.root / "gate"

    def withdraw_a_prompt_behind(script):
        gate.unlink(missing_ok=True)
        running = machine.send(f"until test -e {gate}; do sleep 0.05; done; {script}")
        machine.call("agent.cancel", agent="a", turn=machine.send("never")["id"])
        gate.touch()
        machine.wait(running["id"])

    repo.spawn()
    withdraw_a_prompt_behind("echo half > c; false")
    assert "t1 failed" in machine.refusal("agent.merge", agent="a").message
    withdraw_a_prompt_behind("echo whole > c")
    machine.call("agent.merge", agent="a")
    assert (repo.top / "c").read_text() == "whole\n"


@on_asyncio
async def test_the_dashboard_asks_again_before_it_merges_half_a_change(machine):
    repo = Repository(machine)
    repo.spawn("echo half > half; false")
    machine.wait()
    async with dashboard(machine, size=(120, 30)) as person:
        await person.sees("a +failed")
        await person.press("m", "y")
        await person.sees(r"Merge swarm/a anyway\?(.|\n)*t1 failed")
        assert not (repo.top / "half").exists()
        await person.press("y")
        await person.sees("Merged a into main")


def test_the_check_decides_even_if_there_is_nothing_to_merge(machine):
    repo = Repository(machine)
    repo.agent()
    repo.commit({"later": "base\n"})
    before = repo.picture()
    said = machine.swarm("merge", "--check", "false", "a", status=1).stderr
    assert "the check `false` exited with status 1" in said
    assert "Nothing to merge" in machine.swarm("merge", "--check", "grep base later", "a").stdout
    assert repo.picture() == before
