"""One reading of all the machine's processes, which says whom each belongs to.

A process is an agent's if it carries the agent's marker (see `markers.py`). A marker can be cleared
or hidden, so two more signs count: descent from a process of the agent's, and being in a session
that one of them began. Neither can point at a stranger, since a process cannot choose its parent
and cannot join a session that exists.

A reading takes time in proportion to the machine's processes. A thousand agents that stop together
must not take a thousand, so `take` shares one among all who ask at the same time.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import trio

from trio_swarm.system import inspection, markers


class Census:
    def __init__(self) -> None:
        self.keepers: dict[str, set[int]] = defaultdict(set)
        """By the agent's folder."""
        self.sessions: dict[int, set[int]] = defaultdict(set)
        """The members of each, by its id, which is the pid of the process that began it."""
        self._marked: dict[str, list[int]] = defaultdict(list)
        self._owners = {os.getpid(): ""}
        self._parents: dict[int, int] = {}
        self._children: dict[int, list[int]] = defaultdict(list)
        for pid, parent, session, env in inspection.all_processes():
            self._parents[pid] = parent
            self._children[parent].append(pid)
            self.sessions[session].add(pid)
            if (owner := env.get(markers.SERVICE)) is not None:
                self.keepers[owner].add(pid)
            elif (owner := env.get(markers.OWNER)) is not None:
                self._marked[owner].append(pid)
            if owner is not None:
                self._owners.setdefault(pid, owner)

    def is_held(self, owner: str) -> bool:
        """Whether an agent has a keeper, or a process in a pane of our tmux server."""
        servers = self.keepers[os.path.dirname(owner)]
        marked = self._marked[owner]
        panes = (pane for server in servers for pane in self._children[server])
        return bool(self.keepers[owner]) or any(
            not self.sessions[pane].isdisjoint(marked) for pane in panes
        )

    def family(self, owner: str, known: Iterable[int], sessions: Iterable[int] = ()) -> set[int]:
        """The owner's processes, given some processes and sessions that are known to be its.

        What has another owner's marker is left out, with all that descends from it.
        """
        found: set[int] = set()
        roots = [*known, *self._marked[owner], *self.keepers[owner]]
        roots += [pid for session in sessions for pid in self._roots_of(session)]
        while roots:
            if (pid := roots.pop()) not in found and self._owners.get(pid, owner) == owner:
                found.add(pid)
                roots += self._children[pid] + self._roots_of(pid)
        return found

    def _roots_of(self, session: int) -> list[int]:
        """The members whose parent is outside it. The others descend from these."""
        members = self.sessions.get(session, set())
        return [pid for pid in members if self._parents[pid] not in members]


@dataclass
class _Shared:
    lock: trio.Lock = field(default_factory=trio.Lock)
    begun: int = 0
    latest: tuple[int, Census] | None = None


_shared = trio.lowlevel.RunVar[_Shared]("census")


async def take() -> Census:
    """A census that was begun after this call."""
    try:
        shared = _shared.get()
    except LookupError:
        _shared.set(shared := _Shared())
    too_old = shared.begun
    async with shared.lock:
        if shared.latest is None or shared.latest[0] <= too_old:
            shared.begun += 1
            shared.latest = shared.begun, await trio.to_thread.run_sync(Census)
        return shared.latest[1]
