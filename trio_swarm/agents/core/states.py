"""What becomes of an agent when its engine has ended, or could not be launched. Pure.

The turn in flight is never sent again:

    stop or cancel was asked             cancelled
    ended from outside, or by us         interrupted
    it exited or crashed by itself       failed

The agent, first match wins:

    stop was asked                       stopped
    it did not get ready, by its own fault:
      it has been live before            held with its queue, and tried again
      waiting can cure the cause         likewise
      otherwise                          failed, with its queue
    turns are queued                     starting
    otherwise                            asleep
"""

import signal

from trio_swarm.agents.core import background, recorder, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.stored import Launch
from trio_swarm.engines.catalog import DIALOGUES
from trio_swarm.keeper.exit import Exit
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

# Even an agent that has never started waits for these.
_CURED_BY_WAITING = (Code.CWD_NOT_FOUND, Code.CREDENTIAL_REQUIRED, Code.NETWORK_UNAVAILABLE)
# No timer tries these again: a limit ends by its own rules, and the others need a person.
_NOT_RETRIED = (
    *(Code.USAGE_LIMIT, Code.SPEND_CAP),
    *(Code.CONVERSATION_LOST, Code.DAMAGED_RECORD, Code.SETUP_FAILED, Code.NOT_A_REPOSITORY),
)
_SHUTDOWN_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_STDERR_LINES = 12
_CONTINUE = (
    "Your last turn was cut short by a shutdown. Check what was already done, "
    "then continue where you left off."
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
    turns.withdraw_requests(change)
    was_running = ledger.running is not None
    if ledger.running and by_itself:
        turns.end_running(change, "failed", Reason(Code.ENGINE_EXITED, _story(end)))
    elif ledger.running:
        understands = DIALOGUES[launch.protocol].takes_prose and ledger.conversation is not None
        go_on = _CONTINUE if continue_interrupted and understands else None
        partly = "The turn may be partly done, and was not sent again."
        why = Reason(Code.INTERRUPTED, f"{_why_cut(launch, end)} {partly}")
        turns.end_running(change, "interrupted", why, if_interrupted=go_on)
    elif by_itself and launch.ready:
        change.notice(_story(end))
    background.record_loss(change, lost, _story(end) if by_itself else _why_cut(launch, end))
    if was_running:
        recorder.cut_short(change)
    ledger.launch = None

    if launch.ending == "stop":
        stop(change)
    elif launch.ending == "refused" and launch.failure is not None:
        stderr = _stderr(end) if launch.failure.code == Code.START_TIMEOUT else ""
        cannot_launch(change, Reason(launch.failure.code, launch.failure.detail + stderr))
    elif (by_itself or (is_last_try and not launch.ending)) and not launch.ready:
        cannot_launch(change, Reason(Code.ENGINE_DID_NOT_START, _story(end)))
    elif ledger.is_rationed:
        change.set_state("held", ledger.reason)
    else:
        change.set_state("starting" if ledger.queue or change.spec.terminal else "asleep")


def stop(change: Change) -> None:
    turns.end_queued(change, change.ledger.queue, "cancelled")
    if change.ledger.launch is None:
        change.set_state("stopped")
    else:
        change.revise_launch(ending="stop")


def cannot_launch(change: Change, why: Reason) -> None:
    if why.code == Code.CONVERSATION_LOST and change.ledger.conversation is not None:
        if change.ledger.has_history:
            cure = f"`swarm resume --fresh {change.spec.name}` goes on without it."
            change.set_state("held", Reason(why.code, f"{why.detail}\n{cure}"))
        else:
            turns.set_conversation(change, None)
            change.set_state("starting")
    elif change.ledger.was_live or why.code in _CURED_BY_WAITING:
        change.set_state("held", why)
    else:
        fail(change, why)


def is_retried(hold: Reason | None) -> bool:
    """Whether an agent that is held for this reason is launched again after a while."""
    return hold is not None and hold.code not in _NOT_RETRIED


def fail(change: Change, why: Reason) -> None:
    turns.end_queued(change, change.ledger.queue, "failed", why)
    change.set_state("failed", why)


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
