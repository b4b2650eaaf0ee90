"""A chat with an agent on a terminal: what is shown, and what the person's words mean.

An open request takes over the input only while that is empty. So a prompt that is being typed when
one appears is never taken for its answer.
"""

import asyncio
import contextlib
import os
import shlex
import sys
from functools import partial
from typing import TextIO, cast

from trio_swarm.client.blocking import BlockingClient, Feed, Json
from trio_swarm.frontends.cli import images, output, typed_answers
from trio_swarm.frontends.cli.chat import calls
from trio_swarm.frontends.cli.chat.daemon_link import ChatLink, ChatNews
from trio_swarm.frontends.cli.chat.editor import LineEditor, Look
from trio_swarm.frontends.cli.keyboard import Keyboard
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.cli.transcript_printer import TranscriptPrinter
from trio_swarm.frontends.shared import goals, standing, wording
from trio_swarm.frontends.shared.plain_text import plain
from trio_swarm.protocol.errors import Code, SwarmError

_GREETING = "Type a prompt and press Enter. /help lists the keys. Ctrl-D detaches."
_HELP = """\
Enter            send the prompt, which waits for those before it
Ctrl-S           send it now, into the running turn
Ctrl-J           start a new line, as Alt-Enter does. A paste stays whole
Up, Ctrl-R       bring back an earlier prompt, or search for one
Esc, /cancel     cancel the running turn
Ctrl-C           clear the input or, if it is empty, detach
Ctrl-D, /exit    detach. The agent goes on working
/now TEXT        send that now
/next TEXT       send that ahead of the queue
/image FILE      show it that image with the next prompt; with no FILE, none
/queue           list the prompts that wait
/first TURN      move one of them to the front
/withdraw TURN   take one of them back
Any other /command goes to the engine."""
_FRAME_SECONDS = 0.03
_OF_AN_IMAGE = (Code.INVALID_PARAMS, Code.TOO_LARGE, Code.OPTION_UNSUPPORTED)


