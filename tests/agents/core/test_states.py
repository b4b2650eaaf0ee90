"""Every pair of a state and a cause. Run as a module, it prints the table for the docs."""

import ast
from pathlib import Path

import pytest

from tests.agents.core.drafts import READY, draft
from trio_swarm.agents.core import states
from trio_swarm.agents.core.states import STATES, TABLE
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

ROOT = Path(__file__).parents[3]
GONE = Reason(Code.ENGINE_NOT_FOUND, "gone")
CAP = Reason(Code.SPEND_CAP, "cap")

# For a headless agent that has run before and has no queue. A dot is the state that it was in.
# ruff: noqa: E501
EXPECTED = {
    #                           starting  live      asleep    detached  held      stopped   failed
    states.Woken():            ".         .         starting  starting  .         .         .",
    states.Postponed():        "asleep    .         .         .         .         .         .",
    states.Resumed():          ".         starting  starting  starting  starting  starting  starting",
    states.Launched():         ".         .         .         .         starting  .         .",
    states.Found(7):           ".         .         .         .         .         .         .",
    states.Ready():            "live      .         .         .         .         .         .",
    states.Ended():            "asleep    asleep    .         .         asleep    .         .",
    states.Replaced():         ".         starting  starting  starting  starting  starting  starting",
    states.CannotLaunch(GONE): "held      held      held      .         .         .         .",
    states.Held(GONE):         "held      held      held      held      .         held      held",
    states.Limited(CAP):       "held      held      held      .         .         .         .",
    states.Released(True):     ".         .         .         .         .         .         .",
    states.Stopped():          "stopped   stopped   stopped   .         stopped   .         .",
    states.Restored():         "asleep    asleep    .         asleep    starting  .         .",
    states.Detached():         "detached  detached  detached  .         detached  .         .",
}  # fmt: skip


def after(cause, **ledger):
    change = draft(**{"was_live": True} | ledger)
    states.on(change, cause)
    return change.ledger


def test_every_cause_has_a_row():
    assert set(states.Cause.__subclasses__()) == TABLE.keys() == set(map(type, EXPECTED))


@pytest.mark.parametrize("cause", EXPECTED, ids=lambda cause: type(cause).__name__)
def test_each_cause_in_each_state(cause):
    for state, expected in zip(STATES, EXPECTED[cause].split(), strict=True):
        reason = GONE if state in ("held", "failed") else None
        assert after(cause, state=state, reason=reason).state == expected.replace(".", state)


@pytest.mark.parametrize("cause", EXPECTED, ids=lambda cause: type(cause).__name__)
def test_only_a_stop_takes_the_queue_of_an_agent_that_has_run(cause):
    for state in STATES:
        ledger = after(cause, state=state, prompts=2)
        is_stopped = cause == states.Stopped() and state in TABLE[states.Stopped].before
        assert ledger.queue == (() if is_stopped else (1, 2))


@pytest.mark.parametrize(
    ("cause", "ledger", "state"),
    [
        (states.Woken(), {"state": "asleep", "prompts": 1}, "asleep"),
        (states.Ended(), {"state": "live", "prompts": 1}, "starting"),
        (states.Ended(), {"state": "live", "spec": {"terminal": True}}, "starting"),
        (states.Ended(), {"state": "held", "reason": CAP, "prompts": 1}, "held"),
        (states.CannotLaunch(GONE), {"was_live": False}, "failed"),
        (states.CannotLaunch(Reason(Code.CWD_NOT_FOUND, "")), {"was_live": False}, "held"),
        (states.CannotLaunch(GONE, is_lasting=True), {}, "failed"),
        (states.CannotLaunch(GONE, is_lasting=True), {"prompts": 1}, "held"),
        (states.Released(True), {"state": "held", "reason": CAP}, "asleep"),
        (states.Released(True), {"state": "held", "reason": CAP, "launch": READY}, "live"),
        (states.Released(True), {"state": "asleep", "prompts": 1}, "starting"),
        (states.Released(False), {"state": "starting", "prompts": 1}, "asleep"),
        (states.Limited(CAP), {"spec": {"terminal": True}}, "starting"),
        (states.Stopped(), {"state": "live", "launch": READY}, "live"),
        (states.Restored(), {"state": "held", "reason": CAP}, "held"),
        (states.Restored(), {"state": "asleep", "prompts": 1}, "starting"),
    ],
)
def test_where_a_cause_has_several_outcomes(cause, ledger, state):
    assert after(cause, **ledger).state == state


def test_a_pid_that_is_found_keeps_the_reason_of_a_hold():
    ledger = after(states.Found(7), state="held", reason=CAP, launch=READY)
    assert (ledger.state, ledger.reason, ledger.pid) == ("held", CAP, 7)


def test_nothing_else_sets_a_state():
    callers = [
        path.name
        for path in (ROOT / "trio_swarm").rglob("*.py")
        if "set_state" in (source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and node.attr == "set_state"
    ]
    assert callers == ["states.py"]


def markdown():
    rows = ["| Cause | What happened | In the states | It can lead to |", "|---|---|---|---|"]
    for cause, row in TABLE.items():
        before = "any" if row.before == STATES else ", ".join(row.before)
        leads_to = ", ".join(row.after) or "the same state"
        rows.append(f"| `{cause.__name__}` | {cause.__doc__} | {before} | {leads_to} |")
    return "\n".join(rows)


def test_the_docs_show_the_table_as_it_is():
    assert markdown() in (ROOT / "docs" / "architecture.md").read_text()


if __name__ == "__main__":
    print(markdown())
