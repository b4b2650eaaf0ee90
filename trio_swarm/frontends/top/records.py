"""What every host has, as its subscription tells it. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared import standing
from trio_swarm.frontends.shared.standing import Rank

Host = str | None
"""None is this machine."""

EVENT_TYPES = ("agent.updated", "agent.removed", "job.updated", "job.removed")


class Key(NamedTuple):
    host: Host
    id: str


@dataclass(frozen=True)
class Row:
    """One agent at one instant."""

    key: Key
    agent: Json

    @property
    def name(self) -> str:
        return on_host(self.key.host, self.agent["name"])

    @property
    def request(self) -> Json | None:
        return next(iter(self.agent["requests"]), None)

    @property
    def folder(self) -> str:
        """The person's own, even if the agent works in a worktree of it."""
        return str(self.agent.get("repository") or self.agent["cwd"])

    @property
    def project(self) -> str:
        return self.folder.rpartition("/")[2] or "/"

    @property
    def status(self) -> str:
        return standing.status(self.agent)

    @property
    def rank(self) -> Rank:
        return standing.rank(self.agent)

    @property
    def needs_person(self) -> bool:
        return standing.attention(self.agent) is not None

    def matches(self, words: Iterable[str]) -> bool:
        fields = ("engine", "state", "phase", "task", "branch", "scope")
        said = [self.name, self.folder, *(self.agent.get(name) or "" for name in fields)]
        said += [request["title"] for request in self.agent["requests"]]
        text = "\n".join(said).casefold()
        return all(word in text for word in words)


@dataclass
class Records:
    rows: dict[Key, Row] = field(default_factory=dict)
    jobs: dict[tuple[Host, str], Json] = field(default_factory=dict)
    memory: dict[Key, int] = field(default_factory=dict)
    banners: dict[Host, str] = field(default_factory=dict)
    """Why a host's part may be out of date."""

    def start(self, host: Host, subscribed: Json) -> None:
        """Replace all that is known of a host with the reply to `events.subscribe`."""
        self.rows = {key: row for key, row in self.rows.items() if key.host != host}
        self.jobs = {key: job for key, job in self.jobs.items() if key[0] != host}
        self.memory = {key: size for key, size in self.memory.items() if key.host != host}
        for agent in subscribed["agents"]:
            row = Row(Key(host, agent["id"]), agent)
            self.rows[row.key] = row
        self.jobs |= {(host, job["name"]): job for job in subscribed.get("jobs", ())}
        self.banners.pop(host, None)

    def take(self, host: Host, event: Json) -> None:
        key = Key(host, event.get("agent", ""))
        match event["type"]:
            case "agent.updated" if key in self.rows or "id" in event["changes"]:
                known = self.rows[key].agent if key in self.rows else {}
                self.rows[key] = Row(key, known | event["changes"])
                if "pid" in event["changes"]:
                    self.memory.pop(key, None)
            case "agent.removed":
                self.rows.pop(key, None)
                self.memory.pop(key, None)
            case "job.updated":
                self.jobs[host, event["job"]["name"]] = event["job"]
            case "job.removed":
                self.jobs.pop((host, event["name"]), None)

    def listed(self, text: str = "", scope: str | None = None) -> list[Row]:
        """Those who need a person first. A scope has its own agents and those with none."""
        words = text.casefold().split()
        ranks: dict[Rank, list[Row]] = {rank: [] for rank in Rank}
        for row in self.rows.values():
            is_in_scope = scope is None or row.agent["scope"] in (None, scope)
            if is_in_scope and (not words or row.matches(words)):
                ranks[row.rank].append(row)
        for rank, rows in ranks.items():
            # Working agents keep their places. Of those who ask, the longest wait is first.
            since = "created_at" if rank is Rank.WORKING else "active_at"
            rows.sort(key=lambda row: row.agent[since], reverse=rank is not Rank.ASKING)
        return [row for rows in ranks.values() for row in rows]

    def scopes(self) -> list[str]:
        return sorted({row.agent["scope"] for row in self.rows.values()} - {None})

    def schedule(self) -> list[tuple[Host, Json]]:
        """Every job, the soonest first and the paused ones last."""
        jobs = [(host, job) for (host, _), job in self.jobs.items()]
        return sorted(jobs, key=lambda each: (each[1]["next_at"] or "~", each[1]["name"]))


def on_host(host: Host, name: str) -> str:
    return name if host is None else f"{host}:{name}"
