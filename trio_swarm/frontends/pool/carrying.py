"""One attempt at a task, on a worker: have the daemon do it, and publish the result.

It keeps nothing of its own. The agent is found again by its key, and how far the landing has come
is read from the clone's refs and the remote's. So it can begin anew at any point, as it does after
the worker, the server or the daemon has been killed.
"""

import asyncio
import os
import re
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.pool import local_daemon, offers
from trio_swarm.frontends.pool.clone import Clone
from trio_swarm.frontends.pool.offers import Offer
from trio_swarm.frontends.pool.records import Assignment, Progress, digest
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.limits import DEFAULT_TRIES

# Only a goal says in one word when all of an agent's work is over, and a time limit makes one.
_GOAL: Json = {"timeout": 1e9}
# With tries, the check in the worker's settings applies.
_TO_LAND = _GOAL | {"tries": DEFAULT_TRIES}
# GitHub runs these with the repository's secrets, even from a branch.
_WORKFLOWS = ".github/workflows/"
_LOOK_SECONDS = 1
_LONGEST_PAUSE = 60
_DETAIL_CHARACTERS = 1000
# These may pass, or be mended on the worker. Any other error is the task's outcome.
_PASSING = (
    *(Code.GIT_FAILED, Code.PUSH_REFUSED, Code.GITHUB_FAILED, Code.RATE_LIMITED, Code.TIMEOUT),
    *(Code.DAEMON_NOT_RUNNING, Code.DAEMON_DID_NOT_START, Code.DAEMON_NOT_ANSWERING),
    *(Code.CONNECTION_LOST, Code.DISK_FULL, Code.SYSTEM_ERROR, Code.AGENT_BUSY),
)


def own_refs(attempt: str) -> tuple[str, str, str]:
    """The branch that its work is merged into, where that branch was before, and its start."""
    return f"refs/heads/pool/{attempt}", f"refs/pool/{attempt}", f"refs/remotes/pool-{attempt}"


async def take_back_unpublished(clone: Clone, attempt: str) -> None:
    """Undo a merge that never reached the remote, so that the daemon saves the work as unmerged."""
    branch, before, _ = own_refs(attempt)
    if (was := await clone.commit_at(before)) is None:
        return
    if not (await clone.git("for-each-ref", "--contains", branch, "refs/remotes/origin")).text:
        await clone.git("update-ref", branch, was)


