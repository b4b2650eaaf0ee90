"""What goes through Temporal. A running workflow has these stored, so fields may only be added."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

TASK_WORKFLOW = "swarm-task"
COMMON_QUEUE = "swarm"
"""Every worker polls it, for the workflows' own steps and for waiting on other tasks."""
ANY_ENGINE = "any"


@dataclass(frozen=True)
class Requirements:
    """What a worker must offer in order to take a task."""

    repository: str
    """As `repositories.canonical` spells it."""
    engine: str = ANY_ENGINE
    review: str | None = None
    permissions: str = "ask"
    sandbox: bool | None = None


@dataclass(frozen=True)
class PoolTask:
    name: str
    revision: str
    """A digest of what was asked, which tells a repeat from another task of the same name."""
    needs: Requirements
    commit: str
    base: str
    """The remote's branch that it is to land on."""
    spawn: dict[str, Any]
    """The prompt, and the other parameters of `agent.spawn` that hold on any machine."""
    folder: str = ""
    land: str | None = None
    after: list[str] = field(default_factory=list)
    at: str | None = None
    silent_after: float = 30


@dataclass(frozen=True)
class Progress:
    """Where a task stands. It is the workflow's memo, a worker's heartbeat, and the result."""

    stage: str
    outcome: str | None = None
    """Null until it has ended, and then `done`, `failed` or `cancelled`."""
    code: str | None = None
    detail: str = ""
    needs_person: bool = False
    attempt: str | None = None
    """Only the machine that has this attempt may publish."""
    machine: str | None = None
    agent: str | None = None
    commit: str | None = None
    branch: str | None = None
    url: str | None = None


@dataclass(frozen=True)
class Claim:
    attempt: str
    needs: Requirements


@dataclass(frozen=True)
class Assignment:
    attempt: str
    task: PoolTask
    earlier: list[str]
    """The commits of the tasks that it starts after."""


@dataclass(frozen=True)
class DaemonCall:
    method: str
    params: dict[str, Any]


@dataclass(frozen=True)
class DaemonReply:
    result: Any = None
    code: str | None = None
    message: str = ""


def digest(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def workflow_id(task: str) -> str:
    return f"task:{task}"


def shared_queue(repository: str, engine: str) -> str:
    return f"swarm:{digest(repository)}:{engine}"


def machine_queue(machine: str) -> str:
    """It is also the id of the workflow through which that machine is asked."""
    return f"swarm-machine:{machine}"


def machine_name(machine: str) -> str:
    """Without the random ending, which keeps two machines of one name from sharing a queue."""
    return machine.rpartition("~")[0]
