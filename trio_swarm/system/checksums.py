"""A checksum as the last field of a JSON object, so that a stored line stays plain JSON.

It is the CRC-32 of the object as it was without that field. It finds accidents, not forgeries.
"""

import re
import struct
import zlib
from itertools import repeat
from operator import itemgetter

_FIELD = b',"crc":"%08x"}'
_LENGTH = len(_FIELD % 0)
_BEFORE_FIELD = itemgetter(slice(-_LENGTH))
_ANY = re.compile(rb',"crc":"[0-9a-f]{8}"\}')


def add(encoded: bytes) -> bytes:
    """The encoded object, which must have a field, with its checksum."""
    return encoded[:-1] + _FIELD % zlib.crc32(encoded)


def verified(line: bytes) -> bytes | None:
    """The object as it was given to `add`, or None if its checksum is wrong or missing."""
    encoded = line[:-_LENGTH] + b"}"
    return encoded if line[-_LENGTH:] == _FIELD % zlib.crc32(encoded) else None


def has_one(line: bytes) -> bool:
    """Whether the line ends with a checksum, right or wrong."""
    return _ANY.fullmatch(line[-_LENGTH:]) is not None


def all_hold(lines: list[bytes], stated: list[str]) -> bool:
    """`verified` for many lines at once, which is quicker, given the value of each one's field."""
    found = map(zlib.crc32, repeat(b"}"), map(zlib.crc32, map(_BEFORE_FIELD, lines)))
    return struct.pack(f">{len(lines)}I", *found).hex() == "".join(stated)
