"""Real PNG files."""

import random
import struct
import zlib


def png(side=16, width=None):
    """Of noise, so that it has about three bytes for each pixel."""
    chance = random.Random(side)
    rows = b"".join(b"\0" + chance.randbytes(3 * (width or side)) for _ in range(side))
    header = struct.pack("!IIBBBBB", width or side, side, 8, 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows, 1), b"IEND")
    framed = (
        struct.pack("!I", len(it) - 4) + it + struct.pack("!I", zlib.crc32(it)) for it in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
