"""Gemini CLI's own interface.

It cannot be given hooks for one launch: it skips a system settings file that root does not own,
and its other settings files are the person's. So `tui.mjs` in its process passes on, as signals,
what it adds to its transcript, what it sets the title to, and how its replies end. One that was
typed into a terminal has only its title and screen.
"""

import dataclasses
import re
import zlib
from collections.abc import Sequence
from typing import Self

from msgspec import field

from trio_swarm.engines import model_errors, titles
from trio_swarm.engines.base import Invocation, Json, Setup, as_object, as_text, unsupported
from trio_swarm.engines.gemini import headless, tools, watch
from trio_swarm.engines.tui_base import Sight, Tui, TuiReport, View, begins_with, program_of
from trio_swarm.protocol.records import Action, Outcome

# With this status it asks to be started again, as it does once a folder has been trusted. Its own
# launcher would drop the choice of account on the way.
_RESTARTER = 'while :; do "$@"; status=$?; [ $status = 199 ] || exit $status; done'
_READY, _WORKING, _WAITING = "◇", ("✦", "⏲"), "✋"
_NOT_INTERACTIVE = {
    *("-p", "--prompt", "--acp", "--experimental-acp", "-v", "--version", "-h", "--help"),
    *("-l", "--list-extensions", "--list-models", "--list-sessions", "--delete-session"),
}
_SUBCOMMANDS = {"mcp", "extensions", "extension", "skills", "skill", "hooks", "hook", "gemma"}
_NOT_PROMPTS = ("<session_context>", "I ran the following shell command:")
_CANCELLED = re.compile(r"Request cancelled|User cancelled the request")
_CUT_SHORT = re.compile(
    r"Response (truncated|stopped)|potential loop|Agent execution (stopped|blocked)"
    r"|maximum number of turns"
)
_CUT_REPLY = re.compile(r"Response (truncated|stopped)")
_HOOK_STOP = re.compile(r"Agent execution (?:stopped|blocked): (.*)")
_HOOK_END = "Agent execution stopped"
_EMPTY_INPUT = re.compile(r" [>*]   Type your message or @path")
_INPUT = re.compile(r" ([>*!]|\(r:\))( |$)")
_ABOVE_INPUT = re.compile(r"▄▄|──| *$")  # Without true colour, its padding is a blank line.
_NOT_BELOW_INPUT = re.compile(
    r" ?([╭│╰✦✕]|Navigate: ↑/↓|Chat Sessions|Press q to |Loading sessions)"
)
_ECHO = re.compile(r"(?m)^ > ")
_SPINNER = re.compile(r"(?m)^ ?[⠀-⣿] .*\(esc to cancel, ")
_CHOICE = re.compile(r"(?m)^ ?│ +● +\d+\. ")


