"""The records that methods return."""

from datetime import datetime
from typing import Any, Literal, TypeVar

from msgspec import Struct

State = Literal["starting", "live", "asleep", "detached", "held", "stopped", "failed"]
CheckResult = Literal["passed", "failed"]
Outcome = Literal["done", "failed", "cancelled", "interrupted"]
Status = Literal["queued", "working", "blocked", Outcome]
Phase = Literal["idle", Status]
Permissions = Literal["ask", "edits", "all"]
RequestKind = Literal["approval", "question"]
ActionKind = Literal["command", "edit", "read", "fetch", "tool"]
Threading = Literal["single", "multi"]
RelayKind = Literal["webhook", "ntfy", "websocket", "command"]
Landing = Literal["merge", "pr"]
When = Literal["now", "next", "last"]
OnMiss = Literal["once", "skip"]

_Amount = TypeVar("_Amount", int, float)


class Reason(Struct, frozen=True, omit_defaults=True):
    """Why something is as it is: a stable code, and words for a person."""

    code: str
    detail: str
    resets_at: datetime | None = None


class Usage(Struct, frozen=True):
    """Tokens and cost, each null where unknown. `input_tokens` leaves out the cached ones."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None
    estimated_usd: float | None = None
    """The part of `cost_usd` that was worked out from tokens, and not reported by the engine."""

    def __add__(self, other: "Usage") -> "Usage":
        cost = _sum(self.cost_usd, other.cost_usd)
        estimated = _sum(self.estimated_usd, other.estimated_usd)
        return Usage(
            _sum(self.input_tokens, other.input_tokens),
            _sum(self.output_tokens, other.output_tokens),
            _sum(self.cached_tokens, other.cached_tokens),
            None if cost is None else round(cost, 10),
            round(estimated or 0, 10) or None,
        )


def _sum(one: _Amount | None, other: _Amount | None) -> _Amount | None:
    if one is None:
        return other
    return one if other is None else one + other


class Action(Struct, frozen=True):
    """What an approval would allow, in the same terms on every engine."""

    kind: ActionKind
    tool: str | None = None
    """The engine's own name for the tool, if it gives one."""
    command: str | None = None
    """Of a `command`: the whole script that the engine's shell would get."""
    paths: tuple[str, ...] = ()
    """Of an `edit` or a `read`: every file or folder, as an absolute path."""
    diff: str | None = None
    """Of an `edit`: the lines that it removes and adds, unless they are unknown or too many."""
    cwd: str | None = None
    """Of a `command`: the folder that it would run in, if the engine says."""


class Request(Struct, frozen=True):
    """Something the engine needs from a person."""

    id: str
    kind: RequestKind
    title: str
    detail: str
    options: tuple[str, ...] = ()
    secret: bool = False
    action: Action | None = None
    """Null for a question, and where the engine does not say enough."""
    rules: tuple[str, ...] = ()
    """The rules that are offered for allowing such requests from now on."""
    multiple: bool = False
    """Whether a question takes several of its options."""


class Goal(Struct, frozen=True, kw_only=True):
    """What must hold before an agent's task counts as done, and how far it has come."""

    check: str | None
    review: str | None
    land: str | None
    tries: int
    timeout: float | None
    stage: str
    attempt: int
    outcome: Outcome | None
    """Null while the goal can go on by itself. A program needs to know no stage to go by this."""
    reason: Reason | None
    """Why it failed or, before its end, what it is waiting for."""
    commit: str | None
    reviewer: str | None
    after: tuple[str, ...] = ()
    """The names of the tasks that it starts after."""
    after_ids: tuple[str, ...] = ()
    """The ids of their agents, which outlast a change of name."""
    at: datetime | None = None
    url: str | None = None
    """Of its pull request."""
    check_result: CheckResult | None = None
    """How its check ended on this try's own work. Null until it has."""
    protected: tuple[str, ...] = ()
    """The files that need a person's word to land, in the work that last passed its check."""


class WorkSize(Struct, frozen=True):
    """The change in an agent's worktree, as it was when the agent last rested."""

    status: str
    """`unchanged`, `unmerged`, `conflicting` or `landed`."""
    files_changed: int
    insertions: int
    deletions: int
    turn: str | None = None
    """The agent's latest turn at the time."""


