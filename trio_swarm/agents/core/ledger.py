"""All that is known of an agent, and the one reducer that live running and replay share.

The log is a series of commits. Each is some events, which clients see, and a closing `Commit`
line, which they do not. A ledger is those folded in order. Its values are immutable, so a shallow
copy is a draft that can be thrown away if the disk refuses the commit.
"""

from collections.abc import Iterable
from datetime import date, datetime

from msgspec import Struct
from msgspec.structs import replace

from trio_swarm.agents.core import queue
from trio_swarm.agents.core.goal import GoalState, Reviews
from trio_swarm.agents.core.points import Handover, Point, UndoRecord
from trio_swarm.agents.core.stored import (
    IN_A_COMMIT,
    MAY_BECOME_NONE,
    Commit,
    Failure,
    Launch,
    Running,
    Seat,
    Spec,
    Unmeasured,
    UsageLimit,
)
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import (
    AgentMove,
    Outcome,
    Phase,
    Reason,
    Request,
    State,
    Usage,
    WorkSize,
)

OWN_CALL = "trio-swarm-step-"
"""Begins the id of a check, a review or a merge, which the log has in the form of a tool call."""
UNMET = -1
"""In `Ledger.conditions`, it stands for a turn that has ended and is not done."""
_BRIEF_CHARACTERS = 500
_TITLE_CHARACTERS = 120
_RATIONS = (Code.USAGE_LIMIT, Code.SPEND_CAP)


