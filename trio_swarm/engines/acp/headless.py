"""The client's side of the Agent Client Protocol, version 1.

`Acp` follows prompts, tool calls and requests for permission once `handshake.py` has a session. It
serves any agent named in the settings as it stands. OpenCode and Gemini CLI subclass it, to add
what they leave out of the protocol.
"""

import json
from collections.abc import Sequence
from typing import Any, Self

from trio_swarm.engines import model_errors, titles
from trio_swarm.engines.acp import chunks
from trio_swarm.engines.acp.calls import AcpCall
from trio_swarm.engines.acp.handshake import AUTH_REQUIRED, Handshake, problem_of, send
from trio_swarm.engines.base import (
    Answer,
    Engine,
    Invocation,
    Json,
    Report,
    Setup,
    as_amount,
    as_object,
    as_text,
    unsupported_profile,
)
from trio_swarm.engines.images import Image
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Action, Reason, Usage

_METHOD_NOT_FOUND, _INVALID_PARAMS = -32601, -32602
_OF_A_TURN = ("agent_message_chunk", "agent_thought_chunk", "tool_call", "tool_call_update")
_QUIET = {
    *("user_message_chunk", "plan", "available_commands_update", "current_mode_update"),
    *("config_option_update", "session_info_update"),
}
_ENDED_CALLS_KEPT = 32
_SILENCE = "The agent ended the turn with no reply and no work. Its model may not have been asked."


