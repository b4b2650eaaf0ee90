"""What headless Claude Code shows during a turn, and the outcome that follows at its result."""

from msgspec import Struct

from trio_swarm.engines import titles
from trio_swarm.engines.base import Json, Report
from trio_swarm.engines.claude import failures
from trio_swarm.engines.claude import transcript as claude_transcript
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_FINISHED = ("completed", "stop_hook_prevented")


class Evidence(Struct, omit_defaults=True):
    reply: str | None = None
    """The uuid of the model's latest message."""
    cause: str | None = None
    """Claude's name for the error of the latest call of the model."""
    ran_command: bool = False
    has_failed_task: bool = False
    """Whether a task failed, which is the only sign of failure of a skill run as a subagent."""
    failure: Reason | None = None
    transcript: str | None = None
    """Its path, once a Stop hook has run."""

    def hear_assistant(self, message: Json) -> None:
        if output := message.get("local_command_source"):
            self.ran_command = True
            outcome = message.get("local_command_outcome")
            self.failure = failures.of_command(str(output), outcome)
        elif message.get("is_api_error_message"):
            self.cause = str(message.get("error"))
        else:
            self.reply, self.cause = str(message.get("uuid")), None

    def hear_task_end(self, notification: Json, is_working: bool) -> None:
        """Note a failed task, unless a tool call began it: the model deals with those."""
        if (
            is_working
            and notification["status"] == "failed"
            and not notification.get("tool_use_id")
        ):
            self.has_failed_task = True

    def judge(
        self, result: Json, stopped_by: str | None, rejection: Json | None, *, is_ours: bool
    ) -> Reason | None:
        """Return why the turn failed. `stopped_by` holds the words of a hook that ended it."""
        problem = problem_of(result)
        if result.get("is_error") or result.get("subtype") != "success":
            problem, status = problem or str(result.get("subtype")), result.get("api_error_status")
            return failures.of_model(problem, self.cause, status, rejection)
        if result.get("num_turns") == 0:
            return self._judge_unasked(result, stopped_by, is_ours)
        if stopped_by:
            return failures.of_stopping_hook(stopped_by)
        if (ending := str(result.get("terminal_reason") or "completed")) not in _FINISHED:
            early = f"Claude Code ended the turn early ({ending}). {problem}"
            return Reason(Code.ENGINE_ERROR, early.strip())
        if "stop_reason" in result and (cut := failures.of_reply(result["stop_reason"])):
            return cut
        return self.failure

    def unmet_goal(self, report: Report, *, goes_on: bool) -> Reason | None:
        """Read /goal's verdict from the transcript, since the output is the same either way."""
        text = report.read(self.transcript, from_end=True) if self.transcript else None
        if not text or '"goal_status"' not in text:
            return None
        rows = claude_transcript.rows_in(text)
        return claude_transcript.unmet_goal(rows, self.reply, goes_on=goes_on)

    def _judge_unasked(self, result: Json, stopped_by: str | None, is_ours: bool) -> Reason | None:
        """Judge a turn that never asked the model. Only a local command that worked is done."""
        if stopped_by:
            return failures.of_refusal(stopped_by)
        if self.ran_command and self.has_failed_task:
            return failures.of_model(problem_of(result), None)
        if self.ran_command or result.get("local_command") or not is_ours:
            return self.failure
        unasked = f"Claude Code ended the turn without asking the model. {problem_of(result)}"
        return Reason(Code.PROMPT_REFUSED, unasked.strip())


def problem_of(result: Json) -> str:
    return str(result.get("result") or titles.text_of(result.get("errors")))
