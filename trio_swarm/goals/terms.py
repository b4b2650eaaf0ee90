"""From a client's parameters to a goal, refusing at once what could never be met."""

from collections.abc import Mapping
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from trio_swarm.agents import Agent, authority, launch_plan
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.goal import Check, MergeOrder, Terms
from trio_swarm.agents.core.stored import Spec
from trio_swarm.config import Settings
from trio_swarm.engines import catalog
from trio_swarm.goals import reviewing, stages
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.limits import DEFAULT_TRIES
from trio_swarm.worktrees import scripts


def given_in(asked: methods.Spawn | methods.Update) -> dict[str, Any]:
    absent = None if isinstance(asked, methods.Spawn) else UNSET
    names = Terms.__struct_fields__
    return {name: value for name in names if (value := getattr(asked, name)) is not absent}


def apply(
    change: Change,
    given: Mapping[str, Any],
    env: Mapping[str, str],
    settings: Settings,
    caller: Agent | None,
) -> None:
    """Give the agent the goal that results from changing these terms of the one that it has."""
    if not given:
        return None
    spec, goal = change.spec, change.ledger.goal
    fields = dict(given)
    if "tries" in given:
        fields["tries"] = given["tries"] or DEFAULT_TRIES
    if "check" in given:
        fields["check"] = Check(given["check"]) if (given["check"] or "").strip() else None
    terms = replace((goal and goal.terms) or Terms(), **fields)
    is_more_than_a_limit = terms.review or terms.land or given.get("tries")
    if terms.check is None and given.get("check") != "" and is_more_than_a_limit:
        terms = replace(terms, check=check_in_settings(spec, env, settings))
    if not (terms.check or terms.review or terms.land or terms.timeout):
        if given.get("tries"):
            raise SwarmError(Code.INVALID_PARAMS, "Tries need a check, a review or a landing.")
        return stages.set_terms(change, None)
    if caller and terms.check:
        authority.check_may_run_checks(caller)
    _check_possible(spec, terms, env, settings)
    return stages.set_terms(change, replace(terms, tries=1) if spec.engine == "shell" else terms)


def ensure(change: Change, env: Mapping[str, str], settings: Settings) -> None:
    """Give an agent that has no goal one which asks only that its turn be done."""
    if change.ledger.goal is None:
        _check_possible(change.spec, Terms(), env, settings)
        stages.set_terms(change, Terms())


def order_of(
    agent: Agent, asked: methods.Merge, env: Mapping[str, str], settings: Settings
) -> MergeOrder:
    """Its check is the one given, or else the repository's, or else that of the agent's goal."""
    given = Check(asked.check, at_top=True) if asked.check else None
    check = given or check_in_settings(agent.spec, env, settings)
    if check and not (given or asked.force):
        _check_none_is_passed_over(agent, check)
    # A queued merge is a goal, which has that check already.
    if not (check or asked.force or asked.detach or asked.resolve) and agent.ledger.goal:
        check = agent.ledger.goal.asked.check
    return MergeOrder(asked.into, asked.squash, asked.message, check)


def _check_none_is_passed_over(agent: Agent, repositorys: Check) -> None:
    """A merge runs one check, so the repository's must not hide that the goal's never passed."""
    goal, name = agent.ledger.goal, agent.spec.name
    if goal is None or goal.order or goal.stage not in ("failed", "cancelled"):
        return
    has_failed = goal.reason is not None and goal.reason.code == Code.CHECK_FAILED
    own = goal.asked.check
    is_unmet = has_failed or goal.check_result != "passed"
    if own and is_unmet and own.command != repositorys.command:
        unmet = f"The work of {name} has not passed `{own.command}`, so nothing was merged."
        cure = f"`swarm retry {name}` tries again, and `swarm merge --force {name}` goes without."
        raise SwarmError(Code.WORK_INCOMPLETE, f"{unmet}\n{cure}")


def check_in_settings(spec: Spec, env: Mapping[str, str], settings: Settings) -> Check | None:
    command = scripts.settings_for(spec.worktree or spec.cwd, env, settings.worktrees).check
    return Check(command, at_top=True) if command else None


def _check_possible(spec: Spec, terms: Terms, env: Mapping[str, str], settings: Settings) -> None:
    has_turns = spec.engine != "shell" and catalog.engine_named(spec.engine, settings).dialogue
    if spec.terminal and not has_turns:
        unknown = f"Nothing tells when a command in the terminal of {spec.name} has ended."
        raise SwarmError(Code.OPTION_UNSUPPORTED, f"{unknown} Run it without -t to give it a goal.")
    if (terms.review or terms.land) and spec.worktree is None:
        plain = f"A review or a landing needs a worktree, and {spec.name} works in {spec.cwd}."
        raise SwarmError(Code.NO_WORKTREE, f"{plain} `swarm run -w` gives an agent one.")
    if terms.land and spec.worktree and spec.worktree.base_branch is None:
        nowhere = f"{spec.name} begins on no local branch, so its work has nowhere to land."
        raise SwarmError(Code.BASE_NOT_FOUND, f"{nowhere} Name one with --base BRANCH.")
    if terms.review:
        if terms.review == "shell" or not catalog.engine_named(terms.review, settings).dialogue:
            cure = "Name a coding engine, such as codex."
            raise SwarmError(Code.OPTION_UNSUPPORTED, f"{terms.review} cannot review. {cure}")
        launch_plan.check(reviewing.like_a_reviewer(spec, terms.review), None, env, settings)
