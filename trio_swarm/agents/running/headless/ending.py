"""What the exit of a headless engine means for its turn, and which cause it is for `states`. Pure.

The turn in flight is never sent again:

    stop or cancel was asked             cancelled
    ended from outside, or by us         interrupted
    it exited or crashed by itself       failed

The cause, first match wins:

    stop was asked                                          Stopped
    it refused to work, or exited before it was ready       CannotLaunch
    otherwise                                               Ended
"""

import signal

from trio_swarm.agents.core import background, recorder, requests, states, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.stored import Launch
from trio_swarm.engines.catalog import DIALOGUES
from trio_swarm.keeper.exit import Exit
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_SHUTDOWN_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_STDERR_LINES = 12
_LOCKED = Reason(
    Code.ENGINE_DID_NOT_START,
    "Another process of the engine had a lock on its settings. It is tried again by itself.",
)


def came_from_outside(launch: Launch, end: Exit | None) -> bool:
    """Whether it looks like a shutdown or a power cut."""
    if end is None or end.cause == "signalled":
        return True
    if end.cause != "exited":
        return False
    if end.status == 0:
        return launch.ready and DIALOGUES[launch.protocol].exits_zero_on_sigterm
    return -end.status in _SHUTDOWN_SIGNALS or end.status - 128 in _SHUTDOWN_SIGNALS


def conclude(
    change: Change, end: Exit | None, *, continue_interrupted: bool, is_last_try: bool
) -> None:
    ledger, launch = change.ledger, change.launch
    by_itself = launch.ending is None and not came_from_outside(launch, end)
    by_itself = by_itself and end is not None and end.cause in ("exited", "crashed")
    lost = background.end_with_engine(change)
    turns.lose_wakeups(change)
    requests.withdraw_all(change)
    was_running = ledger.running is not None
    if ledger.running and by_itself:
        turns.end_running(change, "failed", Reason(Code.ENGINE_EXITED, _story(end)))
    elif ledger.running:
        partly = "The turn may be partly done, and was not sent again."
        why = Reason(Code.INTERRUPTED, f"{_why_cut(launch, end)} {partly}")
        turns.end_running(change, "interrupted", why, continue_interrupted=continue_interrupted)
    elif by_itself and launch.ready:
        change.notice(_story(end))
    background.record_loss(change, lost, _story(end) if by_itself else _why_cut(launch, end))
    if was_running:
        recorder.cut_short(change)
    ledger.launch = None

    if launch.ending == "stop":
        states.on(change, states.Stopped())
    elif launch.ending == "refused" and launch.failure is not None:
        stderr = _stderr(end) if launch.failure.code == Code.START_TIMEOUT else ""
        why = Reason(launch.failure.code, launch.failure.detail + stderr)
        states.on(change, states.CannotLaunch(why))
    elif by_itself and not launch.ready and _met_a_lock(launch, end):
        states.on(change, states.CannotLaunch(_LOCKED, is_passing=True))
    elif (by_itself or (is_last_try and not launch.ending)) and not launch.ready:
        states.on(change, states.CannotLaunch(Reason(Code.ENGINE_DID_NOT_START, _story(end))))
    else:
        states.on(change, states.Ended())


def _met_a_lock(launch: Launch, end: Exit | None) -> bool:
    complaint = DIALOGUES[launch.protocol].lock_complaint
    return bool(complaint and end and complaint in end.stderr)


def _story(end: Exit | None) -> str:
    if end is None:
        return "The engine's keeper did not start, or was killed."
    if end.cause == "crashed":
        return f"The engine's keeper crashed.{_stderr(end)}"
    if end.status >= 0:
        return f"The engine exited with status {end.status}.{_stderr(end)}"
    names = {number.value: number.name for number in signal.Signals}
    return f"The engine was killed by {names.get(-end.status, -end.status)}.{_stderr(end)}"


def _stderr(end: Exit | None) -> str:
    lines = end.stderr.strip().splitlines()[-_STDERR_LINES:] if end else []
    return "".join(f"\n{line}" for line in lines)


def _why_cut(launch: Launch, end: Exit | None) -> str:
    if launch.ending == "shutdown":
        return "The daemon was stopped together with its agents."
    if end is None:
        return "The machine went down, or the engine's keeper was killed."
    if came_from_outside(launch, end):
        return "The engine was terminated from outside, as in a shutdown."
    return "The engine was being retired or restarted."
