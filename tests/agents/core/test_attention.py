"""Who needs a person, and the order of the queue as clients are told it."""

import pytest

from tests.agents.core.drafts import NOW, draft
from trio_swarm.agents.core import turns
from trio_swarm.agents.core.description import describe
from trio_swarm.agents.core.queue import LIMIT, Prompt
from trio_swarm.agents.core.stored import Failure
from trio_swarm.protocol import events
from trio_swarm.protocol.records import Reason, Request

CAP, RESETS = Reason("SPEND_CAP", "Capped"), Reason("USAGE_LIMIT", "Later", NOW)
BROKE = Reason("ENGINE_ERROR", "It broke")
FAILED = {"state": "live", "outcome": "failed", "failure": Failure("t1", "failed", NOW, BROKE)}
ASKS = {"requests": (Request("r1", "question", "Which?", ""),)}
CHILD = {"spec": {"parent": "p"}}


def record(change):
    return describe(change.spec, change.ledger)


@pytest.mark.parametrize(
    ("agent", "code"),
    [
        ({"state": "live", "outcome": "done"}, None),
        ({"state": "live"} | ASKS, "NEEDS_ANSWER"),
        ({"state": "held", "reason": CAP}, "SPEND_CAP"),
        ({"state": "held", "reason": RESETS, "prompts": 1}, None),
        ({"state": "held", "reason": RESETS} | ASKS, "NEEDS_ANSWER"),
        ({"state": "failed", "reason": BROKE}, "ENGINE_ERROR"),
        ({"state": "detached"}, None),
        ({"state": "detached", "prompts": 1}, "NOT_RESTORED"),
        (FAILED, "ENGINE_ERROR"),
        (FAILED | {"prompts": 1}, None),
        (FAILED | {"background": ("build",)}, None),
        (FAILED | {"state": "stopped"}, None),
        (CHILD | FAILED, None),
        (CHILD | {"state": "failed", "reason": BROKE}, None),
        (CHILD | {"state": "held", "reason": CAP}, "SPEND_CAP"),
        (CHILD | ASKS, "NEEDS_ANSWER"),
    ],
)
def test_a_person_is_needed_for_what_nobody_else_will_see_to(agent, code):
    attention = record(draft(**agent)).attention
    assert (attention and attention.code) == code


def test_a_failure_that_a_later_turn_hides_is_named():
    assert record(draft(**FAILED)).attention.detail == "It broke"
    assert record(draft(**FAILED | {"outcome": "done"})).attention.detail == "t1 failed: It broke"


def test_clients_are_told_that_a_continuation_goes_first():
    change = draft(prompts=2)
    assert record(change).current_turn == "t1"
    turns.queue(change, Prompt("go on", LIMIT))
    queued = [event for event in change.finish()[0] if isinstance(event, events.TurnQueued)]
    assert [event.position for event in queued] == [1, 2, 1]
    assert (change.ledger.queue, record(change).current_turn) == ((3, 1, 2), "t3")
