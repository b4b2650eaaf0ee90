"""`events.jsonl`: append commits, and read any part of it without reading the rest.

Every line has its seq near its start, and seqs never fall, so a place is found by bisection. Every
line also ends with a checksum, so damage costs only the lines that it touches. Nothing of such a
line is believed: readers pass over it, and a page has a notice in place of each lost event.
"""

import contextlib
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec

from trio_swarm.agents.core.stored import Commit
from trio_swarm.protocol import codec, events, limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import checksums, clock, files

Entry = events.Event | Commit
Mapped = mmap.mmap | bytes

_SEQ = re.compile(rb'"seq":(\d+)')
COMMIT = b'{"type":"commit"'
decoder: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


class EventLog:
    def __init__(self, path: str, size: int) -> None:
        self.path = path
        self.size = size
        """Where the last commit ends. Whatever lies beyond was never accepted."""
        self.has_damage = False
        """Whether any reader has met a damaged line."""

    def write(self, lines: Iterable[bytes]) -> int:
        """Put a commit after the last. It counts once the caller has set `size` to the result."""
        data = b"\n".join([*map(checksums.add, lines), b""])
        with files.opened(self.path, os.O_WRONLY | (0 if self.size else os.O_CREAT)) as log:
            if os.fstat(log).st_size > self.size:
                os.ftruncate(log, self.size)
            files.write_at(log, data, self.size)
        return self.size + len(data)

    def check_length(self) -> None:
        """Refuse a file that has lost accepted commits, to which a write would add a hole."""
        if self.size and os.stat(self.path).st_size < self.size:
            older = f"{self.path} has become shorter, as when a backup is restored."
            cure = "Nothing more is stored there until `swarm daemon restart` has read it again."
            raise SwarmError(Code.DAMAGED_RECORD, f"{older} {cure}")

    def cut(self) -> None:
        """Drop what lies beyond the last commit."""
        with contextlib.suppress(OSError):  # The next write tries again, and reports it.
            os.truncate(self.path, self.size)

    def page(self, after: int, before: int, limit: int) -> list[bytes]:
        """The first events between the two seqs, as they are encoded. No seq is left out."""
        with self.mapped(self.size) as log:
            lines = forward(log, first_after(log, after), len(log))
            return _fill_page(self._numbered(lines, range(after + 1, before)), limit)

    def last_page(self, before: int, limit: int) -> list[bytes]:
        with self.mapped(self.size) as log:
            lines = backward(log, first_after(log, before - 1))
            return _fill_page(self._numbered(lines, range(before - 1, 0, -1)), limit)[::-1]

    def event(self, seq: int) -> events.Event | None:
        """None if there is no such event, or it is damaged."""
        with self.mapped(self.size) as log:
            line = next(self._sound(forward(log, first_after(log, seq - 1), len(log))), None)
        found = line and decoder.decode(line)
        return found if found and not isinstance(found, Commit) and found.seq == seq else None

    def commit_of(self, seq: int) -> Commit | None:
        """The line that closes the commit which has that event, or the next that is sound."""
        with self.mapped(self.size) as log:
            lines = self._sound(forward(log, first_after(log, seq - 1), len(log)))
            line = next((line for line in lines if line.startswith(COMMIT)), None)
        found = line and decoder.decode(line)
        return found if isinstance(found, Commit) else None

    def time_near(self, seq: int) -> datetime:
        """When that event was logged, or if it is damaged, its neighbour."""
        event = decoder.decode(self.page(seq - 1, seq + 1, 1)[0])
        assert not isinstance(event, Commit)
        return event.time

    def oldest_first(self) -> Iterator[Entry]:
        with self.mapped(self.size) as log:
            yield from self.entries(forward(log, 0, self.size))

    def newest_first(self) -> Iterator[Entry]:
        with self.mapped(self.size) as log:
            yield from self.entries(backward(log, self.size))

    def entries(self, lines: Iterator[bytes]) -> Iterator[Entry]:
        return map(decoder.decode, self._sound(lines))

    def frames_after(self, number: int, last: int) -> list[str]:
        """The current launch's input frames past `number`, up to its `last`."""
        frames: list[tuple[int, str]] = []
        for line in self.newest_first():
            if isinstance(line, Commit) and line.frames:
                frames[:0] = line.frames
                if frames[0][0] <= number + 1:
                    break
        frames = [(position, frame) for position, frame in frames if position > number]
        if [position for position, _ in frames] != list(range(number + 1, last + 1)):
            raise self.damaged("a message for the engine cannot be read")
        return [frame for _, frame in frames]

    def damaged(self, how: str) -> SwarmError:
        return SwarmError(Code.DAMAGED_RECORD, f"{self.path} is damaged: {how}.")

    def _sound(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        """The lines whose checksums hold, without them."""
        for line in lines:
            if encoded := checksums.verified(line):
                yield encoded
            else:
                self.has_damage = True

    def _numbered(self, lines: Iterator[bytes], seqs: range) -> Iterator[bytes]:
        """An event for each of `seqs`, from lines that run in the same direction."""
        found = (line for line in self._sound(lines) if not line.startswith(COMMIT))
        line, line_seq = b"", seqs.start - seqs.step
        for seq in seqs:
            while (seq - line_seq) * seqs.step > 0:
                following = next(found, None)
                line, line_seq = (following, seq_of(following)) if following else (line, seqs.stop)
            yield line if line_seq == seq else self._notice_of_loss(seq, line)

    def _notice_of_loss(self, seq: int, neighbour: bytes) -> bytes:
        self.has_damage = True
        near = decoder.decode(neighbour) if neighbour else None
        time = near.time if isinstance(near, events.BaseEvent) else clock.now()
        agent = os.path.basename(os.path.dirname(self.path))
        text = self.damaged(f"event {seq} cannot be read").message
        return codec.encode(events.Notice(agent, seq, time, text=text))

    @contextlib.contextmanager
    def mapped(self, length: int) -> Iterator[Mapped]:
        if length == 0:
            yield b""
            return
        with files.opened(self.path, os.O_RDONLY) as log:
            if os.fstat(log).st_size < length:
                raise self.damaged("it has been cut short")
            view = mmap.mmap(log, length, access=mmap.ACCESS_READ)
        with view:
            yield view


def first_after(log: Mapped, seq: int) -> int:
    """Where the first line with a higher seq begins, or the damaged lines just before it."""
    low, high = 0, len(log)
    while low < high:  # Checksums would double the cost, so only the answer is checked.
        start = log.rfind(b"\n", 0, (low + high) // 2) + 1
        found = _SEQ.search(log, start, start + 256)
        if found is None or int(found[1]) > seq:
            high = start
        else:
            low = log.find(b"\n", start) + 1 or len(log)
    beside = [next(backward(log, low), None), next(forward(log, low, len(log)), None)]
    is_sure = all(checksums.verified(line) for line in beside if line is not None)
    return low if is_sure else _first_after_damage(log, seq)


def _first_after_damage(log: Mapped, seq: int) -> int:
    low, high = 0, len(log)
    while low < high:
        start = end = log.rfind(b"\n", 0, (low + high) // 2) + 1
        encoded = None
        for line in forward(log, start, high):
            end += len(line) + 1
            if encoded := checksums.verified(line):
                break
        if encoded is None or seq_of(encoded) > seq:
            high = start
        else:
            low = end
    return low


def seq_of(encoded: bytes) -> int:
    found = _SEQ.search(encoded)
    assert found is not None
    return int(found[1])


def forward(log: Mapped, start: int, end: int) -> Iterator[bytes]:
    while start < end and (newline := log.find(b"\n", start)) != -1:
        yield log[start:newline]
        start = newline + 1


def backward(log: Mapped, end: int) -> Iterator[bytes]:
    while end > 0:
        start = log.rfind(b"\n", 0, end - 1) + 1
        yield log[start : end - 1]
        end = start


def _fill_page(lines: Iterator[bytes], limit: int) -> list[bytes]:
    page: list[bytes] = []
    size = 0
    for line in lines:
        size += len(line)
        if page and (size > limits.PAGE_BYTES or len(page) >= min(limit, limits.PAGE_COUNT)):
            break
        page.append(line)
    return page
