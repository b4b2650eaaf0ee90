"""Making text from engines and from other people safe to show."""

import re

# Controls, and the characters that reorder a line so that a command reads as another.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """The same text, unable to do anything to a terminal."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    text = text[:2000]
    return " ".join((text if text.isprintable() else plain(text)).split())
