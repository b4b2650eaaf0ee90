"""What only Claude Code's transcript says about a turn. It is a file with a JSON row on each line.

Callers read only its end, so the first line may be cut and a long turn may lack its start.
"""

import itertools
import re

from trio_swarm.engines import titles
from trio_swarm.engines.base import Json, as_object, object_in
from trio_swarm.engines.claude import failures
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_TASK_ID = re.compile(r"<task-notification>\s*<task-id>([^<]*)")
_LONGEST_FOLDER_NAME = 200


def folder_name(cwd: str) -> str:
    """The name that Claude gives a folder's conversations. JavaScript counts in UTF-16."""
    units = memoryview(cwd.encode("utf-16", "surrogatepass")[2:]).cast("H")
    name = re.sub(r"[^a-zA-Z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= _LONGEST_FOLDER_NAME:
        return name
    number, digits = 0, ""
    for unit in units:
        number = (number * 31 + unit) % 2**32
    number = min(number, 2**32 - number)
    while number:
        number, digit = divmod(number, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_FOLDER_NAME]}-{digits}"


def rows_in(text: str | None) -> list[Json]:
    return [row for row in map(object_in, (text or "").split("\n")) if row]


def turn_of(rows: list[Json], prompt_id: str | None) -> list[Json]:
    """Return the rows from the first of a prompt to the end of its turn."""
    marked = [at for at, row in enumerate(rows) if row.get("promptId")]
    own = [at for at in marked if rows[at]["promptId"] == prompt_id]
    if marked and not own:
        return []
    first, last = (own[0], own[-1]) if own else (0, 0)
    limit = next((at for at in marked if at > last), len(rows))
    end = next((at + 1 for at in range(last, limit) if ends_turn(rows[at])), limit)
    return rows[first:end]


def ends_turn(row: Json) -> bool:
    return row.get("subtype") == "turn_duration"


def last_reply(rows: list[Json]) -> Json:
    return next((row for row in reversed(rows) if row.get("type") == "assistant"), {})


def last_message(rows: list[Json]) -> Json:
    return next((row for row in reversed(rows) if row.get("type") in ("user", "assistant")), {})


def was_interrupted(rows: list[Json]) -> bool:
    last = last_message(rows)
    said = titles.text_of(as_object(last.get("message")).get("content"))
    return last.get("type") == "user" and "[Request interrupted" in said


def cut_reply(reply: Json) -> Reason | None:
    if not reply:
        return None
    return failures.of_reply(as_object(reply.get("message")).get("stop_reason"))


def unmet_goal(rows: list[Json], reply: object, *, goes_on: bool) -> Reason | None:
    """Judge /goal as it stood after the reply with that uuid. `goes_on` if work is still to come.

    A goal lasts until it is met, cleared or found impossible, and each turn ends with its check.
    """
    at = next((at for at, row in enumerate(rows) if reply and row.get("uuid") == reply), None)
    if at is None:
        return None
    after = itertools.takewhile(lambda row: not _begins_more(row), rows[at + 1 :])
    if verdict := _last_goal_status(list(after)):
        if verdict.get("met"):
            return None
        ending = "judged the goal impossible" if verdict.get("failed") else "gave up on the goal"
        return Reason(Code.ENGINE_ERROR, f"Claude Code {ending}: {verdict.get('reason')}")
    earlier = _last_goal_status(rows[:at])
    if not earlier or earlier.get("met") or earlier.get("failed") or goes_on:
        return None
    unchecked = f"Claude Code stopped with no verdict on the goal: {earlier.get('condition')}"
    return Reason(Code.ENGINE_ERROR, unchecked)


def last_refusal(rows: list[Json], next_prompt_id: str | None) -> Json:
    """Return a hook's refusal, if that is the last thing before the next prompt or the end."""
    before = itertools.takewhile(
        lambda row: not next_prompt_id or row.get("promptId") != next_prompt_id, rows
    )
    for row in reversed(list(before)):
        if row.get("preventContinuation"):
            return row
        if row.get("type") in ("user", "assistant"):
            break
    return {}


def refusal_words(row: Json) -> str:
    ending = as_object(as_object(row.get("promptSubmitEnding")).get("ending"))
    return failures.hooks_words(row.get("content"), ending.get("reason"))


def command_output(rows: list[Json]) -> Json:
    """Return the output of a /command, if the model was not asked after it."""
    for row in reversed(rows):
        if row.get("subtype") == "local_command":
            return row
        if row.get("type") in ("user", "assistant"):
            break
    return {}


def command_failure(row: Json) -> Reason | None:
    return failures.of_command(str(row.get("content")), row.get("commandOutcome"))


def hook_failure(turn: list[Json]) -> Reason | None:
    """Find a hook that stopped a turn under way, or that never let it end."""
    for row in turn:
        attachment = as_object(row.get("attachment"))
        if attachment.get("type") == "hook_stopped_continuation":
            is_at_end = attachment.get("hookEvent") == "Stop"  # The reply was whole by then.
            words = str(attachment.get("message"))
            return None if is_at_end else failures.of_stopping_hook(words)
        if row.get("subtype") == "informational" and (
            reason := failures.of_overridden_hook(row.get("content"))
        ):
            return reason
    return None


def unreported_tasks(turn: list[Json]) -> list[str]:
    """Return the ids of tasks that finished too late for the turn, and will cause another."""
    queued: list[object] = []
    for row in turn:
        if row.get("operation") == "enqueue":
            queued.append(row.get("content"))
        elif row.get("type") == "queue-operation" and queued:
            queued.remove(row.get("content") if row.get("content") in queued else queued[0])
    return [task for prompt in queued if (task := notified_task(prompt))]


def notified_task(prompt: object) -> str | None:
    """Return the task's id, if this is the prompt with which Claude tells itself of a task."""
    if not str(prompt).startswith("<task-notification>"):
        return None
    return found[1] if (found := _TASK_ID.match(str(prompt))) else "unknown"


def _begins_more(row: Json) -> bool:
    return row.get("type") == "assistant" or bool(_goal_status(row).get("sentinel"))


def _goal_status(row: Json) -> Json:
    attachment = as_object(row.get("attachment"))
    return attachment if attachment.get("type") == "goal_status" else {}


def _last_goal_status(rows: list[Json]) -> Json:
    return next(filter(None, map(_goal_status, reversed(rows))), {})
