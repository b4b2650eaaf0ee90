"""Events as a person reads them."""

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.shared import wording

_TOOL_LINES = 8
_TOOL_COLUMNS = 200
_MARKS = {"done": "✓", "failed": "✗", "cancelled": "■", "interrupted": "■"}


class Transcript:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._unfinished: set[str] = set()
        self._waiting: dict[str, str] = {}
        """Prompts that are shown when their turn comes."""
        self._outputs: dict[str, tuple[str, int]] = {}
        """The first chunk of each long tool output, and its number of lines so far."""
        self._state: object = None
        self.shown_requests: set[str] = set()
        self.typed_here: set[str] = set()

    def show(self, event: Json) -> None:
        screen = self._screen
        match event["type"]:
            case "text":
                screen.reply(event["text"])
            case "thought":
                screen.thought(event["text"])
            case "turn.queued" | "turn.started" | "turn.ended":
                self._show_turn(event)
            case "tool.started":
                screen.remark(f"● {event['title']}", output.CYAN)
            case "tool.output" | "tool.ended":
                self._show_output(event)
            case "request.opened":
                self.show_request(event["request"])
            case "request.closed":
                closed = f"  {event['request']} {event['outcome']}"
                screen.remark(
                    f"{closed}: {event['text']}" if event.get("text") else closed, output.DIM
                )
            case "notice":
                screen.remark(f"! {event['text']}", output.YELLOW)
            case "background":
                tasks = "; ".join(event["tasks"])
                screen.remark(f"· In the background: {tasks or 'nothing any more'}", output.DIM)
            case "wakeups":
                wakeups = "; ".join(event["wakeups"])
                screen.remark(f"· Will wake itself: {wakeups or 'not any more'}", output.DIM)
            case "agent.state":
                self._show_state(event)
            case "agent.removed":
                screen.remark("· The agent was removed.", output.DIM)

    def show_request(self, request: Json) -> None:
        if request["id"] not in self.shown_requests:
            self.shown_requests.add(request["id"])
            self._screen.remark(f"? {request['id']} {wording.asking(request)}", output.YELLOW)
            if particulars := wording.particulars(request):
                self._screen.remark(wording.indented(particulars, "    "))

    def _show_turn(self, event: Json) -> None:
        turn = event["turn"]
        if event["type"] == "turn.queued":
            self._waiting[turn] = event["prompt"].strip() or "(the engine went on by itself)"
            is_next = not self._unfinished
            self._unfinished.add(turn)
            if not is_next:
                self.typed_here.discard(turn)
                queued = output.one_line(self._waiting[turn])[:60]
                self._screen.remark(f"· {turn} is queued: {queued}", output.DIM)
                return
        if (prompt := self._waiting.pop(turn, None)) and turn not in self.typed_here:
            self._screen.remark(wording.indented(prompt, "> "), output.BOLD)
        if event["type"] == "turn.ended":
            self._unfinished.discard(turn)
            status, outcome = event["status"], wording.outcome(turn, event, event["time"])
            self._screen.remark(f"{_MARKS.get(status, '·')} {outcome}", output.COLOURS.get(status))

    def _show_output(self, event: Json) -> None:
        first, newlines = self._outputs.pop(event["call"], (event["output"], 0))
        if event["type"] == "tool.output":
            self._outputs[event["call"]] = first, newlines + event["output"].count("\n")
            return
        lines = first.rstrip().split("\n")[:_TOOL_LINES]
        shown = [line[:_TOOL_COLUMNS] + "…" * (len(line) > _TOOL_COLUMNS) for line in lines]
        if hidden := newlines + event["output"].rstrip().count("\n") + 1 - len(shown):
            shown.append(f"… {wording.counted(hidden, 'more line')}")
        if text := "\n".join(shown) or ("" if event["ok"] else "failed"):
            style = output.DIM if event["ok"] else output.RED
            self._screen.remark(wording.indented(text, "  │ "), style)

    def _show_state(self, event: Json) -> None:
        words = {"held": "is held", "stopped": "was stopped", "failed": "failed to start"}
        before, self._state = self._state, (event["state"], event["reason"])
        if event["state"] not in words or self._state == before:
            return
        why = f": {event['reason']['detail']}" if event["reason"] else "."
        self._screen.remark(
            f"· The agent {words[event['state']]}{why}", output.COLOURS[event["state"]]
        )
