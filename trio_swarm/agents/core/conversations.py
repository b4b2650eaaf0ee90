"""Which of its engine's conversations an agent is in, and which it can go back to. Pure.

A launch resumes `Ledger.conversation`, and with none it begins a fresh one. Two earlier ones are
remembered, if anything happened in them: `Seat.previous` was left for a fresh start, and
`Seat.parked` belonged to an engine that has exited and left a shell in its pane.
"""

from trio_swarm.agents.core import queue, requests
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.points import Bookmark
from trio_swarm.agents.core.stored import Spec
from trio_swarm.engines.base import is_slash_command
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code, SwarmError


def switch(change: Change, conversation: str | None, *, has_history: bool = False) -> None:
    # After an undo, the engine that is being ended may still name the conversation that was left.
    if conversation != change.ledger.conversation and change.ledger.handover.start_from is None:
        if has_history or change.ledger.has_history:
            change.revise_handover(since=0 if has_history else change.ledger.seq)
        head = change.head(None)
        change.add(events.Conversation(*head, conversation=conversation, has_history=has_history))


def needs_fresh_start(spec: Spec, ledger: Ledger) -> bool:
    """Whether the next turn is to have a conversation of its own."""
    return spec.threading == "multi" and queue.next_is_new_work(ledger)


def choose_for_launch(change: Change) -> str | None:
    """Returns the conversation that the engine is to resume, or None for a fresh one."""
    if needs_fresh_start(change.spec, change.ledger):
        change.revise_handover(brief=None)
        switch(change, None)
    return change.ledger.conversation


def choose_for_resume(change: Change, *, fresh: bool, previous: bool, was_shell: bool) -> None:
    """Apply `resume --fresh` or `--previous`. With neither, a parked conversation comes back."""
    current, earlier = change.ledger.conversation, change.seat.previous
    if previous and earlier is None:
        raise SwarmError(Code.CONVERSATION_LOST, f"{change.spec.name} has left no conversation.")
    leaving = change.seat.parked if was_shell else worth_keeping(change.ledger)
    if fresh or previous:
        change.revise_handover(start_from=None, brief=None)
    if fresh:
        change.revise_seat(previous=leaving or earlier)
        if current:
            change.notice(f"Starting afresh. The old conversation was {current}.")
            switch(change, None)
            requests.forget_approvals(change)
    elif previous:
        change.revise_seat(previous=leaving)
        switch(change, earlier, has_history=True)
    elif was_shell and leaving:
        switch(change, leaving, has_history=True)


def start_over_from(change: Change, bookmark: Bookmark) -> None:
    """Leave the conversation. The next launch makes another, which knows what this one marks."""
    switch(change, None)
    change.revise_handover(start_from=bookmark, brief=None)
    if change.ledger.launch and change.launch.ending is None:
        change.revise_launch(ending="retire")


def with_brief(change: Change, number: int, prompt: str) -> str:
    """Return what the engine is to be sent for that turn. A command must come first in it."""
    if (brief := change.ledger.handover.brief) is None or is_slash_command(prompt):
        return prompt
    change.revise_handover(briefed_turn=number)
    return f"{brief}\n\n{prompt}"


def settle_brief(change: Change, ended: int) -> None:
    """Drop the brief once a turn that had it is part of a conversation that can be resumed."""
    if change.ledger.handover.briefed_turn == ended and worth_keeping(change.ledger):
        change.revise_handover(brief=None, briefed_turn=0)


def park(change: Change) -> None:
    change.revise_seat(parked=worth_keeping(change.ledger))
    switch(change, None)


def go_back(change: Change) -> None:
    switch(change, change.seat.previous, has_history=True)
    change.revise_seat(previous=None)


def worth_keeping(ledger: Ledger) -> str | None:
    """The present conversation, unless nothing has happened in it."""
    return ledger.conversation if ledger.has_history else None


def belongs_to(ledger: Ledger, conversation: str) -> bool:
    """Whether this agent is in that conversation, or could go back to it."""
    kept = (ledger.conversation, ledger.seat.previous, ledger.seat.parked)
    return conversation.lower() in [known.lower() for known in kept if known]
