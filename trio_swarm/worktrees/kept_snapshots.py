"""Snapshots that are kept, as commits under `refs/swarm/snapshots/AGENT/`.

Such a commit has the files as its tree. Its message says where HEAD was and what was staged, and
its parents keep those from being collected. No branch leads to it, so it is never pushed.
"""

import contextlib
from dataclasses import dataclass

from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.git import Git
from trio_swarm.system.git_conventions import stand_in_variables
from trio_swarm.worktrees import snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

# An untracked dump or data set would be read at every turn, and fill the person's repository.
LARGEST_FILE = 64 * limits.MIB
_IDENTITY = stand_in_variables("AUTHOR") | stand_in_variables("COMMITTER")
DETACHED = "detached"
_SUBJECT = "Snapshot of a worktree"


@dataclass(frozen=True)
class CheckoutState:
    tree: str
    head: str | None
    staged: str | None = None
    """The index, as a tree. None if it had conflicts."""
    elsewhere: str | None = None
    """If HEAD was not on the agent's own branch: the ref that it was on, or DETACHED."""
    own_tip: str | None = None
    """Where that own branch was, in that case."""
    merging: str | None = None
    """The commit that was being merged in."""


def ref_of(worktree: AgentWorktree, name: str) -> str:
    return f"refs/swarm/snapshots/{worktree.id}/{name}"


async def look(worktree: AgentWorktree) -> tuple[CheckoutState, tuple[str, ...]]:
    """Return the worktree's state, and the files that are too large to be part of it."""
    work = await snapshot.take(worktree, largest=LARGEST_FILE)
    own, elsewhere, own_tip, merging = f"refs/heads/{worktree.spec.branch}", None, None, None
    if work.has_folder and (branch := await branch_of(worktree.inside)) != own:
        elsewhere, own_tip = branch, await worktree.inside.resolve(own)
    if work.has_folder and work.operation == "a merge":
        merging = await worktree.inside.resolve("MERGE_HEAD")
    if private := worktree.private_repository():
        await private.send([own_tip, merging], worktree.repository)
    state = CheckoutState(work.tree, work.head, work.staged, elsewhere, own_tip, merging)
    return state, work.too_large


async def branch_of(git: Git) -> str:
    return (await git.run("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))).text or DETACHED


async def take(worktree: AgentWorktree, name: str) -> str:
    """Keep the worktree's present state under that name, and return the commit."""
    commit = await write(worktree.repository, (await look(worktree))[0])
    await give_name(worktree, name, commit)
    return commit


async def write(git: Git, state: CheckoutState) -> str:
    async def commit(tree: str, parents: list[str | None], message: str) -> str:
        words = [word for it in dict.fromkeys(filter(None, parents)) for word in ("-p", it)]
        return await git.using(**_IDENTITY).text("commit-tree", *words, "-m", message, tree)

    parents = [state.head, state.merging, state.own_tip]
    if state.staged not in (None, state.tree):
        parents.append(await commit(state.staged or "", [state.head], "What was staged"))
    facts = {"Head": state.head, "Staged": state.staged, "Merging": state.merging}
    facts |= {"Elsewhere": state.elsewhere, "Own-tip": state.own_tip}
    lines = "".join(f"\n{name}: {value}" for name, value in facts.items() if value)
    return await commit(state.tree, parents, f"{_SUBJECT}\n{lines}")


async def give_name(worktree: AgentWorktree, name: str, commit: str) -> None:
    ref = ref_of(worktree, name)
    with contextlib.suppress(NotADirectoryError):  # Only a power cut can have left it.
        files.remove(f"{worktree.spec.git_dir}/{ref}.lock")
    await worktree.repository.run("update-ref", ref, commit)


async def read(git: Git, commit: str) -> CheckoutState:
    """An ordinary commit stands for a clean checkout of itself."""
    found = await git.run("cat-file", "commit", commit, ok=None)
    if found.status:
        raise SwarmError(
            Code.NO_SNAPSHOT, f"{git.folder} no longer has the snapshot {commit[:10]}."
        )
    header, _, message = found.text.partition("\n\n")
    tree = header.partition("\n")[0].removeprefix("tree ")
    if not message.startswith(f"{_SUBJECT}\n"):
        return CheckoutState(tree, commit, tree)
    facts = dict(line.partition(": ")[::2] for line in message.split("\n"))
    head, staged, own_tip, merging = ids = [
        *map(facts.get, ("Head", "Staged", "Own-tip", "Merging"))
    ]
    if not all(it is None or it.isalnum() for it in ids):
        return CheckoutState(tree, commit, tree)
    return CheckoutState(tree, head, staged, facts.get("Elsewhere"), own_tip, merging)


async def drop_all(worktree: AgentWorktree) -> None:
    git = worktree.repository
    orders = await git.run("for-each-ref", "--format=delete %(refname)", ref_of(worktree, ""))
    if orders.output:
        await git.run("update-ref", "--stdin", feed=orders.output)
