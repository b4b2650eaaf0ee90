"""A chat in which each line of the input is a prompt: from a pipe, or on a dumb terminal."""

import os

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.route import HOST_FAILURES
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.follower import Follower
from trio_swarm.frontends.shared import goals
from trio_swarm.protocol.errors import Code, SwarmError

_HELP = "Type a prompt and press Enter. /cancel ends a turn. Ctrl-C or Ctrl-D detaches."


class LineChat:
    def __init__(self, client: BlockingClient, agent: Json, after: int) -> None:
        self._client = client
        self._history_ends = agent["last_seq"]
        self._seq = after
        self._connection = 0
        self._sent: set[str] = set()
        """Our turns that have not ended."""
        self._ended: list[Json] = []
        self._outcomes: list[str] | None = None
        self.follower = Follower(client, agent, self._seq)

    def run(self) -> None:
        follower, keyboard = self.follower, self.follower.keyboard
        is_person = keyboard.is_person()
        while self._seq < self._history_ends:
            self._take(follower.feed.next())
        self._stay_attached()
        if is_person:
            follower.screen.remark(_HELP, output.DIM)
        # From a pipe, the end of input leaves the replies still to be shown.
        while not keyboard.has_ended or (self._sent and not is_person):
            if self._take(follower.feed.next(0)) or self._stay_attached() or follower.ask():
                continue
            follower.screen.flush()
            if keyboard.has_ended and goals.cannot_start(follower.agent):
                self._outcomes = ["failed"]  # Its prompts stay queued.
                return
            if keyboard.has_ended:
                self._take(follower.feed.next())
            elif line := self._read(is_person):
                self._obey(line + "\n" + keyboard.rest_of_paste() if is_person else line, is_person)
        if not is_person:
            goal = follower.follow_goal() if self._ended else None
            ends = (
                follower.outcome_with(goal, ended) if goal else follower.follow_work(ended)
                for ended in self._ended
            )
            self._outcomes = [end["status"] for end in ends]

    def exit_status(self) -> int:
        """A script is told how its prompts ended. A person has seen that."""
        if self.follower.keyboard.is_person():
            return output.DONE
        return output.exit_status(self._outcomes) if self._outcomes is not None else output.DETACHED

    def _read(self, is_person: bool) -> str | None:
        follower = self.follower
        is_busy = bool(self._sent) or follower.agent["phase"] in ("queued", "working")
        if is_person and not is_busy:
            follower.screen.prompt("> ")
        line = follower.keyboard.read_line(self._client)
        if line is not None and is_person:
            follower.screen.line_was_entered()
        return line

    def _obey(self, text: str, is_on_screen: bool) -> None:
        agent = self.follower.agent["id"]
        try:
            if text.strip() == "/cancel":
                if self._client.call("agent.cancel", agent=agent)["last_seq"] == self._seq:
                    self.follower.screen.remark("There is nothing to cancel.", output.DIM)
                return
            if text.strip() in ("/exit", "/quit"):
                self.follower.keyboard.has_ended = True
                return
            turn = self._client.call_until_answered(
                "agent.send", agent=agent, prompt=text.strip(), key=os.urandom(16).hex()
            )
        except SwarmError as error:
            if error.code in (Code.DAEMON_NOT_RUNNING, *HOST_FAILURES) or not is_on_screen:
                raise
            self.follower.screen.remark(error.message, output.RED)
            return
        self._sent.add(turn["id"])
        if is_on_screen:
            self.follower.transcript.shown_prompts.add(turn["id"])

    def _take(self, event: Json | None) -> bool:
        if event is not None:
            self._seq = event["seq"]
            self.follower.take(event, show=True)
            if event["type"] == "turn.ended" and event["turn"] in self._sent:
                self._sent.remove(event["turn"])
                self._ended.append(event)
        return event is not None

    def _stay_attached(self) -> bool:
        """An attachment ends with its connection. Returns whether it had to make a new one."""
        if self._connection == self._client.connections:
            return False
        self._client.call_until_answered("agent.attach", agent=self.follower.agent["id"])
        self._connection = self._client.connections
        return True
