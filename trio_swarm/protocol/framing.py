"""Cut a byte stream into lines without ever holding more than the limit."""

import math


class LineSplitter:
    """Feed it chunks. A line over the limit is dropped as it arrives and comes out as None."""

    def __init__(self, limit: float = math.inf) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self.unfinished = 0
        """Bytes fed since the last newline."""

    def feed(self, chunk: bytes) -> list[bytes | None]:
        *ends, rest = chunk.split(b"\n")
        lines: list[bytes | None] = []
        if ends:
            self._keep(ends[0])
            lines.append(self.finish())
            if len(chunk) <= self._limit:
                lines += ends[1:]
            else:
                lines += [line if len(line) <= self._limit else None for line in ends[1:]]
        if rest:
            self._keep(rest)
        return lines

    def finish(self) -> bytes | None:
        """Take what has come since the last newline as a line."""
        line = b"".join(self._parts) if self.unfinished <= self._limit else None
        self._parts, self.unfinished = [], 0
        return line

    def _keep(self, part: bytes) -> None:
        self.unfinished += len(part)
        if self.unfinished > self._limit:
            self._parts.clear()
        else:
            self._parts.append(part)
