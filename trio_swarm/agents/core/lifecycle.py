"""The idle timeout: when an engine is no longer wanted. Pure: time is an argument.

Three things keep an engine: demand (attachments), activity (work) and holds (a reply or a restore
under way). Demand belongs to the agent and outlasts any one engine.

    stage      on                    goes to
    DOWN       ready                 FRESH, or WANTED with demand or activity, or if it was adopted
    FRESH      demand or activity    WANTED
    FRESH      initial_grace         RETIRING
    WANTED     idle_linger           RETIRING, counted from when the last of the three ended
    any        leaving               RETIRING, for an end that has another cause
    any        gone                  DOWN

RETIRING refuses demand and requests. The caller waits for DOWN and wakes a new engine.
"""

import enum
import math

from trio_swarm import config
from trio_swarm.protocol.errors import Code, SwarmError

REACTION_SECONDS = 2


class Stage(enum.Enum):
    DOWN = enum.auto()
    FRESH = enum.auto()
    WANTED = enum.auto()
    RETIRING = enum.auto()


class Generation:
    """One client connection. One from an earlier daemon cannot be named at all."""

    is_stale = False


class RetiringError(Exception):
    pass


class Lifecycle:
    def __init__(self) -> None:
        self.stage = Stage.DOWN
        self._demand: set[tuple[Generation, str]] = set()
        self._holds: set[object] = set()
        self._is_active = self._is_adopted = False
        self._can_sleep = False
        self._ready_at = 0.0
        self._needed_until = self._reacts_by = -math.inf

    def ready(self, now: float, *, can_sleep: bool) -> None:
        if self.stage is Stage.DOWN:
            self.stage, self._ready_at, self._can_sleep = Stage.FRESH, now, can_sleep
            if self._demand or self._is_active or self._is_adopted or self._needed_until > now:
                self._want()

    def adopted(self, now: float, graces: config.Graces) -> None:
        """The last daemon's connections dropped with it. Their clients get time to return."""
        self._need_until(now + graces.orphan_grace)
        self._is_adopted = True

    def leaving(self) -> None:
        self.stage = Stage.RETIRING

    def gone(self) -> None:
        self.stage, self._is_adopted = Stage.DOWN, False

    def set_activity(self, is_active: bool, now: float) -> None:
        if is_active:
            self._want()
        elif self._is_active:
            self._need_until(now)
        self._is_active = is_active

    def background_ended(self, now: float) -> None:
        """An engine often answers that with a turn of its own, which no linger may cut off."""
        self._reacts_by = now + REACTION_SECONDS

    def attach(self, generation: Generation, attachment: str) -> None:
        if generation.is_stale:
            stale = "This connection has finished writing, so it cannot attach."
            raise SwarmError(Code.ATTACHMENT_NOT_ACTIVE, stale)
        if self.stage is Stage.RETIRING:
            raise RetiringError
        self._demand.add((generation, attachment))
        self._want()

    def detach(self, generation: Generation, attachment: str, now: float) -> None:
        if (generation, attachment) in self._demand:
            self._demand.remove((generation, attachment))
            self._need_until(now)

    def drop(self, generation: Generation, now: float, graces: config.Graces) -> None:
        if orphaned := {pair for pair in self._demand if pair[0] is generation}:
            self._demand -= orphaned
            self._need_until(now + graces.orphan_grace)

    def hold_for_request(self, generation: Generation, attachment: str) -> object:
        if generation.is_stale or (generation, attachment) not in self._demand:
            inactive = f"Attachment {attachment!r} is not active on this connection. Attach again."
            raise SwarmError(Code.ATTACHMENT_NOT_ACTIVE, inactive)
        if self.stage is Stage.RETIRING:
            raise RetiringError
        return self.hold()

    def hold(self) -> object:
        self._holds.add(hold := object())
        return hold

    def release(self, hold: object, now: float) -> None:
        if hold in self._holds:
            self._holds.remove(hold)
            self._need_until(now)

    def deadline(self, graces: config.Graces) -> float:
        if self._demand or self._is_active or self._holds or not self._can_sleep:
            return math.inf
        if self.stage is Stage.FRESH:
            return self._ready_at + graces.initial_grace
        if self.stage is Stage.WANTED:
            idle_since = max(self._needed_until, self._ready_at)
            return max(idle_since + graces.idle_linger, self._reacts_by)
        return math.inf

    def retire_if_due(self, now: float, graces: config.Graces) -> bool:
        """True once for each engine."""
        if now < self.deadline(graces):
            return False
        self.stage = Stage.RETIRING
        return True

    def _want(self) -> None:
        if self.stage is Stage.FRESH:
            self.stage = Stage.WANTED

    def _need_until(self, moment: float) -> None:
        self._needed_until = max(self._needed_until, moment)
