"""The file in which Codex stores a thread. It has what no hook says, and outlasts a reboot."""

import re
from collections.abc import Sequence

from trio_swarm.engines.base import Json, as_amount, as_object, object_in
from trio_swarm.protocol.records import Usage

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


def item_of(call: str, end: str | None) -> Json | None:
    """The record of a tool call that has ended."""
    events = (_event(line, ["item_completed"]) for line in (end or "").split("\n") if call in line)
    items = (as_object(event.get("item")) for event in events)
    return next((item for item in items if item.get("id") == call), None)


def usage_of(run: str, end: str | None) -> tuple[Usage, str | None] | None:
    """All that the turn has used so far, and the model of its latest call."""
    for line in reversed((end or "").split("\n")):
        record = _event(line, ["token_usage_record"])
        if record.get("turn_id") == run and (counts := as_object(record.get("turn_token_usage"))):
            given, made, cached = (
                int(as_amount(counts.get(f"{name}_tokens")) or 0)
                for name in ("input", "output", "cached_input")
            )
            return Usage(given - cached, made, cached), record.get("model")
    return None


def _event(line: str, kinds: Sequence[str] = ("task_started", *_ENDINGS)) -> Json:
    if not any(f'"{kind}"' in line for kind in kinds):
        return {}
    return as_object(object_in(line).get("payload"))  # The first line is cut, and the last may be.