class GeminiTui(Tui):
    name = "gemini"

    warm_up = 1.0

    has_started: bool = False
    is_resuming: bool = False
    """Whether it is resuming. It then shows its input early, and drops what is typed there."""
    is_working: bool = False
    """Whether it is working, going by the last title that was signalled."""
    in_turn: bool = False
    outcome: Outcome | None = None
    """How the turn would have ended, if nothing more came."""
    error: str | None = None
    message: str | None = None
    """The id of the model's latest message, which comes again as each of its calls moves on."""
    calls: dict[str, str | None] = field(default_factory=dict)
    """That message's calls by id, with the titles of those that have not ended."""
    actions: dict[str, Action | None] = field(default_factory=dict)
    """What each call that has not ended would do."""
    cwd: str | None = None
    drafted_after: int | None = None
    """Of a guest: a checksum of the last exchange on the screen, while there is a draft."""
    replies: watch.Replies = field(default_factory=watch.Replies)

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        if setup.permissions == "edits":
            cure = "Its auto_edit mode allows web requests too. Use ask, or run it headless."
            raise unsupported(cls.name, "`edits` permissions in a terminal", cure)
        flags = [f"--resume={setup.conversation}"] if setup.conversation else []
        invocation = headless.launch(setup, flags, "gemini/tui.mjs")
        argv = ["/bin/sh", "-c", _RESTARTER, cls.name, *invocation.argv]
        return dataclasses.replace(invocation, argv=argv)

    @classmethod
    def open(cls, setup: Setup, report: TuiReport) -> Self:
        return cls(is_resuming=setup.conversation is not None, cwd=setup.cwd)

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        name, args = program_of(argv)
        flags = {arg.partition("=")[0] for arg in args}
        is_interactive = not (_NOT_INTERACTIVE & flags or _SUBCOMMANDS & set(args[:1]))
        return name in ("gemini", "gemini.js") and is_interactive

    @classmethod
    def resume_command(cls, conversation: str) -> list[str]:
        return ["gemini", "--resume", conversation]

    def as_typed(self, prompt: str) -> str:
        """Pad a first `!`, which would switch it to running commands."""
        return f" {prompt}" if prompt.startswith("!") else prompt

    def awaits_enter(self, view: View, prompt: str) -> bool:
        """Always, since it takes an Enter after a paste for a new line, and the draft is ours."""
        return True

    def hear(self, signal: Json, report: TuiReport) -> None:
        match signal:
            case {"conversation": conversation}:
                self.has_started |= bool(signal.get("isResumed")) or not self.is_resuming
                (report.resumed if signal.get("isResumed") else report.conversation)(conversation)
            case {"watched": _}:
                if "prompt" in signal and not self.in_turn:  # It does not store a refused one.
                    self._hear_user(as_text(signal["prompt"]), report)
                self.replies.hear(signal, report)
            case {"title": title}:
                self.is_working = title.startswith((*_WORKING, _WAITING))
                if title.startswith(_READY) and (self.outcome or self.replies.trouble):
                    self._end_turn(report)
            case {"type": "user"}:
                self._hear_user(_text(signal.get("displayContent") or signal["content"]), report)
            case {"type": "gemini"} if self.in_turn:
                self._hear_model(signal, report)
            case {"type": "error" | "warning" | "info" as kind} if self.in_turn:
                said = _text(signal["content"])
                if _CANCELLED.match(said):
                    self.outcome, self.error = "cancelled", None
                elif self.outcome == "done" and self.replies.is_whole and _HOOK_END in said:
                    pass  # An AfterAgent hook. After a tool call there is no outcome yet.
                elif self.outcome != "cancelled" and (kind == "error" or _CUT_SHORT.search(said)):
                    self.outcome, self.error = "failed", said

    def _hear_user(self, text: str, report: TuiReport) -> None:
        if not text or text.startswith(_NOT_PROMPTS):
            return
        if self.in_turn and self.is_working:  # Gemini or a hook has sent the model back to work.
            self.outcome = self.error = None
            return
        if self.in_turn:
            self._end_turn(report)
        self.in_turn = True
        report.prompted(text)

    def _hear_model(self, message: Json, report: TuiReport) -> None:
        calls = message.get("toolCalls") or ()
        if message["id"] != self.message:
            self.message, self.calls, self.actions = as_text(message["id"]), {}, {}
            if said := _text(message["content"]):
                report.text(said)
            if self.outcome != "cancelled":
                self.outcome, self.error = "done", None
        if calls and self.outcome == "done":
            self.outcome = None
        for call in calls:
            if as_text(call["id"]) not in self.calls:
                title = self.calls[call["id"]] = titles.title(call["name"], call["args"])
                diff = tools.diff_of(call["name"], call["args"])
                report.tool_started(call["id"], call["name"], title, call["args"], diff)
                self.actions[call["id"]] = tools.action_of(call["name"], call["args"], self.cwd)
            if self.calls[call["id"]] and call["status"] in ("success", "error", "cancelled"):
                self.calls[call["id"]] = None
                self.actions.pop(call["id"], None)
                report.tool_ended(call["id"], call["status"] == "success", _output(call))

    def _end_turn(self, report: TuiReport) -> None:
        reason = self.replies.take_trouble()
        if self.error and not reason:
            reason = model_errors.reason_for(self.error, headless.HOW_TO_LOG_IN)
        if reason and self.outcome != "cancelled":
            report.end_turn("failed", reason)
        else:
            report.end_turn(self.outcome or "interrupted")
        self.in_turn, self.outcome, self.error = False, None, None
        self.calls, self.actions = {}, {}

    def see(self, view: View, report: TuiReport) -> Sight:
        sight = self._sight(view)
        if self.is_guest:
            self._follow_draft(view, sight, report)
        return sight

    def _sight(self, view: View) -> Sight:
        """Read both title and screen. The title says `Ready` at most dialogs, and may be off."""
        has_draft = _has_draft(view)
        if view.title.startswith(_WAITING) or (has_draft is None and _CHOICE.search(view.screen)):
            return "blocked"
        if view.title.startswith(_WORKING) or _SPINNER.search(_near_input(view)):
            return "busy"
        if has_draft is None:
            return "blocked" if self.has_started or "╰─" in view.screen else "starting"
        self.has_started |= self.is_guest
        return "starting" if not self.has_started else "drafting" if has_draft else "idle"

    def _follow_draft(self, view: View, sight: Sight, report: TuiReport) -> None:
        """Notice a turn that was over between two looks, by the exchange that it left."""
        exchange = _last_exchange(view)
        checksum = zlib.crc32(exchange.encode())
        is_new = self.drafted_after not in (None, checksum)
        if sight == "idle" and is_new and re.match(r" > [^/]", exchange):
            report.prompted(None)
        self.drafted_after = checksum if sight == "drafting" else None

    def went_idle(self, view: View, report: TuiReport) -> None:
        if self.is_guest:
            exchange = _last_exchange(view)
            self.outcome, self.error = _shown_outcome(exchange)
            refusal = _HOOK_STOP.match(self.error or "")
            if refusal and not re.search(r"(?m)^[✦╰]", exchange):
                self.replies.trouble = watch.refusal(refusal[1])
        self._end_turn(report)

    def is_latest(self, view: View, prompt: str) -> bool | None:
        exchange = _last_exchange(view)
        if _input_row(view) is None or not re.match(r" > [^/]", exchange):
            return None
        return begins_with(exchange.removeprefix(" > "), prompt)

    def complaint(self, view: View) -> str | None:
        marked = re.findall(r"(?m)^[✦✕].*", _last_exchange(view))
        return marked[-1] if marked and marked[-1].startswith("✕") else None

    def asking(self, view: View) -> str | None:
        waiting = [title for title in self.calls.values() if title]
        if "Allow once" not in view.screen:
            return None
        return waiting[0] if len(waiting) == 1 else "A tool call"

    def asked_action(self) -> Action | None:
        return next(iter(self.actions.values())) if len(self.actions) == 1 else None


