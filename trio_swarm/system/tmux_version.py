"""Which tmux is new enough. This is not in `tmux.py`, so that `doctor` need not import Trio."""

import re

# The first that can filter a listing of panes.
_OLDEST = (3, 2)


def too_old(version: str) -> str | None:
    """What is wrong with the tmux that prints this for -V, if anything."""
    found = re.search(r"(\d+)\.(\d+)", version)
    if found and (int(found[1]), int(found[2])) < _OLDEST:
        return f"{version} is too old. Terminal agents need {_OLDEST[0]}.{_OLDEST[1]} or newer."
    return None
