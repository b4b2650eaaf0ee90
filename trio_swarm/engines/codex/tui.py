"""Codex's own interface.

Hooks say how a turn begins and goes on. Its end is read from the thread's stored file, since no
hook runs for a failure or a review, and a hook of the person's may refuse a Stop. The pane's title
and screen tell the rest, and are all there is for one that was typed into a terminal.
"""

import re
import zlib
from collections.abc import Sequence
from typing import Self

from msgspec import field
from msgspec.structs import astuple

from trio_swarm.engines import guards, titles
from trio_swarm.engines.base import Invocation, Json, Setup, as_object, as_text
from trio_swarm.engines.codex import errors, tui_launch, tui_rollout
from trio_swarm.engines.codex.tui_calls import ToolCalls, action_of
from trio_swarm.engines.codex.tui_screen import InputBox, input_box
from trio_swarm.engines.tui_base import Sight, Tui, TuiReport, View, begins_with, program_of
from trio_swarm.protocol.records import Action, Outcome, Reason, Usage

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
_ELSEWHERE = re.compile("Browsing transcript|Side from ")
_APPROVAL = re.compile(r"(?m)^  (Would you like to .*\?)")
_LOCK = re.compile(rf"/thread-writer-locks/({guards.UUID})\.lock$")
_MATCHED_CHARACTERS = 20


