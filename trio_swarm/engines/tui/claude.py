"""Claude Code's own interface.

Hooks say how a turn begins and ends, but none runs for Esc. The file that Claude keeps about each
of its processes covers that, and is all there is for one that was typed into a terminal.
"""

import os
import re
from collections.abc import Sequence
from typing import Self

from trio_swarm.engines import claude_launch, claude_settings, titles
from trio_swarm.engines.base import Invocation, Json, Setup, as_object, as_text, parsed
from trio_swarm.engines.tui.base import Sight, Tui, TuiReport, View, program_of, unstyled
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_HOOKS = (
    *("SessionStart", "UserPromptSubmit", "PermissionRequest", "Stop", "StopFailure"),
    *("PreToolUse", "PostToolUse", "PostToolUseFailure", "SessionEnd"),
)
_FAILURES = {"authentication_failed": Code.CREDENTIAL_REQUIRED, "rate_limit": Code.USAGE_LIMIT}
_NOT_INTERACTIVE = {"-p", "--print", "--version", "-v", "--help", "-h"}
_SUBCOMMANDS = {"agents", "auth", "doctor", "install", "mcp", "plugin", "setup-token", "update"}
_PASTE = re.compile(r"\[Pasted text #\d+[^\]]*\]")
_DIALOG = re.compile(r"(?i)esc to cancel|enter to confirm")
# Dim text is a suggestion, and the cursor is drawn in reverse over its first letter.
_SUGGESTION = re.compile(r"(\x1b\[7m.)?(\x1b\[[0-9;]*m)*\x1b\[(0;)?2m.*")


class ClaudeTui(Tui):
    name = "claude"

    has_started: bool = False
    approval: str | None = None
    reply: str | None = None
    """That of a Stop. A hook of the person's may yet refuse it and send Claude back to work."""
    run: str | None = None
    """Claude's id for the prompt that it is working on. One typed meanwhile does not change it."""
    tasks: list[str] = []
    prompted_at: int | None = None
    prompted_in: str | None = None

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        hook = [{"hooks": [{"type": "command", "command": setup.hook}]}]
        return claude_launch.launch(setup, (), {"hooks": dict.fromkeys(_HOOKS, hook)})

    @classmethod
    def open(cls, setup: Setup, report: TuiReport) -> Self:
        return cls(is_guest=claude_settings.has_hooks_off(setup))

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        name, args = program_of(argv)
        is_interactive = not (_NOT_INTERACTIVE & set(args) or _SUBCOMMANDS & set(args[:1]))
        return name == "claude" and is_interactive

    @classmethod
    def resume_command(cls, conversation: str) -> list[str]:
        return ["claude", "--resume", conversation]

    def as_typed(self, prompt: str) -> str:
        """A first `!` would run it unasked, and after a last backslash Enter breaks the line."""
        return " " * prompt.startswith("!") + prompt + " " * prompt.endswith("\\")

    def keys_to_clear(self, view: View, typed: str) -> str | None:
        draft = _input(view) or ""
        is_ours = "".join(draft.split()) == "".join(typed.split()) or _PASTE.fullmatch(draft)
        return "C-c" if is_ours else None

    def hear(self, signal: Json, report: TuiReport) -> None:
        hook, said = signal["hook_event_name"], signal.get("last_assistant_message")
        if hook in ("SessionStart", "SessionEnd", "UserPromptSubmit"):
            self._finish(report)
        if not (hook.startswith("Session") or signal.get("agent_id")):
            self._follow_run(as_text(signal.get("prompt_id") or "") or None, report)
        self.reply = None
        match hook:
            case "SessionStart":
                self.has_started = True
                is_old = signal.get("source") in ("resume", "fork")
                (report.resumed if is_old else report.conversation)(signal["session_id"])
            case "UserPromptSubmit" if str(signal.get("prompt")).startswith("<task-notification>"):
                report.begin_own_turn()
            case "UserPromptSubmit":
                report.prompted(signal.get("prompt"))
            case "PermissionRequest":
                is_question = signal["tool_name"] == "AskUserQuestion"
                title = titles.title(signal["tool_name"], signal["tool_input"])
                self.approval = None if is_question else title
            case "PreToolUse":
                name, arguments = signal["tool_name"], signal["tool_input"]
                title = titles.title(name, arguments)
                report.tool_started(signal["tool_use_id"], name, title, arguments)
            case "PostToolUse" | "PostToolUseFailure":
                output = _output(signal.get("tool_response") or signal.get("error"))
                report.tool_ended(signal["tool_use_id"], hook == "PostToolUse", output)
            case "Stop":
                self._hear_stop(str(said or ""), signal.get("background_tasks") or [], report)
            case "StopFailure":
                code = _FAILURES.get(str(signal.get("error")), Code.ENGINE_ERROR)
                report.begin_own_turn()
                report.end_turn("failed", Reason(code, str(said or signal.get("error"))))
                self.run = None

    def _follow_run(self, run: str | None, report: TuiReport) -> None:
        """It may go on to the next prompt before it is ever seen idle."""
        if run and self.run not in (None, run):
            if self.reply is None:  # Only Esc ends a turn with no hook.
                report.end_turn("cancelled")
            self._finish(report)
        self.run = run

    def _hear_stop(self, reply: str, tasks: list[object], report: TuiReport) -> None:
        report.begin_own_turn()
        report.text(reply)
        self.reply = reply
        self.tasks = [str(as_object(task).get("description", "task")) for task in tasks]
        report.background(self.tasks)
        if self.tasks:  # It stays busy for as long as a subagent runs.
            self._finish(report)

    def _finish(self, report: TuiReport) -> None:
        if self.reply is not None:
            report.end_turn("done", result=self.reply)
            self.run = None
        self.reply = None

    def see(self, view: View, report: TuiReport) -> Sight:
        session = _session(view)
        self.is_guest |= not self.has_started and _has_hooks_off(view)
        if self.is_guest and session:
            self.has_started = True
            report.conversation(session["sessionId"])
            if type(at := session.get("promptedAt")) is int and at != self.prompted_at:
                self.prompted_at, self.prompted_in = at, as_text(session["sessionId"])
                report.prompted(None)
        status = session.get("status")
        if status == "busy" or (status is None and "esc to interrupt" in view.screen):
            return "busy"
        if status in ("idle", "shell"):  # A task that is killed runs no hook.
            report.background((self.tasks or ["A shell command"]) if status == "shell" else [])
        if status == "waiting" and session.get("waitingFor") == "permission prompt":
            return "blocked"
        if status == "waiting":
            self.approval = None
        self._finish(report)
        # The file may lag, or change in another version. Nothing is typed on its word alone.
        typed = _input(view)
        if status == "waiting" or (typed is None and _DIALOG.search(view.screen)):
            return "blocked"
        if typed is None or not self.has_started:
            return "starting"
        return "drafting" if typed else "idle"

    def went_idle(self, view: View, report: TuiReport) -> None:
        self.run = None
        if not self.is_guest or _input(view):  # An early Esc puts the prompt back.
            return report.end_turn("cancelled")
        last = _last_stored_message(view)
        message = as_object(last.get("message"))
        said = titles.text_of(message.get("content"))
        if last.get("isApiErrorMessage"):
            return report.end_turn("failed", Reason(Code.ENGINE_ERROR, said))
        if last.get("type") == "assistant" and message.get("stop_reason") == "end_turn":
            report.text(said)
            return report.end_turn("done")
        return report.end_turn("cancelled" if "[Request interrupted" in said else "interrupted")

    def is_latest(self, view: View, prompt: str) -> bool | None:
        if not (session := _session(view)):
            return None
        if session.get("promptedAt") != self.prompted_at:
            return False
        return True if self.prompted_in in (None, session.get("sessionId")) else None

    def asking(self, view: View) -> str | None:
        return self.approval


