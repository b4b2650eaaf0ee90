"""What becomes of a terminal agent when the program in its pane has ended. Pure.

First match wins:

    we ended it                              stopped, held, failed or starting, as was meant
    the server is gone, or the pane went
      while no daemon ran                    restored in a new pane, and watched
    it ended before it was ready:
      for want of a login or the network     held
      resuming, with no prompt queued        one fresh launch; the conversation is kept
      it has never been live                 failed
      it gave up or was closed, no queue     failed
      otherwise                              held with its queue, and tried again
    the pane was closed, or its shell left   stopped
    the engine exited                        a plain terminal in the same pane
"""

import re
from dataclasses import dataclass
from typing import Literal

from trio_swarm.agents.core import background, conversations, requests, states, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.running.pane import guests
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_LAST_LINES = 12
# From here up, a status says that the program could not be run, or was ended by a signal.
_COULD_NOT_RUN = 126
# An engine says why it gives up last. Further up may be a transcript, about anything.
_TELLING_LINES = 4
_PASSING_TROUBLES = {
    Code.CREDENTIAL_REQUIRED: re.compile(
        r"(?i)not logged in|run /login|\b(log|sign) ?in again|401 unauthori[sz]ed"
        r"|authentication (failed|required)"
    ),
    Code.NETWORK_UNAVAILABLE: re.compile(
        r"(?i)ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|ETIMEDOUT|unable to connect"
        r"|network is unreachable|could not resolve|failed to connect"
    ),
}


@dataclass(frozen=True)
class End:
    how: Literal["exited", "closed", "lost"]
    """Its pane is dead, was closed by hand, or went with the server or unobserved."""
    status: int | None = None
    lines: str = ""
    has_run: bool = True
    """Whether the pane got as far as running the engine."""


def conclude(change: Change, end: End) -> None:
    ledger, launch, was_plain = change.ledger, change.launch, change.is_plain_terminal
    lost = background.end_with_engine(change)
    if launch.ending == "stop":
        turns.end_running(change, "cancelled")
    if end.how == "exited" and not end.status:
        guests.finish_exit_command(change)
    guests.release(change, "went with its pane")
    turns.lose_wakeups(change)
    requests.withdraw_all(change)
    if end.how == "exited" and end.status not in (None, 0, -1, -15, 129, 143) and not launch.ending:
        turns.end_running(change, "failed", Reason(Code.ENGINE_EXITED, _story(end)))
    cut = "The engine ended during the turn, which may be partly done and was not sent again."
    turns.end_running(change, "interrupted", Reason(Code.INTERRUPTED, cut))
    background.record_loss(change, lost, "The engine or its pane has ended.")
    ledger.launch = None

    if launch.ending == "stop":
        states.on(change, states.Stopped())
    elif launch.ending == "refused" and launch.failure:
        states.on(change, states.CannotLaunch(launch.failure))
    elif launch.ending or end.how == "lost":
        is_restore = launch.ending != "retire" and not change.is_plain_terminal
        change.revise_seat(is_watched=is_restore, is_last_try=False)
        states.on(change, states.Replaced())
    elif not launch.ready:
        _did_not_start(change, end)
    elif was_plain or end.how == "closed":
        states.on(change, states.Stopped())
    else:
        _become_plain(change)


def _did_not_start(change: Change, end: End) -> None:
    ledger, seat, name = change.ledger, change.seat, change.spec.name
    for code, pattern in _PASSING_TROUBLES.items():
        if pattern.search(_last_lines(end, _TELLING_LINES)):
            return states.on(change, states.CannotLaunch(Reason(code, _story(end))))
    gave_up = end.how == "exited" and 0 <= (end.status or 0) < _COULD_NOT_RUN
    may_be_conversation = gave_up and seat.was_resumed
    # Queued prompts were meant for the old conversation, so they never run in a fresh one.
    if may_be_conversation and not (ledger.has_history and (seat.is_last_try or ledger.queue)):
        return _start_fresh(change, end)
    if seat.is_last_try and not seat.was_resumed and seat.previous:
        change.notice(f"A fresh launch failed too, so the agent is back in {seat.previous}.")
        conversations.go_back(change)
    cure = f"\nIf its conversation is the cause, `swarm resume --fresh {name}` goes on without it."
    why = Reason(Code.ENGINE_DID_NOT_START, _story(end) + (cure if may_be_conversation else ""))
    is_lasting = gave_up or (end.how == "closed" and end.has_run)
    return states.on(change, states.CannotLaunch(why, is_lasting))


def _start_fresh(change: Change, end: End) -> None:
    if kept := conversations.worth_keeping(change.ledger):
        back = f"`swarm resume --previous {change.spec.name}` goes back to it."
        lost = f"Conversation {kept} could not be resumed, so the agent started fresh."
        change.notice(f"{lost} {back} {_story(end)}")
        change.revise_seat(is_last_try=True, previous=kept)
    change.revise_seat(is_watched=True)
    conversations.switch(change, None)
    states.on(change, states.Replaced())


def _become_plain(change: Change) -> None:
    name, engine = change.spec.name, change.spec.engine
    # A prompt that was meant for the engine must not be run by the shell.
    meant = Reason(Code.CONVERSATION_LOST, f"{engine} exited before this turn.")
    turns.end_queued(change, change.ledger.queue, "failed", meant)
    change.notice(f"{engine} exited, leaving a shell. `swarm resume -t {name}` brings it back.")
    change.revise_seat(is_demoted=True, has_lost_engine=True)
    conversations.park(change)
    states.on(change, states.Replaced())


def _last_lines(end: End, count: int = _LAST_LINES) -> str:
    return "\n".join(end.lines.splitlines()[-count:])


def _story(end: End) -> str:
    if end.how == "closed":
        return f"Its pane was closed.\n{_last_lines(end)}".strip()
    status = "" if end.status is None else f" with status {end.status}"
    return f"The engine exited{status}.\n{_last_lines(end)}".strip()
