"""Events that belong to no agent. They are not logged, and have no `seq`."""

from datetime import datetime
from typing import get_args

from msgspec import Struct

from trio_swarm.protocol.records import Job, Relay


class BaseNews(Struct, frozen=True, tag_field="type"):
    time: datetime


class JobUpdated(BaseNews, frozen=True, tag="job.updated"):
    """A job is new, or its record changed."""

    job: Job


class JobRemoved(BaseNews, frozen=True, tag="job.removed"):
    """A job is gone, with its history."""

    name: str


class RelayUpdated(BaseNews, frozen=True, tag="relay.updated"):
    """A destination is new, or its record changed."""

    relay: Relay


class RelayRemoved(BaseNews, frozen=True, tag="relay.removed"):
    """A destination is gone."""

    name: str


News = JobUpdated | JobRemoved | RelayUpdated | RelayRemoved

TYPES: dict[str, type[BaseNews]] = {
    str(kind.__struct_config__.tag): kind for kind in get_args(News)
}
