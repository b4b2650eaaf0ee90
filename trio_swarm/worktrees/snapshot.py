"""All that a checkout holds, as a git tree.

A diff, a merge and a removal all start from a snapshot, so they agree on what the agent's work is.
It is written through a copy of the index, which leaves the checkout's files, index and HEAD as they
are, even while the agent works.
"""

import contextlib
import itertools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.git import GITLINK, OPERATIONS, Git, joined
from trio_swarm.worktrees import copying, git_crypt, mirroring
from trio_swarm.worktrees.index_copies import index_copy
from trio_swarm.worktrees.worktree import AgentWorktree


@dataclass(frozen=True)
class Snapshot:
    head: str | None
    """None on a branch that has no commit yet."""
    tree: str
    staged: str | None = None
    git_dir: str | None = None
    has_folder: bool = False
    unresolved: tuple[str, ...] = ()
    nested: tuple[str, ...] = ()
    """Untracked repositories, which no tree can hold."""
    submodules: tuple[str, ...] = ()
    """The submodules whose folders are not empty."""
    refused: tuple[str, ...] = ()
    """Names that git will not put in a tree, such as `git~1`."""
    unread: int = 0
    """How many untracked files were over the budget. A binary blob stands in for each."""
    too_large: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        """The same for two snapshots if no file has changed, and no conflict has been settled."""
        return f"{self.tree} {len(self.unresolved)}" if self.unresolved else self.tree

    @property
    def operation(self) -> str | None:
        names = os.listdir(self.git_dir) if self.git_dir else []
        return next((OPERATIONS[name] for name in OPERATIONS if name in names), None)


async def take(
    worktree: AgentWorktree, budget: int | None = None, *, largest: float = math.inf
) -> Snapshot:
    """Take a snapshot. If the worktree is gone or half made, it holds what was committed.

    With a `budget` of bytes to read from untracked files, the tree is fit only for measuring.
    Untracked files of more bytes than `largest` are left out.
    """
    git = worktree.repository  # First, since a repository that has moved explains all else.
    await mirroring.take(worktree)
    if worktree.exists and worktree.record.stage not in ("planned", "making"):
        git_dir = await worktree.git_dir_of(worktree.spec.path)
        await git_crypt.check_unlocked(worktree, git_dir)
        work = await of_checkout(worktree, git_dir, budget, largest=largest)
    else:
        work = await _of_remains(worktree)
    if private := worktree.private_repository():
        await private.send([work.head, work.tree, work.staged], git)
    return work


async def _of_remains(worktree: AgentWorktree) -> Snapshot:
    spec, git, head = worktree.spec, worktree.repository, None
    if worktree.record.stage != "planned":
        listed = await worktree.listed(spec.path)
        head = listed.head if listed else await git.resolve(f"refs/heads/{spec.branch}")
    head = head or spec.start
    staged, private = None, worktree.private_repository()
    remains = private.path if private else worktree.own_git_dir()
    if remains and os.path.exists(f"{remains}/index"):
        async with index_copy(
            private.git() if private else git.using(GIT_DIR=remains), remains
        ) as copy:
            staged = (await copy.run("write-tree", ok=None)).text or None
    return Snapshot(head, await git.text("rev-parse", f"{head}^{{tree}}"), staged, remains)


async def of_checkout(
    worktree: AgentWorktree, git_dir: str, budget: int | None = None, *, largest: float
) -> Snapshot:
    inside, record = worktree.inside, worktree.record
    head = await inside.resolve("HEAD")
    async with index_copy(inside, git_dir, worktree.folder) as git:
        listing = await git.fields("ls-files", "-z", "-v", "--stage")
        hidden, unresolved, submodules = await trio.to_thread.run_sync(_sort, git.folder, listing)
        staged = None if unresolved else await git.text("write-tree")
        for flag in ("--no-assume-unchanged", "--no-skip-worktree") if hidden else ():
            await git.run("update-index", flag, "-z", "--stdin", feed=joined(hidden))
        if submodules and worktree.spec.is_sandboxed:
            await mirroring.close_submodules(git)
        if record.from_setup:
            await _pass_over_setup(worktree, git, listing, head)
        if listing:
            await git.run("add", "--update", "--sparse")
        others = await git.run("ls-files", "-z", "--others", "--exclude-standard")
        if "could not open directory" in others.complaint:
            raise SwarmError(Code.GIT_FAILED, f"In {git.folder}: {others.complaint}")
        given = record.copied | record.from_setup
        new = await trio.to_thread.run_sync(
            _written, git.folder, others.fields, given, abandon_on_cancel=True
        )
        too_large = await trio.to_thread.run_sync(_larger, git.folder, new, largest)
        new = [path for path in new if path not in too_large]
        unread = await _add(git, new, budget)
        tree, held = await git.text("write-tree"), await git.fields("ls-files", "-z")
    refused = await trio.to_thread.run_sync(_refused, git.folder, new, held)
    nested = tuple(path[:-1] for path in others.fields if path.endswith("/"))
    return Snapshot(
        head,
        tree,
        staged,
        git_dir,
        True,
        unresolved,
        nested,
        submodules,
        refused,
        unread,
        too_large,
    )


