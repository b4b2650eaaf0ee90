"""Claude Code's own interface.

Hooks say how a turn begins and ends, but none runs for Esc. The file that Claude keeps about each
of its processes covers that, and is all there is for one that was typed into a terminal.
"""

import json
import os
import re
from collections.abc import Sequence

from trio_swarm.engines import claude, titles
from trio_swarm.engines.base import Invocation, Json, Setup, as_object
from trio_swarm.engines.tui.base import Sight, Tui, TuiReport, View, program_of, unstyled
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_HOOKS = (
    *("SessionStart", "UserPromptSubmit", "PermissionRequest", "Stop", "StopFailure"),
    *("PreToolUse", "PostToolUse", "PostToolUseFailure"),
)
_FAILURES = {"authentication_failed": Code.CREDENTIAL_REQUIRED, "rate_limit": Code.USAGE_LIMIT}
_NOT_INTERACTIVE = {"-p", "--print", "--version", "-v", "--help", "-h"}
_SUBCOMMANDS = {"agents", "auth", "doctor", "install", "mcp", "plugin", "setup-token", "update"}
_DIALOG = re.compile(r"(?i)esc to cancel|enter to confirm")
# Dim text is a suggestion, and the cursor is drawn in reverse over its first letter.
_SUGGESTION = re.compile(r"(\x1b\[7m.)?(\x1b\[[0-9;]*m)*\x1b\[(0;)?2m.*")


class ClaudeTui(Tui):
    name = "claude"

    has_started: bool = False
    approval: str | None = None
    tasks: list[str] = []
    prompted_at: int | None = None

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        hook = [{"hooks": [{"type": "command", "command": setup.hook}]}]
        return claude.launch(setup, (), {"hooks": dict.fromkeys(_HOOKS, hook)})

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        name, args = program_of(argv)
        is_interactive = not (_NOT_INTERACTIVE & set(args) or _SUBCOMMANDS & set(args[:1]))
        return name == "claude" and is_interactive

    @classmethod
    def resume_command(cls, conversation: str) -> list[str]:
        return ["claude", "--resume", conversation]

    def as_typed(self, prompt: str) -> str:
        """With `!` first it would run as a command, unasked."""
        return f" {prompt}" if prompt.startswith("!") else prompt

    def hear(self, signal: Json, report: TuiReport) -> None:
        said = signal.get("last_assistant_message")
        match signal["hook_event_name"]:
            case "SessionStart":
                self.has_started = True
                report.conversation(signal["session_id"])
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
            case "PostToolUse" | "PostToolUseFailure" as hook:
                output = _output(signal.get("tool_response") or signal.get("error"))
                report.tool_ended(signal["tool_use_id"], hook == "PostToolUse", output)
            case "Stop":
                report.begin_own_turn()
                report.text(str(said or ""))
                tasks = map(as_object, signal.get("background_tasks") or ())
                self.tasks = [str(task.get("description", "task")) for task in tasks]
                report.background(self.tasks)
                report.end_turn("done")
            case "StopFailure":
                code = _FAILURES.get(str(signal.get("error")), Code.ENGINE_ERROR)
                report.begin_own_turn()
                report.end_turn("failed", Reason(code, str(said or signal.get("error"))))

    def see(self, view: View, report: TuiReport) -> Sight:
        session = _session(view)
        if self.is_guest and session:
            self.has_started = True
            report.conversation(session["sessionId"])
            if session.get("promptedAt") not in (None, self.prompted_at):
                self.prompted_at = session["promptedAt"]
                report.prompted(None)
        if session.get("status") in ("idle", "shell"):  # A task that is killed runs no hook.
            has_shell = session["status"] == "shell"
            report.background((self.tasks or ["A shell command"]) if has_shell else [])
        if session.get("status") == "waiting":
            if session.get("waitingFor") != "permission prompt":
                self.approval = None
            return "blocked"
        if session.get("status") == "busy":
            return "busy"
        # The file may lag, or change in another version. Nothing is typed on its word alone.
        typed = _input(view)
        if typed is None and _DIALOG.search(view.screen):
            return "blocked"
        if not self.has_started:
            return "starting"
        if typed is None or not session:
            return (
                "busy"
                if "esc to interrupt" in view.screen
                else "idle"
                if typed == ""
                else "drafting"
            )
        return "drafting" if typed else "idle"

    def went_idle(self, view: View, report: TuiReport) -> None:
        if not self.is_guest:
            return report.end_turn("cancelled")
        latest = view.screen.rpartition("\n❯")[0].rpartition("\n❯")[2]
        if "Interrupted ·" in latest or _input(view):  # An early Esc puts the prompt back.
            return report.end_turn("cancelled")
        if found := re.search(r"(?m)^\W*(.*(?:API Error|Please run /login).*)", latest):
            return report.end_turn("failed", Reason(Code.ENGINE_ERROR, found[1]))
        return report.end_turn("done")

    def asking(self, view: View) -> str | None:
        return self.approval


def _session(view: View) -> Json:
    folder = view.env.get("CLAUDE_CONFIG_DIR") or os.path.join(view.env.get("HOME", ""), ".claude")
    try:
        session = as_object(json.loads(view.read(f"{folder}/sessions/{view.pid}.json") or "{}"))
    except ValueError:  # It is being written.
        return {}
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
