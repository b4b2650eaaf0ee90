"""What a headless engine's translation provides, and what it may tell the daemon.

An `Engine` turns a `Setup` into a command line. A `Dialogue` then reads each line that the process
prints, and says what it means through a `Report`. A dialogue keeps all its state in its fields and
does no I/O. So its state is stored in the same commit as its events, and a new daemon can take over
in the middle of a turn.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar, Protocol, Self, cast

from msgspec import Struct

from trio_swarm.engines.images import Image
from trio_swarm.engines.needs import Needs
from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Action, Outcome, Permissions, Reason, RequestKind, Usage
from trio_swarm.protocol.rules import Rule

Json = dict[str, Any]

# The variable that carries a profile's key, for engines that can be told where to look.
GATEWAY_KEY = "TRIO_SWARM_GATEWAY_KEY"
_RESETS_AT = re.compile(r'"resets_at": ?([0-9]{10})\b')


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What one launch is made from."""

    command: Sequence[str]
    """The program, as an absolute path, and its fixed arguments."""
    args: Sequence[str]
    cwd: str
    folder: str
    """A private folder that lasts as long as the agent."""
    env: Mapping[str, str] = field(repr=False)
    original: str | None = None
    """In a worktree, the folder of the person's that `cwd` is a copy of."""
    repository: str | None = None
    """In its own worktree, the top of the person's checkout."""
    instructions: Sequence[str] = ()
    """Folders to read instructions from as if they were above `cwd`, the outermost first."""
    permissions: Permissions
    is_sandboxed: bool = False
    allow: Sequence[Rule] = ()
    deny: Sequence[Rule] = ()
    """Headless, it must ask about whatever these might match. In a pane, it applies both lists."""
    mcp_servers: Mapping[str, str] = field(default_factory=dict)
    """Those to start beside the person's own: for each name, a script for `/bin/sh`."""
    model: str | None = None
    provider: str | None = None
    conversation: str | None = None
    """The conversation to resume."""
    has_changed_account: bool = False
    """Whether the person has had that conversation moved here from another account."""
    can_resume: bool = True
    unused_id: str = ""
    """A new UUID, for an engine whose conversations we name."""
    hook: str = ""
    """In a pane: a shell command that stores the JSON on its stdin as a signal."""
    signals: str = ""
    """In a pane: the file of signals, for an extension that appends whole JSON lines itself."""
    config_dir: str | None = None
    base_url: str | None = None
    key: str | None = field(default=None, repr=False)
    """It may go in the environment only. Arguments are public, and frames and files are stored."""
    read: Callable[[str], str | None] = lambda path: None
    """Reads the start of a file, such as the person's settings. None if it cannot be read."""
    find: Callable[[str, str], Sequence[str]] = lambda folder, suffix: ()
    """Lists the paths of the files in a folder whose names end so."""

    @property
    def mcp_table(self) -> Json:
        """`mcp_servers` in the form that most engines' settings have."""
        scripts = self.mcp_servers.items()
        return {name: {"command": "/bin/sh", "args": [script]} for name, script in scripts}


@dataclass(frozen=True)
class Invocation:
    argv: list[str]
    env: dict[str, str] = field(repr=False)
    files: dict[str, str] = field(default_factory=dict)
    """Files to write into `Setup.folder` before the launch, by their paths in it."""


@dataclass(frozen=True)
class Answer:
    allow: bool
    text: str | None = None
    """The answer to a question, or why something is denied."""
    always: bool = False
    choices: tuple[str, ...] = ()
    """Of a question that takes several options. Then `text` lists them, with commas."""


