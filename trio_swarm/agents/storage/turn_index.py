"""`turns.idx`: where in the log each turn was queued and ended, and a digest of its key.

The log is the truth. This is written ahead of it and rebuilt from it, so an entry means something
only for a turn that the ledger knows, and its end only for a turn that the ledger has seen end.
"""

import contextlib
import hashlib
import os
import struct
from collections.abc import Iterable

from trio_swarm.agents.core.ledger import turn_number
from trio_swarm.protocol import events
from trio_swarm.system import files

_ENTRY = struct.Struct("!16sQQ")  # The key's digest, the seq of turn.queued, that of turn.ended.
_END = struct.Struct("!Q")


class TurnIndex:
    def __init__(self, path: str) -> None:
        self.path = path

    def record(self, logged: Iterable[object]) -> None:
        writes = []
        for event in logged:
            if isinstance(event, events.TurnQueued):
                position = (turn_number(event.turn) - 1) * _ENTRY.size
                writes.append((_ENTRY.pack(_digest(event.key), event.seq, 0), position))
            elif isinstance(event, events.TurnEnded):
                position = turn_number(event.turn) * _ENTRY.size - _END.size
                writes.append((_END.pack(event.seq), position))
        if writes:
            with files.opened(self.path, os.O_WRONLY | os.O_CREAT) as index:
                for data, position in writes:
                    files.write_at(index, data, position)

    def covers(self, turns: int) -> bool:
        try:
            return turns == 0 or os.stat(self.path).st_size >= turns * _ENTRY.size
        except FileNotFoundError:
            return False

    def seqs(self, number: int) -> tuple[int, int]:
        """Zeros for a turn that it lacks."""
        entry = b""
        with contextlib.suppress(FileNotFoundError), files.opened(self.path, os.O_RDONLY) as index:
            entry = os.pread(index, _ENTRY.size, (number - 1) * _ENTRY.size) if number > 0 else b""
        _, queued, ended = _ENTRY.unpack(entry.ljust(_ENTRY.size, b"\0"))
        return queued, ended

    def find(self, key: str, turns: int) -> int | None:
        found = files.read(self.path).find(_digest(key), 0, turns * _ENTRY.size) if turns else -1
        return None if found == -1 else found // _ENTRY.size + 1


def _digest(key: str | None) -> bytes:
    return b"" if key is None else hashlib.sha256(key.encode()).digest()[:16]
