"""Replaying a log that has lost lines, and what then becomes of its agent. Pure.

    What was lost                        What follows
    output, or a notice                  nothing
    a prompt, or a turn's outcome        that turn is failed, and the others go on
    anything else                        the agent is in doubt

The ledger of an agent in doubt may be wrong about its engine, so that is ended. A turn that may
have started is never sent again, and the rest of the queue is held until a person resumes it.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from trio_swarm.agents.core import states, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger, turn_id
from trio_swarm.agents.core.stored import Commit, Spec, revise
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_DISPENSABLE = {
    events.type_of(kind)
    for kind in (
        *(events.Text, events.Thought, events.ToolStarted, events.ToolOutput, events.ToolEnded),
        *(events.Notice, events.Used, events.Updated),
    )
}


class Lost(NamedTuple):
    """A line that cannot be read: the event with this seq or, with None, a commit line."""

    seq: int | None
    type: str | None = None
    """The type of event, if that much of the line is left."""


class Replay:
    """Folds commits into a ledger. `indexed` gives the seqs of a turn's queueing and end."""

    def __init__(
        self, spec: Spec, ledger: Ledger, indexed: Callable[[int], tuple[int, int]]
    ) -> None:
        self.spec, self.ledger = spec, ledger
        self.doubt: str | None = None
        """Why the ledger cannot be trusted, as a sentence."""
        self.turn_events: list[events.TurnQueued | events.TurnEnded] = []
        self._indexed = indexed
        self._may_have_started: set[int] = set()

    def take(self, lines: Iterable[events.Event | Commit | Lost], log: str) -> None:
        for kind, run in itertools.groupby(lines, type):
            if kind is events.TurnEnded:
                ended = [line for line in run if isinstance(line, events.TurnEnded)]
                self.ledger.leave_queue(event.turn for event in ended)
                run = iter(ended)
            for line in run:
                if isinstance(line, Commit):
                    self.ledger.close(line)
                    self.spec = line.spec or self.spec
                elif not isinstance(line, Lost):
                    self._apply(line)
                elif not self._make_up_for(line):
                    self.doubt = f"{log} is damaged, so it is not certain what the agent has done."

    def distrust(self, why: str) -> None:
        """Commits of unknown content are missing at this point."""
        self.doubt = why
        if self.ledger.running is None:
            self._may_have_started.update(self.ledger.queue[:1])

    def settle(self, change: Change) -> None:
        """Add to a commit what an agent in doubt needs before it can go on."""
        assert self.doubt is not None
        ledger, name = change.ledger, change.spec.name
        change.notice(self.doubt)
        change.needs_sync = True
        unsure = Reason(Code.DAMAGED_RECORD, f"{self.doubt} This turn may have run.")
        may_have_run = {*self._may_have_started, *ledger.urgent}
        suspects = [number for number in ledger.queue if number in may_have_run]
        turns.end_queued(change, suspects, "interrupted", unsure)
        cure = f"Look at `swarm logs {name}`. `swarm resume {name}` goes on with its queue."
        why = Reason(Code.DAMAGED_RECORD, f"{self.doubt} {cure}")
        if ledger.launch is None:
            ledger.running, ledger.joined, ledger.requests, ledger.asked_at = None, {}, (), {}
            turns.set_background(change, ())
            turns.set_wakeups(change, ())
            if ledger.queue:
                states.on(change, states.Held(why))
            return
        if ledger.state not in ("starting", "live", "held"):  # The line that said so was lost.
            states.on(change, states.Replaced())
        refs = ledger.launch.refs
        change.revise_launch(refs={asked.id: refs.get(asked.id, "") for asked in ledger.requests})
        if ledger.launch.ending != "stop":
            is_needed = ledger.is_active
            change.revise_launch(
                ending="refused" if is_needed else "retire", failure=why if is_needed else None
            )

    def _apply(self, event: events.Event) -> None:
        self.ledger.apply(event)
        self.spec = revise(self.spec, event)
        if isinstance(event, events.TurnQueued | events.TurnEnded):
            self.turn_events.append(event)

    def _make_up_for(self, lost: Lost) -> bool:
        """Apply what is known of a lost line. Returns whether that was all that matters of it."""
        ledger, seq = self.ledger, lost.seq
        if seq is None:
            return False
        ledger.seq = seq
        head = (self.spec.id, seq, ledger.active_at)
        if lost.type == "turn.queued" or self._indexed(ledger.turns + 1)[0] == seq:
            self._apply(turns.unreadable_prompt(*head, turn_id(ledger.turns + 1)))
            return True
        if lost.type in _DISPENSABLE:
            return True
        for number in (*ledger.joined, *ledger.unfinished):  # Those end after the running one.
            if self._indexed(number)[1] == seq:
                self._apply(turns.unreadable_end(*head, turn_id(number)))
                return True
        if ledger.running is None:
            self._may_have_started.update(ledger.queue[:1])
        return False