class Report(Protocol):
    """Where a dialogue puts what it has to say. All that one call reports commits together."""

    def send(self, message: Json) -> None:
        """Write a line to the engine, once, however often the daemon dies."""

    def ready(self, *, resumable: bool = True) -> None:
        """The handshake is over. An engine that cannot resume is never put to sleep."""

    def refuse(self, code: Code, detail: str) -> None:
        """The handshake failed. CONVERSATION_LOST and CREDENTIAL_REQUIRED hold the agent."""

    def awaits_login(self, detail: str | None) -> None:
        """Say that a handshake that times out now lacks a login. None takes that back."""

    def conversation(self, conversation: str) -> None: ...

    def text(self, text: str, turn: str | None = None) -> None:
        """Add to the reply of the running turn, or of the earlier turn that is named."""

    def reply_so_far(self) -> str | None:
        """The running turn's text since its last tool call."""

    def thought(self, text: str) -> None: ...

    def tool_started(
        self, call: str, name: str, title: str, arguments: Any, diff: str | None = None
    ) -> None:
        """An edit's `diff` is made with `actions.py`."""

    def tool_ended(self, call: str, ok: bool, output: str, diff: str | None = None) -> None:
        """`diff` is for an edit that had none at its start."""

    def ask(
        self,
        ref: str,
        kind: RequestKind,
        title: str,
        detail: str,
        options: Sequence[str] = (),
        *,
        secret: bool = False,
        multiple: bool = False,
        action: Action | None = None,
    ) -> None:
        """Open a request. `detail` shows all that would be allowed; `ref` comes back with it.

        The answer to a `secret` question comes as a placeholder, to be sent on unchanged. An
        approval's `action` is made with `actions.py`.
        """

    def withdraw(self, ref: str) -> None: ...

    def real_path(self, path: str) -> str:
        """Where an absolute path leads now, with every link followed. It need not exist."""

    def usage(self, usage: Usage, model: str | None = None) -> None:
        """Add what was used since the last report. Report each model call, so that caps hold.

        Tokens with no cost are priced by `model`. A cost with no tokens replaces those estimates.
        """

    def background(self, tasks: Sequence[str]) -> None:
        """Set the list of the work that goes on outside turns, with a title for each task."""

    def subagents(self, are_at_work: bool) -> None:
        """Say whether any of the background work is a subagent's, and no mere command."""

    def wakeups(self, titles: Sequence[str]) -> None:
        """Set the list of the prompts that it has scheduled. They keep it awake, but not busy."""

    def read(self, path: str, *, from_end: bool = False) -> str | None:
        """The start or the end of a file that the engine has pointed to."""

    def notice(self, text: str) -> None: ...

    def unknown(self, kind: str) -> None:
        """Report a kind of message that we do not know. Each gets one notice per launch."""

    def fail_queued(self, why: Reason, how_many: Callable[[Iterable[str]], int]) -> None:
        """Fail the first of the prompts that are queued for this conversation, without a run."""

    def steer_taken(self, turn: str) -> None:
        """The model has that steer. With no turn running, the engine has begun one for it."""

    def steer_returned(self, turn: str) -> None:
        """The engine has dropped that steer, and the model will never see it unless it is sent."""

    def steer_refused(self, turn: str, why: Reason) -> None:
        """A hook has kept that steer from the model, so its turn has failed."""

    def models(self, names: Mapping[str, str]) -> None:
        """List the models that it offers: for each value of `Setup.model`, a name for a person."""

    def begin_own_turn(self) -> None:
        """The engine has set to work unasked. Ignored while a turn runs."""

    def end_turn(
        self, status: Outcome, error: Reason | None = None, result: str | None = None
    ) -> None:
        """End the running turn. The result defaults to the text since the last tool call.

        Report any abort as `cancelled`. It is recorded as `interrupted` if nobody asked for it.
        """


