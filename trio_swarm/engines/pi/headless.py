"""pi, headless, over its RPC protocol.

pi asks for no approvals by itself. Our extension adds them, and speaks through pi's dialogs, so a
pi that has not loaded it is refused. A turn ends when pi says that it has settled, since a retry or
a follow-up can come after the end of a run.
"""

import json
from collections.abc import Sequence
from typing import Any, Self

from msgspec import field

from trio_swarm.engines import titles
from trio_swarm.engines.base import (
    Answer,
    Dialogue,
    Engine,
    Json,
    Report,
    Setup,
    as_object,
    as_text,
    parsed,
)
from trio_swarm.engines.images import Image
from trio_swarm.engines.pi import extension, tools
from trio_swarm.engines.pi.launch import CREDENTIALS, invoke
from trio_swarm.engines.pi.messages import (
    INSTALL,
    count,
    failure,
    joined,
    pass_on,
    problem_of,
    refusal,
    too_old,
    with_remark,
)
from trio_swarm.engines.pi.needs import needs
from trio_swarm.engines.pi.steering import PiSteers
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import RequestKind

_BLIND = (
    "The model was not shown the image: pi does not know {model} to take images, or blocks them. "
    "See `input` in its models.json, and `images.blockImages` in its settings."
)
_DECORATIONS = {"setStatus", "setWidget", "setTitle", "set_editor_text"}


