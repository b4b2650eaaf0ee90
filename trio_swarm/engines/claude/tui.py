"""Claude Code's own interface.

Hooks say how a turn begins and ends, but none runs for Esc. The file that Claude keeps about each
of its processes covers that, and is all there is for one that was typed into a terminal. Its
transcript says what no hook does: why a prompt never ran, whether a goal was met, what was used.
"""

import re
from collections.abc import Sequence
from typing import Self

from msgspec import field

from trio_swarm.engines import titles
from trio_swarm.engines.base import (
    Invocation,
    Json,
    Setup,
    as_amount,
    as_object,
    as_text,
    object_in,
)
from trio_swarm.engines.claude import (
    failures,
    keybindings,
    launch,
    permissions,
    settings,
    tools,
    tui_view,
)
from trio_swarm.engines.claude import transcript as claude_transcript
from trio_swarm.engines.claude import wakeups as claude_wakeups
from trio_swarm.engines.claude.tui_calls import ModelCalls
from trio_swarm.engines.tui_base import Sight, Tui, TuiReport, View, program_of
from trio_swarm.protocol.records import Action, Reason

_HOOKS = (
    *("SessionStart", "UserPromptSubmit", "PermissionRequest", "Stop", "StopFailure"),
    *("PreToolUse", "PostToolUse", "PostToolUseFailure", "SubagentStop", "SessionEnd"),
)
_UNKNOWN_TASK = "A background task"
_MATCHED_CHARACTERS = 30
_NOT_INTERACTIVE = {"-p", "--print", "--version", "-v", "--help", "-h"}
_SUBCOMMANDS = {"agents", "auth", "doctor", "install", "mcp", "plugin", "setup-token", "update"}
_PASTE = re.compile(r"\[Pasted text #\d+[^\]]*\]")
_DIALOG = re.compile(r"(?i)esc to cancel|enter to confirm")


