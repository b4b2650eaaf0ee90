"""What an agent may ask of the daemon, and which rights its children get.

One principle is behind every rule: an agent cannot have done, through the daemon or through
another agent, what it would have to ask a person for. Each method's handler names its `Authority`
from this file, and the server applies that before the handler runs. A person's calls are never
checked. These rules stop accidents and are no sandbox, since an engine runs as the person anyway.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

from msgspec import UNSET
from msgspec.structs import replace

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core.goal import Terms
from trio_swarm.agents.core.rules import Rules
from trio_swarm.agents.core.stored import OWN_LIMITS, Spec
from trio_swarm.agents.roster import Roster
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Permissions
from trio_swarm.protocol.rules import Rule

_NARROWEST_FIRST = get_args(Permissions)
_MOVE = "move an agent to another engine or account"
_START_SERVER = "add an MCP server, which starts unasked"

Authority = Callable[[Agent, Any, Roster], None]
"""Gets the agent that calls and the method's parameters. Raises NOT_PERMITTED to refuse."""


def any_agent(caller: Agent, asked: object, roster: Roster) -> None:
    """For a method that only looks, or only ends work."""


@dataclass(frozen=True)
class OnlyWithAll:
    """For a method that only an agent with the permissions `all` may call."""

    deed: str
    """Completes the refusal: "..., so it cannot <deed>"."""

    def __call__(self, caller: Agent, asked: object, roster: Roster) -> None:
        _require_all(caller, self.deed)


def to_spawn(caller: Agent, asked: methods.Spawn, roster: Roster) -> None:
    """Check what is asked for the child. `adopt` checks what the defaults then add."""
    _check_grant(caller, asked.permissions)
    if any(getattr(asked, name) and getattr(caller.spec, name) for name in OWN_LIMITS):
        _require_all(caller, "give a child other limits than its own")
    if asked.args:
        _require_all(caller, "give an engine arguments")
    if asked.mcp_servers:
        _require_all(caller, _START_SERVER)
    if asked.check:
        check_may_run_checks(caller)
    if asked.fallback:
        _require_all(caller, _MOVE)
    if asked.land:
        _require_all(caller, "have work landed on a person's branch")


def to_update(caller: Agent, asked: methods.Update, roster: Roster) -> None:
    _check_grant(caller, asked.permissions)
    target = roster.find(asked.agent).spec
    if asked.permissions == "edits" and _lacks_edits_in(caller, target):
        _require_all(caller, f"grant `edits` in {target.cwd}")
    if any(getattr(asked, name) is not UNSET for name in OWN_LIMITS):
        _require_all(caller, "change limits")
    if asked.allow is not None or asked.deny is not None:
        _require_all(caller, "change rules")
    if asked.engine or asked.profile is not UNSET or asked.fallback is not None:
        _require_all(caller, _MOVE)
    if asked.mcp_servers is not None:
        _require_all(caller, _START_SERVER)
    terms = (*Terms.__struct_fields__, "at")
    if asked.after is not None or any(getattr(asked, name) is not UNSET for name in terms):
        _check_not_own(caller, roster.find(asked.agent))
        _require_all(caller, "change a goal")


def to_give_work(
    caller: Agent,
    asked: methods.Send | methods.MoveTurn | methods.Resume | methods.Answer,
    roster: Roster,
) -> None:
    """Require the receiver's permissions, since work is done with those of whoever does it."""
    receiver = roster.find(asked.agent)
    is_shell = receiver.spec.engine == "shell" or receiver.ledger.is_plain_terminal(receiver.spec)
    level: Permissions = "all" if is_shell else receiver.spec.permissions
    if level == "edits" and _lacks_edits_in(caller, receiver.spec):
        level = "all"
    deed = f"give work to {receiver.spec.name}, which asks for less"
    _require_level(caller, level, deed)
    has_fewer_bans = bool(_bans_lacking(caller, receiver.spec, receiver.rules))
    has_more_leave = not set(receiver.spec.allow) <= set(_passed_on(caller.spec, receiver.spec))
    if is_shell or has_fewer_bans or (has_more_leave and caller.spec.permissions != "all"):
        _require_all(caller, deed)