class CodexTui(Tui):
    name = "codex"

    has_started: bool = False
    wanted: str | None = None
    """The conversation that it was asked to resume."""
    titled: str | None = None
    """The part of an id that the title last showed."""
    run: str | None = None
    """Codex's id for the turn that is under way."""
    ended: str | None = None
    """Codex's id for the turn before, whose hooks may be heard after its end was read."""
    reply: str | None = None
    """The reply in a Stop hook, which a hook of the person's may yet refuse."""
    session: str | None = None
    rollout: str = ""
    is_aside: bool = False
    """Whether it shows a subagent or a side chat, which would get what is typed."""
    subagents: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The turn and the rollout of each one that is at work."""
    approval: str | None = None
    action: Action | None = None
    last_used: dict[str, str] = field(default_factory=dict)
    """The conversations that a guest had open when it was last idle, each with its latest id."""
    typed: str | None = None
    """The start of a prompt of ours, until a hook or the screen shows that it was taken."""
    transcript_digest: int = 0
    was_shown: bool = False
    """Whether the screen has confirmed the prompt before any hook did."""
    is_hook_ended: bool = False
    """Whether the run is over without a Stop. Only the screen has the words of the hook."""
    calls: ToolCalls = field(default_factory=ToolCalls)
    counted: dict[str, Usage] = field(default_factory=dict)
    """What has been reported of each run that is under way, subagents' too."""

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        return tui_launch.invoke(setup)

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
        """Pad a first `!`, which would run it unasked. Codex trims the spaces that we add."""
        if not prompt.startswith("/"):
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
            self.action = action_of(signal)
        elif subagent := signal.get("agent_id"):
            if event == "UserPromptSubmit":
                self.subagents[as_text(subagent)] = _run_of(signal)
            elif event == "SubagentStop" and subagent in self.subagents:
                self._count_subagents(report)
                del self.subagents[subagent]
        elif event == "UserPromptSubmit":
            self._hear_prompt(signal, report)
        elif signal["session_id"] == self.session:
            self._hear_progress(event, signal, report)

    def _hear_prompt(self, signal: Json, report: TuiReport) -> None:
        session, (_, rollout) = as_text(signal["session_id"]), _run_of(signal)
        if tui_rollout.source_of(report.read(rollout)) == "tui_side_chat":
            return
        self._follow_run(signal, report)
        self.has_started, self.session, self.reply = True, session, None
        report.conversation(session)
        if not self.was_shown:
            report.prompted(signal.get("prompt"))
        self.typed, self.was_shown = None, False

    def _follow_run(self, signal: Json, report: TuiReport) -> None:
        if self.run != signal["turn_id"]:
            self._follow_rollout(report, may_wait=False)
        if self.run not in (None, signal["turn_id"]):
            if self.is_hook_ended:
                self._end_by_hook(None, report)
            else:
                self._end_run(report, "interrupted" if self.reply is None else "done")
        self.run, self.rollout = _run_of(signal)

    def _hear_progress(self, event: str, signal: Json, report: TuiReport) -> None:
        match event:
            case "PreToolUse":
                self.reply = None
                self.calls.start(signal, report)
            case "PostToolUse":
                self.calls.hear_output(signal, self._stored(report), report)
            case "Stop" if signal["turn_id"] != self.ended:
                self._follow_run(signal, report)
                report.begin_own_turn()
                self.calls.follow(self._stored(report), report, is_over=True)
                self.reply = str(signal.get("last_assistant_message") or "")
                report.text(self.reply)
            case "Interrupt" if self.run in (None, signal["turn_id"]):
                self._end_run(report, "cancelled")

    def caught_up(self, report: TuiReport) -> None:
        self._follow_rollout(report, may_wait=True)

    def _follow_rollout(self, report: TuiReport, *, may_wait: bool) -> None:
        self._count_subagents(report)
        if self.run is None:
            return
        stored = self._stored(report)
        self.calls.follow(stored, report)
        self._count(self.run, stored, report)
        if ending := tui_rollout.ending_of(self.run, stored):
            self._read_ending(ending, report, may_wait=may_wait)

    def _stored(self, report: TuiReport) -> str | None:
        return report.read(self.rollout, from_end=True) if self.rollout else None

    def _count_subagents(self, report: TuiReport) -> None:
        for run, rollout in self.subagents.values():
            self._count(run, report.read(rollout, from_end=True), report)

    def _count(self, run: str, stored: str | None, report: TuiReport) -> None:
        """Report what a run has used since it was last counted."""
        found = tui_rollout.usage_of(run, stored)
        if found and found[0] != (before := self.counted.get(run, Usage())):
            self.counted[run], model = found
            pairs = zip(astuple(self.counted[run])[:3], astuple(before), strict=False)
            report.usage(Usage(*(now - (then or 0) for now, then in pairs)), model)

    def _read_ending(self, ending: Json, report: TuiReport, *, may_wait: bool) -> None:
        said = str(ending.get("last_agent_message") or "")
        lacks_stop = self.reply is None and ending.get("turn_id") == self.run
        self.is_hook_ended = False
        if ending["type"] == "turn_aborted":
            self._end_run(report, "cancelled")
        elif error := ending.get("error"):
            problem = str(as_object(error).get("message") or error)
            self._end_run(report, "failed", errors.failure_in_words(problem))
        elif lacks_stop and not said:
            self.is_hook_ended = True
        elif not (lacks_stop and may_wait):  # The signals of its calls are unread too.
            if said and said != self.reply:
                report.text(said)
                self.reply = said
            self._end_run(report, "done")

    def _end_by_hook(self, words: str | None, report: TuiReport) -> None:
        why = errors.stopped_by_hook(words, was_asked=self.run in self.counted)
        self._end_run(report, "failed", why)

    def _end_run(self, report: TuiReport, status: Outcome, why: Reason | None = None) -> None:
        if self.run:
            self.calls.follow(stored := self._stored(report), report, is_over=True)
            self._count(self.run, stored, report)
        report.end_turn(status, why, (self.reply if status == "done" else None) or None)
        self.ended = self.run
        self.run = self.reply = self.approval = self.action = None
        self.is_hook_ended = self.was_shown = False
        at_work = {run for run, _ in self.subagents.values()}
        self.counted = {run: used for run, used in self.counted.items() if run in at_work}

    def see(self, view: View, report: TuiReport) -> Sight:
        self.caught_up(report)
        box = input_box(view)
        if box is None:
            return "blocked" if self.has_started or _DIALOG.search(view.screen) else "starting"
        if _WANTS_ACTION.match(view.title) or _ELSEWHERE.search(box.footer):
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
        if self.is_aside:
            return "blocked"
        is_working = state != "Ready" if state else _SPINNER.match(view.title)
        if is_working or "to interrupt" in box.footer:
            if self.is_guest:
                self.typed = None
            return "busy"
        if self.is_guest:
            self._follow_locks(view, box, report)
        self._confirm_quick_turn(box, report)
        if self.is_hook_ended and box.hook_words is not None:
            self._end_by_hook(box.hook_words, report)
        self._show_background(box, report)
        return "idle" if box.is_empty else "drafting"

    def _follow_title(self, titled: str, view: View, report: TuiReport) -> None:
        files = view.open_files()
        for conversation in _locked(files):
            if conversation.startswith(titled):
                rollout = _rollout(conversation, files)
                self.titled, self.is_aside = titled, _is_aside(rollout, view)
                if not self.is_aside:
                    self.session = conversation
                    (report.resumed if rollout else report.conversation)(conversation)

    def _show_background(self, box: InputBox, report: TuiReport) -> None:
        if self.run is None and self.calls.unended and not box.terminals:
            self.calls.end_all(self._stored(report), report)
        at_work = self.subagents.items()
        self.subagents = {name: work for name, work in at_work if not _ending(*work, report)}
        report.background([*box.terminals, *(f"Subagent {name}" for name in self.subagents)])
        report.subagents(bool(self.subagents))

    def _follow_locks(self, view: View, box: InputBox, report: TuiReport) -> None:
        """Find a guest's conversation: of those it has open, the one last opened or used.

        The ids of conversations and of turns begin with the time, and so sort by it.
        """
        files, before, self.last_used = view.open_files(), self.last_used, {}
        for conversation in _locked(files):
            rollout = _rollout(conversation, files)
            if rollout and not _is_aside(rollout, view):
                latest_run = tui_rollout.latest_run(view.read_end(rollout))
                self.last_used[conversation] = latest_run or conversation
            elif not (rollout or box.shows_prompt):  # Beside a prompt, it would be a subagent's.
                self.last_used[conversation] = conversation
        if stirred := self.last_used.items() - before.items():
            report.conversation(max(stirred, key=lambda each: each[1])[0])

    def _confirm_quick_turn(self, box: InputBox, report: TuiReport) -> None:
        """Confirm a prompt by the screen, for a guest or one refused before our hooks ran."""
        before, self.transcript_digest = self.transcript_digest, zlib.crc32(box.above.encode())
        is_shown = self.typed and "".join(box.latest.split()).startswith(self.typed)
        is_unsignalled = self.is_guest or box.hook_words is not None
        if is_shown and is_unsignalled and self.transcript_digest != before:
            self.typed, self.was_shown = None, True
            report.prompted(None)

    def went_idle(self, view: View, report: TuiReport) -> None:
        if self.run:
            self._follow_rollout(report, may_wait=False)
            if self.run is None:
                return
        box = input_box(view)
        latest, error = (box.latest, box.error) if box else ("", None)
        hook_words = box.hook_words if box and self.reply is None else None
        if self.is_hook_ended or hook_words is not None:
            self._end_by_hook(hook_words, report)
        elif error is None:
            is_timed = self.run is None and re.search(r"(?m)^[ ▸▾] Worked for ", latest)
            self._end_run(report, "done" if is_timed or self.reply is not None else "interrupted")
        elif error.startswith("Conversation interrupted"):
            self._end_run(report, "cancelled")
        else:
            self._end_run(report, "failed", errors.failure_in_words(error))

    def is_latest(self, view: View, prompt: str) -> bool | None:
        box = input_box(view)
        return begins_with(box.latest, prompt) if box and box.shows_prompt else None

    def complaint(self, view: View) -> str | None:
        box = input_box(view)
        return box.complaint if box else None

    def asking(self, view: View) -> str | None:
        questions = _APPROVAL.findall(view.screen) if _WANTS_ACTION.match(view.title) else []
        return (self.approval or questions[-1]) if questions else None

    def asked_action(self) -> Action | None:
        return self.action


def _run_of(signal: Json) -> tuple[str, str]:
    """A signal's run, and the rollout that will say how that ended."""
    return as_text(signal["turn_id"]), as_text(signal.get("transcript_path") or "")


def _ending(run: str, rollout: str, report: TuiReport) -> Json | None:
    return tui_rollout.ending_of(run, report.read(rollout, from_end=True))


def _rollout(conversation: str, files: list[str]) -> str | None:
    """Find a conversation's rollout. A new one has none until its first prompt."""
    return next((path for path in files if path.endswith(f"-{conversation}.jsonl")), None)


def _is_aside(rollout: str | None, view: View) -> bool:
    return rollout is not None and tui_rollout.source_of(view.read(rollout)) != "user"


def _locked(files: list[str]) -> list[str]:
    """The conversations that it has open. Under its shared daemon, there are none."""
    return sorted({found[1] for path in files if (found := _LOCK.search(path))})
