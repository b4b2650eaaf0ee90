"""Short phrases for records' fields."""

import os
from datetime import UTC, datetime

from trio_swarm.client.blocking import Json
from trio_swarm.client.route import aimed


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{max(seconds, 0):.1f}s"
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{int(seconds)}s"


def between(start: str | None, end: str | None = None) -> str:
    """From one RFC 3339 time to another, or to now."""
    if start is None:
        return ""
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    return duration((until - datetime.fromisoformat(start)).total_seconds())


def cost(usage: Json) -> str:
    if (dollars := usage["cost_usd"]) is None:
        return ""
    return f"{estimate_mark(usage)}${dollars:.{4 if 0 < dollars < 0.1 else 2}f}"


def estimate_mark(usage: Json) -> str:
    """What goes before a cost of which some part was estimated from tokens."""
    return "~" if usage.get("estimated_usd") else ""


def spending(usage: Json) -> str:
    kinds = (("input_tokens", "in"), ("cached_tokens", "cached"), ("output_tokens", "out"))
    tokens = ", ".join(f"{usage[field]:,} {word}" for field, word in kinds if usage[field])
    return joined(tokens and f"tokens {tokens}", cost(usage))


def joined(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def folder(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return "~" + path[len(home) :] if home and (path + "/").startswith(home + "/") else path


def indented(text: str, prefix: str = "  ") -> str:
    return prefix + text.replace("\n", "\n" + prefix)


def next_wakeup(agent: Json) -> str | None:
    """Say what a resting agent has scheduled for itself. An older host does not say."""
    wakeups = agent.get("wakeups")
    if not wakeups or agent["phase"] in ("working", "queued", "blocked"):
        return None
    return f"Will wake itself: {'; '.join(wakeups)}"


def asking(request: Json) -> str:
    verb = "Needs approval" if request["kind"] == "approval" else "Asks"
    return f"{verb}: {request['title']}"


def offer(rules: list[str]) -> str:
    return f"Always would allow: {', '.join(rules)}"


def particulars(request: Json) -> str:
    """All that the title leaves out. A question's options are numbered."""
    lines = request["detail"].split("\n")
    if options := request["options"]:
        said = dict(line.partition(": ")[::2] for line in lines)
        listed = [f"{n}. {joined(option, said.get(option))}" for n, option in enumerate(options, 1)]
        several = ["Choose one or several, with commas."] if request.get("multiple") else []
        return "\n".join([*listed, *several])
    subject = request["title"].partition(": ")[2]
    return "" if len(lines) == 1 and lines[0].partition(": ")[2] == subject else request["detail"]


def how_to_answer(agent: Json, request: Json) -> str:
    if agent["terminal"]:
        return aimed(f"swarm attach {agent['name']}")
    which = f"{agent['name']} --request {request['id']}"
    if request["kind"] == "question":
        return aimed(f"swarm answer {which} TEXT")
    return aimed(f"swarm approve {which}  or  swarm deny {which}")


def outcome(turn: str, ended: Json, ended_at: str) -> str:
    """Of a Turn or of a `turn.ended` event."""
    if ended.get("joined"):  # That turn's line has the rest.
        return f"{turn} {ended['status']}, as part of {ended['joined']}"
    took = between(ended["started_at"], ended_at)
    mark = "undone" if ended.get("undone") else None
    line = joined(f"{turn} {ended['status']}", mark, took, spending(ended["usage"]))
    lines = [ended["error"]["detail"]] if ended["error"] else []
    if next_ := ended.get("continued_by"):
        lines.append(f"{next_} is queued to pick it up again, so do not send it a second time.")
    return "\n".join([line, *map(indented, lines)])


def placing(turn: Json, name: str) -> str:
    """What became of a prompt that was just sent `now` or `next`, or moved."""
    if turn["status"] != "queued":
        place = f"{turn['id']} of {name} is {turn['status']}."
    else:
        place = f"{turn['id']} is number {turn['position']} in the queue of {name}."
    return " ".join([*turn.get("warnings", ()), place])


def steering(turn: Json, agent: Json) -> str:
    """As `placing`, for a prompt that was sent `now` to the agent as it then was."""
    is_at_work = agent["current_turn"] not in (None, turn["id"]) and agent["state"] != "held"
    if turn.get("warnings") or turn["status"] != "queued" or not is_at_work:
        return placing(turn, agent["name"])
    into = f"{turn['id']} goes into {agent['current_turn']} of {agent['name']} at its next step"
    return f"{into}, or else runs next."


def why_queued(agent: Json) -> str | None:
    is_in_line = agent["state"] == "asleep" and agent["phase"] == "queued"
    is_in_line &= (agent.get("goal") or {}).get("stage") != "waiting"
    return "waiting for a place under limits.max_working" if is_in_line else None


def problem(found: Json) -> str:
    return f"{found['agent']}: {found['detail']}" if found["agent"] else str(found["detail"])


def waiting_for(tasks: list[str]) -> str:
    return f"Waiting for background work: {'; '.join(tasks)}. --no-background does not wait."


def change_size(changes: Json) -> str:
    parts = []
    if files := changes["files_changed"]:
        parts += [
            counted(files, "file"),
            f"+{changes['insertions']} -{changes['deletions']}",
        ]
    if unread := changes.get("unread"):
        parts += [f"without the lines of {unread} too large to count"]
    if omitted := omissions(changes):
        parts += [f"{counted(len(omitted), 'path')} left out"]
    return ", ".join(parts) or "no changes"


def omissions(changes: Json) -> list[str]:
    reasons = {"left_out": "is a repository of its own", "refused": "has a name that git refuses"}
    return [
        f"{path} {reason}, and is left out."
        for field, reason in reasons.items()
        for path in changes.get(field, ())
    ]
