"""Claude Code, headless, over its stream-json protocol.

A prompt goes in as a `user` message, and its turn ends with a `result`. Approvals and questions
come as control requests. Claude also begins turns by itself, so a result is matched to our prompt
by its uuid. It calls many failures a success, so `evidence.py` decides the outcome.
"""

import uuid
from collections.abc import Sequence
from datetime import datetime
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
    as_amount,
    as_object,
    as_text,
    is_slash_command,
    object_in,
)
from trio_swarm.engines.claude import chunks, failures, tools
from trio_swarm.engines.claude import wakeups as claude_wakeups
from trio_swarm.engines.claude.evidence import Evidence, problem_of
from trio_swarm.engines.claude.launch import CREDENTIALS, invoke
from trio_swarm.engines.claude.needs import needs
from trio_swarm.engines.claude.requests import OpenRequests
from trio_swarm.engines.claude.steering import ClaudeSteers
from trio_swarm.engines.claude.tasks import Tasks
from trio_swarm.engines.claude.usage import Meter
from trio_swarm.engines.images import Image
from trio_swarm.protocol.errors import Code

_OF_THE_MODEL = ("stream_event", "assistant")
_QUIET = {"keep_alive", "tool_progress", "tool_use_summary", "auth_status", "conversation_reset"}


