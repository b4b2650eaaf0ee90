"""What a worker does for the workflows, and its clearing away of the attempts that are over."""

import asyncio
import contextlib
import logging
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.pool import carrying, local_daemon
from trio_swarm.frontends.pool.carrying import Carrier
from trio_swarm.frontends.pool.client import PoolClient
from trio_swarm.frontends.pool.clone import Clone
from trio_swarm.frontends.pool.offers import Offer
from trio_swarm.frontends.pool.records import Assignment, Claim, DaemonCall, DaemonReply, Progress
from trio_swarm.frontends.pool.slots import Slots
from trio_swarm.frontends.pool.workflows import CLAIM_SECONDS, FORGOTTEN
from trio_swarm.protocol.errors import Code, SwarmError

logger = logging.getLogger(__name__)

_BEAT_SECONDS = 0.25
_TIDY_SECONDS = 5
_KEY = re.compile(r"[0-9a-f]{12} \S+")


def _again(why: str, *, at_once: bool = False) -> ApplicationError:
    """Have Temporal offer the activity again."""
    delay = timedelta(milliseconds=20) if at_once else None
    return ApplicationError(why, next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN)


def _own_task() -> str:
    return str(activity.info().workflow_id).partition(":")[2]


def _family_of(agent: str, listed: list[Json]) -> list[str]:
    """The agent comes last, so that it leads to the others until they have gone."""
    children = (it["id"] for it in listed if it["parent"] == agent and not it["is_reviewer"])
    return [*(member for child in children for member in _family_of(child, listed)), agent]


def _is_called_off() -> bool:
    """Whether the workflow has cancelled the activity, which is not so of one that timed out."""
    why = activity.cancellation_details()
    return bool(why and why.cancel_requested)


@contextlib.asynccontextmanager
async def _beating(news: Callable[[], Progress | None]) -> AsyncIterator[None]:
    """Temporal's library sends only as many of these on as it must."""

    async def beat() -> None:
        while True:
            activity.heartbeat(news(), activity.info().attempt)
            await asyncio.sleep(_BEAT_SECONDS)

    heart = asyncio.create_task(beat())
    try:
        yield
    except SwarmError as error:
        raise _again(error.message) from None
    except asyncio.CancelledError:
        if _is_called_off():
            raise
        raise _again("This try was cut short.") from None
    finally:
        heart.cancel()


class PoolActivities:
    def __init__(
        self, tasks: PoolClient, machine: str, offer: Offer, clones: list[Clone], slots: Slots
    ) -> None:
        self._tasks, self._machine, self._offer, self._slots = tasks, machine, offer, slots
        self._clones = {clone.repository: clone for clone in clones}
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """After the server's restart, an activity can come again before the first has heard."""

    @activity.defn
    async def claim(self, claim: Claim) -> str:
        if why := self._offer.why_unfit(claim.needs):
            raise _again(f"{self._offer.name} {why}")
        try:
            await local_daemon.call("daemon.ping")
        except SwarmError as error:  # The machine's owner may have stopped it.
            raise _again(f"{self._offer.name}: {error.message}") from None
        key = self._key(claim.attempt)
        if self._slots.is_full and key not in self._slots.taken_at:  # Its poll was already out.
            raise _again(f"{self._offer.name} is full", at_once=True)
        self._slots.take(key)
        return self._machine

    @activity.defn
    async def carry(self, assignment: Assignment) -> Progress:
        task, key = assignment.task, self._key(assignment.attempt)
        if (clone := self._clones.get(task.needs.repository)) is None:
            raise _again(f"{self._offer.name} is no longer given that repository")

        async def check_still_ours() -> None:
            if not await self._is_ours(key):
                raise SwarmError(Code.AGENT_BUSY, "It has been taken from this machine.")

        last = next(iter(activity.info().heartbeat_details), None) or {}
        progress = Progress("starting", machine=self._machine, agent=last.get("agent"))
        carrier = Carrier(assignment, key, clone, self._offer, progress, check_still_ours)
        self._slots.take(key)
        async with _beating(lambda: carrier.progress), self._turns[key]:
            try:
                ended = await carrier.run()
            except asyncio.CancelledError:
                if not _is_called_off():
                    raise  # The agent works on, and the next try finds it.
                ended = await carrier.stop()
        self._slots.free(key)
        logger.info("%s: %s", task.name, ended.stage)
        return ended

    @activity.defn
    async def await_task(self, name: str) -> Progress:
        async with _beating(lambda: None):
            if await self._tasks.find(name) is None:
                return Progress(FORGOTTEN, "failed")
            await self._tasks.wait_for_end(name)
            other, own = await self._tasks.get(name), await self._tasks.get(_own_task())
            if other.progress.outcome is None:
                raise _again(f"{name} is being tried again", at_once=True)
        is_near = other.about.needs.repository == own.about.needs.repository
        return other.progress if is_near else replace(other.progress, commit=None)

    @activity.defn
    async def answer(self, call: DaemonCall) -> DaemonReply:
        return await asyncio.to_thread(local_daemon.serve, call, ["agent.answer"])

    async def keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            try:
                await self.tidy()
            except SwarmError as error:
                logger.warning("%s", error)
            except Exception:  # Or slots would never be freed again.
                logger.exception("ended tasks could not be cleared away")

    async def tidy(self) -> None:
        """Give a slot to each attempt that is still this machine's, and archive the others."""
        asked = {
            "scope": local_daemon.SCOPE,
            "fields": ["id", "key", "scope", "parent", "is_reviewer"],
        }
        listed = (await local_daemon.call("agent.list", **asked))["agents"]
        # An agent's children have its scope too, and keys of their own.
        ours = (it for it in listed if it["scope"] and _KEY.fullmatch(it["key"] or ""))
        agents = {it["key"]: _family_of(it["id"], listed) for it in ours if not it["parent"]}
        for key in {*agents, *self._slots.taken_at}:
            if key in self._turns and self._turns[key].locked():
                continue
            is_new = self._slots.taken_at.get(key, 0) > time.monotonic() - CLAIM_SECONDS
            if await self._is_ours(key):
                self._slots.take(key)
            elif key in agents or not is_new:  # A claim takes a moment to be recorded.
                await self._clear_away(key, agents.get(key, []))

    async def _clear_away(self, key: str, agents: list[str]) -> None:
        attempt = key.partition(" ")[0]
        if agents:
            with contextlib.suppress(SwarmError):  # Its merge must be over before it is judged.
                await local_daemon.call("agent.stop", agent=agents[-1])
                await local_daemon.call("goal.wait", agent=agents[-1], timeout=_TIDY_SECONDS)
        for clone in self._clones.values():
            with contextlib.suppress(SwarmError):  # The archive has a snapshot all the same.
                await carrying.take_back_unpublished(clone, attempt)
        for agent in agents:
            try:
                await local_daemon.call("agent.archive", agent=agent, force=True)
            except SwarmError as error:  # It is tried again, and must not hold up the others.
                logger.warning("%s", error)
                return
        self._slots.free(key)
        self._turns.pop(key, None)
        for clone in self._clones.values():
            own = carrying.own_refs(attempt)
            for ref in (await clone.git("for-each-ref", "--format=%(refname)", *own)).text.split():
                await clone.git("update-ref", "-d", ref)

    async def _is_ours(self, key: str) -> bool:
        attempt, _, name = key.partition(" ")
        if (found := await self._tasks.find(name)) is None:
            return False
        return (found.progress.attempt, found.progress.machine) == (attempt, self._machine)

    def _key(self, attempt: str) -> str:
        """The agent's key, from which its task can be found again."""
        return f"{attempt} {_own_task()}"
