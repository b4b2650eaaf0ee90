"""An agent in memory: its ledger, the one way to change it, and ways to wait for a change.

Every change goes through `Agent.change()`, one at a time, and is on disk before anyone sees it.
Whoever waits for something checks the ledger again after each one. So no other queue or signal
carries news between tasks, and a new daemon needs nothing but the log.
"""

import contextlib
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec
import trio
from msgspec.structs import replace

from trio_swarm.agents.core import costs, queue, states
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.description import describe
from trio_swarm.agents.core.ledger import Ledger, turn_id
from trio_swarm.agents.core.lifecycle import Lifecycle
from trio_swarm.agents.core.rules import Rules
from trio_swarm.agents.core.stored import Spec
from trio_swarm.agents.core.survey_progress import SurveyProgress
from trio_swarm.agents.storage.store import Store
from trio_swarm.protocol import codec, events, limits, records
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import clock, files, prices
from trio_swarm.system.platforms import this_system

logger = logging.getLogger(__name__)

# The most of a log that a new daemon replays, and of a spool that is kept after it is logged.
CHECKPOINT_BYTES = 8 * limits.MIB
_FORMS_KEPT = 3

Listener = Callable[["Agent", list[events.Event], list[bytes]], None]
"""Hears each commit's events, and the same events encoded."""
AddPoints = Callable[["Agent", Change], Awaitable[None]]
"""Adds the snapshots and bookmarks to a commit in which a turn starts or ends."""


