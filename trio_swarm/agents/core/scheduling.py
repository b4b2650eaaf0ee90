"""What an agent does next: launch an engine, start a turn, wait or rest. Pure.

The agent's task asks before a launch. The headless session and the rules of a pane ask before each
turn. They only carry the answer out. Why a turn may have to wait is not decided here: the gates in
`Context` say that, and their answer is the argument `wait`.
"""

from msgspec import Struct

from trio_swarm.agents.core import conversations, queue, states
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Spec
from trio_swarm.protocol.records import Reason


class StartTurn(Struct, frozen=True):
    number: int


class LaunchEngine(Struct, frozen=True):
    pass


class Relaunch(Struct, frozen=True):
    """The next turn needs another engine process than the one that is running."""

    notice: str | None = None
    refusal: Reason | None = None
    """Why the agent is to be held before it gets one."""


class Wait(Struct, frozen=True):
    why: Reason


class Rest(Struct, frozen=True):
    """There is nothing to begin, though a turn may be running."""


Step = StartTurn | LaunchEngine | Relaunch | Wait | Rest


def next_step(spec: Spec, ledger: Ledger, wait: Reason | None, *, has_moved: bool = False) -> Step:
    """`has_moved` says that the engine was launched when the state folder had another path."""
    launch = ledger.launch
    if launch is None:
        return _step_without_engine(spec, ledger, wait)
    if launch.ending or not launch.ready or ledger.running or not ledger.queue:
        return Rest()
    if queue.offered(ledger):  # The engine may be about to start it.
        return Rest()
    if wait:
        return Wait(wait)
    if ledger.is_plain_terminal(spec):  # A shell has no login and no settings.
        return StartTurn(ledger.queue[0])
    if ledger.handover.is_due:
        return Relaunch()
    if launch.lacks_login:
        return Relaunch(refusal=hold_for_login(spec, launch.lacks_login))
    if conversations.needs_fresh_start(spec, ledger) and not launch.is_fresh:
        return Relaunch()
    if (launch.model, launch.permissions) != (spec.model, spec.permissions):
        return Relaunch("Restarting the engine with its new settings.")
    if launch.mcp_servers != spec.mcp_servers and not spec.terminal:
        return Relaunch("Restarting the engine with its new MCP servers.")
    if has_moved and launch.resumable:
        return Relaunch("Restarting the engine, since the state folder has moved.")
    return StartTurn(ledger.queue[0])


def next_step_in(
    change: Change, wait: Reason | None, *, has_moved: bool = False, sandbox_settings: int = 0
) -> Step:
    """As `next_step`, for a running engine whose rules or sandbox may be outdated."""
    step = next_step(change.spec, change.ledger, wait, has_moved=has_moved)
    if not isinstance(step, StartTurn) or change.is_plain_terminal:
        return step
    if change.launch.rules != change.rules.for_engine(in_pane=change.spec.terminal):
        return Relaunch("Restarting the engine with its new rules.")
    if change.launch.sandbox_settings != sandbox_settings and change.launch.resumable:
        return Relaunch("Restarting the engine with the sandbox's new settings.")
    return step


def relaunch(change: Change, step: Relaunch) -> None:
    """Ask for the engine's end. The agent's task launches the next one."""
    if step.notice:
        change.notice(step.notice)
    if step.refusal:
        change.revise_launch(ending="refused", failure=step.refusal)
    else:
        change.revise_launch(ending="retire")


def hold_for_login(spec: Spec, error: Reason) -> Reason:
    """The hold after a turn that lacked a login, since each queued prompt would fail alike."""
    kept = f"The queue is kept until `swarm resume {spec.name}`."
    return Reason(error.code, f"{error.detail}\n{kept}")


def _step_without_engine(spec: Spec, ledger: Ledger, wait: Reason | None) -> Step:
    if ledger.state == "held":
        return LaunchEngine() if states.is_retried(ledger.reason) else Rest()
    if ledger.state != "starting":
        return Rest()
    # An engine holds hundreds of megabytes, so only a pane is opened just to wait.
    return Wait(wait) if wait and not spec.terminal else LaunchEngine()
