"""Every key: what it is called, what it does, and when it applies."""

from collections.abc import Callable
from dataclasses import dataclass

from trio_swarm.frontends.shared.standing import BUSY
from trio_swarm.frontends.top.records import Row

Check = Callable[[Row], str | None]
"""Why a key does not apply to an agent, as words that follow its name."""


@dataclass(frozen=True)
class KeyAction:
    key: str
    name: str
    meaning: str
    check: Check | None = None
    """None for a key that needs no agent."""


def _asks(*kinds: str) -> Check:
    def check(row: Row) -> str | None:
        if row.request is None:
            return "is not asking anything."
        if row.agent["terminal"]:
            return "is answered in its own terminal: press Enter."
        if row.request["kind"] in kinds:
            return None
        return "asks a question: press a." if "approval" in kinds else "needs approval: y or d."

    return check


def _has_request(row: Row) -> str | None:
    return None if row.request else "is not asking anything."


def _takes_prompts(row: Row) -> str | None:
    is_down = row.agent["state"] in ("stopped", "failed")
    return "is not running: press r to resume it." if is_down else None


def _has_queue(row: Row) -> str | None:
    return None if row.agent["queued"] else "has nothing queued."


def _is_busy(row: Row) -> str | None:
    return None if row.agent["phase"] in BUSY else "has nothing to cancel."


def _can_stop(row: Row) -> str | None:
    return "has no process." if row.agent["state"] in ("stopped", "failed", "detached") else None


def _can_resume(row: Row) -> str | None:
    return "is already running." if row.agent["state"] in ("starting", "live") else None


def _can_undo(row: Row) -> str | None:
    if row.agent["phase"] in BUSY:
        return "is at work: press c to cancel its turn first."
    return None if row.agent["turn"] else "has had no turn."


def _has_worktree(row: Row) -> str | None:
    return None if row.agent["branch"] else "has no worktree of its own."


# In the order of the bar at the bottom, which shows as many as apply and fit.
COMMANDS = (
    KeyAction("y", "approve", "Allow the request, once", _asks("approval")),
    KeyAction("a", "answer", "Answer the question", _asks("question")),
    KeyAction(
        "d", "deny", "Refuse the request, with a reason or none", _asks("approval", "question")
    ),
    KeyAction("Y", "always", "Allow it, and do not ask this again", _asks("approval")),
    KeyAction("tab", "next", "Go to the next agent that needs you"),
    KeyAction("n", "new", "Start an agent"),
    KeyAction("s", "send", "Send a prompt", _takes_prompts),
    KeyAction("S", "steer", "Send a prompt now, into the running turn", _takes_prompts),
    KeyAction("u", "queue", "List the prompts that wait, to reorder or withdraw them", _has_queue),
    KeyAction(
        "enter", "attach", "Chat, or enter its terminal; detach to come back", _takes_prompts
    ),
    KeyAction("r", "resume", "Start the engine again", _can_resume),
    KeyAction("c", "cancel", "End the turn and keep the engine", _is_busy),
    KeyAction("v", "diff", "View all that it changed in its worktree", _has_worktree),
    KeyAction("m", "merge", "Merge its work into its base", _has_worktree),
    KeyAction("U", "undo", "Take back its last turn: files and conversation", _can_undo),
    KeyAction("F", "fork", "Start a new agent from it", lambda row: None),
    KeyAction(
        "A", "archive", "End it and free its worktree; keep its transcript", lambda row: None
    ),
    KeyAction("x", "stop", "Cancel all its turns and end the engine", _can_stop),
    KeyAction("X", "remove", "Delete the agent and its transcript", lambda row: None),
    KeyAction("/", "filter", "Filter by text; Esc clears it"),
    KeyAction("o", "unfold", "Unfold or fold tool calls, diffs and reasoning"),
    KeyAction("z", "zoom", "Give the transcript the whole screen, or go back"),
    KeyAction("f", "scope", "Show the next scope"),
    KeyAction("J", "jobs", "List the jobs"),
    KeyAction("e", "request", "Read the whole request", _has_request),
    KeyAction("?", "keys", "Show this page"),
    KeyAction("q", "quit", "Leave. The agents go on working"),
)
BY_KEY = {command.key: command for command in COMMANDS}
MOVES = (
    ("↑ ↓ k j", "Select an agent; Home and End, or g and G, the first and the last"),
    ("PgUp PgDn", "Scroll the transcript; Esc goes back to its end"),
)


def offered(row: Row | None, *, is_anyone_next: bool) -> list[KeyAction]:
    """For the bar, without the two that it always ends with."""
    if row is None:
        return [BY_KEY["n"]]
    # Any prompt wakes an agent that is asleep, so resuming one is seldom wanted.
    needless = {"next": not is_anyone_next, "resume": row.agent["state"] == "asleep"}
    needless["steer"] = row.agent["phase"] not in BUSY
    apt = (each for each in COMMANDS[:-2] if each.check is None or each.check(row) is None)
    return [each for each in apt if not needless.get(each.name)]
