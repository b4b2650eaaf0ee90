"""How the wait that confirms a first `done` goes together with retries, on MockClock."""

import pytest_trio

from tests.support import relay_rig as acts


@pytest_trio.trio_fixture
async def rig(sim, nursery, monkeypatch):
    rig = acts.Rig(sim, nursery, monkeypatch)
    await rig.add()
    return rig


async def finish_at_once(rig):
    await rig.change(lambda change: (acts.start_turn(change), acts.end_turn(change)))


async def test_done_is_still_confirmed_after_a_first_message_that_failed(mock_clock, sim, rig):
    rig.end.is_down = True
    await rig.work()
    rig.end.is_down = False
    await rig.finish()
    assert [got.gist for got in rig.end.attempts] == ["a working"]
    assert await sim.changes_at(5, rig.end.gists) == ([], ["a done"])


async def test_retrying_a_first_done_does_not_restart_its_wait(mock_clock, sim, rig):
    rig.end.is_down = True
    await finish_at_once(rig)
    for tries, pause in enumerate((5, 1, 2)):
        assert await sim.changes_at(pause, rig.end.tries) == (tries, tries + 1)


async def test_an_old_confirmation_timer_does_not_reset_the_retries(mock_clock, sim, rig):
    rig.end.is_down = True
    await finish_at_once(rig)
    await sim.pass_time(1)
    await rig.work()
    # The confirmation was due 4 s from now, which is within the third pause.
    for tries, pause in enumerate((1, 2, 4, 8, 16, 300), 1):
        assert await sim.changes_at(pause, rig.end.tries) == (tries, tries + 1)