class Pi(Dialogue):
    protocol = "pi"
    is_steerable = True
    keeps_failed_prompts = True
    # It waits 0.2 s for the lock on trust.json, and one that a killed pi left counts for 10 s.
    lock_complaint = "code: 'ELOCKED'"

    resuming: str | None = None
    """The conversation that pi has yet to show that it found."""
    is_guarded: bool = False
    """Whether our extension is loaded."""
    turn: str | None = None
    """The turn of our prompt, until it ends."""
    is_accepted: bool = False
    is_running: bool = False
    cancelling: bool = False
    dialogs: dict[str, str] = {}
    """The method of each open dialog, by id. Our extension's approvals are stored as `gate`."""
    streamed: bool = False
    """Whether the current message came in chunks, so that its whole text would be a repeat."""
    # How the turn would end now. A retry or a follow-up may yet change it.
    result: str | None = None
    problem: str | None = None
    aborted: bool = False
    is_for_model: bool = False
    """Whether our prompt is no extension's command, and the model has yet to begin on it."""
    remarks: list[str] = []
    """The latest things that extensions have told the person in this turn."""
    has_user_spoken: bool = True
    """Whether our prompt has come back as a message, so that no steer can be taken for it."""
    steers: PiSteers = field(default_factory=PiSteers)

    @classmethod
    def open(cls, setup: Setup, report: Report) -> Self:
        report.send({"id": "handshake", "type": "get_state"})
        return cls(resuming=setup.conversation)

    def prompt(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        self._forget_turn()
        # An empty result tells the daemon that a command has added nothing to the history.
        self.turn, self.result = turn, ""
        self.has_user_spoken, self.is_for_model = False, not text.startswith("/")
        # As a follow-up it is not refused if pi has just begun a run of its own.
        _send_message("prompt", turn, text, images, report, streamingBehavior="followUp")

    def takes_steer(self) -> bool:
        """One at a time, since an extension may hold the first while the second overtakes it."""
        return self.is_running and self.has_user_spoken and not self.steers.unanswered

    def steer(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        self.steers.unanswered.append(turn)
        _send_message("steer", turn, text, images, report)

    def list_models(self, report: Report) -> None:
        report.send({"id": "models", "type": "get_available_models"})

    def cancel(self, report: Report) -> None:
        self.cancelling = self.is_running or self.turn is not None
        # An abort leaves queued messages for the next run, and waits for open dialogs.
        self._command("clear_queue", report)
        self._command("abort", report)
        self._dismiss_dialogs(report)

    def answer(self, ref: str, answer: Answer, report: Report) -> None:
        match self.dialogs.pop(ref):
            case "gate":
                reason = answer.text or "The user denied this."
                verdict = {"allow": answer.allow, "always": answer.always, "reason": reason}
                _respond(ref, report, value=json.dumps(verdict))
            case "confirm":
                _respond(ref, report, confirmed=answer.allow)
            case _ if answer.allow:
                _respond(ref, report, value=answer.text)
            case _:
                _respond(ref, report, cancelled=True)

    def read(self, message: Json, report: Report) -> None:
        match message["type"]:
            case "response":
                self._read_response(message, report)
            case "agent_start":
                self._read_start(report)
            case "agent_settled":
                self._read_settled(message, report)
            case "message_start":
                self.streamed = False
            case "message_update":
                self._read_chunk(message["assistantMessageEvent"], report)
            case "message_end":
                self._read_message(message["message"], report)
            case "extension_ui_request":
                self._read_request(message, report)
            case "queue_update":
                self.steers.hear_queue(message["steering"])
            case "extension_error":
                self._read_extension_error(message, report)
            case _:
                pass_on(message, report)

    def _read_response(self, response: Json, report: Report) -> None:
        ref, data = response.get("id"), as_object(response.get("data"))
        if ref == "handshake":
            if self._check_guard(report):
                report.ready()
        elif ref == "models":
            models = data.get("models", ())
            report.models({f"{it['provider']}/{it['id']}": it["name"] for it in models})
        elif ref in self.steers.unanswered:
            self.steers.hear_response(str(ref), response, self.remarks, report)
            if self.steers.queued and (self.cancelling or not self.is_running):
                self._command("clear_queue", report)
        elif response.get("command") == "clear_queue":
            self.steers.hear_cleared(data.get("steering", []), report, is_idle=not self.is_running)
        elif self.turn is None:
            return
        elif ref == self.turn:
            self._read_acceptance(response, data.get("disposition"), report)
        elif ref == f"{self.turn}/get_state" and not (data.get("isStreaming") or self.is_running):
            self._end_turn(report)

    def _read_acceptance(self, response: Json, disposition: Any, report: Report) -> None:
        self.is_accepted = True
        if not response.get("success"):
            self.problem, self.aborted = str(response.get("error") or "pi refused it."), False
            self._end_turn(report)
        elif disposition == "handled":
            # An extension took it. No run follows, unless that has just started one.
            self._check_guard(report)
            self._command("get_state", report)
        else:
            self.result, self.problem, self.aborted = None, "pi ended without a reply.", False
            self.is_for_model &= disposition != "queued"  # An abort would be of another's run.
            if self.cancelling and disposition == "queued":
                self.cancel(report)

    def _read_start(self, report: Report) -> None:
        self.is_running = True
        if not self._check_guard(report) or self.cancelling:
            self.cancel(report)  # An abort passes over a prompt that is still being prepared.
        if self.turn is None:
            report.begin_own_turn()

    def _read_settled(self, message: Json, report: Report) -> None:
        self.is_running = False
        self.aborted |= bool(message.get("aborted"))
        if self.turn and not self.is_accepted:
            return  # Our prompt is still to run, or is a command that waits for this run.
        if self.aborted or self.steers.queued:
            self._command("clear_queue", report)  # Our prompt may be in it.
        self._end_turn(report)

    def _end_turn(self, report: Report) -> None:
        self._dismiss_dialogs(report)
        # Nobody but we and the extensions can abort, or take a prompt.
        was_stopped = self.aborted or (self.result == "" and self.problem is None)
        if self.is_for_model and was_stopped and not self.cancelling:
            report.end_turn("failed", refusal(self.remarks))
        elif self.aborted or (self.cancelling and self.result == ""):
            report.end_turn("cancelled")
        elif self.problem is not None:
            report.end_turn("failed", failure(self.problem))
        else:
            report.end_turn("done", result=self.result)
        self._forget_turn()
        if self.is_running:
            report.begin_own_turn()

    def _forget_turn(self) -> None:
        self.turn = self.result = self.problem = None
        self.has_user_spoken = True
        self.is_accepted = self.cancelling = self.aborted = self.is_for_model = False
        self.remarks = []

    def _read_chunk(self, event: Json, report: Report) -> None:
        self.is_for_model = False
        if event["type"] in ("text_delta", "thinking_delta"):
            self.streamed = True
            (report.text if event["type"] == "text_delta" else report.thought)(event["delta"])

    def _read_message(self, message: Json, report: Report) -> None:
        if message["role"] == "user":
            self.has_user_spoken = True
            self.steers.hear_message(message["content"], report)
        if message["role"] != "assistant":
            count(message, report)  # A tool may have used a model.
            if message["role"] == "custom" and message.get("display"):
                self.remarks = with_remark(self.remarks, titles.text_of(message.get("content")))
            return
        stop = message.get("stopReason")
        self.is_for_model &= stop in ("aborted", "error")
        self.result, self.problem, self.aborted = None, problem_of(message), stop == "aborted"
        count(message, report)
        text = joined(message["content"], "text")
        if not self.streamed:
            if thinking := joined(message["content"], "thinking"):
                report.thought(thinking)
            if text:
                report.text(text)
        if stop == "stop":  # The turn's text may also hold the start of a failed attempt.
            self.result = text or None

    def _read_extension_error(self, message: Json, report: Report) -> None:
        problem = f"The extension {message.get('extensionPath')} failed: {message.get('error')}"
        report.notice(problem)
        if self.turn and message.get("event") in ("command", "send_user_message"):
            self.problem = self.problem if self.is_running else problem

    def _read_request(self, request: Json, report: Report) -> None:
        method = request["method"]
        if method == "setStatus" and request.get("statusKey") == extension.CHANNEL:
            self._read_news(parsed(request["statusText"]), report)
        elif method == "notify":
            report.notice(request["message"])
            self.remarks = with_remark(self.remarks, request["message"])
            is_command = self.turn and not (self.is_for_model or self.is_accepted)
            if is_command and request.get("notifyType") == "error":
                self.problem = self.remarks[-1]
        elif method in ("confirm", "select", "input", "editor") and not self.cancelling:
            try:
                self._ask(request, report)
            except Exception:
                _respond(request["id"], report, cancelled=True)  # Or pi would wait for ever.
                raise
        elif method not in _DECORATIONS:
            _respond(request["id"], report, cancelled=True)  # It may be waiting for an answer.
            if not self.cancelling:
                report.unknown(f"extension_ui_request {method}")

    def _ask(self, request: Json, report: Report) -> None:
        ref, method = as_text(request["id"]), request["method"]
        title = str(request.get("title") or "")
        detail = request.get("message") or request.get("placeholder") or request.get("prefill")
        action = None
        if (method, title) == ("input", extension.CHANNEL):
            method, call = "gate", parsed(request["placeholder"])
            title, detail = titles.title(call["tool"], call["input"]), titles.detail(call["input"])
            action = tools.action_of(call)
        options = [str(option) for option in request.get("options") or ()]
        kind: RequestKind = "approval" if method in ("gate", "confirm") else "question"
        report.ask(ref, kind, title, str(detail or ""), options, action=action)
        self.dialogs[ref] = method

    def _dismiss_dialogs(self, report: Report) -> None:
        for ref in self.dialogs:
            _respond(ref, report, cancelled=True)
            report.withdraw(ref)
        self.dialogs = {}

    def _read_news(self, news: Json, report: Report) -> None:
        match news["event"]:
            case "loaded":
                self._read_session(news, report)
            case "unloaded":
                self.is_guarded = False
            case "input":  # So it is no command, whatever it begins with.
                self.is_for_model = self.turn is not None
            case "blind":
                report.notice(_BLIND.format(model=news["model"]))
            case "unblocked":  # pi itself says nothing when a dialog times out.
                self._dismiss_dialogs(report)

    def _read_session(self, news: Json, report: Report) -> None:
        if complaint := too_old(str(news.get("version") or "")):
            report.refuse(Code.ENGINE_DID_NOT_START, complaint)
        elif self.resuming and not (news["stored"] and news["session"] == self.resuming):
            # pi has begun an empty conversation under the same id.
            lost = f"pi has no conversation {self.resuming} for this folder."
            hint = "If it belongs to another folder, start the agent there."
            report.refuse(Code.CONVERSATION_LOST, f"{lost} {hint}")
        else:
            self.is_guarded, self.resuming = True, None
            report.conversation(news["session"])

    def _check_guard(self, report: Report) -> bool:
        if not self.is_guarded:
            unguarded = "pi did not load the extension that asks for approvals, so it may not run."
            report.refuse(Code.ENGINE_DID_NOT_START, unguarded)
        return self.is_guarded

    def _command(self, kind: str, report: Report) -> None:
        report.send({"id": f"{self.turn or 'own'}/{kind}", "type": kind})


def _send_message(
    kind: str, turn: str, text: str, images: Sequence[Image], report: Report, **more: Any
) -> None:
    more |= {"images": [image.block for image in images]} if images else {}
    report.send({"id": turn, "type": kind, "message": text, **more})


def _respond(ref: str, report: Report, **fields: Any) -> None:
    report.send({"type": "extension_ui_response", "id": ref, **fields})


ENGINE = Engine(
    name="pi",
    command=["pi"],
    install=INSTALL,
    dialogue=Pi,
    invoke=invoke,
    credentials=CREDENTIALS,
    needs=needs,
)
