"""What becomes of an agent whose log is older than its engine, as after a restored backup. Pure.

The log no longer says what the engine was given, so the two cannot be brought back in step. The
engine is ended, and whatever the log has as unfinished may have run, so it is never sent again.
"""

from trio_swarm.agents.core import background, requests, states, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Launch
from trio_swarm.agents.running.pane import guests
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_CAUSE = "The log is older than the agent's engine, as when a backup has been restored."
_NOTICE = f"{_CAUSE} What the engine did since is missing here, and the engine is being ended."
_MAY_HAVE_RUN = Reason(
    Code.INTERRUPTED, f"{_CAUSE} This turn may have run since, and was not sent again."
)


def progress(ledger: Ledger) -> int:
    """A number that grows as each turn starts and ends. A pane keeps a copy of it."""
    return 2 * ledger.started - (ledger.running is not None)


def is_behind_keeper(launch: Launch, keeper: int, accepted: int) -> bool:
    """Whether the keeper with this pid has frames that the log lacks, or is a later launch's."""
    is_another = launch.keeper is not None and launch.keeper[1] != keeper
    return is_another or accepted > launch.frames


def give_up_launch(change: Change, last_in_doubt: int) -> None:
    """Queued turns after `last_in_doubt` are known not to have reached that engine, and stay."""
    ledger, launch = change.ledger, change.ledger.launch
    change.notice(_NOTICE)
    if launch is not None:
        lost = background.end_with_engine(change)
        turns.lose_wakeups(change)
        requests.withdraw_all(change)
        change.revise_launch(cancelling=False, failure=None)
        turns.end_running(change, "interrupted", _MAY_HAVE_RUN)
        background.record_loss(change, lost, _CAUSE)
    in_doubt = [number for number in ledger.queue if number <= last_in_doubt]
    turns.end_queued(change, in_doubt, "interrupted", _MAY_HAVE_RUN)
    if launch is not None:
        guests.release(change, "went with its pane")
    ledger.launch, change.needs_sync = None, True
    if launch is not None and launch.ending == "stop":
        states.on(change, states.Stopped())
    else:
        states.on(change, states.Found(None) if ledger.state == "held" else states.Ended())
