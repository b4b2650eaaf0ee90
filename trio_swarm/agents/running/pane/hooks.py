"""Run a terminal engine's translation, its `Tui`, inside a commit. Pure.

The engine's hooks append signals to a file. They are the pane's counterpart of a headless engine's
output, but a person can type into a pane too, so a turn may begin that nobody queued.
"""

import contextlib
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from trio_swarm.agents.core import conversations, moves, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.dialogue_memory import recalled, recast
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.core.recorder import MISREADINGS
from trio_swarm.agents.core.recording import Reader, Recorder
from trio_swarm.agents.core.stored import Launch
from trio_swarm.engines.base import Json, Setup, as_amount
from trio_swarm.engines.catalog import TUIS
from trio_swarm.engines.tui_base import Tui
from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Outcome, Reason
from trio_swarm.system.pane_program import TIME

UNCONFIRMED = Reason(
    Code.INTERRUPTED,
    "The prompt may have been typed, but the engine never confirmed it. It was not typed again.",
)
_MATCHED_CHARACTERS = 20


def open_launch(change: Change, kind: type[Tui], setup: Setup, token: str) -> None:
    change.ledger.launch = Launch(kind.name, setup.model, setup.permissions, token=token)
    change.ledger.offset = 0
    change.revise_launch(memory=recast(kind.open(setup, TuiRecorder(change)), Json))
    change.needs_sync = True


def become(change: Change, tui: Tui) -> None:
    """Another program has come to the foreground."""
    change.revise_launch(protocol=tui.name, memory=recast(tui, Json))


@contextlib.contextmanager
def resumed(change: Change, read: Reader) -> Iterator[tuple[Tui, "TuiRecorder"]]:
    with recalled(change, TUIS[change.launch.protocol]) as tui:
        yield tui, TuiRecorder(change, read)


def hear(change: Change, lines: Sequence[bytes | None], read: Reader) -> float | None:
    """Returns the Unix time of the last signal, if it gives one."""
    given_at = None
    with resumed(change, read) as (tui, report):
        for line in lines:
            try:
                signal = codec.decode(line or b"{}")
                given_at = as_amount(signal.pop(TIME, None)) if isinstance(signal, dict) else None
                change.backdate(given_at)
                tui.hear(signal, report)
            except (SwarmError, *MISREADINGS) as error:
                report.notice(f"A signal from the engine was not understood ({error!r}).")
    return given_at


def catch_up(change: Change, read: Reader) -> None:
    with resumed(change, read) as (tui, report):
        tui.caught_up(report)


class TuiRecorder(Recorder):
    def conversation(self, conversation: str) -> None:
        change = self._change
        # What a person does in a program with no signals is never seen, and may all be in there.
        is_unseen = change.launch.protocol == "terminal"
        conversations.switch(change, recast(conversation, str), has_history=is_unseen)

    def resumed(self, conversation: str) -> None:
        conversations.switch(self._change, recast(conversation, str), has_history=True)

    def left_conversation(self) -> None:
        conversations.switch(self._change, None)

    def prompted(self, text: str | None, *, may_be_own: bool = False) -> None:
        change, running = self._change, self._change.ledger.running
        if running and change.launch.is_unconfirmed:
            change.revise_launch(is_unconfirmed=False)
            if text is None or _is_taken_from(change.prompt_of(running.number), str(text)):
                return
            turns.end_running(change, "interrupted", UNCONFIRMED)
        if may_be_own:
            self.begin_own_turn()
        elif change.ledger.running is None:
            turns.start(change, turns.queue(change, Prompt(str(text or ""), "terminal")))
        elif text:
            self.notice(f"Typed during the turn: {text}")

    def end_turn(
        self, status: Outcome, error: Reason | None = None, result: str | None = None
    ) -> None:
        """Here `cancelled` stands, since it was a person who pressed Esc."""
        if self._change.launch.is_unconfirmed:
            return  # The end of something else.
        if status == "interrupted" and error is None:
            error = Reason(Code.INTERRUPTED, "The engine went idle without saying how it ended.")
        error = error and replace(error, detail=str(error.detail))
        change = self._change
        error = moves.as_limit(change, error)
        turns.end_running(change, status, error, result if isinstance(result, str) else None)
        # The hold waits for the next prompt, since a person may log in and go on in the pane.
        lacks_login = error and error.code == Code.CREDENTIAL_REQUIRED and change.ledger.queue
        change.revise_launch(lacks_login=error if lacks_login else None)


def _is_taken_from(prompt: str, submitted: str) -> bool:
    """A command such as `/plan` submits only the words that follow it."""
    words = prompt.split()
    if prompt.startswith("/") and words[1:] == submitted.split():
        return True
    return "".join(words)[:_MATCHED_CHARACTERS] in "".join(submitted.split())
