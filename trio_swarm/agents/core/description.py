"""The Agent record that clients get, made from the spec and the ledger. Pure."""

from trio_swarm.agents.core import queue
from trio_swarm.agents.core.attention import attention, failed_turn
from trio_swarm.agents.core.ledger import Ledger, turn_id
from trio_swarm.agents.core.stored import Seat, Spec
from trio_swarm.engines.base import Dialogue
from trio_swarm.engines.catalog import DIALOGUES
from trio_swarm.protocol.records import Agent


def awaited(spec: Spec, ledger: Ledger) -> dict[str, tuple[str, ...]]:
    """The background work that is part of a turn's task. A script's `&` asks not to be awaited."""
    is_awaited = ledger.background and ledger.present_engine(spec) != "shell"
    return ledger.background_by_turn if is_awaited else {}


def is_steerable(spec: Spec) -> bool:
    return not spec.terminal and DIALOGUES.get(spec.engine, Dialogue).is_steerable


def describe(spec: Spec, ledger: Ledger) -> Agent:
    seat = ledger.seat if spec.terminal else Seat()
    return Agent(
        id=spec.id,
        name=spec.name,
        task=spec.task,
        engine=ledger.present_engine(spec),
        cwd=spec.cwd,
        model=spec.model,
        provider=spec.provider,
        profile=spec.profile,
        scope=spec.scope,
        permissions=spec.permissions,
        state=ledger.state,
        phase=ledger.phase,
        reason=ledger.reason,
        conversation=ledger.conversation,
        pid=ledger.pid,
        turn=turn_id(ledger.turns) if ledger.turns else None,
        queued=len(ledger.queue),
        current_turn=turn_id(current) if (current := queue.current(ledger)) else None,
        requests=ledger.requests,
        background=ledger.background,
        wakeups=ledger.wakeups,
        usage=ledger.total_usage,
        created_at=spec.created_at,
        active_at=ledger.active_at,
        last_seq=ledger.seq,
        terminal=spec.terminal,
        pane=seat.pane,
        tmux_socket=seat.socket,
        threading=spec.threading,
        max_usd=spec.max_usd,
        max_tokens=spec.max_tokens,
        request_timeout=spec.request_timeout,
        parent=spec.parent,
        branch=spec.worktree.branch if spec.worktree else None,
        repository=spec.worktree.repository if spec.worktree else None,
        key=spec.key,
        attention=attention(spec, ledger),
        awaited=awaited(spec, ledger),
        work_began=turn_id(ledger.work_began) if ledger.work_began else None,
        allow=spec.allow,
        deny=spec.deny,
        sandbox=spec.sandbox,
        goal=ledger.goal.describe() if ledger.goal else None,
        work=ledger.work,
        doing=ledger.doing,
        mcp_servers=tuple(server.name for server in spec.mcp_servers),
        fallback=tuple(fallback.target for fallback in spec.fallback),
        undone=tuple(map(turn_id, ledger.undone)),
        forked_from=spec.forked_from,
        archived=ledger.is_archived,
        attempt_at=spec.identity.name if spec.identity and spec.attempts else None,
        is_reviewer=spec.reviews_step is not None,
        can_steer=is_steerable(spec),
        failure=failed_turn(ledger),
    )