def to_answer(caller: Agent, asked: methods.Answer, roster: Roster) -> None:
    if asked.allow:
        _require_all(caller, "approve a request")
    if asked.text:  # The model acts on an answer, or on the reason for a denial, as on a prompt.
        to_give_work(caller, asked, roster)


def to_merge(caller: Agent, asked: methods.Merge, roster: Roster) -> None:
    target = roster.find(asked.agent)
    if asked.check is not None:
        check_may_run_checks(caller)
    if asked.detach or asked.resolve:
        _require_all(caller, "queue a merge, which can give its agent more work")
    if _has_unmet_goal(target):
        _check_not_own(caller, target)
        _require_all(caller, "merge work that has not met its goal")


def to_propose(caller: Agent, asked: methods.OpenPullRequest, roster: Roster) -> None:
    target = roster.find(asked.agent)
    if _has_unmet_goal(target):
        _check_not_own(caller, target)
    _require_all(caller, "push work and open a pull request")


def to_retry(caller: Agent, asked: methods.RetryGoal, roster: Roster) -> None:
    _check_not_own(caller, roster.find(asked.agent))
    check_may_run_checks(caller)


def to_undo(caller: Agent, asked: methods.UndoTurns, roster: Roster) -> None:
    _require_all(caller, "undo a turn, which changes files unasked")


def check_may_run_checks(caller: Agent) -> None:
    """Also for a check that comes from the settings, which only a handler can know of."""
    _require_all(caller, "run a check, which never asks")


def _has_unmet_goal(agent: Agent) -> bool:
    goal = agent.ledger.goal
    return goal is not None and goal.terms is not None and goal.outcome != "done"


def _check_not_own(caller: Agent, target: Agent) -> None:
    if caller.spec.id == target.spec.id:
        own = f"{caller.spec.name} cannot change or get round its own goal."
        raise SwarmError(Code.NOT_PERMITTED, f"{own} That is for a person to do.")


def to_stop_daemon(caller: Agent, asked: methods.StopDaemon, roster: Roster) -> None:
    """Let any agent restart it, since every `swarm` command does that after an upgrade."""
    if not asked.restart:
        _require_all(caller, "stop the daemon, which applies the limits and runs the jobs")


def adopt(roster: Roster, parent: Agent, child: Spec, asked: methods.Spawn) -> Spec:
    """Return the child's spec with what it inherits. Raises if the parent may not have it."""
    check_room(roster, parent)
    asked_for, allow = asked.permissions, child.allow
    if asked.allow is None and child.engine != "shell" and not child.terminal:
        allow = tuple(_passed_on(parent.spec, child))
    elif wider := set(allow).difference(_passed_on(parent.spec, child)):
        _require_all(parent, f"give a child the rule `{min(wider)}`")
    if child.engine == "shell":
        _require_all(parent, "start a shell, which never asks")
    permissions = child.permissions if asked_for or _is_script(parent) else parent.spec.permissions
    if permissions == "edits" and _lacks_edits_in(parent, child):
        if asked_for:
            _require_all(parent, f"grant `edits` in {child.cwd}")
        permissions = "ask"
    inherited = replace(child, deny=parent.spec.deny)
    bans = _bans_lacking(parent, child, roster.context.rules_of(inherited))
    return replace(
        child,
        parent=parent.id,
        depth=parent.spec.depth + 1,
        permissions=permissions,
        allow=allow,
        deny=tuple(dict.fromkeys((*parent.spec.deny, *bans, *child.deny))),
        scope=child.scope or parent.spec.scope,
        **{name: getattr(child, name) or getattr(parent.spec, name) for name in OWN_LIMITS},
    )


