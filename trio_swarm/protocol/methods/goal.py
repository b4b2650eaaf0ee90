"""The parameters of the methods about goals."""

from typing import Annotated

from msgspec import Meta, Struct

from trio_swarm.protocol.methods.base import AgentName, Method, Word
from trio_swarm.protocol.methods.worktree import SeenTree
from trio_swarm.protocol.records import Agent, Turn


class RetryGoal(Method[Agent]):
    """Open a goal that failed or was cancelled again, with all its tries."""

    method = "agent.retry"
    agent: AgentName


class OpenPullRequest(Method[Agent]):
    """Push an agent's work and open a pull request. It answers once that is open."""

    method = "agent.pr"
    agent: AgentName
    draft: bool = False
    title: Word | None = None
    force: Annotated[bool, Meta(description="Even if its latest work did not end well")] = False
    tree: SeenTree | None = None


class WaitGoal(Method[Agent]):
    """Wait until the agent has no goal that is under way."""

    method = "goal.wait"
    agent: AgentName
    timeout: Annotated[float, Meta(ge=0)] | None = None
    or_blocked: bool = False


class Coverage(Struct, frozen=True):
    own_ending: Turn | None
    """The turn that says how the prompt went, if the goal was met without it."""


class GoalCovers(Method[Coverage]):
    """Say whether a goal that was met also speaks for one of the agent's prompts."""

    method = "goal.covers"
    agent: AgentName
    turn: Word