def _text(content: object) -> str:
    parts = content if isinstance(content, list) else [content]
    return "".join(p if isinstance(p, str) else as_object(p).get("text", "") for p in parts)


def _output(call: Json) -> str:
    parts = map(as_object, call.get("result") or ())
    responses = (as_object(part.get("functionResponse")).get("response") for part in parts)
    return "\n".join(str(r.get("output", r.get("error", ""))) for r in map(as_object, responses))


def _input_row(view: View) -> int | None:
    """Where the input begins. Sent prompts look the same, but a reply or a dialog follows them.

    The cursor is no guide: it is put in the input only while the terminal has the focus.
    """
    lines = view.screen.split("\n")
    for at in range(len(lines) - 1, 0, -1):
        if _INPUT.match(lines[at]) and _ABOVE_INPUT.match(lines[at - 1]):
            return at
        if _NOT_BELOW_INPUT.match(lines[at]):
            break
    return None


def _has_draft(view: View) -> bool | None:
    """Whether the input holds text. None if the input is not on the screen."""
    row = _input_row(view)
    return None if row is None else not _EMPTY_INPUT.match(view.screen.split("\n")[row])


def _near_input(view: View) -> str:
    row = _input_row(view) or 0
    return "\n".join(view.screen.split("\n")[max(row - 6, 0) : row])


def _last_exchange(view: View) -> str:
    """From the last prompt, or from the top if that has scrolled away, to the status lines."""
    above = "\n".join(view.screen.split("\n")[: _input_row(view)])
    above = above.rpartition("\n" + "─" * 10)[0] or above
    start = max((echo.start() for echo in _ECHO.finditer(above)), default=0)
    return above[start:].replace("? for shortcuts", "").rstrip()


def _shown_outcome(exchange: str) -> tuple[Outcome | None, str | None]:
    blocks = re.findall(r"(?m)^([✦✕ℹ⚠╰])(.*(?:\n  .*)*)", exchange)  # noqa: RUF001
    match blocks:
        case [*_, (mark, said), ("✦", _)] if mark != "✦" and _CUT_REPLY.search(said):
            blocks.pop()  # It says so above the reply.
    for mark, said in reversed(blocks):
        said = " ".join(said.split())
        if mark in "✦╰":  # A reply, or a tool call that none followed.
            return "done" if mark == "✦" else None, None
        if _CANCELLED.match(said):
            return "cancelled", None
        if mark == "✕" or _CUT_SHORT.search(said):
            return "failed", said
    is_long_reply = exchange.lstrip("\n").startswith("  ")
    return "done" if is_long_reply else None, None
