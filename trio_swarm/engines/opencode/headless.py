"""OpenCode, headless, over ACP.

Its ACP side does not say what each call of the model used, or why a reply failed. Our plug-in
writes that news among the ACP lines, and also asks about the tools that OpenCode would run unasked.

A second `session/prompt` would steer it, but with no receipt, and stays in the history unanswered
after a cancel. So the plug-in holds a steer, and adds it to the history when a tool has ended.
"""

import re
from collections.abc import Sequence
from typing import Self

from trio_swarm.engines import actions
from trio_swarm.engines.acp.calls import AcpCall
from trio_swarm.engines.acp.handshake import OPENINGS, send
from trio_swarm.engines.acp.headless import Acp
from trio_swarm.engines.base import Engine, Json, Report, Setup, as_object, is_slash_command
from trio_swarm.engines.images import Image
from trio_swarm.engines.opencode import plugin, tools
from trio_swarm.engines.opencode import replies as opencode_replies
from trio_swarm.engines.opencode.launch import CREDENTIALS, invoke, keyed_model
from trio_swarm.engines.opencode.needs import needs
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Action, Reason, Usage

_COMMAND = re.compile(r"[\s\ufeff]*(/\S{0,199})")
# `$` too: the words are put into the template by a replace that expands it, perhaps to nothing.
SHELL_TEXT = re.compile(r"![`$]")
RUNS_SHELL = (
    "OpenCode runs what follows !` or !$ in a /command as shell, without asking, so the prompt "
    "was not sent. Reword it, or use --permissions all with no deny rule."
)
_BLIND = (
    "The model was not shown the image: OpenCode does not know {model} to take images. If it does, "
    'add "image" to its `modalities.input` in opencode.json.'
)
_OUR_REQUEST = "trio-swarm-"  # How our plug-in begins the ids of its requests.


