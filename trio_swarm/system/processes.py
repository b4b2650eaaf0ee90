"""Recognise processes, and end all that belong to an agent.

A pid that was stored says nothing by itself, since the system hands it out again. So a process is
known by an `Identity`, which is checked before every signal, and a session whose leader has ended
by a `Session`, which is checked against the ages of its members. `census.py` finds the rest.
"""

import contextlib
import os
import signal
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import trio

from trio_swarm.system import census, files, inspection, markers
from trio_swarm.system.platforms import this_system

POLITE_SECONDS = 2.0
_FORCE_SECONDS = 5.0
_CHECK_EVERY = 0.02
# Pids are handed out in turn, so one that was just in use does not come round again this soon.
_REUSE_SECONDS = 1.0


class Identity(msgspec.Struct, frozen=True):
    """A pid is reused, within a boot and across boots. These three together are not."""

    boot: str
    pid: int
    started: int


class Session(NamedTuple):
    """A session that one of our processes led from one Unix time until at least another."""

    id: int
    began_at: float
    alive_at: float


def identify(pid: int) -> Identity | None:
    """The process that has this pid now. A zombie counts as gone."""
    started = this_system.process_start(pid)
    return None if started is None else Identity(this_system.boot_id(), pid, started)


def is_running(process: Identity) -> bool:
    return identify(process.pid) == process


def session_led_by(leader: Identity, alive_at: float) -> Session | None:
    """The session of a leader that was running at that Unix time. None if that was another boot."""
    if leader.boot != this_system.boot_id():
        return None
    return Session(leader.pid, this_system.unix_time(leader.started), alive_at)


async def wait_for_exit(process: Identity) -> None:
    if (notice := this_system.open_exit_notice(process.pid)) is None:
        while is_running(process):  # noqa: ASYNC110 (there is nothing to wait on)
            await trio.sleep(1)
        return
    with os.fdopen(notice):
        if is_running(process):  # Checked after opening, so that the notice is this process's.
            await trio.lowlevel.wait_readable(notice)


def foreground(pid: int) -> tuple[int, list[str]]:
    """The pid and arguments of the job that has the terminal which `pid` is on."""
    leader = this_system.foreground_group(pid)
    if leader and leader > 0 and (argv := inspection.command_line(leader)):
        return leader, argv
    return pid, []


def owner_of(pid: int) -> str | None:
    """The marker on a process, or else on its nearest ancestor, or else on its session's leader.

    An engine may filter what its tools inherit, and the system may hide what they have.
    """
    sessions = []
    for process in inspection.lineage(pid):
        if owner := _marker(process.env):
            return owner
        sessions.append(process.session)
    leaders = (inspection.environment(leader) for leader in dict.fromkeys(sessions) if leader)
    return next(filter(None, map(_marker, leaders)), None)


def record_leader(owner: str, process: Identity | None) -> None:
    """Note a command's first process in the file `owner`, for a daemon that comes after a crash.

    Its marker is not enough where the system hides the environment of a shell.
    """
    with contextlib.suppress(OSError), open(owner, "wb", opener=files.open_private) as file:
        file.write(msgspec.json.encode((owner, process)))


def recorded_leader(owner: str) -> Identity | None:
    """What `record_leader` noted, unless the file is a copy from another state folder."""
    with contextlib.suppress(OSError, ValueError):
        noted_for, process = msgspec.json.decode(
            files.read(owner), type=tuple[str, Identity | None]
        )
        return process if noted_for == owner else None
    return None


async def belonging_to(owner: str, *known: Identity | None) -> set[Identity]:
    return _members(await census.take(), owner, filter(None, known), set(), keeper_too=False)


async def sweep(
    owner: str,
    *known: Identity | None,
    sessions: Iterable[Session | None] = (),
    keeper_too: bool = False,
) -> list[int]:
    """End an agent's processes: politely, then by force. Returns the pids that would not end."""
    polite_until = trio.current_time() + POLITE_SECONDS
    everyone = await census.take()
    own_sessions = {it.id for it in sessions if it and _is_still_ours(it, everyone)}
    left = set(filter(None, known))
    asked: set[Identity] = set()
    while left := _members(everyone, owner, left, own_sessions, keeper_too=keeper_too):
        if trio.current_time() > polite_until + _FORCE_SECONDS:
            break
        # A session stays ours while it has members, though we are about to end its leader.
        own_sessions |= {process.pid for process in left}
        own_sessions = {session for session in own_sessions if everyone.sessions.get(session)}
        polite = trio.current_time() < polite_until
        for process in left - asked if polite else left:
            _signal(process, signal.SIGTERM if polite else signal.SIGKILL)
        asked |= left
        await trio.sleep(_CHECK_EVERY)
        everyone = await census.take()
    return sorted(process.pid for process in left)


def _members(
    everyone: census.Census,
    owner: str,
    known: Iterable[Identity],
    sessions: set[int],
    *,
    keeper_too: bool,
) -> set[Identity]:
    found = everyone.family(owner, (it.pid for it in known if is_running(it)), sessions)
    if not keeper_too:
        found -= everyone.keepers[owner]
    return {process for pid in found if (process := identify(pid))}


def _is_still_ours(session: Session, everyone: census.Census) -> bool:
    """Whether the session that has this id now is the one that we knew.

    An id is not handed out again while its session has a member. So it is the same session if a
    member was there while its leader lived, and none is older than that leader.
    """
    members = filter(None, map(identify, everyone.sessions.get(session.id, ())))
    starts = {member.pid: this_system.unix_time(member.started) for member in members}
    has_another_leader = starts.get(session.id, 0) > session.began_at + _REUSE_SECONDS
    if not starts or has_another_leader:
        return False
    oldest = min(starts.values())
    return session.began_at - _REUSE_SECONDS <= oldest <= session.alive_at + _REUSE_SECONDS


def _marker(env: dict[str, str]) -> str | None:
    return env.get(markers.OWNER) or env.get(markers.SERVICE)


def _signal(process: Identity, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if is_running(process):
            os.kill(process.pid, number)
