"""Looking for a text in the files of a folder, while a daemon or an engine is at work in it."""

import contextlib
import os
from pathlib import Path


def files_holding(folder, text):
    """A file that is renamed meanwhile is a new version of one that is read under its own name."""
    found = []
    for top, _, names in os.walk(folder):
        for path in (Path(top, name) for name in sorted(names, reverse=True)):
            with contextlib.suppress(FileNotFoundError):
                if path.is_file() and text.encode() in path.read_bytes():
                    found.append(path)
    return found
