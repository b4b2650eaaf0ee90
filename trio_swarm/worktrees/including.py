"""The untracked files that a new checkout gets from the person's.

Every checkout gets those that match `.worktreeinclude`. An agent's also gets the instructions for
engines and the git hooks, which nobody should have to list. `copying` makes the copies private.
"""

import os

import trio

from trio_swarm.system.git import Git
from trio_swarm.worktrees import hooks, instructions
from trio_swarm.worktrees.copying import Copier
from trio_swarm.worktrees.isolation import checkouts
from trio_swarm.worktrees.worktree import AgentWorktree

_UNTRACKED = ("ls-files", "-z", "--others")


async def copy_into(worktree: AgentWorktree, checkout: str) -> list[str]:
    """Copy the files, and return their paths."""
    source = worktree.spec.repository
    git = worktree.git_at(source)
    if (await git.run("rev-parse", "--is-inside-work-tree", ok=None)).text != "true":
        return []  # It is the root of a bare layout, or has been removed.
    paths, tracked = [], await git.fields("ls-files", "-z")
    if os.path.isfile(patterns := f"{source}/.worktreeinclude"):
        listed = await git.fields(*_UNTRACKED, "--ignored", f"--exclude-from={patterns}")
        paths += [path for path in listed if not path.endswith("/")]  # Those are repositories.
    if checkout == worktree.spec.path:
        paths += await _for_an_agent(git, tracked)
    if not paths:
        return []
    copier = Copier(source, checkout, await checkouts.relocation_to(worktree, checkout), tracked)
    await trio.to_thread.run_sync(copier.copy, paths)
    return copier.copied


async def _for_an_agent(git: Git, tracked: list[str]) -> list[str]:
    # An untracked folder is listed as one entry, so git does not walk through `node_modules`.
    untracked = await git.fields(*_UNTRACKED, "--directory")

    def find_instructions() -> list[str]:
        found = list(instructions.among(untracked, git.folder))
        imported = instructions.imports(git.folder, [*found, *tracked])
        return [*found, *set(imported).difference(tracked)]

    return [*await trio.to_thread.run_sync(find_instructions), *await hooks.among(untracked, git)]
