"""pi's own interface.

Our extension reports each run from start to end, Esc included. The screen adds pi's own dialogs,
drafts, and prompts that it refuses. It is all there is for a pi that was typed into a terminal.
"""

import re
from collections.abc import Sequence
from typing import Literal

from trio_swarm.engines import titles
from trio_swarm.engines.base import Invocation, Json, Setup
from trio_swarm.engines.pi import extension, launch, messages, tools
from trio_swarm.engines.tui_base import Sight, Tui, TuiReport, View, program_of, unstyled
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Action, Reason

_NOT_INTERACTIVE = {"-p", "--print", "--mode", "--export", "--version", "-v", "--help", "-h"}
_SUBCOMMANDS = {"install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"}
_RULE = re.compile(r"──.*─\s*$")
_SPINNER = re.compile(r"[─ ]+[\u2801-\u28ff] ")
_DIALOG = re.compile(r"(?i)\besc(ape)?\b.*\b(cancel|back|close)\b|↑↓ navigate|Type to search")
# pi colours its own complaints, which tells them from a reply that begins with the same words.
_COMPLAINT = re.compile(r"(?:\x1b\[[0-9;]*m)* (\x1b\[[0-9;]*m)(?:Error: |Operation aborted)")
_ABORTED = re.compile(r"(?i)^Operation aborted|(operation|request) was aborted|Retry cancelled")
_NO_REPLY = "pi ended without a reply."


class PiTui(Tui):
    name = "pi"

    is_loaded: bool = False
    """Whether our extension, which asks for approvals, is loaded."""
    is_running: bool = False
    is_compacting: bool = False
    """Whether it is compacting on request, and not as part of a run."""
    has_dialog: bool = False
    approval: str | None = None
    action: Action | None = None
    # How the turn would end now. A retry or a follow-up may yet change it.
    problem: str | None = None
    aborted: bool = False
    is_deciding: bool = False
    """Whether extensions have a prompt or a command, and pi has not said what becomes of it."""
    is_for_model: bool = False
    """Whether the prompt is no extension's command, and the model has yet to answer it."""
    is_refused: bool = False
    remarks: list[str] = []
    """The latest things that extensions have told the person since the prompt."""

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        return launch.launch(setup, is_headless=False)

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        """pi soon wipes its arguments, so one with no interface may pass. It stays `starting`."""
        name, args = program_of(argv)
        return name == "pi" and not (_NOT_INTERACTIVE & set(args) or _SUBCOMMANDS & set(args[:1]))

    @classmethod
    def resume_command(cls, conversation: str) -> list[str]:
        return ["pi", "--session", conversation]

    def as_typed(self, prompt: str) -> str:
        if prompt.lstrip("\ufeff \t\n").startswith("!"):  # pi trims a byte order mark too.
            prompt = extension.SHIELD + prompt
        if not (self.is_guest or prompt.startswith("/")):
            prompt = prompt.replace("\t", extension.TAB)
        # After a backslash, Enter would only begin a new line.
        return f"{prompt} " if prompt.endswith("\\") else prompt

    def hear(self, signal: Json, report: TuiReport) -> None:
        match kind := signal["type"]:
            case "session_start":
                self._hear_session(signal, report)
            case "session_shutdown":
                self.is_loaded = self.is_running = self.is_compacting = self.has_dialog = False
            case "input":
                report.prompted(signal["text"])
            case "submitted" | "decided" | "notify" | "extension_abort":
                self._hear_of_extensions(signal, report)
            case "used":
                messages.count(signal, report)
            case "agent_start":
                self._hear_start(report)
            case "message_end":
                self._hear_reply(signal["message"], report)
            case "agent_settled":
                self._hear_settled(signal, report)
            case "abandoned":
                self.is_running = False
            case "asking":
                self.approval = titles.title(signal["tool"], signal["input"])
                self.action = tools.action_of(signal)
            case "answered":
                self.approval = self.action = None
            case "ui_prompt_start" | "ui_prompt_end":
                self.has_dialog = kind == "ui_prompt_start"
            case "session_before_compact" | "session_compact" | "session_compact_failed":
                self._hear_compaction(signal, report)
            case _:
                messages.pass_on(signal, report)

    def _hear_start(self, report: TuiReport) -> None:
        if self.is_running and self.problem not in (None, _NO_REPLY):
            report.notice(f"The model request failed ({self.problem}). pi tries again.")
        self.is_running, self.problem, self.aborted = True, _NO_REPLY, False
        report.begin_own_turn()

    def _hear_settled(self, signal: Json, report: TuiReport) -> None:
        self.is_running = False
        if self.is_refused:
            report.end_turn("failed", messages.refusal(self.remarks))
        else:
            _end_turn(report, self.aborted or bool(signal.get("aborted")), self.problem)
        self.is_refused = self.is_for_model = False

    def _hear_of_extensions(self, signal: Json, report: TuiReport) -> None:
        match signal["type"]:
            case "submitted":
                self.is_deciding = True
                if not self.is_running:
                    self.is_for_model, self.is_refused = not signal["command"], False
                    self.remarks, self.problem = [], None
                if signal["command"]:
                    report.prompted(signal["command"])
            case "notify":
                report.notice(signal["message"])
                self.remarks = messages.with_remark(self.remarks, signal["message"])
                if self.is_deciding and not self.is_running and signal.get("kind") == "error":
                    self.problem = self.remarks[-1]
            case "extension_abort":
                self.is_refused = self.is_for_model
            case "decided":
                self.is_deciding = False
                if not signal["isOver"]:
                    return
                if self.is_for_model:
                    report.end_turn("failed", messages.refusal(self.remarks))
                elif problem := signal.get("problem") or self.problem:
                    report.end_turn("failed", Reason(Code.ENGINE_ERROR, problem))
                else:  # An empty result says that it added nothing to the history.
                    report.end_turn("done", result="")

    def _hear_session(self, signal: Json, report: TuiReport) -> None:
        if complaint := messages.too_old(str(signal.get("version") or "")):
            return report.refuse(Code.ENGINE_DID_NOT_START, complaint)
        self.is_loaded = True
        tell = report.resumed if signal.get("isResumed") else report.conversation
        return tell(signal["session"])

    def _hear_reply(self, message: Json, report: TuiReport) -> None:
        stop = message.get("stopReason")
        self.problem, self.aborted = messages.problem_of(message), stop == "aborted"
        self.is_for_model &= stop in ("aborted", "error")
        messages.count(message, report)
        if stop == "error":  # Its text is left out, or a retry's result would begin with it.
            return
        if thinking := messages.joined(message["content"], "thinking"):
            report.thought(thinking)
        if text := messages.joined(message["content"], "text"):
            report.text(text)

    def _hear_compaction(self, signal: Json, report: TuiReport) -> None:
        if signal["type"] == "session_compact":
            report.notice("The conversation was compacted.")
        if signal.get("reason") != "manual" or self.is_running:
            return
        report.prompted(None)
        self.is_compacting = signal["type"] == "session_before_compact"
        if signal["type"] == "session_compact":
            report.end_turn("done")
        elif not self.is_compacting:
            problem = str(signal.get("errorMessage") or "The compaction failed.")
            _end_turn(report, bool(signal.get("aborted")), problem)

    def see(self, view: View, report: TuiReport) -> Sight:
        editor = _editor(view)
        # It draws its editor before it takes prompts, and sets the title after.
        has_started = view.title.startswith("π") if self.is_guest else self.is_loaded
        if self.has_dialog or self.approval:
            return "blocked"
        if editor is None:
            if _DIALOG.search(_foot(view)):
                return "blocked"
            return "busy" if self.is_running else "blocked" if self.is_loaded else "starting"
        if self.is_guest:
            if editor == "busy" and not self.is_running:
                report.prompted(None)
            self.is_running = editor == "busy"
        if self.is_running or self.is_compacting or self.is_deciding:
            return "busy"
        return editor if has_started else "starting"

    def went_idle(self, view: View, report: TuiReport) -> None:
        """End the turn by the screen. With our extension, its prompt never became a run."""
        if complaint := _last_complaint(view):
            _end_turn(report, bool(_ABORTED.search(complaint)), complaint.removeprefix("Error: "))
        elif self.is_guest and "Jump to latest" not in view.screen:
            report.end_turn("done")
        else:
            report.end_turn("interrupted")

    def asking(self, view: View) -> str | None:
        return self.approval

    def asked_action(self) -> Action | None:
        return self.action


