"""The survey at start: a task for each agent that the last daemon did not leave at rest."""

import contextlib
import logging

import trio

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.roster import Roster
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, RestoreSummary, Unrestored
from trio_swarm.restore.verdict import lacks_credential, verdict, why_skipped
from trio_swarm.system import census

logger = logging.getLogger(__name__)

_NOT_RESTORED = Reason(Code.NOT_RESTORED, "The daemon was started with --no-restore.")
_AT_A_DIALOG = Reason(Code.NOT_RESTORED, "It is waiting for you in its terminal.")
_RETRY_SECONDS = 1


async def survey(roster: Roster, summary: RestoreSummary, may_launch: bool) -> None:
    """Never returns, since the summary also follows agents whose tmux server dies later."""
    for name, problem in roster.unreadable.items():
        summary.failed.append(Unrestored(name, Reason(problem.code, problem.detail)))
    async with trio.open_nursery() as later:

        def follow(agent: Agent) -> None:
            later.start_soon(_count_once_started, agent, summary)

        roster.context.on_restoring = follow
        later.start_soon(_find_strays, roster, [*filter(_is_at_rest, roster.agents.values())])
        try:
            async with trio.open_nursery() as nursery:
                for agent in (agent for agent in roster.agents.values() if not agent.is_surveyed):
                    if why := why_skipped(agent.spec, agent.ledger):
                        agent.is_surveyed = True
                        summary.skipped.append(Unrestored(agent.id, why))
                    else:
                        nursery.start_soon(_restore, roster, agent, summary, may_launch)
            summary.done = True
            counts = len(summary.restored), len(summary.skipped), len(summary.failed)
            logger.info("survey: %d restored, %d skipped, %d failed", *counts)
            await trio.sleep_forever()
        finally:
            roster.context.on_restoring = lambda agent: None


def _is_at_rest(agent: Agent) -> bool:
    return agent.ledger.launch is None and agent.ledger.state in ("asleep", "stopped", "failed")


async def _find_strays(roster: Roster, resting: list[Agent]) -> None:
    """Wake each agent that is at rest by its log, and yet has a keeper or a pane."""
    if not resting:
        return
    try:
        everyone = await census.take()
    except Exception:  # Each is still looked into before its next launch.
        logger.exception("the processes could not be listed")
        return
    for agent in resting:
        if agent.loaded_turns is not None and everyone.is_held(agent.store.folder):
            agent.is_suspect = True
            roster.wake(agent)


async def _restore(roster: Roster, agent: Agent, summary: RestoreSummary, may_launch: bool) -> None:
    hold = agent.lifecycle.hold()
    try:
        roster.wake(agent)
        await agent.wait_until(lambda: agent.is_probed)
        survived = agent.ledger.launch is not None
        await _settle(roster, agent, may_launch)
        if not survived:
            await agent.wait_until(
                lambda: agent.ledger.state != "starting" or agent.ledger.requests
            )
            _count(agent, summary)
            if agent.ledger.state == "starting":
                roster.context.on_restoring(agent)
    except Exception as error:
        if not agent.is_removed:
            logger.exception("%s was not restored", agent.id)
            code = error.code if isinstance(error, SwarmError) else Code.INTERNAL_ERROR
            summary.failed.append(Unrestored(agent.id, Reason(code, str(error))))
    finally:
        agent.lifecycle.release(hold, trio.current_time())
        agent.poke()


async def _count_once_started(agent: Agent, summary: RestoreSummary) -> None:
    with contextlib.suppress(SwarmError):  # It was removed.
        await agent.wait_until(lambda: agent.ledger.state != "starting")
        summary.restored = [other for other in summary.restored if other != agent.id]
        summary.skipped = [entry for entry in summary.skipped if entry.agent != agent.id]
        summary.failed = [entry for entry in summary.failed if entry.agent != agent.id]
        _count(agent, summary)


async def _settle(roster: Roster, agent: Agent, may_launch: bool) -> None:
    while not agent.is_surveyed:
        try:
            async with agent.change() as change:
                if state := verdict(change.spec, change.ledger, may_launch=may_launch):
                    change.set_state(state)
                    is_shell = change.spec.engine == "shell" or change.is_plain_terminal
                    is_wanted = change.spec.terminal or state == "starting"
                    change.revise_seat(is_watched=is_wanted and not is_shell)
                change.repeat_state()
            agent.is_surveyed = True
        except OSError:  # A full disk.
            await trio.sleep(_RETRY_SECONDS)
    roster.wake(agent)
    agent.poke()


def _count(agent: Agent, summary: RestoreSummary) -> None:
    state, reason = agent.ledger.state, agent.ledger.reason
    if state in ("live", "asleep"):
        summary.restored.append(agent.id)
    elif state == "detached":
        summary.skipped.append(Unrestored(agent.id, _NOT_RESTORED))
    elif state == "starting":
        summary.skipped.append(Unrestored(agent.id, _AT_A_DIALOG))
    elif reason is not None:
        (
            summary.failed
            if state == "failed" and not lacks_credential(agent.spec, agent.ledger)
            else summary.skipped
        ).append(Unrestored(agent.id, reason))
