"""The parameters and results of the methods about jobs."""

from datetime import datetime
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from trio_swarm.protocol import limits
from trio_swarm.protocol.methods.agent import Spawn
from trio_swarm.protocol.methods.base import AgentName, Amount, Count, Method, Moment, Word
from trio_swarm.protocol.records import Job, OnMiss, Run

JobName = Annotated[Word, Meta(description="A name, or a unique prefix of one")]
Cron = Annotated[str, Meta(description="Five fields, or @hourly, @daily, @weekly and the like")]
Zone = Annotated[str, Meta(description="An IANA name. By default, the machine's zone")]


class JobList(Struct):
    jobs: list[Job]


class RunPage(Struct):
    runs: list[Run]
    more: bool


class Times(Struct):
    times: list[datetime]
    tz: str


class RemovedJob(Struct):
    name: str


class AddJob(Method[Job]):
    """Store a job, for `agent` or, if that is null, for a new one at each run."""

    method = "job.add"
    name: str
    agent: AgentName | None
    cron: Cron
    prompt: str
    tz: Zone | None = None
    on_miss: OnMiss = "once"
    timeout: Amount | None = None
    spawn: Spawn | None = None


class ListJobs(Method[JobList]):
    """List jobs by name."""

    method = "job.list"


class UpdateJob(Method[Job]):
    """Change a job, or pause it. A null timeout takes its time limit away."""

    method = "job.update"
    job: JobName
    name: str | None = None
    agent: AgentName | None = None
    cron: Cron | None = None
    prompt: str | None = None
    tz: Zone | None = None
    on_miss: OnMiss | None = None
    timeout: Amount | UnsetType | None = UNSET
    paused: bool | None = None


class RemoveJob(Method[RemovedJob]):
    """Delete a job and its history. A turn that it has queued goes on."""

    method = "job.remove"
    job: Word


class RunJob(Method[Run]):
    """Fire a job now, paused or not. It answers once the prompt is queued, or was refused."""

    method = "job.run"
    job: JobName


class JobHistory(Method[RunPage]):
    """Read a job's latest runs, oldest first."""

    method = "job.history"
    job: JobName
    limit: Count = limits.PAGE_COUNT


class NextTimes(Method[Times]):
    """Say when a schedule would fire."""

    method = "job.next"
    cron: Cron
    tz: Zone | None = None
    after: Moment | None = None
    count: Annotated[int, Meta(ge=1, le=limits.PAGE_COUNT)] = 5
