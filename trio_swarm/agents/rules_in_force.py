"""Gather the rules that apply to an agent, and work out what its engine must be told of them.

The daemon can only apply a rule to what the engine asks about. So an engine with deny rules is
launched at a lower level than its agent has, and the daemon allows what that level would not have
asked. In a pane the daemon answers nothing, so the engine itself has to apply the rules.
"""

import os
from collections.abc import Iterable
from dataclasses import replace

from trio_swarm.agents.core.rules import Rules
from trio_swarm.agents.core.stored import Spec
from trio_swarm.config import Settings
from trio_swarm.engines.base import unsupported
from trio_swarm.protocol import rules
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Permissions
from trio_swarm.protocol.rules import Rule
from trio_swarm.system import git

_APPLY_RULES_IN_A_PANE = ("claude",)


def of_agent(spec: Spec, settings: Settings) -> Rules:
    """A shell never asks, so the rules of the settings are not for it."""
    own = Rules(_parsed(spec.allow, spec.cwd), _parsed(spec.deny, spec.cwd))
    everyones, home = settings.permissions, os.path.expanduser("~")
    has_any = everyones.allow or everyones.deny or settings.worktrees.repositories
    if spec.engine == "shell" or not has_any:
        return own
    top = spec.worktree.path if spec.worktree else git.top_of(spec.cwd)
    shared = settings.worktrees.of_repository(spec.worktree.homes if spec.worktree else [top], home)
    found = Rules(
        (*own.allow, *_parsed((*shared.allow, *everyones.allow), top)),
        (*own.deny, *_parsed((*shared.deny, *everyones.deny), top)),
    )
    # Without them it only asks more, which is no reason to refuse every such pane.
    cannot_allow = spec.terminal and spec.engine not in _APPLY_RULES_IN_A_PANE
    return replace(found, allow=own.allow) if cannot_allow else found


def checked(texts: Iterable[str]) -> tuple[str, ...]:
    """Return a client's rules without repeats. Raises for one that is wrong."""
    try:
        return tuple(dict.fromkeys(rules.parse(text).text for text in texts))
    except ValueError as error:
        raise SwarmError(Code.INVALID_PARAMS, f"{error}.") from None


def level_for_engine(spec: Spec, found: Rules) -> Permissions:
    """Return the level to launch the engine at. Raises if the rules could not be applied."""
    if (found.allow or found.deny) and spec.engine == "shell":
        raise unsupported("shell", "requests that a rule could decide")
    if (found.allow or found.deny) and spec.terminal and spec.engine not in _APPLY_RULES_IN_A_PANE:
        first = (*found.deny, *found.allow)[0].text
        raise unsupported(spec.engine, f"way to apply `{first}` in a terminal", "Run it headless.")
    if spec.terminal or not found.deny:
        return spec.permissions
    may_deny_edits = any(rule.kind != "command" for rule in found.deny)
    return "ask" if may_deny_edits or spec.permissions == "ask" else "edits"


def _parsed(texts: Iterable[str], folder: str) -> tuple[Rule, ...]:
    found = (rules.parse(text, folder) for text in texts)
    return tuple(
        rule._replace(words=(os.path.expanduser(rule.words[0]),)) if rule.kind == "edit" else rule
        for rule in found
    )
