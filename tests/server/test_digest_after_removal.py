"""The digest still counts the turns and cost of agents that were removed, without their text."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.waiting import until

PRICED = "done(total_cost_usd={}, usage=dict(input_tokens=1, output_tokens=1), result='sesame')"


def totals(machine, *words):
    found = machine.json("digest", *words)
    return found["counts"], found["usage"]["cost_usd"]


@pytest.mark.slow
def test_counts_and_cost_outlast_prune_and_a_restart_but_no_text_does(machine, puppet):
    puppet(PRICED.format(0.25), name="sesame", scope="shop")
    machine.wait(name="sesame")
    between = datetime.now(UTC).isoformat()
    machine.ask(PRICED.format(0.75), "sesame")
    machine.ask("sys.exit('sesame')", "sesame")
    machine.swarm("stop", "sesame")
    assert "Removed" in machine.swarm("prune").stdout
    machine.kill_daemon()
    said = machine.swarm("digest").stdout
    assert ("2 done, 1 failed" in said, "$0.75" in said, "sesame" in said) == (True, True, False)
    assert "3 turns of reviewers or other agents that are gone" in said
    assert totals(machine, "--since", between) == ({"done": 1, "failed": 1}, 0.5)
    assert totals(machine, "--scope", "shop") == ({"done": 2, "failed": 1}, 0.75)
    assert totals(machine, "--scope", "other") == ({}, None)
    (kept,) = machine.state.glob("removed/*")
    assert "sesame" not in kept.name + kept.read_text()
    kept.write_text("{")
    assert totals(machine) == ({}, None)


@pytest.mark.slow
def test_nothing_is_counted_twice(machine):
    machine.spawn("true")
    machine.wait()
    machine.swarm("job", "add", "j", "--agent", "a", "--cron", "@yearly", "false")
    machine.swarm("job", "run", "--wait", "j", status=1)
    until(lambda: machine.json("job", "ls")["jobs"][0]["last_run"]["ended_at"])
    machine.swarm("stop", "a")
    folder = machine.folder()
    shutil.copytree(folder, machine.root / "backup")
    machine.swarm("rm", "a")
    assert ": 1 done, 1 failed\n" in machine.swarm("digest").stdout
    machine.swarm("job", "rm", "j")
    assert ": 1 done, 1 failed\n" in machine.swarm("digest").stdout
    machine.kill_daemon()
    shutil.copytree(machine.root / "backup", folder)  # As if the removal had been cut short.
    assert ": 1 done, 1 failed\n" in machine.swarm("digest").stdout


def test_the_oldest_figures_go_past_the_bounds_of_age_and_size(root, monkeypatch):
    from trio_swarm.agents.core.stored import Spec
    from trio_swarm.limits import removed_turns
    from trio_swarm.protocol.records import Usage

    now, folder = datetime.now(UTC), str(root / "removed")
    monkeypatch.setattr(removed_turns, "MOST_BYTES", 3 * 4096)

    def days_kept_after(*ages):
        for days in ages:
            spec = Spec(id=f"a{days}", name="a", cwd="/", engine="pi", position=1, created_at=now)
            turn = removed_turns.Figures("t1", now - timedelta(days), "done", Usage(), False, False)
            removed_turns.keep(folder, spec, [turn], now)
        kept = removed_turns.read(folder, now - timedelta(1000), set())
        return sorted((now - agent.turns[0].ended_at).days for agent in kept)

    assert days_kept_after(91, 89) == [89]
    assert days_kept_after(3, 1, 2) == [1, 2, 3]
