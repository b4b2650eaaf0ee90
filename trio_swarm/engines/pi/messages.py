"""What pi's messages mean, headless or in its interface, apart from a dialogue's state."""

import re

from trio_swarm.engines import model_errors, titles
from trio_swarm.engines.base import Json, Report, as_object
from trio_swarm.engines.pi import tools
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, Usage

INSTALL = "npm install -g @earendil-works/pi-coding-agent"
# The first to say whether a prompt starts a run, when the run is over, and if it was aborted.
_OLDEST = (1, 1, 0)
_QUIET = {
    *("agent_end", "turn_start", "turn_end", "tool_execution_update"),
    *("compaction_start", "auto_retry_end", "session_info_changed", "thinking_level_changed"),
    *("summarization_retry_attempt_start", "summarization_retry_finished"),
}
_REMARKS_KEPT, _LONGEST_REMARK = 3, 2000
# pi passes on only the words of an error: `401 …`, `… API error (401): …` or a JSON body.
_STATUS = re.compile(r'(?:^|API error \(|"code\\?": ?)([45]\d\d)\b')
_NO_LOGIN = re.compile(r"No API key|(?<![\w/])/login\b")


def too_old(version: str) -> str | None:
    if tuple(map(int, re.findall(r"\d+", version))) >= _OLDEST:
        return None
    found, needed = f"pi {version}" if version else "This pi", ".".join(map(str, _OLDEST))
    return f"{found} is too old to say how a turn ends. Get {needed} or newer: {INSTALL}"


def pass_on(message: Json, report: Report) -> None:
    """Report a message that changes nothing in the dialogue's state."""
    match message["type"]:
        case "tool_execution_start":
            call, name, arguments = message["toolCallId"], message["toolName"], message.get("args")
            title, diff = titles.title(name, arguments), tools.diff_of(name, arguments)
            report.tool_started(call, name, title, arguments, diff)
        case "tool_execution_end":
            output = titles.text_of(as_object(message.get("result")).get("content"))
            report.tool_ended(message["toolCallId"], not message.get("isError"), output)
        case "auto_retry_start" | "summarization_retry_scheduled":
            attempt = f"{message.get('attempt')} of {message.get('maxAttempts')}"
            cause = message.get("errorMessage")
            report.notice(f"The model request failed ({cause}). Retry {attempt}.")
        case "compaction_end":
            if message.get("result"):
                report.notice("The conversation was compacted.")
                count(message["result"], report)
            elif message.get("errorMessage"):
                report.notice(message["errorMessage"])
        case "entry_appended":
            if message["entry"]["type"] == "usage":
                count(message["entry"], report)
        case kind if kind not in _QUIET:
            report.unknown(kind)


def count(holder: Json, report: Report) -> None:
    used = as_object(holder.get("usage"))
    written = (used.get("input") or 0) + (used.get("cacheWrite") or 0)
    # pi gives zero for a model whose prices it does not know.
    cost = as_object(used.get("cost")).get("total") or None
    if written or cost or used.get("output") or used.get("cacheRead"):
        report.usage(
            Usage(written, used.get("output"), used.get("cacheRead"), cost), holder.get("model")
        )


def problem_of(reply: Json) -> str | None:
    """Why a reply of the model's would fail the turn, if it were the last."""
    if reply.get("stopReason") == "error":
        return str(reply.get("errorMessage") or "The model request failed.")
    if reply.get("stopReason") == "length":
        return "The reply was cut off at the model's output limit."
    return None


def failure(problem: str) -> Reason:
    status = int(found[1]) if (found := _STATUS.search(problem)) else None
    if status is None and _NO_LOGIN.search(problem):
        status = 401
    return model_errors.reason_for(
        problem, "Log in by running `pi`, or check the key.", status, source=""
    )


def refusal(remarks: list[str]) -> Reason:
    """Why an extension took the prompt. It can give no reason, so its notifications stand in."""
    words = "\n".join(remarks) or "It gave no reason."
    return Reason(Code.PROMPT_REFUSED, f"A pi extension kept the prompt from the model. {words}")


def with_remark(remarks: list[str], remark: object) -> list[str]:
    return [*remarks, str(remark)[:_LONGEST_REMARK]][-_REMARKS_KEPT:]


def joined(blocks: list[Json], kind: str) -> str:
    return "".join(block[kind] for block in blocks if block["type"] == kind)
