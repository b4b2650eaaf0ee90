"""An agent's log in memory, which checks at each commit what must always hold."""

import contextlib
import copy
from collections import Counter
from datetime import UTC, datetime

import msgspec

from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger, turn_id
from trio_swarm.agents.core.stored import Commit, Spec
from trio_swarm.engines.base import Setup
from trio_swarm.protocol import codec, events

NOW = datetime(2027, 1, 5, tzinfo=UTC)
_lines = msgspec.json.Decoder(events.Event | Commit)


class Book:
    def __init__(self, engine, permissions="ask"):
        self.spec = Spec(
            id="a", name="a", cwd="/w", engine=engine, permissions=permissions,
            position=1, created_at=NOW,
        )  # fmt: skip
        self.setup = Setup(
            command=[engine], args=[], cwd="/w", folder="/f", env={}, permissions=permissions
        )
        self.ledger = Ledger(active_at=NOW)
        self.events, self.frames = [], []
        self._replayed = copy.copy(self.ledger)

    def queued(self, number):
        return next(e for e in self.of(events.TurnQueued) if e.turn == turn_id(number))

    def newest_first(self):
        return reversed(self.events)

    def has_image(self, name):
        return True

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def outcomes(self):
        return [event.status for event in self.of(events.TurnEnded)]

    @contextlib.contextmanager
    def change(self):
        change = Change(self.spec, self.ledger, self, NOW)
        yield change
        logged, commit = change.finish()
        self.spec, self.ledger = change.spec, change.ledger
        for event in map(_read_back, logged):
            self._replayed.apply(event)
            self.events.append(event)
        if commit:
            self._replayed.close(_read_back(commit))
            self.frames += [frame for _, frame in commit.frames]
        assert self._replayed == self.ledger

    def check(self, kind):
        """`kind` is the struct that the launch's memory is of."""
        assert msgspec.json.decode(codec.encode(self.ledger), type=Ledger) == self.ledger
        msgspec.json.decode(codec.encode(self.ledger.launch.memory), type=kind)
        assert [event.seq for event in self.events] == list(range(1, self.ledger.seq + 1))
        for happening in (events.TurnStarted, events.TurnEnded):
            assert set(Counter(event.turn for event in self.of(happening)).values()) <= {1}
        assert self.ledger.launch.refs.keys() == {request.id for request in self.ledger.requests}

    def story(self):
        """All that happened, without what depends on where the commits fell."""
        told = []
        for event in self.events:
            fields = msgspec.to_builtins(event) | {"seq": None}
            is_words = isinstance(event, events.Text | events.Thought)
            if is_words and told and told[-1] | {"text": event.text} == fields:
                told[-1]["text"] += event.text
            elif not isinstance(event, events.Updated):
                told.append(fields)
        return told, self.frames, self.ledger.launch


def _read_back(entry):
    return _lines.decode(codec.encode(entry))
