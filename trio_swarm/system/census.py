"""Every process's parent and markers, read once for all who ask at the same time.

A reading takes time in proportion to the machine's processes. A thousand agents that stop together
must not take a thousand.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import psutil
import trio

from trio_swarm.system import markers


class Census:
    def __init__(self) -> None:
        self.keepers: dict[str, set[int]] = defaultdict(set)
        """By the agent's folder."""
        self._marked: dict[str, list[int]] = defaultdict(list)
        self._owners = {os.getpid(): ""}
        self._children: dict[int, list[int]] = defaultdict(list)
        for process in psutil.process_iter(["ppid", "environ"]):
            env, pid = process.info["environ"] or {}, process.pid
            self._children[process.info["ppid"]].append(pid)
            if (owner := env.get(markers.SERVICE)) is not None:
                self.keepers[owner].add(pid)
            elif (owner := env.get(markers.OWNER)) is not None:
                self._marked[owner].append(pid)
            if owner is not None:
                self._owners.setdefault(pid, owner)
        # Next time it would pass over a process whose pid it remembers as another's.
        psutil.process_iter.cache_clear()

    def is_held(self, owner: str) -> bool:
        """Whether an agent has a keeper, or a process whose parent is our tmux server."""
        servers = self.keepers[os.path.dirname(owner)]
        in_panes = (pid for server in servers for pid in self._children[server])
        return bool(self.keepers[owner]) or any(self._owners.get(pid) == owner for pid in in_panes)

    def family(self, owner: str, known: Iterable[int]) -> set[int]:
        """Those known, those marked, and their descendants, which may have cleared the marker."""
        found: set[int] = set()
        roots = [*known, *self._marked[owner], *self.keepers[owner]]
        while roots:
            if (pid := roots.pop()) not in found and self._owners.get(pid, owner) == owner:
                found.add(pid)
                roots += self._children[pid]
        return found


@dataclass
class _Shared:
    lock: trio.Lock = field(default_factory=trio.Lock)
    begun: int = 0
    latest: tuple[int, Census] | None = None


_shared = trio.lowlevel.RunVar[_Shared]("census")


async def take() -> Census:
    """One that was begun after this call."""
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
