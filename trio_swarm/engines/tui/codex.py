"""Codex's own interface.

Hooks say how a turn begins and ends, but none runs before the first prompt or for a failure. The
pane's title and screen cover those, and are all there is for one that was typed into a terminal.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from trio_swarm.engines import titles
from trio_swarm.engines.base import Invocation, Json, Setup
from trio_swarm.engines.tui import codex_launch
from trio_swarm.engines.tui.base import Sight, Tui, TuiReport, View, program_of, unstyled
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_NOT_INTERACTIVE = {"--version", "-V", "--help", "-h"}
_SUBCOMMANDS = {
    *("app-server", "archive", "completion", "debug", "delete", "doctor", "e", "exec"),
    *("exec-server", "features", "help", "login", "logout", "mcp", "migrate-nfs-db"),
    *("migrate-rollouts", "plugin", "queue", "remote-control", "review", "sandbox"),
    *("unarchive", "update"),
}
_FLAGS_WITH_VALUES = {
    *("-a", "--ask-for-approval", "-c", "--config", "-C", "--cd", "-m", "--model", "-p"),
    *("--profile", "-s", "--sandbox", "--enable", "--disable", "--add-dir"),
}

# The title that we ask for, which cuts the conversation's id short.
_TITLE = re.compile(r"(\w+) \| ([0-9a-f]{8}-[0-9a-f-]{20,})(?:\.\.\.)?$")
_SPINNER = re.compile("[\u2800-\u28ff]")
_WANTS_ACTION = re.compile(r"\[ . \] Action Required")
_DIALOG = re.compile(r"(?im)^\W*1\. |press enter|to retry")
_APPROVAL = re.compile(r"(?m)^  (Would you like to .*\?)")
_PLACEHOLDER = re.compile(r"\x1b\[(0;)?2m.*")
_LOCK = re.compile(rf"/thread-writer-locks/({codex_launch.ID})\.lock$")
_PROMPT_MARKS = ("\u203a", "»")
_MOST_FOOTER_LINES = 4
_MATCHED_CHARACTERS = 20
_FAILURES = {
    Code.CREDENTIAL_REQUIRED: re.compile(r"(?i)status:? 401|sign in again"),
    Code.USAGE_LIMIT: re.compile(r"(?i)status:? 429|usage limit|quota exceeded"),
}


class CodexTui(Tui):
    name = "codex"

    has_started: bool = False
    wanted: str | None = None
    """The conversation that it was asked to resume."""
    titled: str | None = None
    """The part of an id that the title last showed."""
    run: str | None = None
    """Codex's id for the turn that is under way."""
    session: str | None = None
    approval: str | None = None
    locked: list[str] = []
    """The conversations that a guest had open when it was last idle."""
    has_worked: bool = False
    typed: str | None = None
    """The start of a prompt for a guest, until the screen shows that it was taken."""
    transcript_digest: int = 0

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        return codex_launch.invoke(setup)

    @classmethod
    def open(cls, setup: Setup, report: TuiReport) -> Self:
        return cls(wanted=setup.conversation)

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        name, args = program_of(argv)
        words = [
            word
            for before, word in zip(["", *args], args, strict=False)
            if not word.startswith("-") and before not in _FLAGS_WITH_VALUES
        ]
        is_interactive = not (_NOT_INTERACTIVE & set(args) or _SUBCOMMANDS & set(words[:1]))
        return name in ("codex", "codex.js") and is_interactive

    @classmethod
    def resume_command(cls, conversation: str) -> list[str]:
        return ["codex", "resume", conversation]

    def as_typed(self, prompt: str) -> str:
        """With `!` first it would run as a command, unasked. Codex trims both spaces."""
        if self.is_guest and not prompt.startswith("/"):
            self.typed = "".join(prompt.split())[:_MATCHED_CHARACTERS]
        if re.search(r"(^|\s)[$@]\S*\Z", prompt):  # It opens a menu, which would take the Enter.
            prompt += " "
        return f" {prompt}" if prompt.startswith("!") else prompt

    def hear(self, signal: Json, report: TuiReport) -> None:
        event = signal["hook_event_name"]
        if event == "PermissionRequest":
            tool = signal["tool_name"]
            is_edit = tool == "apply_patch"  # The first line of a patch says nothing.
            self.approval = None if is_edit else titles.title(tool, signal["tool_input"])
        elif signal.get("agent_id"):
            return  # A subagent's turns are not the agent's.
        elif event == "UserPromptSubmit":
            self._hear_prompt(signal, report)
        elif signal["session_id"] == self.session:
            self._hear_progress(event, signal, report)

    def _hear_prompt(self, signal: Json, report: TuiReport) -> None:
        if self.run not in (None, signal["turn_id"]):  # It failed while nobody was looking.
            report.end_turn("interrupted")
        self.has_started, self.run, self.session = True, signal["turn_id"], signal["session_id"]
        report.conversation(signal["session_id"])
        report.prompted(signal.get("prompt"))

    def _hear_progress(self, event: str, signal: Json, report: TuiReport) -> None:
        match event:
            case "PreToolUse":
                name, arguments = signal["tool_name"], signal["tool_input"]
                title = titles.title(name, arguments)
                report.tool_started(signal["tool_use_id"], name, title, arguments)
            case "PostToolUse":  # It gives no exit status.
                output = titles.detail(signal.get("tool_response") or "")
                report.tool_ended(signal["tool_use_id"], True, output)
            case "Stop":
                report.begin_own_turn()
                report.text(str(signal.get("last_assistant_message") or ""))
                report.end_turn("done")
                self.run = self.approval = None
            case "Interrupt" if self.run in (None, signal["turn_id"]):
                report.end_turn("cancelled")
                self.run = self.approval = None

    def see(self, view: View, report: TuiReport) -> Sight:
        box = _input_box(view)
        if box is None:
            return "blocked" if self.has_started or _DIALOG.search(view.screen) else "starting"
        if _WANTS_ACTION.match(view.title) or "Browsing transcript" in box.footer:
            return "blocked"
        found = None if self.is_guest else _TITLE.search(view.title)
        state, titled = found.groups() if found else (None, None)
        # An input box is drawn before any dialog, and the title may be an earlier process's.
        is_loaded = box.footer not in ("", "? for shortcuts")
        is_in_place = titled is not None and (self.wanted or titled).startswith(titled)
        self.has_started |= is_loaded and (is_in_place or self.is_guest)
        if not self.has_started or (state == "Starting" and self.run is None):
            return "starting"
        if titled and titled != self.titled:
            self._follow_title(titled, view, report)
        is_working = state != "Ready" if state else _SPINNER.match(view.title)
        if is_working or "to interrupt" in box.footer:
            self.has_worked, self.typed = self.is_guest, None
            return "busy"
        if self.is_guest:
            self._follow_locks(view, report)
            self._confirm_quick_turn(box, report)
        return "idle" if box.is_empty else "drafting"

    def _follow_title(self, titled: str, view: View, report: TuiReport) -> None:
        for conversation in _locked(view):
            if conversation.startswith(titled):
                self.titled, self.session = titled, conversation
                report.conversation(conversation)

    def _follow_locks(self, view: View, report: TuiReport) -> None:
        """Earlier conversations stay open, and those opened during a turn may be subagents'."""
        locked = _locked(view)
        opened = [conversation for conversation in locked if conversation not in self.locked]
        if len(opened) == 1 and (not self.has_worked or opened == locked):
            report.conversation(opened[0])
        self.locked, self.has_worked = locked, False

    def _confirm_quick_turn(self, box: "_InputBox", report: TuiReport) -> None:
        """One that fails at once may never be seen busy."""
        before, self.transcript_digest = self.transcript_digest, zlib.crc32(box.above.encode())
        is_shown = self.typed and "".join(box.latest.split()).startswith(self.typed)
        if is_shown and self.transcript_digest != before:
            self.typed = None
            report.prompted(None)

    def went_idle(self, view: View, report: TuiReport) -> None:
        box = _input_box(view)
        latest = box.latest if box else ""
        errors = re.findall(r"(?m)^■ (.*(?:\n.*\S.*)*)", latest)
        error = " ".join(errors[-1].split()) if errors else None
        is_owed_a_hook, self.run, self.approval = self.run is not None, None, None
        if error is None:
            has_finished = not is_owed_a_hook and re.search(r"(?m)^[ ▸▾] Worked for ", latest)
            report.end_turn("done" if has_finished else "interrupted")
        elif error.startswith("Conversation interrupted"):
            report.end_turn("cancelled")
        else:
            codes = (code for code, pattern in _FAILURES.items() if pattern.search(error))
            report.end_turn("failed", Reason(next(codes, Code.ENGINE_ERROR), error))

    def asking(self, view: View) -> str | None:
        questions = _APPROVAL.findall(view.screen) if _WANTS_ACTION.match(view.title) else []
        return (self.approval or questions[-1]) if questions else None


