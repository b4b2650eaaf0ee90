"""What a setup leaves in a checkout.

None of it is the agent's work, even where git does not ignore it: a link called `node_modules`, a
generated file, a lock file that the installer rewrote. So each such file is recorded with its
digest, and a snapshot passes over it for as long as it stays the same.

A setup may also link a folder of the person's to save time. That is harmless for other people's
packages, but not if the folder leads on to the project's own code. Then it is copied instead.
"""

import contextlib
import glob
import os
import stat

import trio

from trio_swarm.protocol.errors import listing
from trio_swarm.system.paths import is_within
from trio_swarm.worktrees import copying
from trio_swarm.worktrees.isolation import checkouts, python
from trio_swarm.worktrees.isolation.relocation import Relocation
from trio_swarm.worktrees.worktree import AgentWorktree

# Where a package manager puts its links to the packages of a workspace.
_PACKAGE_LINKS = ("*", "@*/*", ".bin/*", ".pnpm/node_modules/*", ".pnpm/node_modules/@*/*")


async def record(worktree: AgentWorktree, since_ns: int) -> list[str]:
    """Record the changed files that were written since that time. Returns what to tell of them."""
    top = worktree.spec.path
    asked = ("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    changed = set(await worktree.inside.fields(*asked))

    def digests() -> dict[str, str]:
        return {
            path: copying.digest(f"{top}/{path}")
            for path in changed
            if _is_from_setup(top, path, since_ns)
            and worktree.record.copied.get(path) != copying.digest(f"{top}/{path}")
        }

    if made := await trio.to_thread.run_sync(digests):
        await worktree.note(from_setup=worktree.record.from_setup | made)
    return [f"What the setup did to these is not the agent's work:{listing(made)}"] if made else []


async def record_by_products(worktree: AgentWorktree, tree: str) -> None:
    """Record the untracked files that a check has added to those in `tree`, such as a report."""
    top, git = worktree.spec.path, worktree.inside
    untracked = set(await git.fields("ls-files", "-z", "--others", "--exclude-standard"))
    new = untracked.difference(await git.fields("ls-tree", "-rz", "--name-only", tree))

    def digests() -> dict[str, str]:
        return {path: copying.digest(f"{top}/{path}") for path in new if not path.endswith("/")}

    if made := await trio.to_thread.run_sync(digests):
        await worktree.note(from_setup=worktree.record.from_setup | made)


async def unshare(worktree: AgentWorktree, checkout: str) -> list[str]:
    """Replace the setup's links that lead to the person's code. Returns what to tell them."""
    untracked = await worktree.git_at(checkout).fields("ls-files", "-z", "--others", "--directory")
    links = [path for path in untracked if os.path.islink(f"{checkout}/{path}")]
    if not links:
        return []
    relocation, said = await checkouts.relocation_to(worktree, checkout), []
    for path in links:
        if not relocation.changes(real := os.path.realpath(f"{checkout}/{path}")):
            continue
        if worktree.spec.is_sandboxed:  # A copy would show it whatever it chose to link to.
            said.append(f"The setup linked {path} to {real}. List that in `read` under [sandbox].")
        elif await trio.to_thread.run_sync(_leads_to_code, real, relocation):
            os.unlink(f"{checkout}/{path}")
            copier = copying.Copier(worktree.spec.repository, checkout, relocation, ())
            await trio.to_thread.run_sync(copier.copy_linked, real, path)
            said.append(f"{real} leads on to your checkout's code, so it was copied, not linked.")
        else:
            said.append(f"The setup linked {path} to {real}. What is written there changes yours.")
    return said


def _is_from_setup(top: str, path: str, since_ns: int) -> bool:
    try:
        found = os.lstat(f"{top}/{path}")
    except OSError:
        return True  # It deleted the file.
    real = os.path.realpath(f"{top}/{path}")
    if stat.S_ISLNK(found.st_mode) and not is_within(real, os.path.realpath(top)):
        return True  # Whatever its age: a run that was cut short may have made it.
    # A submodule has no digest, so the agent's later change to it would be passed over too.
    return found.st_ctime_ns >= since_ns and not stat.S_ISDIR(found.st_mode)


def _leads_to_code(folder: str, relocation: Relocation) -> bool:
    if python.is_venv(folder):  # Its scripts name the person's interpreter, if nothing else does.
        return True
    for pattern in _PACKAGE_LINKS:
        for name in glob.glob(pattern, root_dir=folder):
            with contextlib.suppress(OSError):
                real = os.path.realpath(f"{folder}/{name}")
                is_package = "/node_modules/" in real or is_within(real, folder)
                if relocation.changes(real) and not is_package:
                    return True
    return False
