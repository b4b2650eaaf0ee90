"""Claude Code, headless, over its stream-json protocol."""

import uuid
from collections.abc import Sequence
from typing import Any, Self

from trio_swarm.engines import claude_chunks, titles
from trio_swarm.engines.base import (
    Answer,
    Dialogue,
    Engine,
    Json,
    Report,
    Setup,
    as_amount,
    as_text,
    usage_limit,
)
from trio_swarm.engines.claude_launch import CREDENTIALS, invoke
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, Usage

_FINISHED = ("completed", "stop_hook_prevented")
_QUIET = {"keep_alive", "tool_progress", "tool_use_summary", "auth_status", "conversation_reset"}


class Claude(Dialogue):
    protocol = "claude"
    keeps_failed_prompts = True

    is_ready: bool = False
    command: str | None = None
    """The uuid of our prompt, until its result."""
    is_working: bool = False
    cancelling: bool = False
    streamed: str | None = None
    """The latest message that came in chunks, whose whole text would be a repeat."""
    asked: dict[str, Json] = {}
    total_cost: float | None = None
    tasks: list[str] = []
    stopped_by: str | None = None
    """What a hook said when it blocked the prompt or the rest of the turn."""
    rejection: Json | None = None
    """What it last said of the account's limits, if that was a refusal."""

    @classmethod
    def open(cls, setup: Setup, report: Report) -> Self:
        _control("initialize", "initialize", report)
        return cls(total_cost=None if setup.conversation else 0.0)

    def prompt(self, turn: str, text: str, report: Report) -> None:
        self.command, self.cancelling = str(uuid.uuid5(uuid.NAMESPACE_OID, turn)), False
        self.is_working = True
        message = {"role": "user", "content": text}
        report.send({"type": "user", "uuid": self.command, "message": message})

    def cancel(self, report: Report) -> None:
        self.cancelling = True
        _control("interrupt", f"interrupt-{self.command}", report)
        for task in () if self.is_working else self.tasks:  # An interrupt leaves shells running.
            _control("stop_task", f"stop-{task}", report, task_id=task)

    def answer(self, ref: str, answer: Answer, report: Report) -> None:
        request = self.asked.pop(ref)
        response: Json = {"behavior": "allow", "updatedInput": request["input"]}
        if not answer.allow:
            response = {"behavior": "deny", "message": answer.text or "The user denied this."}
        elif question := _next_question(request):
            request["input"].setdefault("answers", {})[question["question"]] = answer.text
            if _next_question(request):
                return self._ask(ref, request, report)
        elif answer.always:
            response["updatedPermissions"] = _lasting_rules(request)
        _respond({"subtype": "success", "request_id": ref, "response": response}, report)
        return None

    @classmethod
    def skim(cls, lines: Sequence[Any]) -> str | None:
        return claude_chunks.text_of(lines)

    def read(self, message: Json, report: Report) -> None:
        match message["type"]:
            case "stream_event":
                self._read_chunk(message, report)
            case "assistant" | "user":
                self._read_blocks(message, report)
            case "result":
                self._read_result(message, report)
            case "system":
                self._read_system(message, report)
            case "control_request":
                self._read_request(as_text(message["request_id"]), message, report)
            case "control_cancel_request":
                self.asked.pop(message["request_id"], None)
                report.withdraw(message["request_id"])
            case "control_response":
                self._read_response(message["response"], report)
            case "command_lifecycle":
                # An interrupt passes over a prompt that is still in Claude's own queue.
                ours = message["command_uuid"] == self.command
                if ours and self.cancelling and message["state"] == "started":
                    self.cancel(report)
            case "rate_limit_event":
                limits = message["rate_limit_info"]
                self.rejection = limits if limits["status"] == "rejected" else None
            case kind if kind not in _QUIET:
                report.unknown(kind)

    def _read_response(self, response: Json, report: Report) -> None:
        if response["request_id"] != "initialize":
            return
        if response["subtype"] == "success":
            self.is_ready = True
            report.ready()
        else:
            report.refuse(Code.ENGINE_DID_NOT_START, str(response.get("error")))

    def _read_chunk(self, message: Json, report: Report) -> None:
        event = message["event"]
        if message.get("parent_tool_use_id"):
            return  # A subagent's words come back as its tool's output.
        if event["type"] == "content_block_delta":
            _say(event["delta"], report)
        elif event["type"] == "message_start":
            self.streamed = as_text(event["message"]["id"])

    def _read_blocks(self, message: Json, report: Report) -> None:
        content = message["message"]["content"]
        speaks = message["type"] == "assistant" and not (
            message["message"].get("id") == self.streamed
            or message.get("parent_tool_use_id")
            or message.get("is_api_error_message")
        )
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_use":
                name, arguments = block["name"], block["input"]
                report.tool_started(block["id"], name, titles.title(name, arguments), arguments)
            elif block["type"] == "tool_result":
                output = titles.text_of(block.get("content"))
                report.tool_ended(block["tool_use_id"], not block.get("is_error"), output)
            elif speaks:
                _say(block, report)

    def _read_system(self, message: Json, report: Report) -> None:
        match message["subtype"]:
            case "init":  # It opens every turn, and carries the new id after /clear.
                report.conversation(message["session_id"])
                if self.is_ready and self.command is None:
                    self.is_working = True
                    report.begin_own_turn()
            case "background_tasks_changed":
                report.background([task.get("description", "task") for task in message["tasks"]])
                self.tasks = [as_text(task["task_id"]) for task in message["tasks"]]
            case "informational" if message.get("prevent_continuation"):
                self.stopped_by = str(message.get("content") or "A hook stopped the turn.")
            case "informational" if message.get("level") in ("warning", "error"):
                report.notice(message["content"])
            case "api_retry":
                cause = message.get("error_status") or message.get("error") or "no connection"
                attempt = f"{message.get('attempt')} of {message.get('max_retries')}"
                report.notice(f"The model request failed ({cause}). Retry {attempt}.")
            case "compact_boundary":
                report.notice("The conversation was compacted.")

    def _read_request(self, ref: str, message: Json, report: Report) -> None:
        """Claude waits for a reply, so one is given even to what is not understood."""
        try:
            request = message["request"]
            if request["subtype"] == "can_use_tool":
                if request["tool_name"] == "AskUserQuestion":
                    request["input"].pop("answers", None)  # Only a person supplies these.
                self._ask(ref, request, report)
            else:
                report.unknown(f"control_request {request['subtype']}")
                _respond({"subtype": "error", "request_id": ref, "error": "Not supported"}, report)
        except Exception:
            self.asked.pop(ref, None)
            report.withdraw(ref)
            _respond({"subtype": "error", "request_id": ref, "error": "Malformed"}, report)
            raise

    def _ask(self, ref: str, request: Json, report: Report) -> None:
        self.asked[ref] = request
        if question := _next_question(request):
            options = {o["label"]: o.get("description") or "" for o in question.get("options", ())}
            report.ask(ref, "question", question["question"], titles.detail(options), list(options))
        else:
            title = titles.title(request["tool_name"], request["input"])
            report.ask(ref, "approval", title, titles.detail(request["input"]))

    def _read_result(self, result: Json, report: Report) -> None:
        """Nothing here may raise, or the turn would never end."""
        problem = str(result.get("result") or titles.text_of(result.get("errors")))
        if not self.is_ready:
            lost = "No conversation found" in problem
            report.refuse(Code.CONVERSATION_LOST if lost else Code.ENGINE_DID_NOT_START, problem)
            return
        try:
            report.usage(self._usage(result))
        except (TypeError, AttributeError, OverflowError) as error:
            report.notice(f"The engine reported usage of unknown shape: {error}.")
        stopped_by, self.stopped_by = self.stopped_by, None
        answered = uuids if isinstance(uuids := result.get("user_message_uuids"), list) else []
        if self.command and self.command not in answered and (answered or result.get("origin")):
            return  # A turn of Claude's own got in ahead of our prompt, which is still to run.
        self.command, self.cancelling, self.is_working = None, False, False
        ending = str(result.get("terminal_reason") or "completed")
        if ending.startswith("aborted"):
            report.end_turn("cancelled")
        elif result.get("is_error") or result.get("subtype") != "success":
            problem = problem or str(result.get("subtype"))
            report.end_turn("failed", _failure(result, problem, self.rejection))
        elif stopped_by or ending not in _FINISHED:  # It calls these a success as well.
            why = stopped_by or f"Claude Code ended the turn early ({ending}). {problem}".strip()
            report.end_turn("failed", Reason(Code.ENGINE_ERROR, why))
        else:
            report.end_turn("done", result=result.get("result"))

    def _usage(self, result: Json) -> Usage:
        before, self.total_cost = self.total_cost, as_amount(result.get("total_cost_usd"))
        if (models := result.get("model_usage_since_last_result")) is not None:
            return sum(map(_model_usage, models.values()), Usage(0, 0, 0, 0.0))
        # Without that field, `usage` leaves out subagents and the cost is a running total.
        tokens = result.get("usage") or {}
        cost = None
        if before is not None and self.total_cost is not None:
            cost = self.total_cost - before if self.total_cost >= before else self.total_cost
        written = tokens.get("input_tokens", 0) + tokens.get("cache_creation_input_tokens", 0)
        read = tokens.get("cache_read_input_tokens")
        return Usage(written, tokens.get("output_tokens"), read, cost)