def _end_turn(report: TuiReport, aborted: bool, problem: str | None) -> None:
    if aborted:
        report.end_turn("cancelled")
    elif problem is not None:
        report.end_turn("failed", messages.failure(problem))
    else:
        report.end_turn("done")


def _box(view: View) -> tuple[int, int] | None:
    """The rows of the rules above and below the cursor."""
    lines, row = view.screen.split("\n"), view.cursor[1]
    rules = [at for at, line in enumerate(lines) if _RULE.match(line)]
    above, below = [at for at in rules if at < row], [at for at in rules if at > row]
    return (above[-1], below[0]) if above and below else None


def _editor(view: View) -> Literal["idle", "drafting", "busy"] | None:
    """The editor's state, or None if a dialog, which also lies between rules, is there."""
    if (box := _box(view)) is None:
        return None
    top, *rows = view.screen.split("\n")[box[0] : box[1]]
    if _SPINNER.match(top):
        return "busy"
    if len(rows) == 1:
        return "drafting" if rows[0].strip() or "↑" in top else "idle"
    is_dialog = not rows[0].strip() or _DIALOG.search("\n".join(rows))
    return None if is_dialog else "drafting"


def _foot(view: View) -> str:
    """The screen from the last rule but one, since a reply above may quote a dialog's words."""
    lines = view.screen.split("\n")
    rules = [at for at, line in enumerate(lines) if _RULE.match(line)]
    return "\n".join(lines[rules[-2] if len(rules) > 1 else 0 :])


def _last_complaint(view: View) -> str | None:
    """The error or abort with which the transcript ends, if it does."""
    top, _ = _box(view) or (0, 0)
    lines = [line for line in view.styled.split("\n")[:top] if unstyled(line).strip(" │┃")]
    for at in reversed(range(len(lines))):
        if found := _COMPLAINT.match(lines[at]):
            own = [line for line in lines[at:] if found[1] in line]
            rest = unstyled(" ".join(line for line in lines[at:] if found[1] not in line))
            is_last = not rest or " ".join(rest.split()).endswith("report to the developers.")
            return " ".join(unstyled(" ".join(own)).split()) if is_last else None
    return None
