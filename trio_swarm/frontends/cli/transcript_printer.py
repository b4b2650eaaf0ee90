"""Print a transcript as its events come.

What is printed cannot be changed, so a tool call takes two steps: its title when it starts, and the
start of its output when it ends.
"""

from collections.abc import Collection

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.shared import wording
from trio_swarm.frontends.shared.plain_text import one_line
from trio_swarm.frontends.shared.transcript import Transcript, TranscriptEntry

_TOOL_LINES = 8
_TOOL_COLUMNS = 200


class TranscriptPrinter:
    def __init__(self, screen: Screen, undone: Collection[str] = ()) -> None:
        self._screen, self._undone = screen, undone
        self._transcript = Transcript()
        self.shown_requests: set[str] = set()
        self.shown_prompts: set[str] = set()
        """The turns whose prompts are on the screen already, perhaps because they were typed."""

    def show(self, event: Json) -> None:
        for entry in self._transcript.take(event):
            self._print(entry)

    def show_request(self, request: Json) -> None:
        if request["id"] not in self.shown_requests:
            self.shown_requests.add(request["id"])
            self._screen.remark(f"? {request['id']} {wording.asking(request)}", output.YELLOW)
            if particulars := wording.particulars(request):
                self._screen.remark(wording.indented(particulars, "    "))

    def _print(self, entry: TranscriptEntry) -> None:
        screen, event = self._screen, entry.event
        match entry.kind:
            case "text":
                screen.reply(entry.text)
            case "thought":
                screen.thought(entry.text)
            case "queued" if self._transcript.running or len(self._transcript.queued) > 1:
                self.shown_prompts.discard(event["turn"])  # It is shown again above its reply.
                start = one_line(entry.text)[:60]
                how = "on its way" if event.get("when") == "now" else "queued"
                screen.remark(f"· {event['turn']} is {how}: {start}", output.DIM)
            case "queued" | "prompt" if event["turn"] not in self.shown_prompts:
                self.shown_prompts.add(event["turn"])
                mark = "[undone] " if event["turn"] in self._undone else ""
                screen.remark(wording.indented(mark + entry.text, "> "), output.BOLD)
            case "tool" if entry.status == "working":
                screen.remark(f"● {entry.text}", output.CYAN)
            case "tool" if entry.status != "unfinished":
                self._print_output(entry)
            case "request":
                self.show_request(event["request"])
            case "answer":
                closed = f"  {event['request']} {entry.status}"
                screen.remark(": ".join(filter(None, (closed, event.get("text")))), output.DIM)
            case "outcome" if event["turn"] in self._undone:
                screen.remark(f"[undone] {entry.text}", output.DIM)
            case "outcome":
                self.shown_prompts.discard(event["turn"])
                screen.remark(entry.text, output.COLOURS.get(entry.status))
            case "notice":
                screen.remark(f"! {entry.text}", output.YELLOW)
            case "remark":
                screen.remark(f"· {entry.text}", output.COLOURS.get(entry.status, output.DIM))

    def _print_output(self, tool: TranscriptEntry) -> None:
        start, end, newlines = tool.output
        lines = start.rstrip().split("\n")[:_TOOL_LINES]
        shown = [f"{line[:_TOOL_COLUMNS]}…" if line[_TOOL_COLUMNS:] else line for line in lines]
        trailing_newlines = end[len(end.rstrip()) :].count("\n")
        if hidden := newlines - trailing_newlines + 1 - len(shown):
            shown.append(f"… {wording.counted(hidden, 'more line')}")
        has_failed = tool.status == "failed"
        if text := "\n".join(shown) or ("failed" if has_failed else ""):
            style = output.RED if has_failed else output.DIM
            self._screen.remark(wording.indented(text, "  │ "), style)
