"""Steering, the queue, and going from one request to the next, in the dashboard."""

import time

import pytest
from textual.events import Key

from tests.support.dashboard import dashboard, on_asyncio
from trio_swarm.frontends.top.view_state import READING_SECONDS

pytestmark = pytest.mark.slow


@on_asyncio
async def test_the_queue_is_shown_reordered_withdrawn_from_and_steered_with(machine):
    machine.spawn("sleep 300")
    machine.reaches(phase="working")
    for word in ("two", "three", "four"):
        machine.send(f"echo {word}; sleep 300")
    async with dashboard(machine) as person:
        await person.sees(r"t2 is queued.*\n.*t3 is queued.*\n.*t4 is queued")
        await person.press("u")
        await person.sees(r"The queue of a: 3 prompts *\n +1  t2")
        await person.press("J")
        await person.sees(r"1  t3 .*\n +2  t2")
        await person.press("down", "f")
        await person.sees(r"1  t4 .*\n +2  t3")
        await person.press("x", "n", "down", "x")
        await person.sees("Withdraw t3")
        await person.press("y")
        await person.sees(r"2 prompts(.*\n)+ Withdrew t3")
        await person.press("x", "y", "down", "down", "S")  # Nothing is selected at first.
        await person.sees("t1 is cancelled and t2 goes first")
        await person.sees(r"1 prompt *\n +1  t4")
        await person.press("escape")
        await person.press("S", *"echo now", "enter")
        await person.sees("t5 done")
    assert machine.statuses() == ["cancelled", "cancelled", "cancelled", "working", "done"]


@on_asyncio
async def test_an_answer_moves_on_and_a_key_that_is_held_down_approves_no_more(machine, puppet):
    names = [f"migrate-the-orders-service-{number}" for number in (1, 2)]
    for name in names:
        puppet("ask('1', 'make'); hear(); done()", name=name)
        machine.reaches(name, phase="blocked")
    async with dashboard(machine) as person:
        await person.reads(r"\? migr\S*…\S*-1 (.*\n)+.*\? migr\S*…\S*-2 ")
        await person.press("y")
        await person.sees(f"^─ {names[1]} ")
        began = person.app.view._shifted_at
        for repeat in range(1, 6):
            key = Key("y", "y")
            key.time = began + repeat * READING_SECONDS / 2
            person.app.post_message(key)
        await person.sees("only just moved")
        await person.until(lambda: person.app.view.is_steady_at(time.monotonic()))
        assert machine.agent(names[1])["phase"] == "blocked"
        await person.reads("┃ Needs approval")
        await person.press("y")
        await person.sees(f"Allowed r1 for {names[1]}")


@on_asyncio
async def test_a_sender_is_told_that_their_prompt_has_called_a_merge_off(machine, repo):
    repo.agent("echo agent > a.txt")
    repo.write({"a.txt": "unsaved\n"})
    machine.swarm("merge", "-d", "a")
    async with dashboard(machine) as person:
        await person.sees("^─ a ")
        await person.press("s", *"true", "enter")
        await person.sees("Queued t2 for a.*merge was called off")