def _model_usage(used: Json) -> Usage:
    written = used.get("inputTokens", 0) + used.get("cacheCreationInputTokens", 0)
    read = used.get("cacheReadInputTokens")
    return Usage(written, used.get("outputTokens"), read, used.get("costUSD"))


def _failure(result: Json, problem: str, rejection: Json | None) -> Reason:
    status = result.get("api_error_status")
    if status == 401 or "/login" in problem:
        cure = "Log in by running `claude`, or check the key, then send the prompt again."
        return Reason(Code.CREDENTIAL_REQUIRED, f"{problem}\n{cure}")
    # Paid extra usage goes on past a rejection, so that does not explain another status.
    if status == 429 or (status is None and rejection):
        return usage_limit(problem, (rejection or {}).get("resetsAt"))
    return Reason(Code.ENGINE_ERROR, problem)


def _say(block: Json, report: Report) -> None:
    if block["type"] in ("text_delta", "text"):
        report.text(block["text"])
    elif block["type"] in ("thinking", "thinking_delta"):
        report.thought(block["thinking"])


def _next_question(request: Json) -> Json | None:
    """One call may hold several questions. A person gets them one at a time."""
    if request["tool_name"] != "AskUserQuestion":
        return None
    answers = request["input"].get("answers", {})
    return next((q for q in request["input"]["questions"] if q["question"] not in answers), None)


def _lasting_rules(request: Json) -> list[Json]:
    """Claude's own suggestions, but never written to a settings file and never a change of mode.

    The mode it suggests for an edit would let `rm` through as well.
    """
    suggested = request.get("permission_suggestions") or []
    rules = [rule for rule in suggested if rule["type"] != "setMode"]
    if suggested and not rules and request["tool_name"] in ("Edit", "Write", "NotebookEdit"):
        edits = {"toolName": "Edit", "ruleContent": "./**"}
        rules = [{"type": "addRules", "rules": [edits], "behavior": "allow"}]
    return [rule | {"destination": "session"} for rule in rules]


def _control(subtype: str, ref: str, report: Report, **fields: str) -> None:
    request = {"subtype": subtype, **fields}
    report.send({"type": "control_request", "request_id": ref, "request": request})


def _respond(response: Json, report: Report) -> None:
    report.send({"type": "control_response", "response": response})


ENGINE = Engine(
    name="claude",
    command=["claude"],
    install="npm install -g @anthropic-ai/claude-code",
    dialogue=Claude,
    invoke=invoke,
    credentials=CREDENTIALS,
)
