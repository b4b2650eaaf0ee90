"""Which prompts a goal that was met covers."""

from types import SimpleNamespace

import pytest

from trio_swarm.agents.core.goal_coverage import own_ending


def turn(number, status, **fields):
    usual = dict.fromkeys(("continues", "continued_by", "joined")) | {"source": "client"}
    error = "why" if status in ("failed", "interrupted") else None
    own = {"id": f"t{number}", "status": status, "error": error, "started_at": "then"}
    return SimpleNamespace(**usual | own | fields)


@pytest.mark.parametrize(
    ("turns", "decisive"),
    [
        ([turn(1, "done"), turn(2, "failed")], None),
        ([turn(1, "cancelled"), turn(2, "done")], None),
        ([turn(1, "cancelled", started_at=None), turn(2, "done")], "t1"),
        ([turn(1, "cancelled", error="TIMEOUT"), turn(2, "done")], "t1"),
        ([turn(1, "failed"), turn(2, "done"), turn(3, "done", source="check")], "t1"),
        ([turn(1, "interrupted"), turn(2, "done")], "t1"),
        ([turn(1, "interrupted"), turn(2, "done", source="restore", continues="t1")], None),
        ([turn(1, "failed", continued_by="t3"), turn(2, "failed"), turn(3, "done")], None),
        ([turn(1, "failed", continued_by="t2"), turn(2, "failed"), turn(3, "done")], "t2"),
    ],
)
def test_a_met_goal_covers_a_prompt_that_came_to_its_end_or_was_corrected(turns, decisive):
    assert getattr(own_ending(turns), "id", None) == decisive
