"""The file in which Codex stores a thread. It has what no hook says, and outlasts a reboot."""

import re

from trio_swarm.engines.base import Json, as_object, parsed

_SOURCE = re.compile(r'"thread_source": ?"(\w+)"')
_ENDINGS = ("task_complete", "turn_aborted")


def source_of(start: str | None) -> str:
    """`user` for a conversation, and another word for a subagent's thread or a side chat."""
    found = _SOURCE.search((start or "").partition("\n")[0])
    return found[1] if found else "user"


def ending_of(run: str, end: str | None) -> Json | None:
    """The event that ended that turn. A review ends under another id than it began with."""
    has_begun = False
    for line in (end or "").split("\n"):
        event = _event(line)
        is_its_own = event.get("turn_id") == run
        if event.get("type") == "task_started":
            has_begun = is_its_own
        elif event.get("type") in _ENDINGS and (is_its_own or has_begun):
            return event
    return None


def latest_run(end: str | None) -> str | None:
    runs = (_event(line).get("turn_id") for line in reversed((end or "").split("\n")))
    return next((run for run in runs if isinstance(run, str)), None)


def _event(line: str) -> Json:
    if not any(f'"{kind}"' in line for kind in ("task_started", *_ENDINGS)):
        return {}
    try:
        return as_object(as_object(parsed(line)).get("payload"))
    except ValueError:  # The first line is cut, and the last may be.
        return {}
