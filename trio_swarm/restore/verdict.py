"""What becomes of an agent once it is known whether its engine survived. Pure."""

from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import TMUX, Spec
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, State


def why_skipped(spec: Spec, ledger: Ledger) -> Reason | None:
    """For a terminal agent that is not even looked for."""
    if ledger.seat.backend != TMUX:
        unknown = f"It runs in {ledger.seat.backend}, which this version does not know."
        return Reason(Code.NOT_RESTORED, unknown)
    if ledger.state == "stopped":
        return Reason(Code.AGENT_STOPPED, "It was stopped.")
    return (
        ledger.reason if ledger.state == "failed" and not lacks_credential(spec, ledger) else None
    )


def lacks_credential(spec: Spec, ledger: Ledger) -> bool:
    """The one failure that is tried again at each start."""
    return (
        spec.terminal
        and ledger.reason is not None
        and ledger.reason.code == Code.CREDENTIAL_REQUIRED
    )


def verdict(spec: Spec, ledger: Ledger, *, may_launch: bool) -> State | None:
    """None leaves it as it is."""
    if ledger.launch is not None or why_skipped(spec, ledger):
        return None
    if not may_launch:
        return None if ledger.state == "failed" else "detached"
    if ledger.is_rationed or (ledger.reason and ledger.reason.code == Code.DAMAGED_RECORD):
        return None
    if ledger.state in ("held", "failed"):  # What it lacked at the last start may be there now.
        return "starting"
    return "starting" if ledger.queue or spec.terminal else "asleep"
