"""The parameters and results of the method that starts several tasks together."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from trio_swarm.protocol import limits
from trio_swarm.protocol.methods.agent import Spawn
from trio_swarm.protocol.methods.base import Key, Method, Word
from trio_swarm.protocol.records import Agent


class Task(Spawn):
    """As for `agent.spawn`, but `engine` may name several, with commas between them."""

    revision: Word | None = None
    """Any text that changes when the task does. With one, a task that exists is left alone."""


class AppliedTask(Struct):
    name: str
    status: Literal["new", "unchanged", "changed"]
    level: int
    """1 if it waits for no other of these tasks, and otherwise 1 more than the last of those."""
    agents: list[Agent]
    """One for each attempt."""


class AppliedTasks(Struct):
    tasks: list[AppliedTask]
    """Each comes after those that it waits for."""


class Apply(Method[AppliedTasks]):
    """Check all the tasks, and then create all of those that are new, or none."""

    method = "backlog.apply"
    tasks: Annotated[tuple[Task, ...], Meta(min_length=1, max_length=limits.BACKLOG_AGENTS)]
    env: dict[str, str] | None = None
    umask: Annotated[int, Meta(ge=0, le=0o777)] | None = None
    dry_run: bool = False
    key: Key | None = None
