"""What each look at a pane means for its agent, and what to type. Pure: time is an argument.

A launch is `starting` until the engine takes prompts and, if it is being restored, has stayed up
for `settle`. Only then is the pane typed into, and only at a look that shows it idle.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass

from trio_swarm import config
from trio_swarm.agents.core import requests, scheduling, states, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.recorder import MISREADINGS
from trio_swarm.agents.core.recording import Reader
from trio_swarm.agents.running.pane import hooks
from trio_swarm.engines.tui_base import Sight, Tui, TuiReport, View
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, RequestKind

# A view can lag behind a signal, or run ahead of one. It counts once it has held for this long.
STEADY_SECONDS = 2.0
CONFIRM_SECONDS = 20.0
DIALOG_SECONDS = 15.0
CANCEL_SECONDS = 10.0
PASTE_SECONDS = 0.3
# A screen that is half drawn lacks its input, as one with a dialog does.
REDRAW_SECONDS = 1.0
# Background work may end with no signal and no change to the screen. With the time for which
# that must hold, it is noticed within 10 s.
BACKGROUND_SECONDS = 10.0 - STEADY_SECONDS
_SHOWN_LINES = 20
_LONGEST_LINE = 4000
_REJECTION = re.compile(
    r"(?i)\b(unknown|unrecogni[sz]ed) (slash )?(command|skill)|^\W*(error\b|/\S+ isn't available)"
)
# They would be keys and not text: an escape could end the paste early.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNWATCHED = Reason(
    Code.INTERRUPTED,
    "No daemon ran for part of this turn, so how it ends cannot be told. Look in its terminal.",
)


@dataclass(frozen=True)
class Type:
    text: str
    ends_turn: bool
    submit_keys: str


@dataclass(frozen=True)
class Press:
    keys: str


class ScreenRules:
    def __init__(self, restore: config.Restore, now: float, read: Reader) -> None:
        self.deadline = math.inf
        """When to look again, though nothing has happened."""
        self._restore, self._read = restore, read
        self._now = self._began = self._steady_since = self._typed_at = now
        self._appeared_at = self._cancelled_at = self._no_background_since = math.inf
        self._entered_at, self._no_input_since = -math.inf, math.inf
        self._sight: Sight | None = None
        self._typed = self._screen_before = ""
        self._may_be_left_over = False
        """Whether a prompt that we cancelled, or that was never taken, may be in the input."""
        self._has_caught_up = False
        self._was_drafting = False
        """Whether a person's text was in the input, and no turn has begun since."""

    def heard(self, now: float) -> None:
        self._steady_since = now

    def look(
        self, change: Change, view: View, now: float, wait: Reason | None, *, may_type: bool
    ) -> Type | Press | None:
        """`wait` is the gates' answer, and `may_type` says whether the view can be relied on."""
        self._now, self.deadline = now, math.inf
        with hooks.resumed(change, self._read) as (tui, report):
            try:
                sight = self._see(change, tui, view, report)
            except MISREADINGS as error:
                report.unknown(f"screen ({error!r})")
                sight = "blocked"  # The one sight that leads to nothing being typed or concluded.
            if sight != self._sight:
                self._sight, self._steady_since = sight, now
            if sight != "starting" or view.screen.strip():
                self._appeared_at = min(self._appeared_at, now)
            if not change.launch.ready:
                self._watch(change, tui, sight)
            self._show_need(change, tui, view, sight)
            if change.ledger.running:
                if press := self._follow_turn(change, tui, report, view, sight):
                    return press
            elif sight == "busy" and change.launch.ready and self._is_steady():
                is_explained = tui.is_busy_in_background and change.ledger.background
                if not is_explained:
                    report.begin_own_turn()
            self._follow_background(change, tui, report, view)
            if self._may_be_left_over and sight == "drafting" and not change.ledger.running:
                self._may_be_left_over = False
                if keys := tui.keys_to_clear(view, self._typed):
                    return Press(keys)
            if self._is_free(change, sight) and may_type:
                return self._take_next_step(change, tui, view, wait)
        return None

    def _see(self, change: Change, tui: Tui, view: View, report: TuiReport) -> Sight:
        """A guest shows only its latest turn, which after a time unwatched may not be ours."""
        running = change.ledger.running
        is_in_doubt = tui.is_guest and not self._has_caught_up
        if not (is_in_doubt and running and (prompt := change.prompt_of(running.number))):
            self._has_caught_up = True
            return tui.see(view, report)
        is_latest = tui.is_latest(view, prompt)
        sight = tui.see(view, report)
        if is_latest is None and sight in ("starting", "blocked"):
            return sight  # A dialog may be hiding it.
        self._has_caught_up = True
        if not is_latest:
            if sight == "busy":  # A cancel has not taken effect, so it must not be the outcome.
                change.revise_launch(cancelling=False)
            turns.end_running(change, "interrupted", _UNWATCHED)
        if is_latest is False:
            report.prompted(None)
        return sight

    def _has_passed(self, since: float, seconds: float) -> bool:
        if self._now < since + seconds:
            self.deadline = min(self.deadline, since + seconds)
        return self._now >= since + seconds

    def _is_steady(self) -> bool:
        return self._has_passed(self._steady_since, STEADY_SECONDS)

    def _is_free(self, change: Change, sight: Sight) -> bool:
        """An engine may empty its input before it signals that a person has submitted it."""
        if change.ledger.running:
            self._was_drafting = False
        elif sight == "drafting":
            self._was_drafting = True
        return sight == "idle" and (not self._was_drafting or self._is_steady())

    def _watch(self, change: Change, tui: Tui, sight: Sight) -> None:
        if self._appeared_at == math.inf:
            if self._has_passed(self._began, self._restore.budget):
                blank = f"The engine showed nothing within {self._restore.budget:g} s."
                change.revise_launch(ending="refused", failure=Reason(Code.START_TIMEOUT, blank))
            return
        settle = self._restore.settle if change.seat.is_watched else 0
        if sight in ("starting", "blocked") or not self._has_passed(self._appeared_at, settle):
            return
        if self._has_passed(self._steady_since, tui.warm_up):
            change.revise_launch(ready=True)
            change.revise_seat(is_watched=False, is_last_try=False)
            states.on(change, states.Ready())

    def _show_need(self, change: Change, tui: Tui, view: View, sight: Sight) -> None:
        ledger, title = change.ledger, None
        approval = tui.asking(view) if sight == "blocked" else None
        is_unknown = sight == "blocked" and not approval
        self._no_input_since = min(self._no_input_since, self._now) if is_unknown else math.inf
        if is_unknown and not self._has_passed(self._no_input_since, REDRAW_SECONDS):
            return
        if sight == "blocked":
            title = approval or "A dialog is open"
        elif sight == "starting" and self._has_passed(
            max(self._appeared_at, self._steady_since), DIALOG_SECONDS
        ):
            title = "It is not taking prompts, and may be at a dialog"
        elif sight == "drafting" and ledger.queue and not ledger.running and self._is_steady():
            title = "Unsent text in its input is holding up the queue"
        action = tui.asked_action() if approval else None
        # Two edits of one file have the same title.
        shown = [each.title for each in ledger.requests if action in (None, each.action)]
        if shown == [title] or not (title or ledger.requests):
            return
        requests.withdraw_all(change)
        if title:
            lines = [line.rstrip() for line in view.screen.split("\n") if re.search(r"\w", line)]
            kind: RequestKind = "approval" if approval else "question"
            screen = "\n".join(lines[-_SHOWN_LINES:])
            requests.open_request(change, "", kind, title, screen, action=action)

    def _follow_turn(
        self, change: Change, tui: Tui, report: TuiReport, view: View, sight: Sight
    ) -> Press | None:
        assert change.ledger.running is not None
        if change.launch.is_unconfirmed:
            self._await_confirmation(change, tui, view, sight)
            if change.launch.is_unconfirmed and sight == "drafting":
                return self._enter_again(tui, view)
        elif sight in ("idle", "drafting"):
            if self._is_steady():
                self._end_idle_turn(change, tui, report, view)
        elif change.launch.cancelling and self._cancelled_at == math.inf:
            self._cancelled_at, self._may_be_left_over = self._now, True
            self._has_passed(self._now, CANCEL_SECONDS)
            return Press(tui.cancel_keys)
        elif change.launch.cancelling and self._has_passed(self._cancelled_at, CANCEL_SECONDS):
            change.notice("The engine did not react to the cancel. Attach to it, or stop it.")
            change.revise_launch(cancelling=False)
        if not change.launch.cancelling:
            self._cancelled_at = math.inf
        return None

    def _end_idle_turn(self, change: Change, tui: Tui, report: TuiReport, view: View) -> None:
        assert change.ledger.running is not None
        queued = change.queued(change.ledger.running.number)
        tui.went_idle(view, report)
        has_failed = not change.ledger.running and change.ledger.outcome == "failed"
        if has_failed and queued.source not in ("terminal", "engine"):
            # A prompt that a hook refuses is put back in the input, where it would block the queue.
            self._typed, self._may_be_left_over = self._typed or queued.prompt, True

    def _follow_background(self, change: Change, tui: Tui, report: TuiReport, view: View) -> None:
        """End work that sent no signal, but give the turn that it may cause time to begin."""
        if change.ledger.background:
            self._has_passed(self._now, BACKGROUND_SECONDS)
        if change.ledger.running or not (
            change.ledger.background and tui.shows_no_background(view)
        ):
            self._no_background_since = math.inf
            return
        self._no_background_since = min(self._no_background_since, self._now)
        if self._has_passed(max(self._no_background_since, self._steady_since), STEADY_SECONDS):
            tui.forget_background(report)

    def _await_confirmation(self, change: Change, tui: Tui, view: View, sight: Sight) -> None:
        assert change.ledger.running is not None
        is_command = change.prompt_of(change.ledger.running.number).startswith("/")
        was_typed = self._typed_at > self._began
        if sight == "busy" and is_command and was_typed:
            self._typed_at = self._now  # Compacting, say. No signal confirms that.
        elif sight == "busy" and tui.is_guest:
            change.revise_launch(is_unconfirmed=False)
        elif is_command and was_typed and sight in ("idle", "blocked") and self._is_steady():
            self._end_command(change, tui, view)
        elif self._has_passed(self._typed_at, CONFIRM_SECONDS):
            change.revise_launch(is_unconfirmed=False, cancelling=False)
            turns.end_running(change, "interrupted", hooks.UNCONFIRMED)
            self._may_be_left_over = True

    def _enter_again(self, tui: Tui, view: View) -> Press | None:
        if (
            self._typed
            and tui.awaits_enter(view, self._typed)
            and self._has_passed(self._steady_since, PASTE_SECONDS)
            and self._has_passed(self._entered_at, 2 * STEADY_SECONDS)
        ):
            self._entered_at = self._now
            self._has_passed(self._now, 2 * STEADY_SECONDS)
            return Press("Enter")
        return None

    def _end_command(self, change: Change, tui: Tui, view: View) -> None:
        """The interface took it, and only the screen says what it made of it."""
        new = Counter(view.screen.split("\n")) - Counter(self._screen_before.split("\n"))
        complaint = tui.complaint(view)
        rejections = (line for line in new if line == complaint or _REJECTION.search(line))
        if rejection := next(rejections, None):
            turns.end_running(change, "failed", Reason(Code.ENGINE_ERROR, rejection.strip()))
        else:  # An empty result says that it added nothing to the history.
            turns.end_running(change, "done", result="")

    def _take_next_step(
        self, change: Change, tui: Tui, view: View, wait: Reason | None
    ) -> Type | None:
        match step := scheduling.next_step_in(change, wait):
            case scheduling.StartTurn(number):
                return self._start_turn(change, tui, view, number)
            case scheduling.Relaunch():
                scheduling.relaunch(change, step)
        return None

    def _start_turn(self, change: Change, tui: Tui, view: View, number: int) -> Type | None:
        keys = tui.submit_keys(view)
        if isinstance(keys, Reason):
            turns.end_queued(change, [number], "failed", keys)
            return None
        queued = turns.start_queued(change, number, lambda it: _why_untypable(tui, it))
        if queued is None:
            return None
        text = _as_text(queued.prompt)
        self._typed, self._screen_before, self._may_be_left_over = text, view.screen, False
        change.revise_launch(is_unconfirmed=True)
        self._typed_at = self._steady_since = math.nextafter(self._now, math.inf)
        self._cancelled_at, self._entered_at = math.inf, -math.inf
        self._is_steady()
        return Type(tui.as_typed(text), ends_turn=not tui.confirms_prompts, submit_keys=keys)


def delivered(change: Change) -> None:
    change.revise_launch(is_unconfirmed=False)
    turns.end_running(change, "done")


def _as_text(prompt: str) -> str:
    return _CONTROLS.sub("\ufffd", prompt.replace("\r\n", "\n").strip())


def _why_untypable(tui: Tui, queued: events.TurnQueued) -> Reason | None:
    if queued.images:  # It was queued before the agent moved into its pane.
        return Reason(Code.OPTION_UNSUPPORTED, "An image cannot be typed into a terminal.")
    longest = max(map(len, _as_text(queued.prompt).encode().split(b"\n")))
    if tui.confirms_prompts or longest <= _LONGEST_LINE:
        return None
    cut = f"A terminal would cut a line of over {_LONGEST_LINE} bytes. It was not typed."
    return Reason(Code.TOO_LARGE, cut)
