"""Writing new agents to the disk, so that a crash leaves all of them or none.

One agent exists once its `meta.json` does, which is written last. Several are first listed in the
file `creating`, and exist once that is gone. A daemon that finds it deletes those that it lists.
"""

import contextlib
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import trio

from trio_swarm.agents import naming
from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.storage.store import Store
from trio_swarm.protocol import events
from trio_swarm.system import files
from trio_swarm.system.places import Places

if TYPE_CHECKING:
    from trio_swarm.agents.roster import Roster

_Written = tuple[list[events.Event], list[bytes]]


@dataclass(frozen=True)
class NewAgent:
    """An agent that has been checked, and of which nothing is written yet."""

    store: Store
    change: Change
    env: dict[str, str]
    secrets: dict[str, str]
    add_files: Callable[[], None]


async def create(roster: "Roster", new: Sequence[NewAgent]) -> list[Agent]:
    """Store the agents, and then add them to the roster. The caller holds `roster.naming`."""
    with trio.CancelScope(shield=True):
        written = await trio.to_thread.run_sync(_write_all, roster.context.places, new)
    # Whoever hears of one of them may look for the others.
    agents = [roster.add(it.change.spec, it.change.ledger, it.store) for it in new]
    for agent, (logged, lines) in zip(agents, written, strict=True):
        roster.publish(agent, logged, lines)
    return agents


def discard_unfinished(places: Places) -> None:
    """Delete the agents that were being created together when the last daemon died."""
    if not os.path.exists(places.creating):
        return
    for id_ in filter(naming.is_id, files.read(places.creating).decode("latin-1").split()):
        if os.path.isdir(folder := os.path.join(places.agents, id_)):
            Store(folder).delete()
    _unlist(places)


def _write_all(places: Places, new: Sequence[NewAgent]) -> list[_Written]:
    begun: list[NewAgent] = []
    written: list[_Written] = []
    if is_listed := len(new) > 1:
        discard_unfinished(places)
        files.replace(places.creating, "\n".join(it.change.spec.id for it in new).encode())
    try:
        for agent in new:
            os.mkdir(agent.store.folder, 0o700)
            begun.append(agent)
            written.append(_write(agent))
        files.sync(places.agents)
        if is_listed:
            _unlist(places)
    except Exception:
        for agent in begun:
            agent.store.environment.forget_secrets()
            agent.store.mcp_launchers.forget(agent.change.spec.mcp_servers)
            shutil.rmtree(agent.store.folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            discard_unfinished(places)
        raise
    return written


def _write(agent: NewAgent) -> _Written:
    store, change = agent.store, agent.change
    agent.add_files()
    logged, commit = change.finish()
    assert commit is not None
    lines, store.log.size = store.write(logged, commit)
    store.environment.save(agent.env, agent.secrets, is_new=True)
    store.create(change.spec, change.ledger)
    return logged, lines


def _unlist(places: Places) -> None:
    files.remove(places.creating)
    files.sync(places.state)