class Chat:
    def __init__(self, agent: Json) -> None:
        self._agent, self._id, self._known_until = agent, agent["id"], agent["last_seq"]
        self._editor = LineEditor(self._look, self._enter, self._cancel, self._hear_emptied)
        remarks = cast(TextIO, self._editor.stream)
        self._screen = Screen(remarks if sys.stdout.isatty() else sys.stdout, remarks)
        self._transcript = TranscriptPrinter(self._screen)
        self._link = ChatLink(self._id, self._say, self._editor.leave)
        self._images: list[Json] = []
        self._asking: Json | None = None
        self._answered: set[str] = set()

    def run(self, client: BlockingClient, after: int) -> Json:
        """Show the events past `after`, and chat until the person leaves. Returns the agent."""
        feed = Feed(client, self._id, after)
        while after < self._known_until and (event := feed.next()):
            self._take(event)
            self._editor.print_lines()
            after = event["seq"]
        client.close()
        if self._agent["requests"]:
            Keyboard().discard()
        self._say(_GREETING)
        self._follow_requests()
        try:
            self._editor.run(self._follow())
        finally:
            self._take_all(self._link.finish())
            self._screen.end_line()
            self._editor.print_lines()
        return self._agent

    async def _follow(self) -> None:
        self._link.start(self._known_until)
        while True:
            self._take_all(await self._link.next_news())
            await asyncio.sleep(_FRAME_SECONDS)

    def _take_all(self, news: list[ChatNews]) -> None:
        for each in news:
            if isinstance(each, dict):
                self._take(each)
            else:
                each()
        self._follow_requests()
        self._screen.flush()
        self._editor.print_lines()

    def _take(self, event: Json) -> None:
        self._transcript.show(event)
        is_past = event["seq"] <= self._known_until
        if event["type"] == "agent.removed":
            gone = f"{self._agent['name']} has been removed."
            self._editor.leave(SwarmError(Code.AGENT_NOT_FOUND, gone))
        elif event["type"] == "agent.updated" and not is_past:
            self._agent = self._agent | event["changes"]
        elif event["type"] == "turn.queued" and event["source"] == "client" and is_past:
            self._editor.remember(plain(event["prompt"]))

    def _hear_emptied(self) -> None:
        self._take_all([])

    def _unanswered(self) -> list[Json]:
        return [it for it in self._agent["requests"] if it["id"] not in self._answered]

    def _follow_requests(self) -> None:
        if self._asking and self._asking not in self._unanswered():
            if self._asking.get("secret"):
                self._editor.replace_text("")
            self._asking = None
        if self._asking is None and not self._editor.text and self._unanswered():
            self._asking = request = self._unanswered()[0]
            self._transcript.show_request(request)
            if request.get("rules"):
                self._say(f"  {wording.offer(request['rules'])}")

    def _look(self) -> Look:
        agent = self._agent
        if request := self._asking:
            return Look(typed_answers.question_for(request), "", bool(request.get("secret")))
        attached = self._images and f"{wording.counted(len(self._images), 'image')} attached"
        if self._unanswered():
            return Look("> ", "It waits for your answer. Send what you are typing, or Ctrl-C.")
        if agent["phase"] not in standing.BUSY:
            return Look("> ", attached or "")
        doing = agent["phase" if agent["state"] == "live" else "state"]
        doing = wording.why_queued(agent) or goals.stage(agent) or doing
        queued = f"{agent['queued']} queued" if agent["queued"] else None
        keys = "Esc cancels", "Ctrl-S sends now"
        return Look("> ", wording.joined(doing, queued, attached or None, *keys))

    def _enter(self, typed: str, is_now: bool) -> None:
        text, request = typed.strip(), self._asking
        is_secret = request is not None and request.get("secret")
        self._editor.replace_text("")
        try:
            if text and (is_secret or not self._obey(text)):
                if request and (is_secret or not is_now):
                    self._answer(request, text)
                else:
                    self._send(text, "now" if is_now else None)
        except SwarmError as error:
            self._refused(text, error)
        self._take_all([])

    def _obey(self, text: str) -> bool:
        """Carry out a command of the chat's own. Returns whether it was one."""
        match text.split(maxsplit=1):
            case ["/help"]:
                self._say(_HELP)
            case ["/exit" | "/quit"]:
                self._editor.leave()
            case ["/cancel"]:
                self._cancel(takes_queued=True)
            case ["/now" | "/next" as word, prompt]:
                self._send(prompt, word[1:])
            case ["/image"]:
                self._images = []
            case ["/image", path]:
                self._images += images.as_parameter([_path_in(path)])["image"]
            case ["/queue"]:
                self._link.call(partial(calls.list_queue, self._id), self._complain)
            case ["/first", turn]:
                self._link.call(partial(calls.put_first, self._id, turn), self._complain)
            case ["/withdraw", turn]:
                self._link.call(partial(calls.withdraw, self._id, turn), self._complain)
            case ["/now" | "/next" | "/first" | "/withdraw" as word]:
                self._say(f"{word} needs more after it. /help says what.")
            case _:
                return False
        return True

    def _send(self, text: str, when: str | None) -> None:
        given = {"prompt": text, "when": when, "image": self._images}
        params: Json = {name: it for name, it in given.items() if it}
        self._images = []

        def give_back(error: SwarmError) -> None:
            self._refused(text, error)
            if "image" in params and error.code in _OF_AN_IMAGE:
                self._say("The images are no longer attached.")
            elif "image" in params:
                self._images[:0] = params["image"]

        self._editor.remember(text)
        self._link.call(partial(calls.send, self._id, params), give_back)

    def _answer(self, request: Json, text: str) -> None:
        if (given := typed_answers.meaning(request, text)) is None:
            self._say("That is not y, a or n. Ctrl-S would send it into the turn instead.")
            self._editor.replace_text(text)
            return

        def ask_again(error: SwarmError) -> None:
            self._answered.discard(request["id"])
            self._complain(error)

        self._answered.add(request["id"])
        self._link.call(partial(calls.answer, self._id, request["id"], given), ask_again)

    def _cancel(self, *, takes_queued: bool = False) -> None:
        """Esc never takes back a prompt that has not started, but /cancel does."""
        if self._agent["phase"] in standing.BUSY:
            cancel = calls.cancel if takes_queued else calls.cancel_started
            call = partial(cancel, self._id, self._agent.get("current_turn"))
            self._link.call_aside(call, self._complain)
        else:
            self._say("There is nothing to cancel.")
            self._editor.print_lines()

    def _refused(self, text: str, error: SwarmError) -> None:
        self._complain(error)
        if not (self._editor.text or self._asking):  # Otherwise the up arrow has it.
            self._editor.replace_text(text)

    def _complain(self, error: SwarmError) -> None:
        self._screen.remark(error.message, output.RED)

    def _say(self, text: str) -> None:
        self._screen.remark(text, output.DIM)


def _path_in(typed: str) -> str:
    """A terminal quotes the path of a file that is dropped on it, and a person may not."""
    if not os.path.exists(os.path.expanduser(typed)):
        with contextlib.suppress(ValueError):
            (typed,) = shlex.split(typed)
    return os.path.expanduser(typed)
