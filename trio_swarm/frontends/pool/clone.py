"""A worker's own clone of a repository, and what it publishes from there.

Each result is pushed together with a ref that records it, which must not exist yet. The push is
atomic, so the remote itself lets a task be published only once, whichever machine tries and however
often. A worker that died just after its push finds the record, and reports that.
"""

import asyncio
import os

from trio_swarm.frontends.pool import repositories
from trio_swarm.frontends.pool.records import PoolTask, digest
from trio_swarm.frontends.pool.repositories import GitResult
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.git_conventions import STAND_IN_EMAIL, STAND_IN_NAME, lfs_test

_AS_THE_POOL = ("-c", f"user.name={STAND_IN_NAME}", "-c", f"user.email={STAND_IN_EMAIL}")


def record_of(task: PoolTask) -> str:
    return f"refs/swarm/pool/{digest(f'{task.name} {task.revision}', 24)}"


class Clone:
    def __init__(self, url: str, top: str) -> None:
        self.repository = repositories.canonical(url)
        self.folder = f"{top}/{os.path.basename(self.repository)}-{digest(self.repository)}"
        self._url = os.path.abspath(url) if os.path.exists(url) else url
        self._fetching = asyncio.Lock()

    async def open(self) -> None:
        """It has no files checked out, so a branch can be moved without regard to them."""
        os.makedirs(self.folder, 0o700, exist_ok=True)
        await self.git("init", "--quiet", "--initial-branch=no-checkout")
        await self.git("config", "remote.origin.url", self._url)
        await self.git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
        await self.fetch()

    async def git(self, *words: str, ok: tuple[int, ...] | None = (0,)) -> GitResult:
        return await repositories.git(self.folder, *words, ok=ok)

    async def fetch(self) -> None:
        async with self._fetching:
            await self.git("fetch", "--quiet", "--prune", "--no-auto-maintenance", "origin")

    async def commit_at(self, ref: str) -> str | None:
        found = await self.git("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}", ok=(0, 1))
        return found.text or None

    async def tip_of(self, branch: str) -> str:
        """Where the remote's branch was at the last fetch."""
        if (tip := await self.commit_at(f"refs/remotes/origin/{branch}")) is None:
            raise SwarmError(Code.BASE_NOT_FOUND, f"The remote has no branch {branch} any more.")
        return tip

    async def is_in(self, commit: str, later: str) -> bool:
        return not (await self.git("merge-base", "--is-ancestor", commit, later, ok=None)).status

    async def remote_branches(self) -> list[str]:
        """As of the last fetch."""
        listed = await self.git(
            "for-each-ref", "--format=%(refname:strip=3)", "refs/remotes/origin"
        )
        return listed.text.split("\n")

    async def branch_in_the_way(self, new: str) -> str | None:
        """Git cannot have a branch `a` beside a branch `a/b`."""
        for branch in await self.remote_branches():
            if f"{new}/".startswith(f"{branch}/") or branch.startswith(f"{new}/"):
                return branch
        return None

    async def combined(self, commit: str, others: list[str]) -> str:
        """A commit that has all of these."""
        for wanted in (commit, *others):
            if await self.commit_at(wanted) is None:
                gone = f"No branch of the remote has the commit {wanted[:10]} any more."
                raise SwarmError(Code.BASE_NOT_FOUND, f"{gone} Push it again, and retry.")
        for other in others:
            tips = (await self.git("merge-base", "--independent", commit, other)).text.split()
            commit = tips[0] if len(tips) == 1 else await self._merged(commit, other)
        return commit

    async def _merged(self, one: str, other: str) -> str:
        merged = await self.git("merge-tree", "--write-tree", "--name-only", one, other, ok=(0, 1))
        tree, *paths = merged.text.partition("\n\n")[0].split("\n")
        if merged.status:
            apart = f"The work of the tasks before it conflicts in {', '.join(paths[:10])}."
            raise SwarmError(Code.MERGE_CONFLICT, f"{apart} Have one of them wait for the other.")
        has_name = (await self.git("var", "GIT_COMMITTER_IDENT", ok=None)).status == 0
        words = ("commit-tree", tree, "-p", one, "-p", other, "-m", "Merge the earlier tasks' work")
        return (await self.git(*(() if has_name else _AS_THE_POOL), *words)).text

    async def published(self, task: PoolTask) -> str | None:
        listed = await self.git("ls-remote", "origin", record_of(task))
        return listed.text.partition("\t")[0] or None

    async def publish(self, task: PoolTask, commit: str, branch: str, was_at: str) -> str | None:
        """Move the branch from `was_at`, which is empty for a new one. Returns why not, if not."""
        record, ref = record_of(task), f"refs/heads/{branch}"
        leases = (f"--force-with-lease={record}:", f"--force-with-lease={ref}:{was_at}")
        if was_at and not await self.is_in(was_at, commit):  # The lease alone would allow that.
            return "it is not a fast-forward"
        uses_lfs = lfs_test(commit)
        if not (await self.git(*uses_lfs, ok=None)).status:  # This clone has no hook to do it.
            await self.git("lfs", "push", "origin", commit)
        words = ("push", "--atomic", *leases, "origin", f"{commit}:{record}", f"{commit}:{ref}")
        pushed = await self.git(*words, ok=None)
        return pushed.complaint if pushed.status else None
