"""Codex, headless, over its app server's protocol.

The handshake reads the person's settings and then opens a thread. Each prompt starts a run on that
thread. Other threads are subagents, and count as background work, as do commands that outlive their
run. Tool calls and the requests about them are in `tools.py`.
"""

from collections.abc import Sequence
from typing import Any, Self

import msgspec

from trio_swarm import __version__
from trio_swarm.engines.base import (
    Answer,
    Dialogue,
    Engine,
    Json,
    Report,
    Setup,
    as_object,
    as_text,
)
from trio_swarm.engines.codex import chunks, opening, remarks
from trio_swarm.engines.codex.errors import failure, message_of, refusal, reset_of, stopped_by_hook
from trio_swarm.engines.codex.launch import CREDENTIALS, invoke
from trio_swarm.engines.codex.needs import needs
from trio_swarm.engines.codex.steering import Steers
from trio_swarm.engines.codex.tools import Tools
from trio_swarm.engines.images import Image
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, Usage
from trio_swarm.protocol.rules import tool_pattern

_UNWANTED = ("item/commandExecution/outputDelta", "turn/diff/updated")


class Codex(Dialogue):
    """`turn` is the daemon's name for a turn. Codex's own id for one is called a run here."""

    protocol = "codex"
    is_steerable = True
    exits_zero_on_sigterm = keeps_failed_prompts = True

    opening: Json = {}
    cwd: str = ""
    thread: str = ""
    turn: str = ""
    """The latest turn."""
    is_unanswered: bool = False
    """Until turn/start is answered, a run may be ours or one that Codex began by itself."""
    early_end: Json | None = None
    accepted: str | None = None
    """The run that took our prompt, until its end."""
    cancelling: bool = False
    runs: dict[str, str] = {}
    """The runs that are under way, by thread. Any thread but `thread` is a subagent's."""
    cut: dict[str, str] = {}
    """The latest run to be interrupted, by thread."""
    streamed: list[str] = []
    """Open items that came in chunks, whose whole text would be a repeat."""
    has_spoken: bool = False
    was_retried: bool = False
    resets_at: int | None = None
    model: str | None = None
    was_asked: bool = False
    """Whether the model has had a part in the turn."""
    hook_words: str | None = None
    """What a hook said when it refused, if the model has done nothing since."""
    totals: dict[str, int] = {}
    denied_tools: str | None = None
    tools: Tools = msgspec.field(default_factory=Tools)
    steers: Steers = msgspec.field(default_factory=Steers)

    @classmethod
    def open(cls, setup: Setup, report: Report) -> Self:
        # Ending a command that outlives its turn is part of the experimental API.
        capabilities = {"experimentalApi": True, "optOutNotificationMethods": _UNWANTED}
        client = {"name": "trio_swarm", "version": __version__}
        params = {"clientInfo": client, "capabilities": capabilities}
        report.send({"id": "initialize", "method": "initialize", "params": params})
        tools = Tools(editable=[setup.cwd] if setup.permissions == "edits" else [])
        return cls(
            opening=opening.request_for(setup),
            cwd=setup.cwd,
            thread=setup.conversation or "",
            denied_tools=tool_pattern(setup.deny),
            tools=tools,
        )

    def prompt(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        self._start(turn, self._input(text, images, report), report)

    def _start(self, turn: str, said: list[Json], report: Report) -> None:
        self.turn, self.is_unanswered, self.cancelling = turn, True, False
        self._call("turn/start", self.thread, report, input=said)

    def takes_steer(self) -> bool:
        return self.thread in self.runs and not self.is_unanswered

    def steer(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        self.steers.open.append(turn)
        params: Json = {"threadId": self.thread, "expectedTurnId": self.runs[self.thread]}
        params |= {"clientUserMessageId": turn, "input": self._input(text, images, report)}
        report.send({"id": f"offer {turn}", "method": "turn/steer", "params": params})

    def _input(self, text: str, images: Sequence[Image], report: Report) -> list[Json]:
        if images:  # It takes them out for a model that its catalog has as text only.
            report.send({"id": "sight", "method": "model/list", "params": {"includeHidden": True}})
        return [
            {"type": "text", "text": text},
            *({"type": "image", "url": it.url} for it in images),
        ]

    def list_models(self, report: Report) -> None:
        report.send({"id": "models", "method": "model/list", "params": {}})

    def cancel(self, report: Report) -> None:
        if self.is_unanswered or self.accepted or self.thread in self.runs:
            self.cancelling = True
            self._interrupt(self.thread, report)
            return
        for thread in self.runs:
            self._interrupt(thread, report)
        for thread in self.tools.threads():
            self._call("thread/backgroundTerminals/clean", thread, report)

    def answer(self, ref: str, answer: Answer, report: Report) -> None:
        self.tools.answer(ref, answer, report)

    def join(self, lines: Sequence[Any]) -> Json | None:
        return chunks.joined(lines)

    def read(self, message: Json, report: Report) -> None:
        # Codex numbers its own requests, so only `method` tells one from a reply.
        if "method" not in message:
            self._read_reply(message, report)
        elif "id" in message:
            self.tools.read_request(message, report)
        else:
            self._read_notification(message["method"], as_object(message.get("params")), report)

    def _call(self, method: str, thread: str, report: Report, **params: Any) -> None:
        ref = f"{method} {thread} {self.turn} {params.get('processId', '')}".strip()
        report.send({"id": ref, "method": method, "params": {"threadId": thread, **params}})

    def _interrupt(self, thread: str, report: Report) -> None:
        # It is refused until turn/started, even when the reply to turn/start has given the id.
        if run := self.runs.get(thread):
            self._call("turn/interrupt", thread, report, turnId=run)

    def _read_reply(self, reply: Json, report: Report) -> None:
        result = as_object(reply.get("result"))
        problem = message_of(reply["error"]) if reply.get("error") else None
        match str(reply.get("id")).split():
            case ["initialize" | "open"] if problem:
                report.refuse(refusal(problem), problem)
            case ["initialize"]:
                report.send({"method": "initialized"})
                report.send({"id": "config", "method": "config/read", "params": {"cwd": self.cwd}})
            case ["config"]:
                settings = as_object(result.get("config"))
                report.send(opening.adapted(self.opening, settings, self.denied_tools))
            case ["open"]:
                self.thread, self.opening = as_text(result["thread"]["id"]), {}
                self.model = as_text(result.get("model") or "") or None
                report.conversation(result["thread"]["id"])
                report.ready()
            case ["turn/start", _, self.turn]:
                self._read_acceptance(as_object(result.get("turn")).get("id"), problem, report)
            case ["links", *_, ref]:  # Release 0.1.0 had Codex look for links.
                self.tools.reconsider(ref, report)
            case ["offer", turn] if problem:
                self.steers.give_back(turn, report)
            case ["models"]:
                report.models({it["model"]: it["displayName"] for it in result.get("data", ())})
            case ["sight"]:
                remarks.warn_if_blind(self.model, result.get("data", ()), report)
            case ["turn/interrupt" | "turn/steer" | "reconcile", *_] if problem:
                pass  # Refused when the run or the thread has just ended.
            case _ if problem:
                report.notice(f"Codex refused a request: {problem}")
            case words:
                self._read_terminals(words, result, report)

    def _read_terminals(self, ref: list[str], result: Json, report: Report) -> None:
        match ref:
            case ["thread/backgroundTerminals/list", thread, *_]:
                for terminal in result["data"]:
                    if terminal["itemId"] not in self.tools.calls:
                        method = "thread/backgroundTerminals/terminate"
                        self._call(method, thread, report, processId=terminal["processId"])
            case ["reconcile", thread, *_] if not result.get("nextCursor"):
                self.tools.reconcile(thread, [terminal["itemId"] for terminal in result["data"]])
                self._show_background(report)
            case ["thread/backgroundTerminals/clean", thread, *_]:
                self.tools.end_background(thread, report)
                self._show_background(report)

    def _read_acceptance(self, run: object, problem: str | None, report: Report) -> None:
        ended, self.early_end, self.is_unanswered = self.early_end, None, False
        if problem:
            self.cancelling = False
            report.end_turn("failed", Reason(Code.ENGINE_ERROR, problem))
            if self.thread in self.runs:
                report.begin_own_turn()
        elif ended is not None and run in (None, ended.get("id")):
            self._end_turn(ended, report)
        else:
            self.accepted = run if isinstance(run, str) else None

    def _read_notification(self, method: str, params: Json, report: Report) -> None:
        thread = str(params.get("threadId") or self.thread)
        match method:
            case "turn/started":
                self._read_start(thread, as_text(params["turn"]["id"]), report)
            case "turn/completed":
                self._read_end(thread, as_object(params.get("turn")), report)
            case "thread/closed" if thread in self.runs:
                self._read_end(thread, {"status": "interrupted"}, report)
            case "thread/tokenUsage/updated":
                self._read_usage(thread, params, report)
            case "item/started" | "item/completed":
                self._read_item(thread, params, report, has_ended=method == "item/completed")
            case "hook/completed" if thread == self.thread:
                self._read_hook(params["run"])
            case "model/rerouted":
                report.notice(
                    f"{params['toModel']} is answering in place of {params['fromModel']}."
                )
            case "serverRequest/resolved":
                self.tools.withdraw(params["requestId"], report)
            case "account/rateLimits/updated":
                self.resets_at = reset_of(params.get("rateLimits"))
            case "error":  # A final one comes again in turn/completed.
                if params.get("willRetry"):
                    self.was_retried |= thread == self.thread
                    report.notice(f"The model request failed. {message_of(params['error'])}")
                else:
                    self.steers.is_failing |= thread == self.thread and thread in self.runs
            case _ if method.startswith(("item/agentMessage/delta", "item/reasoning/")):
                if thread == self.thread:
                    self._read_chunk(method, params, report)
            case _:
                remarks.read(method, params, report)

    def _read_hook(self, run: Json) -> None:
        """Note a hook's refusal. A Stop hook's does not count, since the reply was whole."""
        if run["status"] in ("blocked", "stopped") and run["eventName"] != "stop":
            said = (entry["text"] for entry in run["entries"] if entry["kind"] != "context")
            self.hook_words = "\n".join(filter(None, [self.hook_words, *said]))

    def _note_model(self, thread: str) -> None:
        if thread == self.thread:
            self.was_asked, self.hook_words = True, None

    def _read_start(self, thread: str, run: str, report: Report) -> None:
        self.runs[thread] = run
        if thread != self.thread:
            self._show_background(report)
        elif self.cancelling:
            self._interrupt(thread, report)
        else:
            report.begin_own_turn()

    def _read_end(self, thread: str, ended: Json, report: Report) -> None:
        """End a run. Nothing here may raise, or the turn would never end."""
        run, is_cut = self.runs.pop(thread, ""), ended.get("status") == "interrupted"
        self.tools.end_run(thread, report, is_cut=is_cut)
        if is_cut:
            self.cut[thread] = run
            self._kill_abandoned(thread, report)
        if thread in self.tools.threads():  # A lost item/completed would keep it awake for ever.
            ref, method = f"reconcile {thread} {run}", "thread/backgroundTerminals/list"
            report.send({"id": ref, "method": method, "params": {"threadId": thread}})
        self._show_background(report)
        if thread == self.thread:
            self.steers.end_run(report)
        if thread != self.thread:
            if ended.get("error"):
                report.notice(f"A subagent failed: {message_of(ended['error'])}")
        elif self.is_unanswered:
            self.early_end = ended
        elif self.accepted is None or ended.get("id") in (self.accepted, None):
            self._end_turn(ended, report)

    def _kill_abandoned(self, thread: str, report: Report) -> None:
        """End the commands that an interrupt left running. `clean` would end older ones too."""
        self._call("thread/backgroundTerminals/list", thread, report)

    def _end_turn(self, ended: Json, report: Report) -> None:
        match ended.get("status"):
            case "completed" if self.hook_words is not None:
                why = stopped_by_hook(self.hook_words, was_asked=self.was_asked)
                report.end_turn("failed", why)
            case "completed":
                # After a retry, the text holds the start of the reply that broke off as well.
                report.end_turn("done", result=_last_words(ended) if self.was_retried else None)
            case "interrupted":
                report.end_turn("cancelled")
            case status:
                error = ended.get("error") or f"Codex ended the turn with the status {status!r}."
                why = failure(error, self.resets_at)
                if why.code != Code.ENGINE_ERROR:  # A new turn would meet the same limit.
                    self.steers.take_unanswered(report)
                report.end_turn("failed", why)
        self.cancelling = self.has_spoken = self.was_retried = self.was_asked = False
        self.accepted, self.streamed, self.hook_words = None, [], None
        if self.steers.unanswered:
            self._start(self.steers.unanswered[0], [], report)
            self.steers.take_unanswered(report)

    def _read_usage(self, thread: str, params: Json, report: Report) -> None:
        """Report the last call's tokens. Codex repeats them at times, which its total shows."""
        total, last = params["tokenUsage"]["total"]["totalTokens"], params["tokenUsage"]["last"]
        before, self.totals[thread] = self.totals.get(thread), int(total)
        if total != before and params["turnId"] == self.runs.get(thread):
            cached = last["cachedInputTokens"]
            used = Usage(last["inputTokens"] - cached, last["outputTokens"], cached)
            report.usage(used, self.model)
            self._note_model(thread)

    def _read_chunk(self, method: str, params: Json, report: Report) -> None:
        if method == "item/reasoning/summaryPartAdded" and params.get("summaryIndex"):
            report.thought("\n\n")
        elif chunk := params.get("delta"):
            is_first = params["itemId"] not in self.streamed
            if is_first:
                self.streamed.append(str(params["itemId"]))
            if method.startswith("item/reasoning/"):
                report.thought(chunk)
            else:
                self._say(chunk, report, is_first=is_first)

    def _say(self, text: str, report: Report, *, is_first: bool) -> None:
        report.text("\n\n" + text if is_first and self.has_spoken else text)
        self.has_spoken = True

    def _read_item(self, thread: str, params: Json, report: Report, *, has_ended: bool) -> None:
        item = params["item"]
        if item["type"] == "agentMessage":  # Some gateways count no tokens.
            self._note_model(thread)
        elif item["type"] == "userMessage" and has_ended:
            self.steers.hear_message(item.get("clientId"), report)
        if item["type"] in Tools.KINDS:
            if has_ended:
                self.tools.end(item, report)
            elif params["turnId"] == self.cut.get(thread):  # It began as the interrupt landed.
                self._kill_abandoned(thread, report)
            else:
                self.has_spoken = False
                is_late = params["turnId"] != self.runs.get(thread)
                self.tools.start(thread, item, report, is_late=is_late)
            self._show_background(report)
        elif not has_ended or thread != self.thread:
            return
        elif item["id"] in self.streamed:
            self.streamed.remove(item["id"])
        elif item["type"] in ("agentMessage", "plan") and item["text"]:
            self._say(item["text"], report, is_first=True)
        elif item["type"] == "reasoning" and (parts := item.get("summary") or item.get("content")):
            report.thought("\n\n".join(parts))
        elif item["type"] == "contextCompaction":
            report.notice("The conversation was compacted.")

    def _show_background(self, report: Report) -> None:
        subagents = [f"Subagent {thread}" for thread in self.runs if thread != self.thread]
        report.background([*self.tools.background(), *subagents])
        report.subagents(bool(subagents))


def _last_words(ended: Json) -> str | None:
    match ended.get("items"):
        case [*_, {"type": "agentMessage", "text": str(text)}]:
            return text
    return None


ENGINE = Engine(
    name="codex",
    command=["codex"],
    install="npm install -g @openai/codex",
    dialogue=Codex,
    invoke=invoke,
    credentials=CREDENTIALS,
    needs=needs,
)
