"""Whether the tasks that one starts after have succeeded. Pure.

A task has succeeded when its goal has or, with no goal, when it rests after a turn that is done.
Of several attempts at a task any one will do, and the task has failed only when they all have.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from trio_swarm.agents.core.description import awaited
from trio_swarm.agents.core.goal import Dependency
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Spec
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Outcome, Reason

_ENDINGS = {"cancelled": "was cancelled", "interrupted": "was interrupted"}


class StoredAgent(Protocol):
    spec: Spec
    ledger: Ledger


class Readiness(NamedTuple):
    after: tuple[Dependency, ...]
    """The dependencies, with what is now known of them."""
    succeeded: tuple[str, ...]
    """The agents to take results from."""
    is_ready: bool
    failure: Reason | None


def judge(name: str, after: Sequence[Dependency], agents: Mapping[str, StoredAgent]) -> Readiness:
    """`name` is that of the task that waits. `agents` lacks those that have been removed."""
    known, succeeded, failures, is_ready = [], [], [], True
    for dependency in after:
        attempts = [agents[id_] for id_ in dependency.agents if id_ in agents]
        outcomes = [outcome_of(it) for it in attempts]
        if "done" in outcomes:
            best = min((it for it in attempts if outcome_of(it) == "done"), key=_rank)
            succeeded.append(best.spec.id)
            dependency = replace(dependency, is_settled=not best.spec.worktree or has_landed(best))
        elif not dependency.is_settled or (attempts and len(attempts) == len(dependency.agents)):
            is_ready = False
            if None not in outcomes:
                failures.append(_why(attempts[0]) if attempts else _removed(name, dependency))
        known.append(dependency)
    failure = Reason(Code.DEPENDENCY_FAILED, failures[0]) if failures else None
    return Readiness(tuple(known), tuple(succeeded), is_ready, failure)


def outcome_of(agent: StoredAgent) -> Outcome | None:
    ledger = agent.ledger
    if ledger.goal and (ledger.goal.terms or ledger.goal.is_open):
        return ledger.goal.outcome
    if ledger.unfinished or ledger.restoring or awaited(agent.spec, ledger):
        return None
    return ledger.outcome or ("cancelled" if ledger.state in ("stopped", "failed") else None)


def has_landed(agent: StoredAgent) -> bool:
    goal, work = agent.ledger.goal, agent.ledger.work
    return goal.stage == "landed" if goal else work is not None and work.status == "landed"


def _rank(agent: StoredAgent) -> tuple[bool, float]:
    """The attempt that has landed goes first, and then the first to have passed."""
    goal = agent.ledger.goal
    return not (goal and goal.has_won), agent.ledger.active_at.timestamp()


def _why(agent: StoredAgent) -> str:
    """Name the task at the root of the failure, since that is the one to mend."""
    goal, name = agent.ledger.goal, agent.spec.name
    if goal and goal.reason and goal.stage == "waiting":
        if goal.reason.code == Code.DEPENDENCY_FAILED:
            return goal.reason.detail
        return f"It depends on {name}, which cannot start. `swarm show {name}` says why."
    ended = f"It depends on {name}, which {_ENDINGS.get(outcome_of(agent) or '', 'failed')}"
    if agent.ledger.is_archived:
        return f"{ended} and is archived. `swarm set --after` changes what a task waits for."
    cure = f"swarm retry {name}" if goal else f"swarm send {name} PROMPT"
    return f"{ended}. It goes on once `{cure}` has succeeded."


def _removed(name: str, dependency: Dependency) -> str:
    cure = f"`swarm set {name} --after AGENT` names another, and `--after ''` none."
    return f"{name} depends on {dependency.name}, which has been removed. {cure}"
