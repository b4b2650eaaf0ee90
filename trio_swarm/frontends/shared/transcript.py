"""Fold an agent's events into the entries of its transcript. No I/O.

A log is not in the order in which a person reads it. A prompt is logged when it is queued but
belongs above its own reply, a tool call is spread over several events, and a state is logged again
by each new daemon. This sorts that out once, and the command line and the dashboard only draw the
entries. The page and the Neovim plug-in have the same fold in their own languages, and one file of
events in the tests holds all three to the same result.

The events may begin anywhere in a log, so an end may come without its start. An entry is handed
over and then forgotten, unless it may yet change, so that an agent can be followed for days.
"""

from typing import Literal, NamedTuple, TypeVar

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared import wording

KEPT_OUTPUT = 8000
"""So many characters are kept of each end of a tool's output."""

Kind = Literal[
    "queued", "prompt", "text", "thought", "tool",
    "request", "answer", "outcome", "notice", "remark",
]  # fmt: skip
_Turn = TypeVar("_Turn")
_Value = TypeVar("_Value")

_STATES = {"held": "is held", "stopped": "was stopped", "failed": "failed to start"}
_MARKS = {"done": "✓", "failed": "✗"}


class ToolText(NamedTuple):
    """The two ends of a tool's output, which overlap unless it is long."""

    start: str = ""
    end: str = ""
    newlines: int = 0

    def extended(self, chunk: str) -> "ToolText":
        start, end = (self.start + chunk)[:KEPT_OUTPUT], (self.end + chunk)[-KEPT_OUTPUT:]
        return ToolText(start, end, self.newlines + chunk.count("\n"))


class TranscriptEntry(NamedTuple):
    """A `text` or `thought` is a chunk, to be joined. A `tool` comes again with each status."""

    kind: Kind
    event: Json
    """The event that began it."""
    text: str
    status: str = ""
    output: ToolText = ToolText()


class Transcript:
    def __init__(self) -> None:
        self.running: str | None = None
        self.queued: dict[str, TranscriptEntry] = {}
        """The prompts that wait, by turn, in the order in which they will run."""
        self._tools: dict[str, TranscriptEntry] = {}
        self._request_titles: dict[str, str] = {}
        self._said_of_state: str | None = None

    def take(self, event: Json) -> list[TranscriptEntry]:
        """Return the entries that this event adds or changes."""
        match event["type"]:
            case "text" | "thought" | "notice":
                return [TranscriptEntry(event["type"], event, event["text"])]
            case "turn.queued":
                prompt = event["prompt"].strip() or "(the engine went on by itself)"
                if images := event.get("images"):
                    prompt += f" [{wording.counted(len(images), 'image')}]"
                entry = TranscriptEntry("queued", event, prompt)
                enqueue(self.queued, event["turn"], entry, event.get("position"))
                return [entry]
            case "turn.moved":
                move(self.queued, event["turn"], event["position"])
            case "turn.started":
                self.running = event.get("joined") or event["turn"]
                return self._leave_queue(event["turn"])
            case "turn.ended":
                return self._end_turn(event)
            case "tool.started":
                self._tools[event["call"]] = TranscriptEntry(
                    "tool", event, event["title"], "working"
                )
                return [self._tools[event["call"]]]
            case "tool.output" | "tool.ended":
                return self._take_output(event)
            case "request.opened":
                title = self._request_titles[event["request"]["id"]] = event["request"]["title"]
                return [TranscriptEntry("request", event, title)]
            case "request.closed":
                title = self._request_titles.pop(event["request"], event["request"])
                return [TranscriptEntry("answer", event, title, event["outcome"])]
        remark = self._remark_on(event)
        return [TranscriptEntry("remark", event, remark, event.get("state", ""))] if remark else []

    def _leave_queue(self, turn: str) -> list[TranscriptEntry]:
        entry = self.queued.pop(turn, None)
        return [entry._replace(kind="prompt")] if entry else []

    def _end_turn(self, event: Json) -> list[TranscriptEntry]:
        turn, status = event["turn"], event["status"]
        if self.running == turn:
            self.running = None
        entries = self._leave_queue(turn)
        # Such a call is remembered, since one that went on in the background may yet end.
        for call, tool in self._tools.items():
            if tool.event.get("turn") == turn:
                self._tools[call] = tool._replace(status="unfinished")
                entries.append(self._tools[call])
        outcome = f"{_MARKS.get(status, '■')} {wording.outcome(turn, event, event['time'])}"
        return [*entries, TranscriptEntry("outcome", event, outcome, status)]

    def _take_output(self, event: Json) -> list[TranscriptEntry]:
        unknown = TranscriptEntry("tool", event, "A tool", "working")
        tool = self._tools.pop(event["call"], unknown)
        tool = tool._replace(output=tool.output.extended(event["output"]))
        if event["type"] == "tool.ended":
            return [tool._replace(status="done" if event["ok"] else "failed")]
        self._tools[event["call"]] = tool
        return []

    def _remark_on(self, event: Json) -> str | None:
        match event["type"]:
            case "background":
                return f"In the background: {'; '.join(event['tasks']) or 'nothing any more'}"
            case "wakeups":
                return f"Will wake itself: {'; '.join(event['wakeups']) or 'not any more'}"
            case "agent.removed":
                return f"The agent was {'archived' if event.get('archived') else 'removed'}."
            case "agent.state" if event["state"] != "starting":
                # A hold is logged again when its engine ends, at each retry and by each daemon.
                before, self._said_of_state = self._said_of_state, self._describe_state(event)
                return self._said_of_state if self._said_of_state != before else None
        return None

    def _describe_state(self, event: Json) -> str | None:
        if event["state"] == "asleep" and self.queued:
            return "Waiting for another task, a set time or a place under limits.max_working."
        why = f": {event['reason']['detail']}" if event["reason"] else "."
        return f"The agent {_STATES[event['state']]}{why}" if event["state"] in _STATES else None


def move(queue: dict[_Turn, _Value], turn: _Turn, position: int) -> None:
    if turn in queue:
        enqueue(queue, turn, queue.pop(turn), position)


def enqueue(queue: dict[_Turn, _Value], turn: _Turn, value: _Value, position: int | None) -> None:
    """Put a turn into a copy of the queue, at the place that its `turn.queued` gave."""
    behind = list(queue)[position - 1 :] if position and position <= len(queue) else []
    queue[turn] = value
    for other in behind:
        queue[other] = queue.pop(other)