class Carrier:
    def __init__(
        self,
        assignment: Assignment,
        key: str,
        clone: Clone,
        offer: Offer,
        progress: Progress,
        check_still_ours: Callable[[], Awaitable[None]],
    ) -> None:
        self.progress = progress
        self._assignment, self._task, self._key = assignment, assignment.task, key
        self._clone, self._offer, self._check_still_ours = clone, offer, check_still_ours
        self._branch, self._before, starts = own_refs(assignment.attempt)
        self._start = f"{starts}/{self._task.base}"
        label = re.sub(r"[^\w.-]+", "-", self._task.name).strip("-.")[-48:]
        self._mark = digest(f"{self._task.name} {self._task.revision}", 6)
        """It is in the name, and so in the branch, of the agent of each attempt at this task."""
        self._name = f"{label}-{self._mark}-{assignment.attempt[:6]}".lstrip("-")
        self._pushing: asyncio.Future[Any] | None = None

    async def run(self) -> Progress:
        pause = 1
        while True:
            try:
                return await self._carry()
            except SwarmError as error:
                self._tell(code=error.code, detail=error.message, needs_person=True)
                if error.code not in _PASSING:
                    return self._ended("failed", "failed", error.code, error.message)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def stop(self) -> Progress:
        """End the work. If its result has been published by now, that is its outcome."""
        if self._pushing:
            await asyncio.wait([self._pushing])
        agent = self.progress.agent and await self._call("agent.stop")
        if self._task.land == "pr":
            url = agent and agent["goal"]["url"]
            left = f"Its pull request is left open: {url}" if url else ""
            return self._ended("cancelled", "cancelled", detail=left)
        return await self._if_published() or self._ended("cancelled", "cancelled")

    async def _carry(self) -> Progress:
        if self.progress.agent is None:
            known = await self._find_agent()
            if not known and (earlier := await self._if_published()):
                return earlier
            self._tell(agent=(known or await self._spawn())["id"])
        while True:
            goal = (agent := await self._wait())["goal"]
            if goal["outcome"] != "done":
                why = goal["reason"] or {"code": None, "detail": ""}
                return self._ended(goal["outcome"], goal["outcome"], why["code"], why["detail"])
            self._check_needs_no_word(goal["protected"])
            self._tell(stage="publishing", detail="", code=None, needs_person=False)
            is_pr = self._task.land == "pr"
            if ended := await (self._propose(agent) if is_pr else self._merge_or_push(goal)):
                return ended

    def _check_needs_no_word(self, protected: list[str]) -> None:
        """The daemon takes our `agent.merge` or `agent.pr` for a person's word on these files."""
        if workflows := [path for path in protected if path.startswith(_WORKFLOWS)]:
            cure = "Run it with `swarm run -w`, where you can read the change first."
            raise SwarmError(
                Code.CHECK_CHANGED, f"It changed {workflows[0]}, so it is not pushed. {cure}"
            )
        if protected and self._task.land:
            changed = f"It changed {', '.join(protected[:5])}, which only a person may land."
            cure = "Submit it with no --land, and merge its branch yourself."
            raise SwarmError(Code.CHECK_CHANGED, f"{changed} {cure}")

    async def _find_agent(self) -> Json | None:
        asked = {"scope": local_daemon.SCOPE, "all": True, "fields": ["id", "key"]}
        agents = (await local_daemon.call("agent.list", **asked))["agents"]
        return next((agent for agent in agents if agent["key"] == self._key), None)

    async def _spawn(self) -> Json:
        task, clone = self._task, self._clone
        if why := self._offer.why_unfit(task.needs):  # It has been restarted with other flags.
            cure = f"`swarm pool retry {task.name}` finds another."
            raise SwarmError(Code.NOT_PERMITTED, f"{self._offer.name} {why} now. {cure}")
        await clone.fetch()
        for commit in self._assignment.earlier if task.land == "merge" else ():
            if not await clone.is_in(commit, await clone.tip_of(task.base)):
                unlanded = (
                    f"The work of a task before it is not on {task.base}, and would land too."
                )
                cure = f"Merge {commit[:10]} yourself and retry, or give both tasks --land merge."
                raise SwarmError(Code.DEPENDENCY_FAILED, f"{unlanded} {cure}")
        start = await clone.combined(task.commit, self._assignment.earlier)
        if task.land == "pr":
            await self._check_no_other_request()
            # The daemon takes a remote's `main` to stand for the local one, which a request needs.
            await clone.git("update-ref", f"refs/heads/{task.base}", await clone.tip_of(task.base))
        base = self._start if task.land == "pr" else self._branch
        await clone.git("update-ref", base, start)
        os.makedirs(cwd := os.path.join(clone.folder, task.folder), exist_ok=True)
        own: Json = {"cwd": cwd, "base": base, "scope": local_daemon.SCOPE, "key": self._key}
        own |= {"name": self._name, "protect": [*task.spawn.get("protect", ()), f"{_WORKFLOWS}**"]}
        params = (
            (_TO_LAND if task.land else _GOAL)
            | task.spawn
            | offers.granted(task.spawn, self._offer)
        )
        await self._check_still_ours()  # The machine may have slept since it was given this.
        return dict(await local_daemon.call("agent.spawn", env=dict(os.environ), **params | own))

    async def _wait(self) -> Json:
        while (agent := await self._call("agent.get"))["goal"]["outcome"] is None:
            why = agent["attention"] or agent["reason"] or {"code": None, "detail": ""}
            stage = "blocked" if agent["requests"] else agent["goal"]["stage"]
            self._tell(
                stage="held" if agent["state"] == "held" else stage,
                needs_person=agent["attention"] is not None,
                code=why["code"],
                detail=why["detail"],
                url=agent["goal"]["url"],
            )
            try:
                await self._call("goal.wait", timeout=_LOOK_SECONDS)
            except SwarmError as error:
                if error.code != Code.TIMEOUT:
                    raise
        return dict(agent)

    async def _propose(self, agent: Json) -> Progress | None:
        """The daemon opens the request, and sends its failed checks back to the agent."""
        goal = agent["goal"]
        if goal["url"] and goal["stage"] in ("proposed", "landed"):
            commit = goal["commit"] or await self._clone.commit_at(agent["branch"])
            self._tell(url=goal["url"], branch=agent["branch"], commit=commit)
            return self._ended(goal["stage"], "done")
        await self._clone.fetch()
        await self._check_no_other_request()
        await self._check_still_ours()
        await self._call("agent.pr")
        return None

    async def _check_no_other_request(self) -> None:
        """GitHub closes a request whose branch is deleted, so a task never has two open."""
        own = f"{self._mark}-{self._assignment.attempt[:6]}"
        for branch in await self._clone.remote_branches():
            if f"{self._mark}-" in branch and own not in branch:
                earlier = f"An earlier attempt pushed {branch}, which may have a pull request."
                cure = f"Keep that and cancel this task, or run `git push origin :{branch}`."
                raise SwarmError(Code.PUSH_REFUSED, f"{earlier} {cure}")

    async def _merge_or_push(self, goal: Json) -> Progress | None:
        """Take the next step. The daemon merges into a branch of ours, which is then pushed."""
        task, clone, lands = self._task, self._clone, self._task.land == "merge"
        if published := await self._if_published():
            return published
        before, merged = await clone.commit_at(self._before), await clone.commit_at(self._branch)
        if lands:
            await clone.fetch()
        target = await clone.tip_of(task.base) if lands else before or merged
        assert target is not None
        if goal["stage"] == "landed" and before == target and merged == goal["commit"] != target:
            return await self._push(goal["commit"], target if lands else "")
        for ref in (self._branch, self._before):
            await clone.git("update-ref", ref, target)
        # Work that does not land is merged with nothing, so no check needs to run again.
        check = task.spawn.get("check") if lands else "true"
        if check and task.folder and lands:  # It runs at the top of a merge's checkout.
            check = f"cd {shlex.quote(task.folder)} || exit\n{check}"
        answer = await self._call("agent.merge", detach=True, check=check or None)
        # A call that was repeated after the daemon's death may find its own merge done.
        if answer["queued"] or await clone.commit_at(self._branch) != target:
            return None
        if lands:
            return self._ended("failed", "failed", Code.NO_CHANGES, "It left nothing to land.")
        self._tell(commit=target)
        return self._ended("passed", "done", detail="It changed nothing, so there is no branch.")

    async def _push(self, commit: str, was_at: str) -> Progress | None:
        task, clone = self._task, self._clone
        await self._check_still_ours()
        self._pushing = asyncio.ensure_future(clone.publish(task, commit, self._goes_to, was_at))
        refusal = await asyncio.shield(self._pushing)
        if published := await self._if_published():
            return published
        await clone.fetch()
        if was_at and await clone.tip_of(task.base) != was_at:
            return None  # Another task was quicker, so this one is merged and checked again.
        if not was_at and (other := await clone.branch_in_the_way(self._goes_to)):
            cure = "Delete or rename it, and the task goes on by itself."
            raise SwarmError(
                Code.PUSH_REFUSED, f"The remote's branch {other} is in the way. {cure}"
            )
        cure = f"Let {self._offer.name} push there"
        refused = f"The push to {self._goes_to} was refused ({refusal})."
        raise SwarmError(Code.PUSH_REFUSED, f"{refused} {cure}, and it goes on by itself.")

    @property
    def _goes_to(self) -> str:
        return self._task.base if self._task.land == "merge" else f"swarm/{self._task.name}"

    async def _if_published(self) -> Progress | None:
        if (commit := await self._clone.published(self._task)) is None:
            return None
        self._tell(commit=commit, branch=self._goes_to)
        return self._ended("landed" if self._task.land == "merge" else "pushed", "done")

    async def _call(self, method: str, **params: Any) -> Any:
        return await local_daemon.call(method, agent=self.progress.agent, **params)

    def _tell(self, **news: Any) -> None:
        if "detail" in news:
            news["detail"] = self._in_the_pools_words(news.get("code"), news["detail"])
        self.progress = replace(self.progress, **news)

    def _in_the_pools_words(self, code: str | None, detail: str) -> str:
        """One line, with the task's names. A check's output is left out, being not for Temporal."""
        said, *rest = detail[:_DETAIL_CHARACTERS].split("\n")
        if code == Code.MERGE_CONFLICT and (paths := [it for it in rest if it.startswith("  ")]):
            said = f"{said} {', '.join(map(str.strip, paths))}"
        said = said.replace(f"swarm retry {self._name}", f"swarm pool retry {self._task.name}")
        said = said.replace(self._branch.removeprefix("refs/heads/"), self._task.base)
        return re.sub(rf"(?<!/){re.escape(self._name)}", self._task.name, said)

    def _ended(
        self, stage: str, outcome: str, code: str | None = None, detail: str = ""
    ) -> Progress:
        self._tell(stage=stage, code=code and str(code), detail=detail, needs_person=False)
        return replace(self.progress, outcome=outcome)
