"""Checks, reviews and merges in an agent's transcript. Pure.

The daemon's own steps are logged as tool calls that belong to no turn, so every front end shows
them with their output and needs to know nothing more. One runs at a time.
"""

from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import OWN_CALL
from trio_swarm.protocol import events, limits

_KEPT = limits.TEXT_CHARACTERS // 2 - 100


def begin(change: Change, name: str, title: str) -> None:
    cut_short(change)
    head = change.head(None)
    call = f"{OWN_CALL}{head[1]}"
    change.add(events.ToolStarted(*head, call=call, name=name, title=title, input=None))


def end(change: Change, output: str, *, ok: bool) -> None:
    if step := change.ledger.own_call:
        change.add(events.ToolEnded(*change.head(None), call=step[0], ok=ok, output=ends(output)))


def cut_short(change: Change) -> None:
    end(change, "This was cut short.", ok=False)


def ends(text: str) -> str:
    """Keep as much of both ends of a text as one event holds."""
    if len(text) <= 2 * _KEPT:
        return text
    return f"{text[:_KEPT]}\n[The middle is left out.]\n{text[-_KEPT:]}"
