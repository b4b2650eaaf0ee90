"""Follow an agent in the foreground: its transcript, a sign of life, and its requests inline."""

import contextlib
import math
import sys
import time
from collections.abc import Collection

from trio_swarm.client.blocking import BlockingClient, Feed, Json
from trio_swarm.frontends.cli import output, typed_answers
from trio_swarm.frontends.cli.keyboard import Keyboard
from trio_swarm.frontends.cli.problem_warnings import ProblemWarnings
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.cli.transcript_printer import TranscriptPrinter
from trio_swarm.frontends.cli.turn_filter import TurnFilter
from trio_swarm.frontends.shared import goals, wording
from trio_swarm.protocol.errors import Code, SwarmError


class Follower:
    def __init__(
        self,
        client: BlockingClient,
        agent: Json,
        after: int,
        *,
        quiet: bool = False,
        warned: Collection[str] = (),
    ) -> None:
        """`quiet` keeps stdout free, and shows only what needs a person.

        `warned` has the notices that the person has just been shown as warnings.
        """
        self.client = client
        self.agent = agent
        self.screen = Screen(sys.stdout, sys.stderr)
        self.transcript = TranscriptPrinter(self.screen)
        self.keyboard = Keyboard()
        self.feed = Feed(client, agent["id"], after)
        self._problems = ProblemWarnings(client, self._warn)
        client.route.patience, client.route.report = math.inf, self._warn
        self._is_quiet = quiet
        self._warned = set(warned)
        self._known_until = agent["last_seq"]
        self._seq = after
        self._filter = TurnFilter()
        self._ours = self._filter.turns
        self._shows_all = False
        self._mentioned: set[str] = set()
        self._asking: str | None = None
        self._dealt_with: set[str] = set()
        self._began = time.monotonic()

    def follow_turn(self, turn: str) -> Json:
        """Returns its `turn.ended` event, or a failure in that form if its task cannot start."""
        self._ours.add(turn)
        while (event := self._next())["type"] != "turn.ended" or event["turn"] != turn:
            if goals.cannot_start(self.agent) and self._seq >= self._known_until:
                event = {"turn": turn, "status": "failed"}
                break
        self.screen.end_line()
        return event

    def follow_work(self, ended: Json) -> Json:
        """Go on through all that an ended turn led to. Returns the turn that says how it went."""
        self._ours.add(turn := ended["turn"])
        may_have_sequel = self.refresh() and self.agent["turn"] != turn
        may_go_on = may_have_sequel or self.agent["background"] or ended.get("continued_by")
        if not may_go_on or "awaited" not in self.agent:  # A host with 0.1.0 cannot say.
            return ended | {"id": turn}
        while (outcome := self._outcome(turn)) is None:
            self._mention_wait()
            while self._next()["type"] not in ("turn.ended", "background"):
                pass
        if outcome["id"] != turn and self.refresh():
            while self._seq < self._known_until:
                self._next()
        self.screen.end_line()
        return outcome

    def follow_goal(self) -> Json | None:
        """Show all that happens until the agent's goal ends. Returns that, if it has one."""
        # Without a goal when it was last heard of, a lost daemon must not cost a known outcome.
        if not self.refresh() and self.agent.get("goal"):
            self.agent = self.client.call_until_answered("agent.get", agent=self.agent["id"])
            self._known_until = self.agent["last_seq"]
        if not self.agent.get("goal"):
            return None
        self._shows_all = True
        while self._seq < self._known_until or goals.is_open(self.agent):
            self._next()
        self.screen.end_line()
        if (goal := self.agent["goal"]) and goal["reason"] and not self._is_quiet:
            if rest := goal["reason"]["detail"].partition("\n")[2]:  # A notice had its first line.
                self.screen.remark(wording.indented(rest), output.RED)
            self.screen.flush()
        return dict(goal) if goal else None

    def outcome_with(self, goal: Json, ended: Json) -> Json:
        """Return the `id` and the `status` that say how a turn went, once its goal has ended."""
        if goal["outcome"] == "done" and ended["status"] != "done":
            asked = {"agent": self.agent["id"], "turn": ended["turn"]}
            if own := self.client.call_until_answered("goal.covers", **asked)["own_ending"]:
                return dict(own)
        return {"id": self.agent["turn"], "status": goal["outcome"]}

    def _outcome(self, turn: str) -> Json | None:
        asked = {"agent": self.agent["id"], "turn": turn, "background": True, "timeout": 0}
        try:
            return dict(self.client.call_until_answered("turn.wait", **asked))
        except SwarmError as error:
            if error.code != Code.TIMEOUT:
                raise
            return None

    def _mention_wait(self) -> None:
        awaited = self.agent["awaited"].items()
        tasks = [task for turn, its in awaited if turn in self._ours for task in its]
        if not self._mentioned.issuperset(tasks):
            self._mentioned.update(tasks)
            self._warn(wording.waiting_for(tasks))

    def _next(self) -> Json:
        """The next event, which is shown if it concerns the turns that are being followed."""
        while (event := self.feed.next(0)) is None:
            if not self.ask():
                self.show_status()
                self._problems.check([self.agent["id"]])
                if event := self.feed.next(self.screen.patience):
                    break
        if not self._ours.isdisjoint((event.get("continues"), event.get("caused_by"))):
            self._ours.add(event["turn"])
        picked = [event] if self._shows_all else self._filter.pick(event)
        is_ours = bool(picked) and not self._is_quiet
        for earlier in picked[:-1] if is_ours else ():
            self.transcript.show(earlier)
        # A failed launch is told by the end of the turn.
        is_news = event["type"] == "agent.state" and event["state"] == "held"
        is_news |= event["type"] == "notice" and "turn" not in event
        is_news |= event["type"] == "request.closed" and event["request"] == self._asking
        self.take(event, show=is_ours or is_news)
        return event

    def take(self, event: Json, *, show: bool) -> None:
        self._seq = event["seq"]
        if event["type"] == "agent.removed":
            self.screen.end_line()
            how = "archived" if event.get("archived") else "removed"
            raise SwarmError(Code.AGENT_NOT_FOUND, f"{self.agent['name']} has been {how}.")
        if event["type"] == "agent.updated" and event["seq"] > self._known_until:
            self.agent |= event["changes"]
        if event["type"] == "turn.started" and "joined" not in event:
            self._began = time.monotonic()
        if event["type"] == "notice" and event["text"] in self._warned:
            self._warned.remove(event["text"])
        elif show:
            self.transcript.show(event)

    def refresh(self) -> bool:
        """Read what a turn's end did to the agent, which is told after it. False if that fails."""
        with contextlib.suppress(SwarmError):  # The outcome is known, and stands.
            self.agent = self.client.call("agent.get", agent=self.agent["id"])
            self._known_until = self.agent["last_seq"]
            return True
        return False

    def show_status(self) -> None:
        doing = self.agent["phase" if self.agent["state"] == "live" else "state"]
        doing = wording.why_queued(self.agent) or goals.stage(self.agent) or doing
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
            if request.get("rules"):
                self.screen.remark(f"  {wording.offer(request['rules'])}", output.DIM)
        self.screen.prompt(typed_answers.question_for(request))
        with self.keyboard.unseen() if request.get("secret") else contextlib.nullcontext():
            line = self.keyboard.read_line(self.client)
        if line is not None:
            self.screen.line_was_entered()
            if line == "/cancel":
                self.client.call("agent.cancel", agent=self.agent["id"])
            elif given := typed_answers.meaning(request, line):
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