class ClaudeTui(Tui):
    name = "claude"
    is_busy_in_background = True

    has_started: bool = False
    approval: str | None = None
    action: Action | None = None
    reply: str | None = None
    """The reply in a Stop hook. A hook of the person's may yet send Claude back to work."""
    run: str | None = None
    """Claude's id for the prompt that it is working on. One typed meanwhile does not change it."""
    tasks: list[str] = []
    """The ids of the background tasks that the latest Stop listed."""
    prompted_at: int | None = None
    prompted_in: str | None = None
    transcript: str | None = None
    background: dict[str, str] = {}
    """Titles by id. A task stays until the turn that it causes begins."""
    subagents: list[str] = []
    """Those that have stirred since a turn last ended, and may have calls yet to be counted."""
    subagent_failure: Reason | None = None
    refused_at: str | None = None
    """The time of the latest refusal by a hook that has been reported."""
    calls: ModelCalls = field(default_factory=ModelCalls)
    wakeups: claude_wakeups.ScheduledPrompts = field(
        default_factory=claude_wakeups.ScheduledPrompts
    )

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        hook = [{"hooks": [{"type": "command", "command": setup.hook}]}]
        hooks = {"hooks": dict.fromkeys(_HOOKS, hook)}
        return launch.launch(setup, (), hooks | permissions.applying_rules(setup))

    @classmethod
    def open(cls, setup: Setup, report: TuiReport) -> Self:
        return cls(is_guest=settings.has_hooks_off(setup))

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        name, args = program_of(argv)
        is_interactive = not (_NOT_INTERACTIVE & set(args) or _SUBCOMMANDS & set(args[:1]))
        return name == "claude" and is_interactive

    @classmethod
    def resume_command(cls, conversation: str) -> list[str]:
        return ["claude", "--resume", conversation]

    def as_typed(self, prompt: str) -> str:
        """Pad a first `!`, which would run it unasked, and a last backslash, which eats Enter."""
        padded = f" {prompt}" if prompt.startswith("!") else prompt
        return f"{padded} " if prompt.endswith("\\") else padded

    def submit_keys(self, view: View) -> str | Reason:
        path = f"{tui_view.config_folder(view)}/keybindings.json"
        return keybindings.submit_keys(path, object_in(view.read(path)))

    def keys_to_clear(self, view: View, typed: str) -> str | None:
        draft = tui_view.typed_input(view) or ""
        is_ours = "".join(draft.split()) == "".join(typed.split()) or _PASTE.fullmatch(draft)
        return "C-c" if is_ours else None

    def hear(self, signal: Json, report: TuiReport) -> None:
        hook, subagent = signal["hook_event_name"], as_text(signal.get("agent_id") or "")
        if subagent:
            self._note_subagent(subagent)
        else:
            self._follow_run(hook, signal, report)
        self.calls.follow(self.transcript, report, subagent)
        match hook:
            case "SessionStart":
                self.has_started = True
                is_old = signal.get("source") in ("resume", "fork")
                (report.resumed if is_old else report.conversation)(signal["session_id"])
            case "UserPromptSubmit":
                self._hear_prompt(signal.get("prompt"), report)
            case "PermissionRequest":
                name, arguments = signal["tool_name"], signal["tool_input"]
                self.approval = None if name == "AskUserQuestion" else titles.title(name, arguments)
                self.action = tools.action_of(name, arguments, signal.get("cwd"))
            case "PreToolUse":
                name, arguments = signal["tool_name"], signal["tool_input"]
                title, diff = titles.title(name, arguments), tools.diff_of(name, arguments)
                report.tool_started(signal["tool_use_id"], name, title, arguments, diff)
            case "PostToolUse" | "PostToolUseFailure":
                self._hear_tool_result(signal, hook == "PostToolUse", report)
            case "Stop":
                self._hear_stop(signal, report)
            case "StopFailure":
                self._hear_failure(signal, subagent, report)

    def _note_subagent(self, subagent: str) -> None:
        if subagent not in self.subagents:
            self.subagents.append(subagent)

    def _follow_run(self, hook: str, signal: Json, report: TuiReport) -> None:
        """End the turn before, since Claude may go on to the next before it is ever seen idle."""
        is_of_session = hook.startswith("Session")
        run = None if is_of_session else as_text(signal.get("prompt_id") or "") or None
        is_next = bool(run) and self.run not in (None, run)
        if hook == "UserPromptSubmit" and run and run == self.run:
            return  # It was typed during the turn, perhaps while the Stop was being judged.
        task = claude_transcript.notified_task(signal.get("prompt"))
        if self.reply is not None and (is_next or is_of_session or hook == "UserPromptSubmit"):
            self._finish(report, task)
        elif is_next:
            if task:
                self._set_background([*self.background, task], report)
            if not self._end_without_stop(report, run):  # Otherwise it was Esc.
                report.end_turn("cancelled")
        if hook == "UserPromptSubmit":
            self.action = None  # The next dialog can show before its own hook has run.
        self.run, self.reply = self.run if is_of_session else run, None
        self.transcript = as_text(signal.get("transcript_path") or "") or self.transcript

    def _hear_prompt(self, prompt: str | None, report: TuiReport) -> None:
        if task := claude_transcript.notified_task(prompt):
            self._set_background([other for other in self.background if other != task], report)
            report.begin_own_turn()
        else:  # The hook does not say whether a person or a wake-up submitted it.
            report.prompted(prompt, may_be_own=self.wakeups.has(str(prompt)))

    def _hear_tool_result(self, signal: Json, is_ok: bool, report: TuiReport) -> None:
        response, name = signal.get("tool_response"), signal.get("tool_name")
        if self.action == tools.action_of(name, signal.get("tool_input"), signal.get("cwd")):
            self.action = None  # A diff is too large to be stored again with every commit.
        report.tool_ended(signal["tool_use_id"], is_ok, _output(response or signal.get("error")))
        if is_ok and name in claude_wakeups.TOOLS:
            self.wakeups.hear_tool(str(name), signal["tool_input"], as_object(response), report)

    def _hear_stop(self, signal: Json, report: TuiReport) -> None:
        report.begin_own_turn()
        self.reply = str(signal.get("last_assistant_message") or "")
        report.text(self.reply)
        running = {
            str(task.get("id", at)): str(task.get("description", "task"))
            for at, task in enumerate(map(as_object, signal.get("background_tasks") or []))
            if not task.get("ambient")
        }
        self.tasks = list(running)
        self.background = running | self.background
        self._set_background(list(self.background), report)
        self.wakeups.hear_stop(signal, report)

    def _hear_failure(self, signal: Json, subagent: str, report: TuiReport) -> None:
        problem = str(signal.get("last_assistant_message") or signal.get("error"))
        failure = failures.of_model(problem, signal.get("error"))
        if subagent:  # The main conversation is told, and goes on.
            self.subagent_failure = failure
            report.notice(f"A subagent failed: {problem}")
        else:
            report.begin_own_turn()
            self._end(report, failure)

    def _set_background(self, tasks: Sequence[str], report: TuiReport) -> None:
        self.background = {task: self.background.get(task, _UNKNOWN_TASK) for task in tasks}
        report.background(list(self.background.values()))

    def _rows(self, report: TuiReport) -> list[Json]:
        text = report.read(self.transcript, from_end=True) if self.transcript else None
        return claude_transcript.rows_in(text)

    def _has_stored_end(self, report: TuiReport) -> bool:
        turn = claude_transcript.turn_of(self._rows(report), self.run)
        return any(map(claude_transcript.ends_turn, turn))

    def _finish(self, report: TuiReport, notified: str | None = None) -> None:
        """End a turn that had a Stop. `notified` is the task whose turn is beginning, if any."""
        rows = self._rows(report)
        turn = claude_transcript.turn_of(rows, self.run)
        to_come = [notified] if notified else []
        self._set_background(
            self.tasks + claude_transcript.unreported_tasks(turn) + to_come, report
        )
        if claude_transcript.was_interrupted(turn):  # A hook had sent it back to work.
            report.end_turn("cancelled")
            self.run = self.reply = None
            return
        failure = None
        if any(map(claude_transcript.ends_turn, turn)):  # Until then rows may be missing.
            reply = claude_transcript.last_reply(turn)
            goes_on = bool(self.background or self.wakeups.pending)
            failure = (
                claude_transcript.unmet_goal(rows, reply.get("uuid"), goes_on=goes_on)
                or claude_transcript.hook_failure(turn)
                or claude_transcript.cut_reply(reply)
            )
        self._end(report, failure, self.reply)

    def _end_without_stop(self, report: TuiReport, next_run: str | None = None) -> bool:
        """End a turn that a hook stopped, or that was a local command. False if it is neither."""
        rows = self._rows(report)
        turn = claude_transcript.turn_of(rows, self.run) if self.run else []
        refusal = claude_transcript.last_refusal(turn or rows, next_run)
        refused_at = str(refusal.get("timestamp", ""))
        is_unasked = not claude_transcript.last_reply(turn)
        if is_unasked and refused_at > (self.refused_at or self.calls.started or ""):
            self.refused_at = refused_at
            self._end(report, failures.of_refusal(claude_transcript.refusal_words(refusal)))
        elif failure := claude_transcript.hook_failure(turn):
            self._end(report, failure)
        elif is_unasked and (output := claude_transcript.command_output(turn)):
            failure = claude_transcript.command_failure(output) or self.subagent_failure
            self._end(report, failure, "")
        else:
            self.subagent_failure = None
            return False
        return True

    def _end(self, report: TuiReport, failure: Reason | None, result: str | None = None) -> None:
        for subagent in ("", *self.subagents):
            self.calls.follow(self.transcript, report, subagent)
        report.end_turn("failed" if failure else "done", failure, result)
        self.run = self.reply = self.subagent_failure = None
        self.subagents = []

    def see(self, view: View, report: TuiReport) -> Sight:
        session = tui_view.session_of(view)
        self.is_guest |= not self.has_started and tui_view.has_hooks_off(view)
        self.calls.begin(session)
        if self.is_guest and session:
            self._see_guest(view, session, report)
        self.calls.follow(self.transcript, report)
        # It stays busy for as long as a subagent runs, so the transcript says when a turn is over.
        if self.reply is not None and self._has_stored_end(report):
            self._finish(report)
        status = session.get("status")
        if status == "busy" or (status is None and "esc to interrupt" in view.screen):
            return "busy"
        if self.wakeups.pending and (now := as_amount(session.get("statusUpdatedAt"))):
            self.wakeups.drop_due(now)
            self.wakeups.publish(report)
        if status == "shell" and not self.background:
            self.background = {"": "A shell command"}
            self._set_background([""], report)
        if status == "waiting" and session.get("waitingFor") == "permission prompt":
            return "blocked"
        if status == "waiting":
            self.approval = None
        # The file may lag, or change in another version. Nothing is typed on its word alone.
        typed = tui_view.typed_input(view)
        if status == "waiting" or (typed is None and _DIALOG.search(view.screen)):
            if self.reply is not None:  # A dialog could keep it from ever being seen idle.
                self._finish(report)
            return "blocked"
        if typed is None or not self.has_started:
            return "starting"
        return "drafting" if typed else "idle"

    def _see_guest(self, view: View, session: Json, report: TuiReport) -> None:
        self.has_started = True
        report.conversation(session["sessionId"])
        project = claude_transcript.folder_name(str(session.get("cwd")))
        self.transcript = (
            f"{tui_view.config_folder(view)}/projects/{project}/{session['sessionId']}.jsonl"
        )
        if type(at := session.get("promptedAt")) is int and at != self.prompted_at:
            self.prompted_at, self.prompted_in = at, as_text(session["sessionId"])
            report.prompted(None)

    def shows_no_background(self, view: View) -> bool:
        return tui_view.session_of(view).get("status") == "idle"

    def forget_background(self, report: TuiReport) -> None:
        self._set_background([], report)

    def went_idle(self, view: View, report: TuiReport) -> None:
        if self.reply is not None:
            return self._finish(report)
        if self._end_without_stop(report):
            return None
        self.run = None
        if not self.is_guest or tui_view.typed_input(view):  # An early Esc puts the prompt back.
            return report.end_turn("cancelled")
        return self._end_guests_turn(report)

    def _end_guests_turn(self, report: TuiReport) -> None:
        rows = self._rows(report)
        if failure := claude_transcript.command_failure(claude_transcript.command_output(rows)):
            return self._end(report, failure)
        last = claude_transcript.last_message(rows)
        message = as_object(last.get("message"))
        said = titles.text_of(message.get("content"))
        if last.get("isApiErrorMessage"):
            return self._end(report, failures.of_model(said, last.get("error")))
        if last.get("type") == "assistant" and message.get("stop_reason") == "end_turn":
            report.text(said)
            goes_on = bool(self.background)
            unmet = claude_transcript.unmet_goal(rows, last.get("uuid"), goes_on=goes_on)
            return self._end(report, unmet)
        if last.get("type") == "assistant" and (cut := claude_transcript.cut_reply(last)):
            return self._end(report, cut)
        return report.end_turn(
            "cancelled" if claude_transcript.was_interrupted(rows) else "interrupted"
        )

    def complaint(self, view: View) -> str | None:
        rows = claude_transcript.rows_in(view.read_end(self.transcript or ""))
        failure = claude_transcript.command_failure(claude_transcript.command_output(rows))
        if failure is None:
            return None
        start = failure.detail.split("\n")[0][:_MATCHED_CHARACTERS]
        return next((line for line in reversed(view.screen.split("\n")) if start in line), None)

    def is_latest(self, view: View, prompt: str) -> bool | None:
        if not (session := tui_view.session_of(view)):
            return None
        if session.get("promptedAt") != self.prompted_at:
            return False
        return True if self.prompted_in in (None, session.get("sessionId")) else None

    def asking(self, view: View) -> str | None:
        return self.approval

    def asked_action(self) -> Action | None:
        return self.action


def _output(response: object) -> str:
    if isinstance(response, dict) and "stdout" in response:
        return "\n".join(filter(None, (response["stdout"], response.get("stderr"))))
    return titles.detail(response or "")
