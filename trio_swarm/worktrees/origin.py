"""Planning a worktree: its repository, the commit that it starts at, and its branch.

This runs before the agent is stored and changes nothing, so a request that cannot be honoured is
refused with nothing to clean up.
"""

import itertools
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from trio_swarm.agents import Roster, launch_plan
from trio_swarm.agents.core.stored import Spec, Worktree
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.git import Git

_PREFIX = "swarm"
_UNFIT_FOR_A_BRANCH = re.compile(r"^\.|\.\.|\.$|\.lock$")


@dataclass(frozen=True)
class Origin:
    repository: str
    git_dir: str
    subfolder: str
    start: str
    base_branch: str | None
    branches: list[str]

    def place(self, roster: Roster, spec: Spec) -> Spec:
        """Return `spec` with a worktree, and with its folder moved into that."""
        # An agent that is still waiting has no branch yet, but its name is taken.
        others = (agent.spec.worktree for agent in roster.agents.values())
        claimed = [other.branch for other in others if other and other.git_dir == self.git_dir]
        path = os.path.join(roster.context.places.worktrees, spec.id)
        worktree = Worktree(
            repository=self.repository,
            git_dir=self.git_dir,
            path=path,
            branch=free_branch(spec.name, spec.id, [*self.branches, *claimed]),
            start=self.start,
            base_branch=self.base_branch,
        )
        return replace(spec, cwd=os.path.normpath(f"{path}/{self.subfolder}"), worktree=worktree)


async def find(cwd: str, base: str | None, env: Mapping[str, str]) -> Origin:
    launch_plan.check_folder(cwd)
    # A repository can ship a bare one as plain files, and with it a configuration of its own.
    git = Git(cwd, env).using("safe.bareRepository=explicit")
    await git.check_version()
    top = await git.run("rev-parse", "--show-toplevel", ok=None)
    if top.status:
        cure = "Start in one, or leave out -w."
        outside = f"{cwd} is not in a git checkout, so it can have no worktree. {cure}"
        if "not a git repository (or any" not in top.complaint:
            outside += f"\n{top.complaint}"
        raise SwarmError(Code.NOT_A_REPOSITORY, outside)
    start, base_branch = await _resolve_base(git, top.text, base)
    listing = ("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/")
    return Origin(
        repository=top.text,
        git_dir=await git.text("rev-parse", "--path-format=absolute", "--git-common-dir"),
        subfolder=await git.text("rev-parse", "--show-prefix"),
        start=start,
        base_branch=base_branch,
        branches=(await git.text(*listing)).split("\n"),
    )


def free_branch(name: str, id_: str, branches: Collection[str]) -> str:
    """Choose a branch name that clashes with none of `branches`."""
    # git stores a branch as a file, so it cannot also be a folder, and its case may be ignored.
    taken = {branch.lower() for branch in branches}
    stem = _PREFIX + ("-" if _PREFIX in taken else "/")
    stem += id_ if _UNFIT_FOR_A_BRANCH.search(name) else name
    taken |= {"/".join(branch.split("/")[:depth]) for branch in taken for depth in (1, 2)}
    candidates = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
    return next(branch for branch in candidates if branch.lower() not in taken)


async def _resolve_base(git: Git, top: str, base: str | None) -> tuple[str, str | None]:
    """Return the commit that `base` names, and the local branch if it names one."""
    if base is None:
        if (start := await git.resolve("HEAD")) is None:
            empty = f"{top} has no commits yet, so a worktree has nothing to start from."
            raise SwarmError(Code.BASE_NOT_FOUND, f"{empty} Commit first, or leave out -w.")
        return start, await git.text("branch", "--show-current") or None
    if "\0" not in base:
        asked = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        if (await git.run("show-ref", "--verify", f"refs/heads/{base}", ok=None)).status == 0:
            base = f"refs/heads/{base}"  # Otherwise a tag of that name would win.
        found = await git.run(*asked, base, ok=None)
        if found.text.isalnum() and (start := await git.resolve(found.text)):
            name = await git.text(asked[0], "--symbolic-full-name", *asked[1:], base)
            is_branch = name.startswith("refs/heads/")
            return start, name.removeprefix("refs/heads/") if is_branch else None
    unknown = f"{top} has no branch, tag or commit called {base!r}."
    raise SwarmError(Code.BASE_NOT_FOUND, f"{unknown} `git branch -a` lists its branches.")
