"""The watcher of one agent that is being restored.

It waits until the agent's task has found out whether the engine survived. If it did not, the
watcher has another launched, and reports how that went. It launches nothing itself: it changes the
agent's state, and the task acts on that. `Seat.is_watched` tells the task that the launch is a
restore, which waits for its slot and, in a pane, counts only once the engine has stayed up.
"""

import contextlib
import logging

import trio

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core import states
from trio_swarm.agents.core.change import Change
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, RestoreSummary, Unrestored

logger = logging.getLogger(__name__)

_NOT_RESTORED = Reason(Code.NOT_RESTORED, "The daemon was started with --no-restore.")
_AT_A_DIALOG = Reason(Code.NOT_RESTORED, "It is waiting for you in its terminal.")
_RETRY_SECONDS = 1


async def watch(roster: Roster, agent: Agent, summary: RestoreSummary, may_launch: bool) -> bool:
    """Restore the agent and enter it in the summary. Returns whether it is still starting."""
    hold = agent.lifecycle.hold()
    try:
        roster.wake(agent)
        await agent.wait_until(lambda: agent.survey.is_probed)
        survived = agent.ledger.launch is not None
        await _finish_survey(roster, agent, may_launch)
        if survived:
            return False
        await agent.wait_until(lambda: agent.ledger.state != "starting" or agent.ledger.requests)
        _report(agent, summary)
        return agent.ledger.state == "starting"
    except Exception as error:
        if not agent.is_removed:
            logger.exception("%s was not restored", agent.id)
            code = error.code if isinstance(error, SwarmError) else Code.INTERNAL_ERROR
            summary.failed.append(Unrestored(agent.id, Reason(code, str(error))))
        return False
    finally:
        agent.lifecycle.release(hold, trio.current_time())
        agent.poke()


async def report_once_started(agent: Agent, summary: RestoreSummary) -> None:
    """Replace the agent's entry in the summary when its launch has an outcome."""
    with contextlib.suppress(SwarmError):  # It was removed.
        await agent.wait_until(lambda: agent.ledger.state != "starting")
        summary.restored = [other for other in summary.restored if other != agent.id]
        summary.skipped = [entry for entry in summary.skipped if entry.agent != agent.id]
        summary.failed = [entry for entry in summary.failed if entry.agent != agent.id]
        _report(agent, summary)


async def _finish_survey(roster: Roster, agent: Agent, may_launch: bool) -> None:
    while not agent.survey.is_done:
        try:
            async with agent.change() as change:
                if change.ledger.launch is None:
                    _restore(change, may_launch)
                change.repeat_state()
            agent.survey.mark_done()
        except OSError:  # A full disk.
            await trio.sleep(_RETRY_SECONDS)
    roster.wake(agent)


def _restore(change: Change, may_launch: bool) -> None:
    states.on(change, states.Restored() if may_launch else states.Detached())
    state = change.ledger.state
    if state in ("starting", "asleep", "detached"):
        is_shell = change.spec.engine == "shell" or change.is_plain_terminal
        is_wanted = change.spec.terminal or state == "starting"
        change.revise_seat(is_watched=is_wanted and not is_shell)


def _report(agent: Agent, summary: RestoreSummary) -> None:
    state, reason = agent.ledger.state, agent.ledger.reason
    if state in ("live", "asleep"):
        summary.restored.append(agent.id)
    elif state == "detached":
        summary.skipped.append(Unrestored(agent.id, _NOT_RESTORED))
    elif state == "starting":
        summary.skipped.append(Unrestored(agent.id, _AT_A_DIALOG))
    elif reason is not None:
        is_final = state == "failed" and not states.is_retried_at_start(agent.spec, agent.ledger)
        (summary.failed if is_final else summary.skipped).append(Unrestored(agent.id, reason))
