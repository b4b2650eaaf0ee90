"""Measure the memory of agents' processes."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping

import psutil

from trio_swarm.system import markers


def by_owner(engines: Mapping[int, str]) -> dict[str, list[int]]:
    """The bytes of each process of these owners, given by their engines' pids. This blocks.

    It takes one pass over the process table, however many owners there are.
    """
    marks: dict[int, str] = dict(engines)
    services: set[int] = set()
    children: dict[int, list[int]] = defaultdict(list)
    for process in psutil.process_iter(["ppid", "environ"]):
        env = process.info["environ"] or {}
        children[process.info["ppid"]].append(process.pid)
        if mark := env.get(markers.SERVICE) or env.get(markers.OWNER):
            marks[process.pid] = mark
        if markers.SERVICE in env:
            services.add(process.pid)
    sizes: dict[str, list[int]] = {owner: [] for owner in engines.values()}
    pending = [(pid, owner) for pid, owner in marks.items() if owner in sizes]
    while pending:
        pid, owner = pending.pop()
        pending += [(child, owner) for child in children.pop(pid, ()) if child not in marks]
        if pid not in services and (size := _size(pid)):
            sizes[owner].append(size)
    return sizes


def _size(pid: int) -> int:
    """Proportional where the system says, since a sum of resident sizes counts libraries twice."""
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        with contextlib.suppress(psutil.AccessDenied, AttributeError):
            return int(process.memory_full_info().pss)
        return int(process.memory_info().rss)
    return 0
