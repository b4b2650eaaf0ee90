"""Which turn is next, and what an agent does about it."""

import pytest
from msgspec.structs import replace

from tests.agents.core.drafts import READY, draft
from trio_swarm.agents.core import queue, turns
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.core.scheduling import (
    LaunchEngine,
    Relaunch,
    Rest,
    StartTurn,
    Wait,
    next_step,
)
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

BUSY = Reason(Code.AGENT_BUSY, "busy")
PANE, SHELL = {"terminal": True}, {"terminal": True, "engine": "shell", "model": "other"}


def step(wait=None, has_moved=False, **ledger):
    change = draft(**ledger)
    return next_step(change.spec, change.ledger, wait, has_moved=has_moved)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ({"state": "starting"}, LaunchEngine()),
        ({"state": "starting", "prompts": 1, "wait": BUSY}, Wait(BUSY)),
        ({"state": "starting", "prompts": 1, "wait": BUSY, "spec": PANE}, LaunchEngine()),
        ({"state": "held", "reason": Reason(Code.CWD_NOT_FOUND, "")}, LaunchEngine()),
        ({"state": "held", "reason": Reason(Code.USAGE_LIMIT, ""), "prompts": 1}, Rest()),
        ({"state": "asleep", "prompts": 1}, Rest()),
        ({"state": "detached", "prompts": 1}, Rest()),
    ],
)
def test_without_an_engine(agent, expected):
    assert step(**agent) == expected


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ({}, StartTurn(1)),
        ({"prompts": 0}, Rest()),
        ({"wait": BUSY}, Wait(BUSY)),
        ({"launch": replace(READY, ready=False)}, Rest()),
        ({"launch": replace(READY, ending="retire")}, Rest()),
        ({"spec": {"threading": "multi"}}, Relaunch()),
        ({"spec": {"threading": "multi"}, "launch": replace(READY, is_fresh=True)}, StartTurn(1)),
        ({"spec": {"model": "other"}}, Relaunch("Restarting the engine with its new settings.")),
        ({"spec": SHELL}, StartTurn(1)),
        ({"has_moved": True, "launch": replace(READY, resumable=False)}, StartTurn(1)),
    ],
)
def test_with_an_engine(agent, expected):
    assert step(**{"state": "live", "launch": READY, "prompts": 2} | agent) == expected


def test_a_continuation_goes_first_and_positions_say_so():
    change = draft(state="live", launch=READY, prompts=3)
    turns.start(change, 1)
    assert next_step(change.spec, change.ledger, None) == Rest()
    turns.end_running(change, "failed", Reason(Code.USAGE_LIMIT, "out"), "")
    turns.queue(change, Prompt("last"))
    assert [queue.position(change.ledger, number) for number in range(1, 6)] == [None, 2, 3, 1, 4]
    assert next_step(change.spec, change.ledger, None) == StartTurn(4)
