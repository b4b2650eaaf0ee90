"""Whether an agent needs a person, and why. Pure. The first match wins:

it asks for an approval or an answer                    that request
it is held with no end in sight, or failed to start     its reason
it is detached with prompts queued                      NOT_RESTORED
it is stopped, or at work                               nobody is needed
a turn has failed or been interrupted since it rested   that turn's error
"""

from typing import TYPE_CHECKING

from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

if TYPE_CHECKING:
    from trio_swarm.agents.core.ledger import Ledger

_REQUESTS = {"approval": Code.NEEDS_APPROVAL, "question": Code.NEEDS_ANSWER}
_STRANDED = Reason(Code.NOT_RESTORED, "It is detached, so its queued prompts wait for a resume.")


def attention(ledger: "Ledger") -> Reason | None:
    if ledger.requests:
        return Reason(_REQUESTS[ledger.requests[0].kind], ledger.requests[0].title)
    if ledger.state in ("held", "failed"):
        return None if ledger.reason and ledger.reason.resets_at else ledger.reason
    if ledger.state == "detached" and ledger.queue:
        return _STRANDED
    if ledger.state == "stopped" or ledger.is_active:
        return None
    return ledger.failure.reason if ledger.failure else None
