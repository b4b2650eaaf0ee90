"""Reading an engine translation's state out of the ledger, and storing it back. Pure.

That state is committed with the events that it led to. So a new daemon continues the exchange with
a running engine from exactly where the log is.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from trio_swarm.agents.core.change import Change
from trio_swarm.protocol import codec

_State = TypeVar("_State", bound=msgspec.Struct)


def recast(value: object, kind: Any) -> Any:
    return msgspec.json.decode(codec.encode(value), type=kind)


@contextlib.contextmanager
def recalled(change: Change, kind: type[_State]) -> Iterator[_State]:
    """Nothing is stored that cannot be read back: every later commit would fail on it."""
    stored = codec.encode(change.launch.memory)
    state = msgspec.json.decode(stored, type=kind)
    yield state
    try:
        if (revised := codec.encode(state)) == stored:
            return
        msgspec.json.decode(revised, type=kind)
    except (TypeError, ValueError):
        _undo_misfits(change, state, msgspec.json.decode(stored, type=kind))
        revised = codec.encode(state)
    change.revise_launch(memory=msgspec.json.decode(revised))


def _undo_misfits(change: Change, state: _State, before: _State) -> None:
    for field in msgspec.structs.fields(state):
        try:
            recast(getattr(state, field.name), field.type)
        except (TypeError, ValueError) as error:
            setattr(state, field.name, getattr(before, field.name))
            change.notice(f"trio-swarm failed to keep the engine's {field.name}: {error}.")