class Agent(Struct, frozen=True, kw_only=True):
    """A durable record that outlives processes and reboots."""

    id: str
    name: str
    task: str
    engine: str
    cwd: str
    model: str | None
    provider: str | None
    profile: str | None
    scope: str | None
    permissions: Permissions
    state: State
    phase: Phase
    reason: Reason | None
    conversation: str | None
    pid: int | None
    turn: str | None
    queued: int
    requests: tuple[Request, ...]
    background: tuple[str, ...]
    usage: Usage
    created_at: datetime
    active_at: datetime
    last_seq: int
    terminal: bool
    pane: str | None
    tmux_socket: str | None
    threading: Threading = "single"
    max_usd: float | None = None
    max_tokens: int | None = None
    request_timeout: float | None = None
    parent: str | None = None
    branch: str | None = None
    repository: str | None = None
    key: str | None = None
    attention: Reason | None = None
    awaited: dict[str, tuple[str, ...]] = {}
    work_began: str | None = None
    wakeups: tuple[str, ...] = ()
    current_turn: str | None = None
    """The running turn or, with none, the one that runs next."""
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    sandbox: bool = False
    goal: Goal | None = None
    work: WorkSize | None = None
    doing: str | None = None
    """The title of the tool call that is running, or else the start of the latest prompt."""
    mcp_servers: tuple[str, ...] = ()
    """The names of those that its engine gets beside the ones in its own settings."""
    fallback: tuple[str, ...] = ()
    undone: tuple[str, ...] = ()
    """The turns that have been taken back."""
    forked_from: str | None = None
    archived: bool = False
    attempt_at: str | None = None
    """The name of the task, if this is one of several attempts at it."""
    is_reviewer: bool = False
    can_steer: bool = False
    """Whether a prompt sent `now` goes into the running turn. Otherwise it cancels that turn."""
    failure: Reason | None = None
    """The error of a turn of its latest work, whether or not that needs a person."""


class AgentMove(Struct, frozen=True):
    """A move to another engine or profile. Each end is ENGINE or ENGINE:PROFILE."""

    agent: str
    name: str
    time: datetime
    left: str
    to: str
    limit: str | None = None
    """The words of the limit that caused it. Null if a person did."""


class Turn(Struct, frozen=True, kw_only=True):
    """One prompt and its outcome."""

    id: str
    agent: str
    prompt: str
    source: str
    status: Status
    queued_at: datetime
    conversation: str | None = None
    result: str | None = None
    result_truncated: bool = False
    error: Reason | None = None
    usage: Usage = Usage()
    started_at: datetime | None = None
    ended_at: datetime | None = None
    first_seq: int
    unanswered: int = 0
    continues: str | None = None
    continued_by: str | None = None
    caused_by: str | None = None
    position: int | None = None
    """Its place in the queue, from 1 for the turn that runs next. Null unless it is queued."""
    joined: str | None = None
    """The running turn that took it in. It has that turn's outcome, and no usage of its own."""
    if_done: bool = False
    images: tuple[str, ...] = ()
    """The paths of the copies in the agent's folder."""
    snapshot: str | None = None
    """The commit that holds the worktree's files as it left them."""
    undone: bool = False


class Thread(Struct, frozen=True, kw_only=True):
    """A conversation as the person sees it: all of an agent's turns, or with `multi` one task's."""

    conversation: str | None
    agent: str
    threading: Threading
    status: Status
    input: str
    summary: str | None
    turns: int
    first_turn: str
    started_at: datetime


class Run(Struct, frozen=True, kw_only=True):
    """What came of one of a job's slots, or of running it by hand."""

    job: str
    agent: str
    due_at: datetime
    status: Literal[Status, "skipped"]
    started_at: datetime | None = None
    ended_at: datetime | None = None
    turn: str | None = None
    error: Reason | None = None
    slots: int = 1


class Job(Struct, frozen=True, kw_only=True):
    """A prompt that is sent on a schedule, to one agent or to a new one each time."""

    name: str
    agent: str
    cron: str
    prompt: str
    tz: str
    on_miss: OnMiss
    timeout: float | None
    paused: bool
    next_at: datetime | None
    last_run: Run | None
    spawn: dict[str, Any] | None = None
    """If each run starts a new agent, the parameters for that. Then `agent` is empty."""


class Relay(Struct, frozen=True, kw_only=True):
    """A destination, and how it has fared. `backlog` counts the agents that it is owed news of."""

    name: str
    kind: RelayKind
    url: str
    token_file: str | None
    secret_file: str | None
    paused: bool
    status: Literal["ok", "failing", "paused"]
    backlog: int
    last_success_at: datetime | None
    last_error: Reason | None
    last_error_at: datetime | None


class Problem(Struct, frozen=True):
    """Something wrong that a person should know of, such as a damaged record."""

    code: str
    detail: str
    agent: str | None = None


class EngineCheck(Struct):
    """Whether an engine starts and answers its handshake. It does if `problem` is null."""

    name: str
    path: str | None = None
    version: str | None = None
    install: str | None = None
    problem: Reason | None = None
    newer_than_tested: str | None = None
    """The version that this release was tested with, if the installed one is newer."""
    logged_in: bool | None = None
    """Whether it finds credentials. Null if it cannot tell without a prompt."""
    log_in: str | None = None
    """How to log in, if it is not."""


class ModelChoice(Struct, frozen=True):
    """A model that an engine offers. `id` is what an agent's `model` would be."""

    id: str
    name: str


class Unrestored(Struct, frozen=True):
    """An agent that the survey did not bring back, and why."""

    agent: str
    reason: Reason


class RestoreSummary(Struct):
    """What the survey at start found. An agent whose engine was still running is in no list."""

    done: bool = False
    restored: list[str] = []
    skipped: list[Unrestored] = []
    failed: list[Unrestored] = []
