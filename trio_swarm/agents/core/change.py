"""A commit in the making: events and frames, applied to a draft of the ledger as they are added.

Code that changes an agent gets a `Change` from `Agent.change()`, and adds to it. It sees the effect
at once in `change.ledger`, while everyone else sees it only when the whole commit is on disk.
"""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Protocol

from msgspec.structs import replace

from trio_swarm.agents.core.description import describe
from trio_swarm.agents.core.ledger import Ledger, turn_id
from trio_swarm.agents.core.points import TurnPoints
from trio_swarm.agents.core.rules import Rules
from trio_swarm.agents.core.stored import (
    FORMAT,
    IN_A_COMMIT,
    MAY_BECOME_NONE,
    Commit,
    Launch,
    Seat,
    Spec,
    revise,
)
from trio_swarm.protocol import events, limits
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Agent, Reason, State, Usage

_OUTPUT = (events.Text, events.Thought, events.ToolStarted, events.ToolOutput, events.ToolEnded)
# A power cut may lose the latest of these without making anything that was reported untrue.
_NEED_NO_SYNC = (*_OUTPUT, events.Notice, events.Background, events.Wakeups, events.Used)
_NEED_SYNC = ("goal", "undos", "restoring", "handover", "final")
# A daemon that is less far behind than this is just busy, and keeps its log's times in order.
_LATE_SECONDS = 1

Words = type[events.Text] | type[events.Thought]


class History(Protocol):
    """The commits before this one."""

    def queued(self, number: int) -> events.TurnQueued: ...

    def ended(self, number: int) -> events.TurnEnded: ...

    def newest_first(self) -> Iterator[events.Event]: ...

    def has_image(self, name: str) -> bool: ...


