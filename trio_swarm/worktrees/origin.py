"""Planning a worktree: its repository, the commit that it starts at, and its branch.

This runs before the agent is stored and changes nothing, so a request that cannot be honoured is
refused with nothing to clean up.
"""

import itertools
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from trio_swarm.agents import Roster, launch_plan
from trio_swarm.agents.core.stored import Spec, Worktree
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.git import Git
from trio_swarm.worktrees.worktree import LIST_CHECKOUTS, lock_for, parse_checkouts

_PREFIX = "swarm"
_LOCAL, _REMOTE = "refs/heads/", "refs/remotes/"
_WITHOUT_ONE = "or use --no-worktree, with neither --review nor --land."
_NO_REPOSITORY = "not a git repository (or any"
_BRANCH_BYTES = 200
_UNFIT_FOR_A_BRANCH = re.compile(r"^\.|\.\.|\.$|\.lock$")


@dataclass(frozen=True)
class Origin:
    repository: str
    git_dir: str
    subfolder: str
    start: str
    base_branch: str | None
    is_from_upstream: bool
    branches: list[str]
    ref: str | None
    """The branch, local or remote, that `start` is the tip of."""
    snapshot: str | None = None

    def branch_names(self, roster: Roster) -> "BranchNames":
        # An agent that is still waiting has no branch yet, but its name is taken.
        others = (agent.spec.worktree for agent in roster.agents.values())
        claimed = [other.branch for other in others if other and other.git_dir == self.git_dir]
        return BranchNames([*self.branches, *claimed])

    def place(
        self,
        roster: Roster,
        spec: Spec,
        names: "BranchNames | None" = None,
        *,
        is_late: bool = False,
    ) -> Spec:
        """Return `spec` with a worktree, and with its folder moved into that.

        One that `is_late` starts where its base is by the time that it is made.
        """
        path = os.path.join(roster.context.places.worktrees, spec.id)
        worktree = Worktree(
            repository=self.repository,
            git_dir=self.git_dir,
            path=path,
            branch=(names or self.branch_names(roster)).choose(spec.name, spec.id),
            start=self.start,
            base_branch=self.base_branch,
            is_from_upstream=self.is_from_upstream,
            is_sandboxed=spec.sandbox,
            snapshot=self.snapshot,
            follows=self.ref if is_late else None,
        )
        return replace(spec, cwd=os.path.normpath(f"{path}/{self.subfolder}"), worktree=worktree)


async def is_in_repository(cwd: str, env: Mapping[str, str]) -> bool:
    launch_plan.check_folder(cwd)
    if not shutil.which("git", path=env.get("PATH", os.defpath)):
        return os.path.lexists(f"{cwd}/.git")  # If so, the person is told that git is missing.
    return _NO_REPOSITORY not in (await Git(cwd, env).run("rev-parse", ok=None)).complaint


async def find(cwd: str, base: str | None, env: Mapping[str, str]) -> Origin:
    launch_plan.check_folder(cwd)
    # A repository can ship a bare one as plain files, and with it a configuration of its own.
    git = Git(cwd, env).using("safe.bareRepository=explicit")
    await git.check_version()
    top = await git.run("rev-parse", "--show-toplevel", ok=None)
    if top.status and not await _is_root_of_bare_layout(cwd, env):
        cure = f"Start in one, {_WITHOUT_ONE}"
        outside = f"{cwd} is not in a git checkout, so it can have no worktree. {cure}"
        if _NO_REPOSITORY not in top.complaint:
            outside += f"\n{top.complaint}"
        raise SwarmError(Code.NOT_A_REPOSITORY, outside)
    git, repository = (Git(cwd, env), os.path.realpath(cwd)) if top.status else (git, top.text)
    start, ref = await _resolve_base(git, repository, base)
    git_dir = await git.text("rev-parse", "--path-format=absolute", "--git-common-dir")
    listing = await git.text("for-each-ref", "--format=%(refname:lstrip=2) %(upstream)", _LOCAL)
    upstreams = dict(line.partition(" ")[::2] for line in listing.split("\n"))
    base_branch = branch_to_merge_into(ref, upstreams)
    if top.status and base_branch:  # Its checkout has the person's untracked files.
        async with lock_for("worktrees", git_dir):
            checkouts = parse_checkouts(await git.text(*LIST_CHECKOUTS))
        own = (it.path for it in checkouts if it.branch == base_branch and os.path.isdir(it.path))
        repository = next(own, repository)
    return Origin(
        repository=repository,
        git_dir=git_dir,
        subfolder="" if top.status else await git.text("rev-parse", "--show-prefix"),
        start=start,
        base_branch=base_branch,
        is_from_upstream=ref.startswith(_REMOTE),
        branches=list(upstreams),
        ref=ref if ref.startswith((_LOCAL, _REMOTE)) else None,
    )


