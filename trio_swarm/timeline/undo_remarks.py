"""What an undo has done, or left undone, that a person might not expect."""

from trio_swarm.agents import Agent
from trio_swarm.protocol.errors import listing
from trio_swarm.timeline import past
from trio_swarm.worktrees import diffing, kept_snapshots
from trio_swarm.worktrees.kept_snapshots import CheckoutState
from trio_swarm.worktrees.worktree import AgentWorktree


async def remarks(
    worktree: AgentWorktree, agent: Agent, left: CheckoutState, now: CheckoutState
) -> list[str]:
    git, said = worktree.repository, []
    if edited := await _edits_by_hand(worktree, agent, left, now):
        said.append(f"It also took back changes that no turn made:{listing(edited)}")
    branch = await kept_snapshots.branch_of(worktree.inside)
    if now.elsewhere and now.elsewhere != branch:
        name = now.elsewhere.removeprefix("refs/heads/")
        said.append(
            f"The branch {name} has moved or is in use, so it is left alone, and HEAD is detached."
        )
    base = worktree.record.merged_into
    if base and left.head and now.head and not await git.is_ancestor(left.head, now.head):
        cure = "To take it back there, use `git revert`. Until then, new work may conflict with it."
        said.append(f"Whatever was merged into {base} stays there. {cure}")
    return said


async def _edits_by_hand(
    worktree: AgentWorktree, agent: Agent, left: CheckoutState, now: CheckoutState
) -> set[str]:
    """The files that had changed since the last turn or undo, and that this undo has changed."""
    git, known = worktree.repository, past.last_snapshot(agent, agent.ledger.undos[-1].seq)
    if known is None or not await git.resolve(known):
        return set()
    edited = set(await diffing.paths(git, known, left.tree))
    return edited.intersection(await diffing.paths(git, left.tree, now.tree))