class Change:
    def __init__(
        self,
        spec: Spec,
        ledger: Ledger,
        history: History,
        now: datetime,
        login_advice: str | None = None,
        rules_of: Callable[[Spec], Rules] = lambda spec: Rules(),
    ) -> None:
        self.spec = spec
        self.ledger = copy.copy(ledger)
        self.history = history
        self.now = self._happened_at = now
        self.needs_sync = False
        self.calls_off_goal = False
        """Set by a stop or a cancel, for whatever follows the agent's goal."""
        self.models: dict[str, str] | None = None
        """Those that the engine has just listed, with their names. They are not stored."""
        self.warnings: tuple[str, ...] = ()
        """The notices that are for the reply too, since the caller did not ask for their effect."""
        self.points: list[TurnPoints] = []
        self._login_advice, self._rules_of = login_advice, rules_of
        self._before = ledger
        self._spec_before = spec
        self.running_turn = _running_turn(ledger)
        self._events: list[events.Event] = []
        self._frames: list[tuple[int, str]] = []
        self._words: list[str] = []
        self._kind: Words = events.Text
        self._turn: str | None = None

    @functools.cached_property
    def _told(self) -> Agent | None:
        """The record that subscribers have."""
        return describe(self._spec_before, self._before) if self._before.seq else None

    @property
    def launch(self) -> Launch:
        assert self.ledger.launch is not None
        return self.ledger.launch

    @property
    def rules(self) -> Rules:
        """All that apply to the agent now: its own, its repository's and everyone's."""
        return self._rules_of(self.spec)

    @property
    def seat(self) -> Seat:
        return self.ledger.seat

    @property
    def is_plain_terminal(self) -> bool:
        return self.ledger.is_plain_terminal(self.spec)

    def head(self, turn: str | None) -> tuple[str, int, datetime, str | None]:
        """The fields that the next event begins with."""
        self._flush_words()
        return self.spec.id, self.ledger.seq + 1, self._happened_at, turn

    def backdate(self, seconds: float | None) -> None:
        """Give the next events this Unix time, for what an engine did while no daemon watched."""
        self._flush_words()
        self._happened_at = self.now
        if seconds is not None and 0 < seconds < self.now.timestamp() - _LATE_SECONDS:
            moment, running = datetime.fromtimestamp(seconds, UTC), self.ledger.running
            self._happened_at = max(moment, running.started_at) if running else moment

    def add(self, event: events.Event) -> None:
        if isinstance(event, events.RequestOpened):  # Its timeout runs from when it can be seen.
            self._happened_at, event = self.now, replace(event, time=self.now)
        self._events.append(event)
        self.ledger.apply(event)
        self.running_turn = _running_turn(self.ledger)
        self.spec = revise(self.spec, event)
        is_only_doing = isinstance(event, events.Updated) and event.changes.keys() == {"doing"}
        self.needs_sync |= not (isinstance(event, _NEED_NO_SYNC) or is_only_doing)

    @property
    def added(self) -> Sequence[events.Event]:
        return self._events

    def add_cost(self, place: int, cost: Usage) -> None:
        """Add to the `usage` event at that place in `added`, and to every sum that has it."""
        used, ledger = self._events[place], self.ledger
        assert isinstance(used, events.Used)
        self._events[place] = replace(used, usage=used.usage + cost)
        ledger.usage += cost
        ledger.days_usage += cost
        if ledger.running and self.running_turn == used.turn:
            ledger.running = replace(ledger.running, usage=ledger.running.usage + cost)
        for later, event in enumerate(self._events[place:], place):
            if isinstance(event, events.TurnEnded) and event.turn == used.turn:
                self._events[later] = replace(event, usage=event.usage + cost)

    def add_snapshot(self, turn: str | None, snapshot: str | None) -> None:
        """Name it in the `turn.ended` of that turn, and of those that joined it."""
        for place, event in enumerate(self._events):
            if isinstance(event, events.TurnEnded) and turn in (event.turn, event.joined):
                self._events[place] = replace(event, snapshot=snapshot)

    def say(self, kind: Words, turn: str | None, text: str) -> None:
        """Chunks that arrive together are joined, so that a flood makes few events."""
        if kind is not self._kind or turn != self._turn:
            self._flush_words()
            self._kind, self._turn = kind, turn
        self._words.append(text)

    def notice(self, text: str) -> None:
        self.add(events.Notice(*self.head(self.running_turn), text=text[: limits.TEXT_CHARACTERS]))

    def warn(self, text: str) -> None:
        self.notice(text)
        self.warnings += (text,)

    def with_advice(self, reason: Reason | None) -> Reason | None:
        """Add what the daemon knows of why a login is missing. An engine says only to log in."""
        advice = self._login_advice
        if reason and advice and reason.code == Code.CREDENTIAL_REQUIRED:
            detail = reason.detail if advice in reason.detail else f"{reason.detail}\n{advice}"
            return replace(reason, detail=detail)
        return reason

    def set_state(self, state: State, reason: Reason | None = None, pid: int | None = None) -> None:
        """Only for `states.on`, which knows what may follow what."""
        reason = self.with_advice(reason)
        if (state, reason, pid) != (self.ledger.state, self.ledger.reason, self.ledger.pid):
            self.add(events.StateChanged(*self.head(None), state=state, reason=reason, pid=pid))

    def repeat_state(self) -> None:
        """For subscribers who were told `starting` before the survey reached this agent."""
        state, reason, pid = self.ledger.state, self.ledger.reason, self.ledger.pid
        self.add(events.StateChanged(*self.head(None), state=state, reason=reason, pid=pid))
        if self._told is not None:
            self._told = replace(self._told, state="starting")

    def update(self, **fields: str | float | tuple[str, ...] | None) -> None:
        changes = {name: new for name, new in fields.items() if new != getattr(self.spec, name)}
        if changes:
            self.add(events.Updated(*self.head(None), changes=changes))
            if self._told is not None:
                self._told = replace(self._told, **changes)

    def revise_launch(self, **fields: Any) -> None:
        self.ledger.launch = replace(self.launch, **fields)
        self.needs_sync |= "ending" in fields

    def revise_seat(self, **fields: Any) -> None:
        self.ledger.seat = replace(self.seat, **fields)

    def revise_handover(self, **fields: Any) -> None:
        self.ledger.handover = replace(self.ledger.handover, **fields)

    def send(self, frame: str) -> None:
        self.revise_launch(frames=self.launch.frames + 1)
        self._frames.append((self.launch.frames, frame))
        self.needs_sync = True

    def prompt_of(self, number: int) -> str:
        return self.queued(number).prompt

    def queued(self, number: int) -> events.TurnQueued:
        for event in self._events:
            if isinstance(event, events.TurnQueued) and event.turn == turn_id(number):
                return event
        return self.history.queued(number)

    def newest_first(self) -> Iterator[events.Event]:
        self._flush_words()
        yield from reversed(self._events)
        yield from self.history.newest_first()

    def announce(self) -> None:
        """Tell subscribers how the Agent record now differs from the one they have."""
        self._flush_words()
        record, told = describe(self.spec, self.ledger), self._told
        changes = {
            name: getattr(record, name)
            for name in Agent.__struct_fields__
            if name != "last_seq" and (told is None or getattr(record, name) != getattr(told, name))
        }
        if changes:
            self.add(events.Updated(*self.head(None), changes=changes))
        self._told = record

    def finish(self) -> tuple[list[events.Event], Commit | None]:
        """No commit if nothing came of it: reading those engine lines again would be harmless."""
        self._flush_words()
        ledger, before = self.ledger, self._before
        changed: dict[str, Any] = {
            name: (new,) if name in MAY_BECOME_NONE else new
            for name in IN_A_COMMIT
            if (new := getattr(ledger, name)) != getattr(before, name)
        }
        is_only_output = all(isinstance(event, _OUTPUT) for event in self._events)
        if not is_only_output or changed.keys() - {"launch"} or ledger.doing != before.doing:
            self.announce()
        if not (self._events or changed or self.spec != self._spec_before):
            return [], None
        is_first = before.seq == 0
        return self._events, Commit(
            seq=ledger.seq,
            offset=ledger.offset,
            synced=self.needs_sync or not changed.keys().isdisjoint(_NEED_SYNC),
            points=tuple(self.points),
            frames=tuple(self._frames),
            spec=self.spec if is_first or self.spec != self._spec_before else None,
            format=FORMAT if is_first else None,
            **changed,
        )

    def _flush_words(self) -> None:
        if self._words:
            text, self._words = "".join(self._words), []
            for chunk in chunks(text):
                self.add(self._kind(*self.head(self._turn), text=chunk))


def _running_turn(ledger: Ledger) -> str | None:
    return turn_id(ledger.running.number) if ledger.running else None


def chunks(text: str) -> list[str]:
    size = limits.TEXT_CHARACTERS
    return [text[start : start + size] for start in range(0, len(text), size)]