def branch_to_merge_into(ref: str, upstreams: Mapping[str, str]) -> str | None:
    """Return the local branch that `ref` is, or the one that tracks it.

    Every branch that was started from `origin/main` tracks that, so among several only the one of
    the same name counts.
    """
    if ref.startswith(_LOCAL):
        return ref.removeprefix(_LOCAL)
    if not ref.startswith(_REMOTE):
        return None
    namesake = ref.removeprefix(_REMOTE).partition("/")[2]
    tracking = [branch for branch, upstream in upstreams.items() if upstream == ref]
    if upstreams.get(namesake) in (ref, ""):
        return namesake if namesake in tracking or not tracking else None
    return tracking[0] if len(tracking) == 1 else None


async def _is_root_of_bare_layout(cwd: str, env: Mapping[str, str]) -> bool:
    """Whether it holds a bare repository as `.git`, or is one that lies in no checkout."""
    git, above = Git(cwd, env), os.path.dirname(os.path.realpath(cwd))
    if (await git.at(cwd).run("rev-parse", "--is-bare-repository", ok=None)).text != "true":
        return False
    return os.path.lexists(f"{cwd}/.git") or not await is_in_repository(above, env)


class BranchNames:
    """Chooses names for new branches, which clash with no other and with none of each other."""

    def __init__(self, branches: Iterable[str]) -> None:
        # git stores a branch as a file, so it cannot also be a folder, and its case may be ignored.
        taken = {branch.lower() for branch in branches}
        self._stem = _PREFIX + ("-" if _PREFIX in taken else "/")
        self._taken = taken | {"/".join(it.split("/")[:depth]) for it in taken for depth in (1, 2)}

    def choose(self, name: str, id_: str) -> str:
        is_unfit = _UNFIT_FOR_A_BRANCH.search(name) or len(name.encode()) > _BRANCH_BYTES
        stem = self._stem + (id_ if is_unfit else name)
        candidates = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
        chosen = next(branch for branch in candidates if branch.lower() not in self._taken)
        self._taken.add(chosen.lower())
        return chosen


async def _resolve_base(git: Git, top: str, base: str | None) -> tuple[str, str]:
    """Return the commit that `base` names, and the full name of its ref, which may be empty."""
    if base is None:
        if (start := await git.resolve("HEAD")) is None:
            empty = f"{top} has no commits yet, so a worktree has nothing to start from."
            raise SwarmError(Code.BASE_NOT_FOUND, f"{empty} Commit first, {_WITHOUT_ONE}")
        return start, (await git.run("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))).text
    if "\0" not in base:
        asked = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        if (await git.run("show-ref", "--verify", f"refs/heads/{base}", ok=None)).status == 0:
            base = f"refs/heads/{base}"  # Otherwise a tag of that name would win.
        found = await git.run(*asked, base, ok=None)
        if found.text.isalnum() and (start := await git.resolve(found.text)):
            return start, await git.text(asked[0], "--symbolic-full-name", *asked[1:], base)
    unknown = f"{top} has no branch, tag or commit called {base!r}."
    raise SwarmError(Code.BASE_NOT_FOUND, f"{unknown} `git branch -a` lists its branches.")