class Claude(Dialogue):
    protocol = "claude"
    is_steerable = True
    keeps_failed_prompts = True
    prices_its_turns = True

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
    """The ids of the background tasks that a cancel stops."""
    stopped_by: str | None = None
    """What a hook said when it blocked the prompt or the rest of the turn."""
    rejection: Json | None = None
    """What it last said of the account's limits, if that was a refusal."""
    call: Json = {}
    """The id, the model and the usage so far of the message that is coming in chunks."""
    scheduling: dict[str, Json] = {}
    """The open tool calls that change the wake-ups, by id."""
    is_woken: bool = False
    """Whether the turn under way was begun by a wake-up."""
    shell_folder: str | None = None
    """Where each command starts, if a `cd` does not last from one to the next."""
    mcp_names: list[str] = []
    """The servers that we gave it, until one is seen to have failed."""
    evidence: Evidence = field(default_factory=Evidence)
    steers: ClaudeSteers = field(default_factory=ClaudeSteers)
    meter: Meter = field(default_factory=Meter)
    background: Tasks = field(default_factory=Tasks)
    wakeups: claude_wakeups.ScheduledPrompts = field(
        default_factory=claude_wakeups.ScheduledPrompts
    )

    @classmethod
    def open(cls, setup: Setup, report: Report) -> Self:
        _control("initialize", "initialize", report)
        folder = setup.cwd if setup.allow or setup.deny else None
        cost = None if setup.conversation else 0.0
        return cls(total_cost=cost, shell_folder=folder, mcp_names=list(setup.mcp_servers))

    def prompt(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        self.command, self.cancelling = _send_message(turn, text, images, report), False
        self.is_working = True

    def steer(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        self.steers.offers += 1  # It ignores a uuid that it has had, even of a recalled message.
        if text.lstrip().startswith("/") and not is_slash_command(text):
            text = f"Note: {text}"  # It keeps whatever begins with a slash until the turn is over.
        id_ = _send_message(f"{turn} {self.steers.offers}", text, images, report)
        self.steers.queued[id_] = turn

    def cancel(self, report: Report) -> None:
        self.cancelling = True
        for steer in self.steers.queued:  # Or it would run at once, whatever holds the queue.
            _control("cancel_async_message", f"recall-{steer}", report, message_uuid=steer)
        _control("interrupt", f"interrupt-{self.command}", report)
        for task in () if self.is_working else self.tasks:  # An interrupt leaves shells running.
            _control("stop_task", f"stop-{task}", report, task_id=task)
        self.background.release(report)

    def answer(self, ref: str, answer: Answer, report: Report) -> None:
        OpenRequests(self.asked, self.shell_folder).answer(ref, answer, report)

    def join(self, lines: Sequence[Any]) -> Json | None:
        return chunks.joined(lines)

    def read(self, message: Json, report: Report) -> None:
        if message["type"] in _OF_THE_MODEL or message.get("status") == "requesting":
            self.steers.hear_model(report)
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
                requests = OpenRequests(self.asked, self.shell_folder)
                requests.read(as_text(message["request_id"]), message, report)
            case "control_cancel_request":
                self.asked.pop(message["request_id"], None)
                report.withdraw(message["request_id"])
            case "control_response":
                self._read_response(message["response"], report)
            case "command_lifecycle":
                self._read_lifecycle(message, report)
            case "rate_limit_event":
                limits = message["rate_limit_info"]
                self.rejection = limits if limits["status"] == "rejected" else None
            case kind if kind not in _QUIET:
                report.unknown(kind)

    def _read_lifecycle(self, message: Json, report: Report) -> None:
        id_, state = message["command_uuid"], message["state"]
        if self.steers.hear_state(id_, state, report, is_working=self.is_working):
            self.command, self.is_working = id_, True
        # An interrupt passes over a prompt that is still in Claude's own queue.
        if id_ == self.command and self.cancelling and state == "started":
            self.cancel(report)
        if message.get("wakeup_source"):
            self.is_woken = True
            now = datetime.fromisoformat(message["written_at"]).timestamp() * 1000
            self.wakeups.drop_due(max(now, message.get("scheduled_for", 0)))

    def _read_response(self, response: Json, report: Report) -> None:
        if response["request_id"] != "initialize":
            return
        if response["subtype"] == "success":
            self.is_ready = True
            report.models(_models_in(as_object(response.get("response"))))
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
            self.call = {name: event["message"].get(name) for name in ("id", "model", "usage")}
        elif event["type"] == "message_delta":  # It may leave out the counts that have not grown.
            self.meter.count(self.call | {"usage": _latest_usage(self.call, event)}, report)

    def _read_blocks(self, message: Json, report: Report) -> None:
        content = message["message"]["content"]
        is_main = not message.get("parent_tool_use_id")
        is_whole = message["type"] == "assistant" and message["message"].get("id") != self.streamed
        speaks = is_whole and is_main and not message.get("is_api_error_message")
        if message["type"] == "assistant" and is_main:
            self.evidence.hear_assistant(message)
        if is_whole:
            self.meter.count(message["message"], report)
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_use":
                name, arguments = block["name"], block["input"]
                title, diff = titles.title(name, arguments), tools.diff_of(name, arguments)
                report.tool_started(block["id"], name, title, arguments, diff)
                if name in claude_wakeups.TOOLS:
                    self.scheduling[block["id"]] = block
            elif block["type"] == "tool_result":
                self._read_tool_result(block, as_object(message.get("tool_use_result")), report)
            elif speaks:
                _say(block, report)

    def _read_tool_result(self, block: Json, result: Json, report: Report) -> None:
        is_ok = not block.get("is_error")
        report.tool_ended(block["tool_use_id"], is_ok, titles.text_of(block.get("content")))
        if (call := self.scheduling.pop(block["tool_use_id"], None)) and is_ok:
            self.wakeups.hear_tool(call["name"], call["input"], result, report)

    def _read_system(self, message: Json, report: Report) -> None:
        match message["subtype"]:
            case "init":  # It opens every turn, and carries the new id after /clear.
                report.conversation(message["session_id"])
                is_own = self.is_ready and self.command is None
                self.background.begin_turn(report, is_caused_by_task=is_own and not self.is_woken)
                if is_own:
                    self.is_working = True
                    report.begin_own_turn()
                self._check_servers(message, report)
                self.wakeups.publish(report)  # Any sooner, the agent could sleep in between.
            case "background_tasks_changed":
                self.background.hear_list(message["tasks"], self.is_working, report)
                self.tasks = list(self.background.running)
            case "task_notification":
                self.background.hear_end(message)
                self.evidence.hear_task_end(message, self.is_working)
            case "session_state_changed":
                self.background.hear_state(message["state"], report)
            case "hook_response" if message.get("hook_event") == "Stop":
                echoed = object_in(as_text(message.get("stderr") or ""))
                if echoed.get("hook_event_name") == "Stop":
                    self.evidence.transcript = as_text(echoed["transcript_path"])
                    self.wakeups.hear_stop(echoed, report)
            case "informational" if message.get("prevent_continuation"):
                self._read_hooks_stop(message, report)
            case "informational" if message.get("level") in ("warning", "error"):
                report.notice(message["content"])
                if overridden := failures.of_overridden_hook(message["content"]):
                    self.evidence.failure = overridden
            case "model_refusal_fallback":
                models = message["original_model"], message["fallback_model"]
                report.notice(failures.fallback_notice(*models))
            case "api_retry":
                cause = message.get("error_status") or message.get("error") or "no connection"
                attempt = f"{message.get('attempt')} of {message.get('max_retries')}"
                report.notice(f"The model request failed ({cause}). Retry {attempt}.")
            case "compact_boundary":
                report.notice("The conversation was compacted.")

    def _read_hooks_stop(self, message: Json, report: Report) -> None:
        reason = as_object(message.get("prompt_submit_outcome")).get("reason")
        words = failures.hooks_words(message.get("content"), reason)
        if not self.steers.hear_refusal(failures.of_refusal(words), report):
            self.stopped_by = words

    def _check_servers(self, init: Json, report: Report) -> None:
        for server in init.get("mcp_servers", ()) if self.mcp_names else ():
            if server["status"] == "failed" and server["name"] in self.mcp_names:
                self.mcp_names.remove(server["name"])
                report.notice(f"The MCP server {server['name']} did not start.")

    def _read_result(self, result: Json, report: Report) -> None:
        """End the turn. Nothing here may raise, or the turn would never end."""
        if not self.is_ready:
            problem = problem_of(result)
            lost = "No conversation found" in problem
            report.refuse(Code.CONVERSATION_LOST if lost else Code.ENGINE_DID_NOT_START, problem)
            return
        self.steers.end_turn(report)
        self.meter.settle(result, self.total_cost, report)
        self.total_cost = as_amount(result.get("total_cost_usd"))
        evidence, stopped_by, is_woken = self.evidence, self.stopped_by, self.is_woken
        self.evidence, self.stopped_by, self.is_woken = Evidence(), None, False
        answered = uuids if isinstance(uuids := result.get("user_message_uuids"), list) else []
        is_ours = self.command is not None
        is_claudes = answered or result.get("origin") or is_woken
        if is_ours and self.command not in answered and is_claudes:
            return  # A turn of Claude's own got in ahead of our prompt, which is still to run.
        self.command, self.cancelling, self.is_working = None, False, False
        self.background.end_turn(report)
        if str(result.get("terminal_reason")).startswith("aborted"):
            report.end_turn("cancelled")
            return
        goes_on = bool(self.background.running or self.background.finished or self.wakeups.pending)
        failure = evidence.judge(result, stopped_by, self.rejection, is_ours=is_ours)
        if failure is None or failure is evidence.failure:  # The goal's verdict says more.
            failure = evidence.unmet_goal(report, goes_on=goes_on) or failure
        if failure:
            report.end_turn("failed", failure)
        else:
            report.end_turn("done", result=result.get("result"))


def _send_message(name: str, text: str, images: Sequence[Image], report: Report) -> str:
    """Returns its uuid, which is made from `name`."""
    id_ = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
    sources = ({"type": "base64", "media_type": it.media_type, "data": it.data} for it in images)
    blocks = [*({"type": "image", "source": it} for it in sources), {"type": "text", "text": text}]
    message = {"role": "user", "content": blocks if images else text}
    report.send({"type": "user", "uuid": id_, "message": message})
    return id_


def _models_in(greeting: Json) -> dict[str, str]:
    listed = greeting.get("models")
    models = map(as_object, listed if isinstance(listed, list) else ())
    names = {str(model.get("value")): str(model.get("displayName")) for model in models}
    return {value: name for value, name in names.items() if value != "default"}


def _latest_usage(call: Json, delta: Json) -> Json:
    grown = {name: count for name, count in as_object(delta.get("usage")).items() if count}
    return as_object(call.get("usage")) | grown


def _say(block: Json, report: Report) -> None:
    if block["type"] in ("text_delta", "text"):
        report.text(block["text"])
    elif block["type"] in ("thinking", "thinking_delta"):
        report.thought(block["thinking"])


def _control(subtype: str, ref: str, report: Report, **fields: str) -> None:
    request = {"subtype": subtype, **fields}
    report.send({"type": "control_request", "request_id": ref, "request": request})


ENGINE = Engine(
    name="claude",
    command=["claude"],
    install="npm install -g @anthropic-ai/claude-code",
    dialogue=Claude,
    invoke=invoke,
    credentials=CREDENTIALS,
    needs=needs,
)
