"""Bringing an agent's folder from stored format 1 to 2.

Format 2 adds a checksum to each line of the log and to `meta.json`, and puts the spec in the log's
first commit. The log is copied beside itself, `meta.json` is replaced, and the copy takes the log's
place. So after a crash the folder is either still format 1, or format 2 with the last step to do.
"""

import contextlib
import os

import msgspec
from msgspec.structs import replace

from trio_swarm.agents.log import decoder
from trio_swarm.agents.store import Meta
from trio_swarm.agents.stored import FORMAT, Commit, Spec
from trio_swarm.protocol import codec, events, records
from trio_swarm.system import checksums, files

_COPY = ".format-2"


def copy_log(path: str, meta: Meta) -> Meta:
    """Write the log's copy, and return the `meta.json` that goes with it."""
    spec: Spec | None = meta.spec
    read, size, was_live = 0, meta.log_size, False
    try:
        with open(path, "rb") as old, open(path + _COPY, "wb", opener=files.open_private) as new:
            for line in old:
                read += len(line)
                # What is torn or damaged gets no checksum, and so stays that.
                if entry := _decoded(line):
                    if isinstance(entry, Commit) and spec:
                        first = replace(entry, spec=spec, format=FORMAT)
                        line, spec = codec.encode(first) + b"\n", None
                    was_live |= isinstance(entry, events.StateChanged) and entry.state == "live"
                    line = checksums.add(line[:-1]) + b"\n"
                new.write(line)
                if read == meta.log_size:
                    size = new.tell()
        files.sync(path + _COPY)
    except OSError:
        files.remove(path + _COPY)
        raise
    checkpoint = replace(meta.checkpoint, was_live=was_live)
    return replace(meta, format=FORMAT, log_size=size, checkpoint=checkpoint)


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