class OpenCode(Acp):
    protocol = "opencode"
    is_steerable = True
    how_to_log_in = opencode_replies.HOW_TO_LOG_IN

    must_ask: bool = False
    reply: str | None = None
    """The id of the model's latest reply."""
    replies: int = 0
    """How many replies have come since the prompt or the last tool call."""
    command: str | None = None
    """The prompt's first word, if OpenCode will take it for a command."""
    early: Json | None = None
    """A request to run a command, held until its call says in which folder. One comes at a time."""
    awaits_plugin: bool = False
    has_plugin: bool = False
    """Whether our plug-in is loaded. A process that release 0.1.0 launched has none."""
    ending: Json = {}
    """The `finish` and the `error` of the turn's latest reply."""
    has_steering: bool = False
    is_listening: bool = False
    """Whether the plug-in reads our lines, which it does from the first prompt on."""
    steers: dict[str, bool] = {}
    """For each that is open, whether the plug-in has begun to add it to the history."""

    @classmethod
    def open(cls, setup: Setup, report: Report) -> Self:
        dialogue = super().open(setup, report)
        dialogue.must_ask = setup.permissions != "all"
        dialogue.awaits_plugin = dialogue.hears_reasons = True
        return dialogue

    @classmethod
    def options_for(cls, setup: Setup) -> dict[str, str]:
        return {"model": "/".join(keyed_model(setup))} if setup.key else super().options_for(setup)

    def prompt(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        self.command, self.replies = found[1] if (found := _COMMAND.match(text)) else None, 0
        self.ending = {}
        if self.must_ask and self.command and SHELL_TEXT.search(text):
            report.end_turn("failed", Reason(Code.OPTION_UNSUPPORTED, RUNS_SHELL))
        else:
            super().prompt(turn, text, report, images)

    def can_steer(self) -> bool:
        return self.has_steering

    def takes_steer(self) -> bool:
        return self.is_listening and self.turn is not None and not self.cancelling

    def steer(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        if is_slash_command(text):
            report.steer_returned(turn)  # It runs a command only as a prompt.
            return
        self.steers[turn] = False
        parts: list[Json] = [{"type": "text", "text": text}]
        parts += [{"type": "file", "mime": it.media_type, "url": it.url} for it in images]
        params = {"id": turn, "session": self.session, "parts": parts}
        send(report, method=plugin.STEER, params=params)

    def _read_end(self, response: Json, report: Report) -> None:
        for turn, is_being_added in self.steers.items():
            (report.steer_taken if is_being_added else report.steer_returned)(turn)
        self.steers = {}
        super()._read_end(response, report)

    def cancel(self, report: Report) -> None:
        super().cancel(report)
        self._release(report)

    def read(self, message: Json, report: Report) -> None:
        match message:
            case {"method": plugin.NEWS}:
                self._read_news(message["params"], report)
            case {"result": _} if self.awaits_plugin and self.step in OPENINGS:
                report.refuse(Code.ENGINE_DID_NOT_START, plugin.NOT_LOADED)
            case {"params": {"update": {"sessionUpdate": "usage_update"}}} if self.has_plugin:
                pass  # It is the sum of the replies that have been counted.
            case {"params": {"toolCall": {"kind": "execute", "toolCallId": str()}}}:
                self.early = message
            case {"params": {"update": {"sessionUpdate": "agent_message_chunk"} as chunk}}:
                super().read(message, report)
                if not self.has_plugin:
                    reply = str(chunk.get("messageId"))
                    self.reply, self.replies = reply, self.replies + (reply != self.reply)
            case _:
                super().read(message, report)
        if self.replies >= opencode_replies.MOST_UNFINISHED_REPLIES:
            self.give_up(opencode_replies.UNFINISHED, report)
        self._release(report)

    def _read_news(self, news: Json, report: Report) -> None:
        match news["event"]:
            case "loaded":
                self.awaits_plugin, self.has_plugin = False, True
                self.has_steering = news.get("steers") is True
            case "listening":
                self.is_listening = True
            case "steering" if news["id"] in self.steers:
                self.steers[news["id"]] = True
            case "steered" if news["id"] in self.steers:
                del self.steers[news["id"]]
                (report.steer_taken if news["isAdded"] else report.steer_returned)(news["id"])
            case "blind":
                report.notice(_BLIND.format(model=news["model"]))
            case "reply":
                opencode_replies.count(news, report)
                if news["session"] == self.session:
                    self.ending = {"finish": news.get("finish"), "error": news.get("error")}
                    is_unfinished = news.get("finish") in (None, "unknown")
                    self.replies = self.replies + 1 if is_unfinished else 0
            case "retry":
                if trouble := opencode_replies.lasting_trouble(news):
                    self.give_up(trouble.detail, report, Code(trouble.code))
                else:
                    opencode_replies.note_retry(news, report)
            case "crash":
                self.ending = {"error": as_object(news["error"])}

    def _release(self, report: Report) -> None:
        if (request := self.early) is None:
            return
        name = request["params"]["toolCall"]["toolCallId"]
        is_described = name in self.ended or self.calls.get(name, AcpCall()).is_announced
        if is_described or self.cancelling or self.turn is None:
            self.early = None
            super().read(request, report)

    def read_call(self, update: Json, report: Report) -> None:
        if update.get("status") == "pending":
            update |= {"rawInput": None, "locations": None}  # Only a guess at the folder.
        elif update.get("status") == "in_progress":
            update.pop("content", None)  # All the output so far, each time. The end has it too.
        super().read_call(update, report)
        call = self.calls.get(update["toolCallId"])
        if call and update["sessionUpdate"] == "tool_call":
            # A call's first title is the name of its tool, or else its command.
            call.tool = "bash" if call.kind == "execute" else call.subject
        self.replies = 0
        match update.get("rawInput"):
            # A command's subtask is not subject to `task: deny`, and is not known beforehand.
            case {"subagent_type": _, "command": _} if self.must_ask and self.command:
                unasked = f"{self.command} runs in a subagent, whose requests OpenCode never shows."
                cure = "Use a plain prompt, or --permissions all with no deny rule."
                self.give_up(f"{unasked} {cure}", report)

    def diff_of(self, call: AcpCall) -> str | None:
        return call.diff or tools.diff_of(call.tool, call.arguments)

    def action_of(self, call: AcpCall, described: Json, ref: str) -> Action | None:
        if _OUR_REQUEST in ref:  # For a tool that is not OpenCode's own, whatever its name.
            return actions.other_tool(described.get("title"))
        if call.tool == "websearch":
            return actions.fetch(call.tool)
        if call.kind == "execute":
            given = as_object(call.arguments)
            folder = actions.absolute(given.get("workdir") or ".", self.cwd)
            return actions.command(call.tool, given.get("command"), folder)
        # A request to leave the folder has no kind, and is for whatever its call does there.
        return call.action(call.kind, self.cwd)

    def tokens(self, counts: dict[str, int]) -> Usage | None:
        """Convert ACP's counts, unless they are partial: they cover only the last reply."""
        return None if self.has_plugin or self.ended else super().tokens(counts)

    def failure(self, response: Json) -> Reason | None:
        told = super().failure(response)
        recorded = opencode_replies.failure(self.ending) if self.has_plugin else None
        if recorded and self.ending.get("error"):
            return recorded  # ACP gives no status, and for a crash no words.
        if told:
            return told
        if self.command in (None, "/", "/compact") or "usage" in response["result"]:
            return recorded
        dropped = f"OpenCode has no command {self.command}, and ignored the prompt."
        return Reason(Code.ENGINE_ERROR, f"{dropped} Begin it with something other than a slash.")


ENGINE = Engine(
    name="opencode",
    command=["opencode"],
    install="npm install -g opencode-ai",
    dialogue=OpenCode,
    invoke=invoke,
    credentials=CREDENTIALS,
    needs=needs,
)
