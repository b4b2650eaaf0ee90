"""What the translation of an engine's terminal interface provides.

There are two sources of truth. Signals, from hooks or an extension, are stored and come in order,
also after the daemon was down: they say when a turn begins and ends. A view is the pane as it is
now: it says whether the engine is blocked, and catches what sends no signal.
"""

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol, Self

from msgspec import Struct

from trio_swarm.engines.base import Invocation, Json, Report, Setup
from trio_swarm.protocol.records import Action, Reason

Sight = Literal["starting", "idle", "drafting", "busy", "blocked"]
"""`starting` until it takes prompts, in the conversation that it was asked to resume. `drafting`
is idle with unsent text in its input, which a prompt typed there would send along."""

_ESCAPE = re.compile(r"\x1b\[[0-9;:]*m|\x1b\].*?(?:\x07|\x1b\\)")


@dataclass(frozen=True)
class View:
    title: str
    styled: str
    """The screen with its escapes, which is how a dim placeholder is told from typed text."""
    cursor: tuple[int, int]
    pid: int
    argv: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    read: Callable[[str], str | None]
    """The start of a file, or None."""
    open_files: Callable[[], list[str]]
    """Lists the files that the process and its children have open. It is slow."""
    read_end: Callable[[str], str | None] = lambda path: None

    @functools.cached_property
    def screen(self) -> str:
        return unstyled(self.styled)


def unstyled(text: str) -> str:
    return _ESCAPE.sub("", text)


class TuiReport(Report, Protocol):
    """A `Report` for a pane. Requests and readiness are not reported, but follow from `see`."""

    def prompted(self, text: str | None, *, may_be_own: bool = False) -> None:
        """A prompt was submitted: the one we typed, or a person's. None if its text is unknown.

        With `may_be_own`, one that we did not type is the engine's, and not a person's.
        """

    def resumed(self, conversation: str) -> None:
        """As `conversation`, for one that already has messages."""

    def left_conversation(self) -> None:
        """It is in a new one that has no id yet, or in one whose id is unknown."""


class Tui(Struct, omit_defaults=True):
    """One process's state, stored like a `Dialogue`'s."""

    name: ClassVar[str]
    cancel_keys: ClassVar[str] = "Escape"
    """The keys that cancel a turn, as tmux names them, with spaces between."""
    warm_up: ClassVar[float] = 0
    """How long its first sight must hold, with no signal, before a paste would not be lost."""
    is_busy_in_background: ClassVar[bool] = False
    """Whether background work alone makes it look busy, so that only a signal begins a turn."""

    is_guest: bool = False
    """It was typed into a plain terminal, so it has none of our hooks."""

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        raise NotImplementedError

    @classmethod
    def open(cls, setup: Setup, report: TuiReport) -> Self:
        return cls()

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        """Whether a terminal's foreground process is this engine's interface."""
        return False

    @classmethod
    def resume_command(cls, conversation: str) -> list[str]:
        """The command that a person would type to go on with that conversation."""
        raise NotImplementedError

    @property
    def confirms_prompts(self) -> bool:
        """Whether it says that it got a prompt. If not, a turn is done once it is typed."""
        return True

    def hear(self, signal: Json, report: TuiReport) -> None:
        """Take in one signal. An exception becomes a notice."""

    def caught_up(self, report: TuiReport) -> None:
        """The signals so far have been heard. The pane may be gone."""

    def see(self, view: View, report: TuiReport) -> Sight:
        """Called when the pane changes, after the signals. `busy` begins a turn if none has."""
        raise NotImplementedError

    def went_idle(self, view: View, report: TuiReport) -> None:
        """It has been idle for a while, and no signal has ended the turn. End it, truthfully."""
        report.end_turn("interrupted")

    def shows_no_background(self, view: View) -> bool:
        """Whether its background work seems over. If that holds, `forget_background` is called."""
        return False

    def forget_background(self, report: TuiReport) -> None:
        report.background([])

    def is_latest(self, view: View, prompt: str) -> bool | None:
        """Whether a guest has had no other prompt since this one. None if it does not show."""
        return None

    def asking(self, view: View) -> str | None:
        """While blocked, a title for the approval that it wants. None for anything else."""
        return None

    def asked_action(self) -> Action | None:
        """What the approval that `asking` names would allow, if a signal has said."""
        return None

    def complaint(self, view: View) -> str | None:
        """The first line of the error with which the screen's transcript ends, if it does."""
        return None

    def submit_keys(self, view: View) -> str | Reason:
        """The keys that send what is in its input, as tmux names them, or why there are none."""
        return "Enter"

    def awaits_enter(self, view: View, prompt: str) -> bool:
        """Whether the draft is just this prompt of ours, which another Enter would submit."""
        return False

    def keys_to_clear(self, view: View, typed: str) -> str | None:
        """If the input holds just the prompt that we `typed`, the keys that empty it."""
        return None

    def as_typed(self, prompt: str) -> str:
        """The prompt, made safe from any meaning but that of a prompt or a /command."""
        return prompt


def begins_with(shown: str, prompt: str) -> bool:
    """Whether the shown text begins with the prompt, however the screen has wrapped it."""
    return "".join(shown.split()).startswith("".join(prompt.split()))


def program_of(argv: Sequence[str]) -> tuple[str, list[str]]:
    """A process's name and arguments, looking past `node` and its flags."""
    words = [word for word in argv if word]
    if words and os.path.basename(words[0]) in ("node", "bun"):
        words = words[next((at for at, w in enumerate(words) if at and w[0] != "-"), 0) :]
    return (os.path.basename(words[0]), words[1:]) if words else ("", [])
