"""Events that belong to no agent. They are not logged, and have no `seq`."""

from datetime import datetime
from typing import get_args

from msgspec import Struct

from trio_swarm.protocol.records import Job


class BaseNews(Struct, frozen=True, tag_field="type"):
    time: datetime


class JobUpdated(BaseNews, frozen=True, tag="job.updated"):
    """A job is new, or its record changed."""

    job: Job


class JobRemoved(BaseNews, frozen=True, tag="job.removed"):
    """A job is gone, with its history."""

    name: str


News = JobUpdated | JobRemoved

TYPES: dict[str, type[BaseNews]] = {
    str(kind.__struct_config__.tag): kind for kind in get_args(News)
}