@dataclass(frozen=True)
class _InputBox:
    above: str
    is_empty: bool
    """And has the cursor, so that what is typed would go there."""
    footer: str

    @property
    def latest(self) -> str:
        """The last prompt above it, and all that came of that."""
        return re.split(f"(?m)^[{''.join(_PROMPT_MARKS)}] ", self.above)[-1]


def _input_box(view: View) -> _InputBox | None:
    """It lies between the last two rules. Dialogs take its place."""
    lines = view.screen.split("\n")
    rules = [at for at, line in enumerate(lines) if line.startswith("─" * 10)]
    if len(rules) < 2:
        return None
    first, end = rules[-2] + 1, rules[-1]
    footer = [line.strip() for line in lines[end + 1 :] if line.strip()]
    if not lines[first].startswith((*_PROMPT_MARKS, "!")) or len(footer) > _MOST_FOOTER_LINES:
        return None
    typed = unstyled(_PLACEHOLDER.sub("", "\n".join(view.styled.split("\n")[first:end]))).strip()
    is_empty = typed in _PROMPT_MARKS and view.cursor == (2, first)
    return _InputBox("\n".join(lines[: first - 1]), is_empty, "\n".join(footer))


def _locked(view: View) -> list[str]:
    """The conversations that it has open. Under its shared daemon, there are none."""
    return sorted({found[1] for path in view.open_files() if (found := _LOCK.search(path))})
