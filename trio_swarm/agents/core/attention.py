"""Whether an agent needs a person, and why. Pure.

The answer is published as `Agent.attention`. Every list, count and alert goes by it, so that they
cannot disagree. The first match wins:

    it is archived                                         nobody is needed
    it is a goal's reviewer                                nobody: the goal says what it needs
    it asks for an approval or an answer                   that request
    it is held until a known time                          nobody is needed
    it is held with no end in sight                        its reason
    it is detached with prompts queued or a goal open      NOT_RESTORED
    its goal waits for something with no known end         the goal's reason
    it is stopped, or at work                              nobody is needed
    another agent spawned it                               nobody: its failures go to that agent
    its engine failed to start                             its reason
    it has a goal                                          why that failed, if it did
    a turn has failed or been interrupted since it rested  that turn's error
"""

from typing import TYPE_CHECKING

from trio_swarm.agents.core.stored import Spec
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

if TYPE_CHECKING:
    from trio_swarm.agents.core.ledger import Ledger

_REQUESTS = {"approval": Code.NEEDS_APPROVAL, "question": Code.NEEDS_ANSWER}
_NOT_RESTORED = Reason(Code.NOT_RESTORED, "It was not restored, so its queue waits for a resume.")


def attention(spec: Spec, ledger: "Ledger") -> Reason | None:
    goal = ledger.goal
    if spec.reviews_step is not None or ledger.is_archived:
        return None
    if ledger.requests:
        return Reason(_REQUESTS[ledger.requests[0].kind], ledger.requests[0].title)
    if ledger.state == "held":
        return _unless_timed(ledger.reason)
    if ledger.state == "detached" and (ledger.queue or ledger.is_judged):
        return _NOT_RESTORED
    if goal and goal.is_daemons_step:
        return _unless_timed(goal.reason)
    if ledger.state == "stopped" or ledger.is_active or spec.parent is not None:
        return None
    if ledger.state == "failed":
        return ledger.reason
    if goal:
        return None if goal.stage == "cancelled" else goal.reason
    return failed_turn(ledger)


def _unless_timed(why: Reason | None) -> Reason | None:
    return None if why and why.resets_at else why


def failed_turn(ledger: "Ledger") -> Reason | None:
    failure = ledger.failure
    if failure is None or failure.reason is None:
        return None
    if failure.status == ledger.outcome:
        return failure.reason
    # The agent's phase is that of a later turn, so the words must say which one is meant.
    return Reason(failure.reason.code, f"{failure.turn} {failure.status}: {failure.reason.detail}")