class Acp(Handshake):
    protocol = "acp"
    allows_edits: bool = False
    hears_reasons: bool = False
    """Whether a script of ours tells its model why a request was denied: see `denials.mjs`."""
    was_prompted: bool = False
    total_cost: float | None = None

    turn: str | None = None
    """The id of our prompt, until its response."""
    may_be_command: bool = False
    has_begun: bool = False
    cancelling: bool = False
    has_cut_a_call: bool = False
    """Whether the cancel met a call or a request. Then no reply makes the turn whole."""
    may_go_on: bool = False
    """Whether the cancel may have been spent on a call, and left the turn running."""
    objection: str | None = None
    """Why we are cancelling the turn unasked."""
    objection_code: str = Code.ENGINE_ERROR.value
    is_replying: bool = False
    """Whether the latest of its work was words for the person."""
    last_words: str | None = None
    """A reply that was followed by news of a call, and so is no longer the turn's latest text."""
    calls: dict[str, AcpCall] = {}
    ended: list[str] = []
    """The latest calls that are over. Word of them may still come."""
    asked: dict[str, tuple[str, dict[str, Any]]] = {}
    """By a request's id as JSON: its call, and its options' ids by kind."""

    @classmethod
    def open(cls, setup: Setup, report: Report) -> Self:
        dialogue = cls(
            cwd=setup.cwd,
            allows_edits=setup.permissions == "edits",
            session=setup.conversation,
            wanted=cls.options_for(setup),
            mcp_servers=[{"name": name, "env": [], **it} for name, it in setup.mcp_table.items()],
            total_cost=None if setup.conversation else 0.0,
        )
        dialogue._greet(report)
        return dialogue

    def prompt(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        self.turn, self.was_prompted, self.ended = turn, True, []
        self.has_begun = self.cancelling = self.is_replying = False
        self.has_cut_a_call, self.may_go_on, self.objection = False, False, None
        self.may_be_command, self.last_words = text.lstrip().startswith(("/", "$")), None
        blocks = [{"type": "text", "text": text}, *(image.block for image in images)]
        params = {"sessionId": self.session, "prompt": blocks}
        send(report, id=turn, method="session/prompt", params=params)

    def why_no_images(self) -> str | None:
        return "The agent says that it takes no images." if self.takes_images is False else None

    def cancel(self, report: Report) -> None:
        self.cancelling = self.turn is not None
        send(report, method="session/cancel", params={"sessionId": self.session})
        self._withdraw(list(self.asked), report)
        if self.turn is None:  # ACP has no reply to this cancel, so there is none to wait for.
            for name in list(self.calls):
                self._end_call(name, False, self.calls[name].content, report)
            self._show_background(report)

    def give_up(self, why: str, report: Report, code: Code = Code.ENGINE_ERROR) -> None:
        """Stop the turn, and have it fail."""
        if self.turn and not self.cancelling:
            self.objection, self.objection_code = why, code.value
            self.cancel(report)

    def answer(self, ref: str, answer: Answer, report: Report) -> None:
        """Allow or reject just once. The daemon itself remembers `always`, for this very request.

        An agent's own "always" can cover every file, or be written to the person's settings.
        """
        name, options = self.asked.pop(ref)
        option = options.get("allow_once" if answer.allow else "reject_once")
        denial = {"call": name, "reason": answer.text} if answer.text and not answer.allow else None
        if answer.allow and option is None:
            report.notice("The agent offered no way to allow this only once, so it was declined.")
        elif denial and not self.hears_reasons:
            report.notice("The agent was told no, but ACP cannot tell it why. Send it a prompt.")
        _choose(ref, option, report, denial if self.hears_reasons else None)
        if self.calls[name].is_background and not (answer.allow and option is not None):
            self._end_call(name, False, "It was not allowed.", report)  # No turn's end will.
            self._show_background(report)

    def join(self, lines: Sequence[Any]) -> Json | None:
        return chunks.joined(lines)

    def read(self, message: Json, report: Report) -> None:
        # The agent numbers its own requests, so only `method` tells one from a response.
        method, ref = message.get("method"), message.get("id")
        if method == "session/update":
            self._read_update(message["params"], report)
        elif method == "session/request_permission":
            self._read_request(json.dumps(ref), as_object(message.get("params")), report)
        elif method is not None and "id" in message:
            send(report, id=ref, error={"code": _METHOD_NOT_FOUND, "message": "Method not found"})
        elif method is not None:
            if not method.startswith(("_", "$/")):  # The protocol lets a client ignore these.
                report.unknown(method)
        elif self.step and ref == self.steps:
            self._go_on(self.step, message, report)
        elif self.turn and ref == self.turn:
            self._read_end(message, report)
        elif message.get("error"):
            report.notice(f"The agent reported an error: {problem_of(message['error'])}")

    def _read_update(self, params: Json, report: Report) -> None:
        update = params["update"]
        kind = update["sessionUpdate"]
        if params.get("sessionId") != self.session:
            return
        if kind == "usage_update":
            self._read_cost(as_object(update.get("cost")), report)
        elif kind not in _OF_A_TURN and kind not in _QUIET:
            report.unknown(kind)
        elif not self.was_prompted and update.get("toolCallId") not in self.calls:
            self.is_replaying |= kind in (*_OF_A_TURN, "user_message_chunk")
        elif kind in _OF_A_TURN:
            if self.may_go_on and kind != "tool_call_update":
                self.may_go_on = False
                self.cancel(report)
            if kind in ("agent_message_chunk", "tool_call"):
                self.last_words = None
            elif self.is_replying and self.turn and update.get("toolCallId") in self.calls:
                self.last_words = report.reply_so_far()
            self._note_work(report, is_reply=kind == "agent_message_chunk")
            if kind == "agent_message_chunk":
                report.text(titles.text_of(update["content"]))
            elif kind == "agent_thought_chunk":
                report.thought(titles.text_of(update["content"]))
            else:
                self.read_call(update, report)
                self._show_background(report)

    def _show_background(self, report: Report) -> None:
        report.background([call.title() for call in self.calls.values() if call.is_background])

    def _note_work(self, report: Report, *, is_reply: bool) -> None:
        if self.cancelling and not self.has_begun:
            self.cancel(report)  # The first may have overtaken the prompt, and found nothing.
        self.has_begun, self.is_replying = True, is_reply

    def read_call(self, update: Json, report: Report) -> None:
        name, status = as_text(update["toolCallId"]), update.get("status")
        if name in self.ended:
            if update["sessionUpdate"] != "tool_call":
                return
            self.ended.remove(name)  # Some models use an id again.
        if not (
            self.turn or status or name in self.calls or update["sessionUpdate"] == "tool_call"
        ):
            return  # Late word of a forgotten call, which nothing would ever end.
        call = self.calls.setdefault(name, AcpCall(is_background=self.turn is None))
        call.revise(update, self.cwd)
        if status not in (None, "pending"):  # Until then its arguments may be incomplete.
            self._announce(name, report)
        if status in ("completed", "failed"):
            raw = update.get("rawOutput")
            output = call.content or ("" if raw is None else titles.detail(raw))
            # Agents call a tool that a cancel has killed `completed`.
            self._end_call(name, status == "completed" and not self.cancelling, output, report)

    def _announce(self, name: str, report: Report) -> None:
        if not (call := self.calls[name]).is_announced:
            diff = self.diff_of(call)
            call.is_announced, call.was_announced_with_diff = True, diff is not None
            report.tool_started(name, call.kind, call.title(), call.arguments, diff)

    def diff_of(self, call: AcpCall) -> str | None:
        return call.diff

    def _end_call(self, name: str, ok: bool, output: str, report: Report) -> None:
        self._announce(name, report)
        self._withdraw([ref for ref, (call, _) in self.asked.items() if call == name], report)
        call = self.calls.pop(name)
        if not call.is_background and self.cancelling:
            self.has_cut_a_call = self.may_go_on = True
        self.ended = [*self.ended, name][-_ENDED_CALLS_KEPT:]
        report.tool_ended(name, ok, output, None if call.was_announced_with_diff else call.diff)

    def _read_request(self, ref: str, params: Json, report: Report) -> None:
        described, offered = as_object(params.get("toolCall")), params.get("options")
        name = described.get("toolCallId")
        if self.asked.pop(ref, None):  # An answer to the earlier one would go to this one.
            report.withdraw(ref)
        if not (isinstance(name, str) and isinstance(offered, list)):
            report.notice("The agent asked for permission in a way that could not be read.")
            error = {"code": _INVALID_PARAMS, "message": "Invalid params"}
            return send(report, id=json.loads(ref), error=error)
        self._note_work(report, is_reply=False)
        if self.cancelling or name in self.ended:
            self.has_cut_a_call |= self.cancelling
            return _choose(ref, None, report)
        options = {str(o.get("kind")): o.get("optionId") for o in map(as_object, reversed(offered))}
        call = self.calls.setdefault(name, AcpCall(is_background=self.turn is None))
        call.revise(described, self.cwd)
        self._announce(name, report)
        self._show_background(report)
        is_edit = (described.get("kind") or call.kind) == "edit" and "allow_once" in options
        if is_edit and self.allows_edits and call.stays_inside(self.cwd, report):
            _choose(ref, options["allow_once"], report)
        else:
            self.asked[ref] = (name, options)
            action = self.action_of(call, described, ref)
            report.ask(ref, "approval", call.title(), call.detail(), action=action)
        call.content, call.diff = "", None  # It was a preview, and is not the output.
        return None

    def action_of(self, call: AcpCall, described: Json, ref: str) -> Action | None:
        """What the request `ref` would allow. `described` is what it says of its call."""
        return call.action(described.get("kind") or call.kind, self.cwd)

    def _withdraw(self, refs: Sequence[str], report: Report) -> None:
        for ref in refs:
            del self.asked[ref]
            report.withdraw(ref)
            _choose(ref, None, report)

    def _read_cost(self, cost: Json, report: Report) -> None:
        total = as_amount(cost.get("amount"))
        if cost.get("currency") != "USD" or total is None:
            return
        before, self.total_cost = self.total_cost, total
        # A total of nothing is also what a model of unknown price gets.
        if self.was_prompted and before is not None and total:
            report.usage(Usage(cost_usd=total - before if total >= before else total))

    def _read_end(self, response: Json, report: Report) -> None:
        """End the turn. Nothing here may raise, or the turn would never end."""
        result = as_object(response.get("result"))
        unclosed = [name for name, call in self.calls.items() if not call.is_background]
        reply = self.last_words or (report.reply_so_far() if unclosed else None)
        for name in unclosed:
            self._end_call(name, False, self.calls[name].content, report)
        counts = {name: n for name, n in as_object(result.get("usage")).items() if type(n) is int}
        # Cancelled between two steps, an agent may end the turn as if it had finished, and give
        # the tokens of an earlier reply.
        was_cut = self.cancelling and (self.has_cut_a_call or not self.is_replying)
        if counts and (self.has_begun or not was_cut) and (usage := self.tokens(counts)):
            report.usage(usage, self.model_name)
        self.turn, self.cancelling, self.may_go_on, self.last_words = None, False, False, None
        if self.objection:
            report.end_turn("failed", Reason(Code(self.objection_code), self.objection))
        elif was_cut or result.get("stopReason") == "cancelled":
            report.end_turn("cancelled")
        elif failure := self.failure(response):
            report.end_turn("failed", failure, reply)
        elif not (self.has_begun or self.may_be_command or any(counts.values())):
            report.end_turn("failed", Reason(Code.ENGINE_ERROR, _SILENCE))
        else:
            self.note_success(report)
            report.end_turn("done", result=reply)

    def note_success(self, report: Report) -> None:
        """The turn is about to be reported as done."""

    def tokens(self, counts: dict[str, int]) -> Usage | None:
        """Convert a turn's counts. Agents differ on what each includes, which the total shows."""
        given, made = counts.get("inputTokens"), counts.get("outputTokens")
        read, written = counts.get("cachedReadTokens", 0), counts.get("cachedWriteTokens", 0)
        if given is not None and made is not None:
            beyond = counts.get("totalTokens", given + made + read + written) - given - made
            if beyond >= read + written:
                given, beyond = given + written, beyond - read - written
            else:
                given = max(given - read, 0)
            made += max(min(counts.get("thoughtTokens", 0), beyond), 0)
        return Usage(given, made, counts.get("cachedReadTokens"))

    def failure(self, response: Json) -> Reason | None:
        if not (error := response.get("error")):
            reason = as_object(response.get("result")).get("stopReason")
            stopped = f"The agent stopped before it had finished: {reason or 'no reason given'}."
            return None if reason == "end_turn" else Reason(Code.ENGINE_ERROR, stopped)
        code = as_object(error).get("code")
        status = 401 if code == AUTH_REQUIRED else code
        return model_errors.reason_for(problem_of(error), self.how_to_log_in, status)


def _choose(ref: str, option: Any, report: Report, denial: Json | None = None) -> None:
    selected = {"outcome": "selected", "optionId": option}
    outcome = {"outcome": "cancelled"} if option is None else selected
    more = {"_meta": {"trio-swarm/denial": denial}} if denial else {}
    send(report, id=json.loads(ref), result={"outcome": outcome, **more})


def engine(name: str, command: Sequence[str]) -> Engine:
    """An agent of which nothing is known but its command."""

    def invoke(setup: Setup) -> Invocation:
        account = {"base_url": setup.base_url, "key": setup.key, "config_dir": setup.config_dir}
        if given := next((setting for setting, value in account.items() if value), None):
            raise unsupported_profile(name, given)
        return Invocation([*setup.command, *setup.args], dict(setup.env))

    install = f"install it, or correct engines.{name}.command in config.toml"
    return Engine(name=name, command=command, install=install, dialogue=Acp, invoke=invoke)
