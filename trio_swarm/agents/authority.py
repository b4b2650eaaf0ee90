"""Agents that run agents. These rules stop accidents: an engine runs as the person anyway."""

import os
from typing import get_args

from msgspec.structs import replace

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core.stored import OWN_LIMITS, Spec
from trio_swarm.agents.roster import Roster
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Permissions

_NARROWEST_FIRST = get_args(Permissions)


def owner_of(roster: Roster, folder: str | None) -> Agent | None:
    """The agent with that folder, unless it is a shell that a person types into."""
    parent, _, name = (folder or "").rpartition("/")
    agent = roster.agents.get(name) if parent == roster.context.places.agents else None
    if agent and agent.ledger.is_plain_terminal(agent.spec) and not agent.ledger.seat.guest:
        return None
    return agent


def source(sender: Agent | None) -> str:
    return f"agent:{sender.id}" if sender else "client"


def adopt(roster: Roster, parent: Agent, child: Spec, asked_for: Permissions | None) -> Spec:
    _check_room(roster, parent)
    check_grant(parent, asked_for)
    if any(getattr(child, name) and getattr(parent.spec, name) for name in OWN_LIMITS):
        check_grant(parent, "all", "give a child other limits than its own")
    if child.args:
        check_grant(parent, "all", "give an engine arguments")
    if child.engine == "shell":
        check_grant(parent, "all", "start a shell, which never asks")
    permissions = child.permissions if asked_for or _is_script(parent) else parent.spec.permissions
    if permissions == "edits" and _lacks_edits_in(parent, child):
        check_grant(parent, asked_for and "all", f"grant `edits` in {child.cwd}")
        permissions = "ask"
    return replace(
        child,
        parent=parent.id,
        depth=parent.spec.depth + 1,
        permissions=permissions,
        scope=child.scope or parent.spec.scope,
        **{name: getattr(child, name) or getattr(parent.spec, name) for name in OWN_LIMITS},
    )


def check_grant(grantor: Agent | None, level: Permissions | None, deed: str | None = None) -> None:
    """An agent cannot hand out what it would have to ask for itself."""
    if grantor is None or level is None or _is_script(grantor):
        return
    own = grantor.spec.permissions
    if _NARROWEST_FIRST.index(level) > _NARROWEST_FIRST.index(own):
        deed = deed or f"grant `{level}`"
        refusal = f"{grantor.spec.name} has the permissions `{own}`, so it cannot {deed}."
        raise SwarmError(Code.NOT_PERMITTED, f"{refusal} That is for a person to do.")


def check_direction(sender: Agent | None, receiver: Agent) -> None:
    """A prompt borrows the permissions of whoever runs it."""
    is_shell = receiver.spec.engine == "shell" or receiver.ledger.is_plain_terminal(receiver.spec)
    level: Permissions = "all" if is_shell else receiver.spec.permissions
    if sender and level == "edits" and _lacks_edits_in(sender, receiver.spec):
        level = "all"
    check_grant(sender, level, f"give work to {receiver.spec.name}, which asks for less")


def _lacks_edits_in(agent: Agent, other: Spec) -> bool:
    """`edits` holds in one's own folder, but not in such parts of it as `.git`."""
    if agent.spec.permissions != "edits" or _is_script(agent) or other.worktree:
        return False
    inside = os.path.relpath(os.path.realpath(other.cwd), os.path.realpath(agent.spec.cwd))
    return inside != "." and any(part.startswith(".") for part in inside.split("/"))


def _is_script(agent: Agent) -> bool:
    """A person wrote it, and it asks for nothing."""
    return agent.spec.engine == "shell" and not agent.spec.terminal


def _check_room(roster: Roster, parent: Agent) -> None:
    limits, name = roster.context.settings.current().limits, parent.spec.name
    if parent.spec.depth >= limits.max_depth:
        deep = f"{name} cannot start agents: limits.max_depth is {limits.max_depth}."
        raise SwarmError(Code.CHILD_LIMIT, deep)
    busy = sum(
        agent.spec.parent == parent.id and (agent.ledger.is_active or not agent.ledger.turns)
        for agent in roster.agents.values()
        if agent.ledger.state not in ("stopped", "failed")
    )
    if busy >= limits.max_children:
        many = f"{name} has {busy} unfinished children, and limits.max_children is"
        raise SwarmError(Code.CHILD_LIMIT, f"{many} {limits.max_children}. Wait for one to finish.")
