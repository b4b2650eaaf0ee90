"""Finding the commits that follow a checkpoint, in a log that may be torn or damaged.

A torn tail is what a crash or a power cut leaves. It was never accepted, or held nothing that had
to be kept, so it is dropped. Any other unreadable line is damage, and is reported as `Lost`.
"""

import os
import re
from collections.abc import Iterator

from trio_swarm.agents.core.damage import Lost
from trio_swarm.agents.core.stored import Commit
from trio_swarm.agents.storage.log import (
    COMMIT,
    Entry,
    EventLog,
    Mapped,
    backward,
    decoder,
    first_after,
    forward,
    seq_of,
)
from trio_swarm.system import checksums, files

_TYPE = re.compile(rb'\{"type":"([a-z.]+)","agent"')
_SYNCED = re.compile(rb'\n\{"type":"commit","seq":\d+,"offset":\d+,"synced":true.*\}\n')


def seek_checkpoint(log: EventLog, size: int, seq: int, length: int) -> bool:
    """Set `log.size` to where the commits after a checkpoint begin, in a file of `length` bytes.

    That is the checkpoint's own `size`, unless bytes were added or lost before it. Returns False if
    the file ends before the checkpoint's last event.
    """
    log.size = size
    if size == length:
        return True
    with log.mapped(length) as data:
        if size < length and _is_boundary(data, size, seq):
            return True
        log.has_damage = True
        # Several commit lines may have this seq. Applying some of them again changes nothing.
        log.size = first_after(data, seq - 1)
        return log.size < length and data.find(b"\n", log.size) != -1


def commits(log: EventLog, seq: int, length: int) -> Iterator[list[Entry | Lost]]:
    """The lines of each commit past `log.size` and event `seq`. It moves `log.size` over each."""
    if length == log.size:
        return
    _mend_last_newline(log, length)
    with log.mapped(length) as data:
        position = log.size
        pending: list[Entry | Lost] = []
        unread: list[bytes] = []
        for line in forward(data, position, length):
            encoded = checksums.verified(line)
            if encoded is None and _is_hole(line) and not _SYNCED.search(data, position):
                break
            position += len(line) + 1
            if encoded is None:
                unread.append(line)
                continue
            entry = decoder.decode(encoded)
            previous = entry.seq - (not isinstance(entry, Commit))
            if previous < seq:  # It has been applied already.
                continue
            if unread or previous > seq:
                log.has_damage = True
                pending += _lost(range(seq + 1, previous + 1), unread)
            pending.append(entry)
            seq, unread = entry.seq, []
            if isinstance(entry, Commit):
                log.size = position
                yield pending
                pending = []
        if unread:  # The last of them is taken for the commit line.
            log.size, log.has_damage = position, True
            yield pending + _lost(range(seq + 1, seq + len(unread)), unread)


def _is_boundary(data: Mapped, size: int, seq: int) -> bool:
    """Whether the line on either side of that byte shows that a commit ends there with `seq`."""
    ahead = checksums.verified(next(forward(data, size, len(data)), b""))
    if ahead and seq_of(ahead) == seq + (not ahead.startswith(COMMIT)):
        return True
    behind = next(backward(data, size), b"") if data[size - 1 : size] == b"\n" else b""
    return behind.startswith(b'%s,"seq":%d,' % (COMMIT, seq))


def _mend_last_newline(log: EventLog, length: int) -> None:
    """A whole commit whose last byte has changed would otherwise be dropped as torn."""
    with log.mapped(length) as data:
        if data[-1:] in (b"\n", b"\0") or not checksums.verified(next(backward(data, length))):
            return
    with files.opened(log.path, os.O_WRONLY) as descriptor:
        files.write_at(descriptor, b"\n", length - 1)


def _is_hole(line: bytes) -> bool:
    """Whether it has zeros such as a power cut leaves in what was not yet synced."""
    return b"\0\0" in line or (b"\0" in line and not checksums.has_one(line))


def _lost(seqs: range, unread: list[bytes]) -> list[Lost]:
    """What the unreadable lines were, given the events that are missing there."""
    if len(seqs) != len(unread):  # There may have been a commit line too.
        return [*map(Lost, seqs), Lost(None)]
    types = (found[1].decode() if found else None for found in map(_TYPE.match, unread))
    return [Lost(seq, type_) for seq, type_ in zip(seqs, types, strict=True)]
