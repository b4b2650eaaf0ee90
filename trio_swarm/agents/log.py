"""`events.jsonl`: append commits, and read any part of it without reading the rest.

Every line has its seq near its start, and seqs never fall, so a place is found by bisection.
"""

import contextlib
import mmap
import os
import re
from collections.abc import Iterator

import msgspec

from trio_swarm.agents.stored import Commit
from trio_swarm.protocol import events, limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files

_SEQ = re.compile(rb'"seq":(\d+)')
_COMMIT = b'{"type":"commit"'
_SYNCED = re.compile(rb'\n\{"type":"commit","seq":\d+,"offset":\d+,"synced":true')
_lines: msgspec.json.Decoder[events.Event | Commit] = msgspec.json.Decoder(events.Event | Commit)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class EventLog:
    def __init__(self, path: str, size: int) -> None:
        self.path = path
        self.size = size
        """Where the last commit ends. Whatever lies beyond was never accepted."""

    def write(self, data: bytes) -> None:
        """Put a commit after the last. It counts once the caller has added it to `size`."""
        with files.opened(self.path, os.O_WRONLY | (0 if self.size else os.O_CREAT)) as log:
            if os.fstat(log).st_size > self.size:
                os.ftruncate(log, self.size)
            files.write_at(log, data, self.size)

    def cut(self) -> None:
        """Drop what lies beyond the last commit."""
        with contextlib.suppress(OSError):  # The next write tries again, and reports it.
            os.truncate(self.path, self.size)

    def page(self, after: int, before: int, limit: int) -> list[bytes]:
        """The first events between the two seqs, as they are encoded."""
        with self._mapped(self.size) as log:
            lines = _forward(log, self._first_after(log, after), self._first_after(log, before - 1))
            return self._checked(_fill_page(lines, limit))

    def last_page(self, before: int, limit: int) -> list[bytes]:
        with self._mapped(self.size) as log:
            lines = _backward(log, self._first_after(log, before - 1))
            return self._checked(_fill_page(lines, limit)[::-1])

    def event(self, seq: int) -> events.Event | None:
        found = [self._decode(line) for line in self.page(seq - 1, seq + 1, 1)]
        return found[0] if found and not isinstance(found[0], Commit) else None

    def ends_with_commit(self, seq: int) -> bool:
        with self._mapped(self.size) as log:
            last = next(_backward(log, self.size), b"")
            return log[-1:] == b"\n" and last.startswith(b'%s,"seq":%d,' % (_COMMIT, seq))

    def oldest_first(self) -> Iterator[events.Event | Commit]:
        with self._mapped(self.size) as log:
            yield from map(self._decode, _forward(log, 0, self.size))

    def newest_first(self) -> Iterator[events.Event | Commit]:
        with self._mapped(self.size) as log:
            yield from map(self._decode, _backward(log, self.size))

    def frames_after(self, number: int) -> list[str]:
        """The current launch's input frames past `number`. There must be some."""
        frames: list[tuple[int, str]] = []
        for line in self.newest_first():
            if isinstance(line, Commit) and line.frames:
                frames[:0] = line.frames
                if frames[0][0] <= number + 1:
                    break
        return [frame for position, frame in frames if position > number]

    def recover(self, seq: int, length: int) -> Iterator[tuple[list[events.Event], Commit]]:
        """The whole commits past `size` in a file of `length` bytes, moving `size` over each.

        A torn tail ends them. A power cut can leave holes in what was not yet synced, but a bad
        line ahead of a synced commit is damage.
        """
        if length == self.size:
            return
        with self._mapped(length) as log:
            position = self.size
            pending: list[events.Event] = []
            for line in _forward(log, self.size, log.rfind(b"\n") + 1):
                try:
                    entry = self._decode(line)
                    if entry.seq != seq + (not isinstance(entry, Commit)):
                        raise self.damaged(f"event {entry.seq} follows event {seq}")
                except SwarmError:
                    if _SYNCED.search(log, position):
                        raise
                    return
                seq, position = entry.seq, position + len(line) + 1
                if isinstance(entry, Commit):
                    self.size = position
                    yield pending, entry
                    pending = []
                else:
                    pending.append(entry)

    def damaged(self, how: str) -> SwarmError:
        return SwarmError(Code.DAMAGED_RECORD, f"{self.path} is damaged: {how}.")

    def _checked(self, page: list[bytes]) -> list[bytes]:
        """They go to clients as they are, and start-up has not read those before the checkpoint."""
        for line in page:
            self._decode(line)
        return page

    def _decode(self, line: bytes) -> events.Event | Commit:
        try:
            return _lines.decode(line)
        except _UNREADABLE as error:
            raise self.damaged(f"a line cannot be read ({error})") from None

    @contextlib.contextmanager
    def _mapped(self, length: int) -> Iterator[mmap.mmap | bytes]:
        if length == 0:
            yield b""
            return
        with files.opened(self.path, os.O_RDONLY) as log:
            if os.fstat(log).st_size < length:
                raise self.damaged("it has been cut short")
            mapped = mmap.mmap(log, length, access=mmap.ACCESS_READ)
        with mapped:
            yield mapped

    def _first_after(self, log: mmap.mmap | bytes, seq: int) -> int:
        """Where the first line with a higher seq begins."""
        low, high = 0, len(log)
        while low < high:
            start = log.rfind(b"\n", 0, (low + high) // 2) + 1
            found = _SEQ.search(log[start : start + 256])
            if found is None:
                raise self.damaged(f"the line at byte {start} has no seq")
            if int(found[1]) > seq:
                high = start
            else:
                low = log.find(b"\n", start) + 1 or len(log)
        return low


def _forward(log: mmap.mmap | bytes, start: int, end: int) -> Iterator[bytes]:
    while start < end and (newline := log.find(b"\n", start)) != -1:
        yield log[start:newline]
        start = newline + 1


def _backward(log: mmap.mmap | bytes, end: int) -> Iterator[bytes]:
    while end > 0:
        start = log.rfind(b"\n", 0, end - 1) + 1
        yield log[start : end - 1]
        end = start


def _fill_page(lines: Iterator[bytes], limit: int) -> list[bytes]:
    page: list[bytes] = []
    size = 0
    for line in lines:
        if not line.startswith(_COMMIT):
            size += len(line)
            if page and (size > limits.PAGE_BYTES or len(page) >= min(limit, limits.PAGE_COUNT)):
                break
            page.append(line)
    return page