class Dialogue(Struct, omit_defaults=True):
    """One launch's side of a protocol.

    Its fields are all that it remembers. They are stored whenever they change and read by later
    daemons, so they stay small and only gain members that have defaults.
    """

    protocol: ClassVar[str]
    takes_prose: ClassVar[bool] = True
    """Whether a sentence asking it to continue would be understood."""
    keeps_failed_prompts: ClassVar[bool] = False
    """Whether a prompt that the model never answered is known to stay in the conversation."""
    is_steerable: ClassVar[bool] = False
    exits_zero_on_sigterm: ClassVar[bool] = False
    lock_complaint: ClassVar[str | None] = None
    """What it prints when it exits at its start because another of its processes has a lock."""
    prices_its_turns: ClassVar[bool] = False
    """Whether a cost always follows the tokens that it reports, by the end of the turn."""

    @classmethod
    def open(cls, setup: Setup, report: Report) -> Self:
        raise NotImplementedError

    def read(self, message: Json, report: Report) -> None:
        """Take in one line from the engine. An exception becomes a notice."""
        raise NotImplementedError

    def join(self, lines: Sequence[Any]) -> Json | None:
        """One message for `read` that says the same as these lines, if they are all chunks.

        It is a short cut through a flood. For other lines it may raise as a decoder does.
        """
        return None

    def prompt(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        """Send a prompt. `turn` is unique across agents, so the engine's ids can derive from it."""
        raise NotImplementedError

    def why_no_images(self) -> str | None:
        """A sentence, if it is known that the model would not be shown an image."""
        return None

    def can_steer(self) -> bool:
        """Whether a prompt can be put into a turn that this very process is running."""
        return self.is_steerable

    def takes_steer(self) -> bool:
        """Whether the running turn has got far enough for that."""
        return self.can_steer()

    def steer(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        """Offer a prompt to the running turn. It must later be reported as taken or as returned."""
        raise NotImplementedError

    def list_models(self, report: Report) -> None:
        """Ask for the models, which the handshake has not reported."""
        report.models({})

    def answer(self, ref: str, answer: Answer, report: Report) -> None:
        raise NotImplementedError

    def cut_short(self, report: Report) -> None:
        """The engine has ended in the middle of a turn, which has been recorded."""

    def prompt_lost(self, report: Report) -> None:
        """A queued prompt could not be read, so its turn has failed unsent."""

    def cancel(self, report: Report) -> None:
        """Stop the running turn or, with none, the background work."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Engine:
    name: str
    command: Sequence[str]
    fallback: Sequence[str] = ()
    """The command to use if the first is not installed."""
    install: str
    resume: Sequence[str] = ()
    """The command with which a terminal program goes on with a conversation."""
    dialogue: type[Dialogue] | None
    """None for a program that runs only in a pane."""
    invoke: Callable[[Setup], Invocation]
    """Makes the command line. Raises SwarmError for an option that the engine cannot honour."""
    credentials: Sequence[str] = ()
    """Variables that would compete with a profile's account."""
    needs: Callable[[Setup], Needs] = lambda setup: Needs()
    """Says what it must have in a sandbox. With nothing, it keeps its files in a private home."""


def as_object(value: object) -> Json:
    """The value if it is an object, or else an empty one.

    Use it on messages that end a turn, where an exception would leave the turn running for ever.
    """
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    """Check that a value is a string. A stored field of another type could not be read back."""
    if not isinstance(value, str):
        raise TypeError(f"a string was expected, not {type(value).__name__}")
    return value


def as_amount(value: object) -> float | None:
    """The value as a count or a cost, or None if it is no number or too large to add up."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if abs(value) < 1e15 else None


def parsed(text: str) -> Any:
    """Parse JSON from inside a message or a file, with a line's limits. Raises ValueError."""
    try:
        return codec.decode(text.encode())
    except SwarmError as error:
        raise ValueError(error.message) from None


def object_in(text: str | None) -> Json:
    """Return the JSON object in a file or a line, or an empty one if it is absent or unfinished."""
    try:
        return as_object(parsed(text or "{}"))
    except ValueError:
        return {}


def is_slash_command(prompt: str) -> bool:
    """Whether it begins with what could be a command of an engine's, and is no path."""
    return bool(re.match(r"\s*/[\w:-]+(\s|$)", prompt))


def usage_limit(problem: str, resets_at: object = None) -> Reason:
    """The reason for a usage limit. Its end may be in the service's reply, quoted in `problem`."""
    quoted = _RESETS_AT.search(problem)
    seconds = int(quoted[1]) if quoted else resets_at
    is_time = isinstance(seconds, int | float) and 0 < seconds < 1e10
    moment = datetime.fromtimestamp(cast(float, seconds), UTC) if is_time else None
    return Reason(Code.USAGE_LIMIT, problem, moment)


def unsupported(engine: str, option: str, cure: str = "Leave it out.") -> SwarmError:
    return SwarmError(Code.OPTION_UNSUPPORTED, f"The {engine} engine has no {option}. {cure}")


def unsupported_profile(engine: str, setting: str) -> SwarmError:
    refusal = f"The {engine} engine cannot honour a profile's {setting}. Use another profile."
    return SwarmError(Code.PROFILE_UNSUPPORTED, refusal)
