"""Bringing an agent's folder from stored format 1 to 2.

Format 2 adds a checksum to each line of the log and to `meta.json`, and puts the spec in the log's
first commit. The log is copied beside itself, `meta.json` is replaced, and the copy takes the log's
place. So after a crash the folder is either still format 1, or format 2 with the last step to do.
"""

import contextlib
import os

import msgspec
from msgspec.structs import replace

from trio_swarm.agents.core.damage import Replay
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import FORMAT, Commit, Spec
from trio_swarm.agents.storage.log import decoder
from trio_swarm.agents.storage.store import Meta
from trio_swarm.protocol import codec, events, records
from trio_swarm.system import checksums, files

_COPY = ".format-2"


def copy_log(path: str, meta: Meta) -> Meta:
    """Write the log's copy, and return the `meta.json` that goes with it."""
    # Today's ledger knows more than the old checkpoint, so that is made again on the way.
    replay = Replay(meta.spec, Ledger(active_at=meta.created_at), lambda turn: (0, 0))
    pending: list[events.Event | Commit] = []
    read, size, is_whole, is_first = 0, meta.log_size, True, True
    try:
        with open(path, "rb") as old, open(path + _COPY, "wb", opener=files.open_private) as new:
            for line in old:
                read += len(line)
                entry = _decoded(line)
                if isinstance(entry, Commit) and is_first:
                    line = codec.encode(replace(entry, spec=meta.spec, format=FORMAT)) + b"\n"
                    is_first = False
                # What is torn or damaged gets no checksum, and so stays that.
                new.write(checksums.add(line[:-1]) + b"\n" if entry else line)
                if read <= meta.log_size:
                    size, is_whole = new.tell(), is_whole and entry is not None
                    pending += [entry] if entry else []
                    if isinstance(entry, Commit):
                        replay.take(pending, path)
                        pending = []
        files.sync(path + _COPY)
    except OSError:
        files.remove(path + _COPY)
        raise
    size += max(meta.log_size - read, 0)  # So that a log that was cut short is found out.
    is_whole = is_whole and replay.ledger.seq == meta.checkpoint.seq
    ledger = (
        replay.ledger if is_whole else replace(meta.checkpoint, was_live=replay.ledger.was_live)
    )
    return replace(meta, format=FORMAT, log_size=size, checkpoint=ledger)


def adopt_copy(path: str) -> None:
    """The last step, once `meta.json` has format 2. It does nothing if there is no copy."""
    with contextlib.suppress(FileNotFoundError):
        os.replace(path + _COPY, path)
        files.sync(os.path.dirname(path))


def spec_in_first_event(path: str) -> Spec | None:
    """What a log of format 1 says of the spec. It lacks the engine's arguments and the worktree."""
    with open(path, "rb") as log:
        line = log.readline()
    first = None if checksums.has_one(line[:-1]) else _decoded(line)
    if not isinstance(first, events.Updated):
        return None
    told = msgspec.convert(first.changes | {"last_seq": 1}, records.Agent)
    shared = set(Spec.__struct_fields__) & set(records.Agent.__struct_fields__)
    fields = {name: getattr(told, name) for name in shared}
    return None if told.branch else Spec(**fields, depth=1 if told.parent else 0, position=0)


def _decoded(line: bytes) -> events.Event | Commit | None:
    try:
        return decoder.decode(line) if line.endswith(b"}\n") else None
    except (ValueError, RecursionError):
        return None