class Agent:
    def __init__(
        self,
        spec: Spec,
        ledger: Ledger,
        store: Store,
        on_commit: Listener,
        before_commit: Callable[[Change], None] = lambda change: None,
        rules_of: Callable[[Spec], Rules] = lambda spec: Rules(),
        add_points: "AddPoints | None" = None,
    ) -> None:
        self.spec = spec
        self.ledger = ledger
        self.store = store
        self.lifecycle = Lifecycle()
        self.survey = SurveyProgress()
        self.is_removed = False
        """It takes no more commits, since it is leaving the roster or has left it."""
        self.removing = trio.Lock()
        """Held for a whole removal, so that a second one acts on how the first has ended."""
        self._keeps_log = False
        self._is_removal_under_way = False
        self.is_taking_point = False
        """Its lock is held for a snapshot, which in a large worktree can take seconds."""
        self.owes_stop = False
        """A stop that the disk refused goes into the next commit that it takes."""
        self.trouble: SwarmError | None = None
        """The error that its task keeps running into. It is shown, and is no state."""
        self.setbacks = 0
        """Crashes and holds since it last finished a turn."""
        self.launch_at = -math.inf
        self.models: dict[str, str] | None = None
        """Those that its engine has listed to this daemon, with their names."""
        self._on_commit, self._before_commit = on_commit, before_commit
        self._rules_of, self._add_points = rules_of, add_points
        self._encoded: dict[str, msgspec.Raw] = {}
        self._lock = trio.Lock()
        self._news = trio.Event()

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def is_gone(self) -> bool:
        """Whether nothing is left to read. Whoever holds one that is archived can read on."""
        return self.is_removed and not self._keeps_log

    @property
    def rules(self) -> Rules:
        """Its own, and those that the settings give it."""
        return self._rules_of(self.spec)

    def describe(self) -> records.Agent:
        record = describe(self.spec, self.ledger)
        return record if self.survey.is_done else replace(record, state="starting")

    def encoded(self, fields: str = "") -> msgspec.Raw:
        """Its record as JSON, kept until it changes, since a long listing mostly repeats itself.

        `fields` names the only ones that are wanted, with spaces between.
        """
        if known := self._encoded.get(fields):
            return known
        record = self.describe()
        part = {name: getattr(record, name) for name in fields.split()}
        encoded = msgspec.Raw(codec.encode(part or record))
        if self.survey.is_done:
            others = list(self._encoded.items())[1 - _FORMS_KEPT :]
            self._encoded = dict([*others, (fields, encoded)])
        return encoded

    @contextlib.asynccontextmanager
    async def change(self) -> AsyncIterator[Change]:
        """Make one commit of all that the body adds. If the body or the disk fails, nothing is.

        The body holds the agent's lock, so it must not wait for anything.
        """
        async with self._lock:
            self.check_not_archived()
            self.check_exists()
            advice = this_system.why_no_keychain()
            change = Change(self.spec, self.ledger, self.store, clock.now(), advice, self._rules_of)
            if owes_stop := self.owes_stop:
                change.calls_off_goal = True
                states.on(change, states.Stopped())
            yield change
            self._before_commit(change)
            if self._add_points:
                await self._add_points(self, change)
            with trio.CancelScope(shield=True):
                await self._commit(change)
            self.owes_stop &= not owes_stop

    async def checkpoint(self) -> bool:
        """Spare the next daemon the replay. Afterwards all that the ledger holds is synced."""
        async with self._lock:
            self.check_exists()
            try:
                await trio.to_thread.run_sync(self.store.checkpoint, self.spec, self.ledger)
            except OSError as error:
                logger.warning("%s: no checkpoint: %s", self.id, error)
                return False
            return True

    async def checkpoint_if_due(self) -> None:
        if self.store.log.size - self.store.checkpointed >= CHECKPOINT_BYTES:
            await self.checkpoint()

    async def begin_removal(self, *, keeps_log: bool) -> None:
        """Let a commit under way finish, and allow no other."""
        async with self._lock:
            self.check_exists()
            self.is_removed, self._keeps_log, self._is_removal_under_way = True, keeps_log, True
        self.poke()

    def end_removal(self) -> None:
        """Judge by what is stored, since a removal that has failed leaves the agent as it was."""
        self._is_removal_under_way, self._keeps_log = False, self.ledger.is_archived
        try:
            self.is_removed = self.ledger.is_archived or not self.store.exists()
        except OSError:  # What keeps its folder from being read has kept it from being deleted.
            self.is_removed = False
        self.poke()

    async def wait_out_removal(self) -> None:
        while self._is_removal_under_way:
            await self._news.wait()

    def check_exists(self) -> None:
        if self.is_removed:
            how = "archived" if self._keeps_log else "removed"
            when = "is being" if self._is_removal_under_way else "has been"  # It may yet fail.
            raise SwarmError(Code.AGENT_NOT_FOUND, f"{self.spec.name} {when} {how}.")

    def check_not_archived(self) -> None:
        if self.ledger.is_archived or self._keeps_log:
            cure = f"`swarm fork {self.spec.name}` goes on from it."
            how = f"archived. {cure}" if self.ledger.is_archived else "being archived."
            raise SwarmError(Code.AGENT_ARCHIVED, f"{self.spec.name} is {how}")

    def poke(self) -> None:
        """Have everything that waits on this agent look again."""
        self._news.set()
        self._news = trio.Event()

    def next_news(self) -> trio.Event:
        return self._news

    async def wait_until(self, condition: Callable[[], object]) -> None:
        while self.is_gone or not condition():
            self.check_exists()
            await self._news.wait()

    def turn(self, number: int) -> records.Turn:
        queued, running = self.store.queued(number), self.ledger.running
        turn = records.Turn(
            id=turn_id(number),
            agent=self.id,
            prompt=queued.prompt,
            source=queued.source,
            status="queued",
            queued_at=queued.time,
            first_seq=queued.seq,
            continues=queued.continues,
            caused_by=queued.caused_by,
            if_done=queued.if_done,
            images=tuple(map(self.store.images.path, queued.images)),
        )
        if running and self.ledger.is_running(number):
            status = "blocked" if self.ledger.requests else "working"
            turn = replace(turn, status=status, conversation=self.ledger.conversation)
            if at := self.ledger.joined.get(number):
                return replace(turn, joined=turn_id(running.number), started_at=at)
            used, began = running.usage, running.started_at
            return replace(turn, usage=used, started_at=began, unanswered=running.unanswered)
        if position := queue.position(self.ledger, number):
            return replace(turn, position=position)
        ended = self.store.ended(number)
        return replace(
            turn,
            status=ended.status,
            conversation=ended.conversation,
            result=ended.result,
            result_truncated=ended.result_truncated,
            error=ended.error,
            usage=ended.usage,
            started_at=ended.started_at,
            ended_at=ended.time,
            unanswered=ended.unanswered,
            continued_by=ended.continued_by,
            joined=ended.joined,
            snapshot=ended.snapshot,
            undone=number in self.ledger.undone,
        )

    async def _commit(self, change: Change) -> None:
        models = costs.models_to_price(change)
        costs.complete(change, {model: await prices.look_up(model) for model in models})
        logged, commit = change.finish()
        if change.models is not None:
            self.models = change.models
            self.poke()
        if commit is None:
            self.ledger = change.ledger
            return
        try:
            lines, size = self.store.write(logged, commit)
            if commit.synced:
                await trio.to_thread.run_sync(files.sync, self.store.log.path)
        except OSError:
            self.store.log.cut()
            raise
        self.spec, self.ledger, self.store.log.size = change.spec, change.ledger, size
        self._encoded = {}
        self.lifecycle.set_activity(self.ledger.needs_engine, trio.current_time())
        self._on_commit(self, logged, lines)
        self.poke()
