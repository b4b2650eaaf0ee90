"""Follow an agent in the foreground: its transcript, a sign of life, and its requests inline."""

import contextlib
import math
import sys
import time

from trio_swarm.client.blocking import BlockingClient, Feed, Json
from trio_swarm.frontends.cli import output, wording
from trio_swarm.frontends.cli.keyboard import Keyboard
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.cli.transcript import Transcript
from trio_swarm.frontends.cli.troubles import Troubles
from trio_swarm.protocol.errors import Code, SwarmError

_CHOICES: dict[str, Json] = {
    "yes": {"allow": True},
    "always": {"allow": True, "always": True},
    "no": {"allow": False},
}
_CHOICES |= {word[0]: choice for word, choice in _CHOICES.items()}


class Watcher:
    def __init__(
        self, client: BlockingClient, agent: Json, after: int, *, quiet: bool = False
    ) -> None:
        """`quiet` keeps stdout free, and shows only what needs a person."""
        self.client = client
        self.agent = agent
        self.screen = Screen(sys.stdout, sys.stderr)
        self.transcript = Transcript(self.screen)
        self.keyboard = Keyboard()
        self.feed = Feed(client, agent["id"], after)
        self._troubles = Troubles(client, self._warn)
        client.route.patience, client.route.report = math.inf, self._warn
        self._is_quiet = quiet
        self._known_until = agent["last_seq"]
        self._asking: str | None = None
        self._dealt_with: set[str] = set()
        self._began = time.monotonic()

    def follow_turn(self, turn: str) -> Json:
        """Returns its `turn.ended` event."""
        while True:
            event = self.feed.next(0)
            if event is None and not self.ask():
                self.show_status()
                self._troubles.check([self.agent["id"]])
                event = self.feed.next(self.screen.patience)
            if event is None:
                continue
            is_ours = event.get("turn") == turn and not self._is_quiet
            # A failed launch is told by the end of the turn.
            is_news = event["type"] == "agent.state" and event["state"] == "held"
            is_news |= event["type"] == "notice" and "turn" not in event
            is_news |= event["type"] == "request.closed" and event["request"] == self._asking
            self.take(event, show=is_ours or is_news)
            if event["type"] == "turn.ended" and event["turn"] == turn:
                self.screen.end_line()
                return event

    def take(self, event: Json, *, show: bool) -> None:
        if event["type"] == "agent.removed":
            self.screen.end_line()
            raise SwarmError(Code.AGENT_NOT_FOUND, f"{self.agent['name']} has been removed.")
        if event["type"] == "agent.updated" and event["seq"] > self._known_until:
            self.agent |= event["changes"]
        if event["type"] == "turn.started":
            self._began = time.monotonic()
        if show:
            self.transcript.show(event)

    def refresh(self) -> None:
        """What a turn's end did to the agent is told after it, and has not been taken yet."""
        with contextlib.suppress(SwarmError):  # The outcome is known, and stands.
            self.agent = self.client.call("agent.get", agent=self.agent["id"])

    def show_status(self) -> None:
        doing = self.agent["phase" if self.agent["state"] == "live" else "state"]
        doing = wording.why_queued(self.agent) or doing
        elapsed = wording.duration(time.monotonic() - self._began)
        self.screen.status(wording.joined(f"{doing} {elapsed}", "Ctrl-C detaches"))
        self.screen.flush()

    def ask(self) -> bool:
        """Put the oldest open request to the person. False if there is none for them."""
        waiting = [open_ for open_ in self.agent["requests"] if open_["id"] not in self._dealt_with]
        if not waiting:
            return False
        request = waiting[0]
        self.transcript.show_request(request)
        if self.agent["terminal"] or self.keyboard.has_ended or not self.keyboard.is_person():
            self._dealt_with.add(request["id"])
            self.screen.remark(f"  {wording.how_to_answer(self.agent, request)}", output.DIM)
            return True
        if self._asking != request["id"]:
            self._asking = request["id"]
            self.keyboard.discard()
        is_approval = request["kind"] == "approval"
        self.screen.prompt(
            "  Allow? y(es), a(lways), n(o) [why]: " if is_approval else "  Answer: "
        )
        if (line := self.keyboard.read_line(self.client)) is not None:
            self.screen.line_was_entered()
            if line == "/cancel":
                self.client.call("agent.cancel", agent=self.agent["id"])
            elif given := _approval(line) if is_approval else line and {"text": line}:
                self._answer(request["id"], given)
        return True

    def _warn(self, text: str) -> None:
        self.screen.remark(text, output.YELLOW)
        self.screen.flush()

    def _answer(self, request: str, given: Json) -> None:
        try:
            self.client.call_until_answered(
                "agent.answer", agent=self.agent["id"], request=request, **given
            )
        except SwarmError as error:
            self.screen.remark(f"  {error.message}", output.RED)
            if error.code != Code.REQUEST_NOT_FOUND:
                return
        self._dealt_with.add(request)


def _approval(line: str) -> Json | None:
    """Words after a yes would be a condition that the engine never sees, so it is asked again."""
    word, _, why = line.partition(" ")
    choice = _CHOICES.get(word.lower().rstrip(",."))
    if choice and why.strip():
        return None if choice["allow"] else choice | {"text": why.strip()}
    return choice