def _folder(view: View) -> str:
    return view.env.get("CLAUDE_CONFIG_DIR") or os.path.join(view.env.get("HOME", ""), ".claude")


def _parsed(text: str | None) -> Json:
    try:
        return as_object(parsed(text or "{}"))
    except ValueError:  # It is being written.
        return {}


def _has_hooks_off(view: View) -> bool:
    return _parsed(view.read(f"{_folder(view)}/settings.json")).get("disableAllHooks") is True


def _last_stored_message(view: View) -> Json:
    session = _session(view)
    project = re.sub(r"[^A-Za-z0-9]", "-", str(session.get("cwd")))
    stored = view.read_end(f"{_folder(view)}/projects/{project}/{session.get('sessionId')}.jsonl")
    entries = map(_parsed, reversed((stored or "").split("\n")))
    return next((entry for entry in entries if entry.get("type") in ("user", "assistant")), {})


def _session(view: View) -> Json:
    session = _parsed(view.read(f"{_folder(view)}/sessions/{view.pid}.json"))
    # A killed process leaves its file behind, for the next one with that pid.
    started = (view.read(f"/proc/{view.pid}/stat") or "").rpartition(")")[2].split()[19:20]
    return session if started in ([], [session.get("procStart")]) else {}


def _input(view: View) -> str | None:
    """What is in the input box, which lies between the last two rules. None if there is no box."""
    lines = view.styled.split("\n")
    rules = [at for at, line in enumerate(lines) if unstyled(line).startswith("─" * 10)]
    box = lines[rules[-2] + 1 : rules[-1]] if len(rules) > 1 else []
    if not box or unstyled(box[0])[:1] not in ("❯", "!"):
        return None
    return unstyled(_SUGGESTION.sub("", "\n".join(box))).removeprefix("❯").strip()


def _output(response: object) -> str:
    if isinstance(response, dict) and "stdout" in response:
        return "\n".join(filter(None, (response["stdout"], response.get("stderr"))))
    return titles.detail(response or "")