class Ledger(Struct, kw_only=True, omit_defaults=True):
    seq: int = 0
    active_at: datetime
    state: State = "starting"
    reason: Reason | None = None
    pid: int | None = None
    was_live: bool = False
    """Whether its engine has ever been ready for a prompt."""
    conversation: str | None = None
    has_history: bool = False
    """Whether anything would be lost with the conversation."""
    turns: int = 0
    started: int = 0
    """How many of the turns reached the engine."""
    queue: tuple[int, ...] = ()
    continuation: int = 0
    """The latest turn to go ahead of the queue."""
    urgent: tuple[int, ...] = ()
    """The queued turns that are to go into the running one. See `steering.py`."""
    joined: dict[int, datetime] = {}
    """The turns that the running one has taken in, and when."""
    conditions: dict[int, int] = {}
    """For each queued turn that was sent `if_done`, the turn that it waits for. See `turns.py`."""
    last_run: Outcome | None = None
    """The outcome of the latest turn to end that was not merely withdrawn."""
    waiting_since: datetime | None = None
    """When the first queued turn began to wait only for other agents."""
    running: Running | None = None
    outcome: Outcome | None = None
    work_began: int = 0
    """The latest turn that was queued while no other was unfinished."""
    failure: Failure | None = None
    """The latest failed or interrupted turn since then, other than by a usage limit."""
    asked: int = 0
    requests: tuple[Request, ...] = ()
    asked_at: dict[str, datetime] = {}
    background: tuple[str, ...] = ()
    background_began: tuple[int, ...] = ()
    """The turn that began each of those tasks."""
    background_ended: int = 0
    """The turn that began the task that ended last, if no turn has started since."""
    last_caused: int = 0
    """The latest turn that background work caused."""
    wakeups: tuple[str, ...] = ()
    usage: Usage = Usage()
    day: date | None = None
    days_usage: Usage = Usage()
    limit: UsageLimit | None = None
    unmeasured: Unmeasured | None = None
    offset: int = 0
    launch: Launch | None = None
    seat: Seat = Seat()
    allowed: tuple[str, ...] = ()
    """What was approved for always: digests of requests, and rules. See `requests.py`."""
    goal: GoalState | None = None
    work: WorkSize | None = None
    reviews: Reviews = Reviews()
    prompt: str | None = None
    """The start of the latest prompt to have run that was not a continuation."""
    own_call: tuple[str, str] | None = None
    """The id and the title of the check, review or merge that has begun and not ended."""
    before: Point | None = None
    """Where the running turn began."""
    undos: tuple[UndoRecord, ...] = ()
    restoring: str | None = None
    """The snapshot that an undo has yet to finish putting in the worktree."""
    handover: Handover = Handover()
    moves: tuple[AgentMove, ...] = ()
    final: Point | None = None
    """Where it was when it was archived."""

    @property
    def phase(self) -> Phase:
        if self.requests:
            return "blocked"
        if self.running or self.background or self.is_judged or self.restoring:
            return "working"
        if self.queue:
            return "queued"
        return (self.goal and self.goal.outcome) or self.outcome or "idle"

    @property
    def is_active(self) -> bool:
        """Whether its engine has unfinished work."""
        return bool(self.running or self.queue or self.requests or self.background)

    @property
    def is_judged(self) -> bool:
        """Whether its goal is checking, reviewing or landing its work."""
        return self.goal is not None and self.goal.is_judging

    @property
    def is_postponed(self) -> bool:
        return self.goal is not None and self.goal.is_postponed

    @property
    def is_busy(self) -> bool:
        return self.is_active or self.is_judged or self.restoring is not None

    @property
    def is_archived(self) -> bool:
        return self.final is not None

    @property
    def undone(self) -> tuple[int, ...]:
        return self.undos[-1].undone if self.undos else ()

    def apply_undos(self, undos: tuple[UndoRecord, ...]) -> None:
        self.undos, self.failure = undos, None
        self.outcome = self.last_run = undos[-1].outcome
        self.work_began = undos[-1].last_turn

    @property
    def total_usage(self) -> Usage:
        return self.usage + self.reviews.usage if self.reviews.counted else self.usage

    @property
    def doing(self) -> str | None:
        call = self.own_call or (self.running and self.running.tool)
        return call[1] if call else self.prompt

    @property
    def needs_engine(self) -> bool:
        """Whether sleep would lose something. A wake-up may recur for ever, so it is not work."""
        return self.is_active or bool(self.wakeups)

    @property
    def is_rationed(self) -> bool:
        """Whether it is held by a limit, which leaves its engine and its intent as they were."""
        return self.state == "held" and self.reason is not None and self.reason.code in _RATIONS

    @property
    def is_at_rest(self) -> bool:
        """Whether it has no engine, and is in no state that would lead to one by itself."""
        return self.launch is None and self.state in ("asleep", "stopped", "failed")

    def is_plain_terminal(self, spec: Spec) -> bool:
        return spec.terminal and (spec.engine == "shell" or self.seat.is_demoted)

    def present_engine(self, spec: Spec) -> str:
        """The engine that it runs now, which in a pane may not be the one that was launched."""
        if not spec.terminal:
            return spec.engine
        return self.seat.guest or ("shell" if self.seat.is_demoted else spec.engine)

    @property
    def background_by_turn(self) -> dict[str, tuple[str, ...]]:
        tasks: dict[str, tuple[str, ...]] = {}
        for task, number in self._begun_tasks():
            tasks[turn_id(number)] = (*tasks.get(turn_id(number), ()), task)
        return tasks

    @property
    def likely_cause(self) -> str | None:
        """The turn whose background work would be why the engine sets to work by itself now."""
        number = self.background_ended or max(self.background_began, default=0)
        return turn_id(number) if number else None

    @property
    def unfinished(self) -> tuple[int, ...]:
        """The running turn, those that have joined it, and then the queued ones."""
        return (self.running.number, *self.joined, *self.queue) if self.running else self.queue

    @property
    def has_ended_badly(self) -> bool:
        """Whether no turn is running, and the last one to run was not done."""
        return self.running is None and (self.last_run or self.outcome) not in (None, "done")

    def leave_queue(self, turns: Iterable[str | None]) -> None:
        """Take out many turns in one pass. Applying their ends would take a pass for each."""
        leaving = set(map(turn_number, turns))
        self.queue = tuple(number for number in self.queue if number not in leaving)

    def is_unfinished(self, number: int) -> bool:
        return number in self.queue or self.is_running(number)

    def is_running(self, number: int) -> bool:
        return self.running is not None and (self.running.number == number or number in self.joined)

    def usage_on(self, day: date) -> Usage:
        return self.days_usage if day == self.day else Usage()

    def apply(self, event: events.Event) -> None:
        self.seq = event.seq
        match event:
            case events.Text() | events.Thought():
                self.has_history = True
            case events.StateChanged():
                self.state, self.reason, self.pid = event.state, event.reason, event.pid
                self.was_live |= event.state == "live"
            case events.Conversation():
                self.conversation, self.has_history = event.conversation, event.has_history
            case events.ToolStarted() | events.ToolEnded():
                self._apply_tool(event)
            case events.RequestOpened() | events.RequestClosed():
                self._apply_request(event)
            case events.Background():
                self._apply_background(event.tasks)
            case events.Wakeups():
                self.wakeups = event.wakeups
            case events.Used():
                self._apply_usage(event)
            case events.TurnQueued():
                self._apply_prompt(event)
            case events.TurnMoved():
                self._apply_move(event)
            case events.TurnStarted() | events.TurnEnded():
                self._apply_turn(event)

    def _apply_tool(self, event: events.ToolStarted | events.ToolEnded) -> None:
        call = None
        if isinstance(event, events.ToolStarted):
            call = event.call, event.title[:_TITLE_CHARACTERS]
        if event.call.startswith(OWN_CALL):
            self.own_call = call
            return
        self.has_history = True
        if running := self.running:
            is_another = call is None and running.tool and running.tool[0] != event.call
            tool = running.tool if is_another else call
            self.running = replace(running, reply_after=event.seq, tool=tool)

    def _apply_request(self, event: events.RequestOpened | events.RequestClosed) -> None:
        if isinstance(event, events.RequestOpened):
            self.asked += 1
            self.requests += (event.request,)
            self.asked_at = self.asked_at | {event.request.id: event.time}
            self.active_at = event.time
            return
        self.requests = tuple(open_ for open_ in self.requests if open_.id != event.request)
        self.asked_at = {open_: at for open_, at in self.asked_at.items() if open_ != event.request}
        if event.timed_out and self.running:
            self.running = replace(self.running, unanswered=self.running.unanswered + 1)

    def _apply_background(self, tasks: tuple[str, ...]) -> None:
        """Tasks are known only by their titles. One that replaces another is its next stage."""
        before, began = self._begun_tasks(), []
        for task in tasks:
            same = next((pair for pair in before if pair[0] == task), None)
            began.append(before.pop(before.index(same))[1] if same else 0)
        if before:
            self.background_ended = before[-1][1]
        latest = self.running.number if self.running else self.background_ended or self.turns
        self.background, self.background_began = tasks, tuple(turn or latest for turn in began)

    def _begun_tasks(self) -> list[tuple[str, int]]:
        began = self.background_began or (self.turns,) * len(self.background)
        return list(zip(self.background, began, strict=False))

    def _apply_usage(self, event: events.Used) -> None:
        day = event.time.astimezone().date()
        self.usage += event.usage
        self.day, self.days_usage = day, event.usage + self.usage_on(day)
        if self.running:
            self.running = replace(self.running, usage=self.running.usage + event.usage)

    def _apply_prompt(self, event: events.TurnQueued) -> None:
        self.turns, self.active_at = turn_number(event.turn), event.time
        is_continuation = event.source in queue.CONTINUATIONS
        is_futile = event.if_done and self.has_ended_badly
        if event.caused_by:
            self.last_caused = self.turns
        elif not (self.running or self.queue or is_continuation or is_futile):
            self.work_began, self.failure = self.turns, None
        if not self.queue:
            self.waiting_since = event.time
        position = event.position or queue.position_for(self, event.source, event.when)
        self.queue = queue.with_placed(self.queue, self.turns, position)
        if is_continuation:
            self.continuation = self.turns
        if event.when == "now":
            self.urgent += (self.turns,)
        if event.if_done:
            self._bind(self.turns, position)

    def _bind(self, number: int, position: int) -> None:
        running = self.running.number if self.running else 0
        ahead = self.queue[position - 2] if position > 1 else running
        self.conditions = self.conditions | {number: ahead}

    def _release_conditions(
        self, number: int, event: events.TurnStarted | events.TurnEnded
    ) -> None:
        then = number
        if isinstance(event, events.TurnEnded):
            then = turn_number(event.continued_by) or (0 if event.status == "done" else UNMET)
        self.conditions = {
            waiting: then if awaited == number else awaited
            for waiting, awaited in self.conditions.items()
            if waiting != number
        }

    def _apply_move(self, event: events.TurnMoved) -> None:
        number = turn_number(event.turn)
        self.queue = queue.with_placed(queue.without(self.queue, number), number, event.position)
        self.urgent = (*queue.without(self.urgent, number), *([number] if event.now else []))
        if number in self.conditions:
            self._bind(number, event.position)

    def _apply_turn(self, event: events.TurnStarted | events.TurnEnded) -> None:
        number, self.active_at = turn_number(event.turn), event.time
        self.queue = queue.without(self.queue, number)
        self.urgent = queue.without(self.urgent, number)
        if self.conditions:
            self._release_conditions(number, event)
        if isinstance(event, events.TurnStarted) and event.joined:
            self.joined = self.joined | {number: event.time}
        elif isinstance(event, events.TurnStarted):
            self.running = Running(number, event.time, event.seq)
            self.started, self.background_ended = self.started + 1, 0
        elif number in self.joined:
            self.joined = {other: at for other, at in self.joined.items() if other != number}
        # What a person must know of is the turn because of which that one was not run.
        elif not (event.error and event.error.code == Code.DEPENDENCY_FAILED):
            self._apply_outcome(number, event)

    def _apply_outcome(self, number: int, event: events.TurnEnded) -> None:
        self.outcome = event.status
        if event.started_at or event.status != "cancelled":
            self.last_run = event.status
        is_limited = event.error is not None and event.error.code == Code.USAGE_LIMIT
        if event.status in ("failed", "interrupted") and not is_limited:
            why = None if event.continued_by else _brief(event)
            self.failure = Failure(event.turn or "", event.status, event.time, why)
        if self.running and self.running.number == number:
            self.running, self.waiting_since = None, event.time
            # An empty result is what a command that clears the conversation leaves.
            self.has_history |= event.status == "done" and event.result != ""

    def close(self, commit: Commit) -> None:
        self.offset = commit.offset
        for name in IN_A_COMMIT:
            if (new := getattr(commit, name)) is not None:
                setattr(self, name, new[0] if name in MAY_BECOME_NONE else new)
        if commit.undos:
            self.apply_undos(commit.undos)
        if self.goal:
            self.active_at = max(self.active_at, self.goal.stepped_at)


def _brief(ended: events.TurnEnded) -> Reason:
    error = ended.error or Reason(Code.INTERRUPTED, f"{ended.turn} did not finish.")
    return Reason(error.code, error.detail[:_BRIEF_CHARACTERS])


def turn_id(number: int) -> str:
    return f"t{number}"


def turn_number(turn: str | None) -> int:
    """0 for anything that is not a turn's id."""
    digits = (turn or "").removeprefix("t")
    return int(digits) if digits != turn and digits.isascii() and digits.isdigit() else 0