def owner_of(roster: Roster, folder: str | None) -> Agent | None:
    """The agent with that folder, unless it is a shell that a person types into."""
    parent, _, name = (folder or "").rpartition("/")
    agent = roster.agents.get(name) if parent == roster.context.places.agents else None
    if agent and agent.ledger.is_plain_terminal(agent.spec) and not agent.ledger.seat.guest:
        return None
    return agent


def source(sender: Agent | None) -> str:
    return f"agent:{sender.id}" if sender else "client"


def _check_grant(grantor: Agent, level: Permissions | None) -> None:
    if level is not None:
        _require_level(grantor, level, f"grant `{level}`")


def _passed_on(giver: Spec, other: Spec) -> list[str]:
    """The allow rules that mean no more for the other agent. One for edits goes by its folder."""
    is_same_place = other.cwd == giver.cwd or other.worktree is not None
    return [rule for rule in giver.allow if is_same_place or not rule.lstrip().startswith("edit:")]


def _bans_lacking(giver: Agent, other: Spec, has: Rules) -> list[str]:
    """The giver's deny rules that the other lacks, written so that they mean the same there."""
    held = {_anchored(rule) for rule in has.deny}
    # A worktree is a copy, in which a relative pattern names the same files.
    copied = {rule.text for rule in has.deny} if other.worktree else set()
    lacking = (rule for rule in giver.rules.deny if rule.text not in copied)
    texts = (rule.text if other.worktree else _anchored(rule) for rule in lacking)
    return [text for text in texts if text not in held]


def _anchored(rule: Rule) -> str:
    is_relative = rule.kind == "edit" and not rule.words[0].startswith("/")
    return f"edit:{rule.whole_pattern}" if is_relative else rule.text


def _require_all(agent: Agent, deed: str) -> None:
    """For what asks nobody and passes no rule, and so would get round a deny rule too."""
    _require_level(agent, "all", deed)
    if agent.rules.deny:
        refusal = f"{agent.spec.name} has deny rules, so it cannot {deed}."
        raise SwarmError(Code.NOT_PERMITTED, f"{refusal} That is for a person to do.")


def _require_level(agent: Agent, level: Permissions, deed: str) -> None:
    own = agent.spec.permissions
    if not _is_script(agent) and _NARROWEST_FIRST.index(level) > _NARROWEST_FIRST.index(own):
        refusal = f"{agent.spec.name} has the permissions `{own}`, so it cannot {deed}."
        raise SwarmError(Code.NOT_PERMITTED, f"{refusal} That is for a person to do.")


def _lacks_edits_in(agent: Agent, other: Spec) -> bool:
    """`edits` holds in one's own folder, but not in such parts of it as `.git`."""
    if agent.spec.permissions != "edits" or _is_script(agent) or other.worktree:
        return False
    inside = os.path.relpath(os.path.realpath(other.cwd), os.path.realpath(agent.spec.cwd))
    return inside != "." and any(part.startswith(".") for part in inside.split("/"))


def _is_script(agent: Agent) -> bool:
    """A person wrote it, and it asks for nothing."""
    return agent.spec.engine == "shell" and not agent.spec.terminal


def check_room(roster: Roster, parent: Agent, new: int = 1) -> None:
    limits, name = roster.context.settings.current().limits, parent.spec.name
    if parent.spec.depth >= limits.max_depth:
        deep = f"{name} cannot start agents: limits.max_depth is {limits.max_depth}."
        raise SwarmError(Code.CHILD_LIMIT, deep)
    busy = sum(
        agent.spec.parent == parent.id and (agent.ledger.is_busy or not agent.ledger.turns)
        for agent in roster.agents.values()
        if agent.ledger.state not in ("stopped", "failed")
    )
    if busy + new > limits.max_children:
        more = f" and asks for {new} more" if new > 1 else ""
        many = f"{name} has {busy} unfinished children{more}, and limits.max_children is"
        raise SwarmError(Code.CHILD_LIMIT, f"{many} {limits.max_children}. Wait for one to finish.")
