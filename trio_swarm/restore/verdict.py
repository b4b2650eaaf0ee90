"""What state an agent gets once it is known whether its engine survived. Pure."""

from trio_swarm.agents.ledger import Ledger
from trio_swarm.protocol.records import State


def verdict(ledger: Ledger, *, may_launch: bool) -> State | None:
    """None leaves it as it is."""
    if ledger.launch is not None or ledger.state in ("stopped", "failed"):
        return None
    if ledger.state == "held":  # What it lacked at the last start may be there now.
        return "starting" if may_launch else None
    if not may_launch:
        return "detached"
    return "starting" if ledger.queue else "asleep"