async def _pass_over_setup(
    worktree: AgentWorktree, git: Git, listing: list[str], head: str | None
) -> None:
    """Keep what the setup did to the files in the index out of the snapshot.

    What the agent has staged of it stays, since it may have been meant. A link does not: it names a
    path on this machine.
    """
    made, top = worktree.record.from_setup, git.folder
    tracked = [path for entry in listing if (path := entry.partition("\t")[2]) in made]
    changed = await trio.to_thread.run_sync(_written, top, tracked, made)
    if not (same := set(tracked).difference(changed)):
        return
    known, branch = [worktree.spec.start], await worktree.target()
    known += filter(None, [branch and await git.resolve(f"refs/heads/{branch}")])
    fork = (await git.run("merge-base", head or known[0], *known, ok=(0, 1))).text or known[0]
    if links := [path for path in same if os.path.islink(f"{top}/{path}")]:
        resetting = ("reset", "--quiet", fork, "--pathspec-from-file=-", "--pathspec-file-nul")
        await git.using(GIT_LITERAL_PATHSPECS="1").run(*resetting, feed=joined(links))
    staged = await git.fields("diff-index", "--cached", "-z", "--name-only", "--no-renames", fork)
    if untouched := same.difference(staged).intersection(await git.fields("ls-files", "-z")):
        await git.run("update-index", "--assume-unchanged", "-z", "--stdin", feed=joined(untouched))


async def _add(git: Git, new: list[str], budget: int | None) -> int:
    """Add untracked files to the index. Returns how many were over the budget and not read."""
    unread = (
        set() if budget is None else await trio.to_thread.run_sync(_over, git.folder, new, budget)
    )
    adding = ("update-index", "--add", "--remove", "--replace", "-z")
    if read := [path for path in new if path not in unread]:
        await git.run(*adding, "--stdin", feed=joined(read))
    if unread:
        blob = await git.text("hash-object", "-w", "--stdin", feed=b"\0unread")
        entries = (f"100644 {blob}\t{path}" for path in sorted(unread))
        await git.run(*adding, "--index-info", feed=joined(entries))
    return len(unread)


def _sizes(top: str, paths: list[str]) -> dict[str, int]:
    sizes = {}
    for path in paths:
        with contextlib.suppress(OSError):
            sizes[path] = os.lstat(f"{top}/{path}").st_size
    return sizes


def _larger(top: str, paths: list[str], largest: float) -> tuple[str, ...]:
    sizes = _sizes(top, paths) if largest < math.inf else {}
    return tuple(path for path, size in sizes.items() if size > largest)


def _over(top: str, paths: list[str], budget: int) -> set[str]:
    """Return the files that do not fit in `budget` bytes, when the smallest are read first."""
    sizes = _sizes(top, paths)
    totals = itertools.accumulate(sorted(sizes.values()))
    rising = sorted(sizes, key=sizes.__getitem__)
    return {path for path, total in zip(rising, totals, strict=True) if total > budget}


def _refused(top: str, new: list[str], held: list[str]) -> tuple[str, ...]:
    """Find the paths that git left out silently, among them any `.git` in a tracked folder."""
    folders: set[str] = set()
    for path in held:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    missing = {*new, *(f"{folder}/.git" for folder in folders)}.difference(held)
    return tuple(sorted(path for path in missing if os.path.lexists(f"{top}/{path}")))


def _sort(top: str, listing: list[str]) -> tuple[list[str], tuple[str, ...], tuple[str, ...]]:
    """Pick out the files that git overlooks, those in conflict, and submodules with content."""
    hidden, unresolved, submodules = [], set(), set()
    for entry in listing:
        facts, _, path = entry.partition("\t")
        tag, mode, _, stage = facts.split()
        full = f"{top}/{path}"
        if stage != "0":
            unresolved.add(path)
        elif tag == "h" or (tag in "Ss" and os.path.lexists(full)):
            hidden.append(path)
        if mode == GITLINK and os.path.isdir(full) and os.listdir(full):
            submodules.add(path)
    return hidden, tuple(sorted(unresolved)), tuple(sorted(submodules))


def _written(top: str, paths: list[str], given: Mapping[str, str]) -> list[str]:
    """Return the files that the agent wrote, without those that are still as it was `given`."""
    return [
        path
        for path in paths
        if not path.endswith("/")
        and not (path in given and given[path] == copying.digest(f"{top}/{path}"))
    ]
