"""Keeping a sandboxed worktree's private repository and the person's in step.

The person's branches, tags and remote branches go in, unless the agent has moved its own copy of
one. Only one ref comes out: the agent's branch, which follows the private HEAD. Each step can be
repeated after a crash.
"""

import contextlib
import logging
import os
from dataclasses import replace

import trio
from msgspec import structs

from trio_swarm.agents import Agent, Roster
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.sandbox.wrapper import no_links
from trio_swarm.system import files
from trio_swarm.system.git import GITLINK, OPERATIONS, Git, joined, undirected
from trio_swarm.worktrees.private_repository import PrivateRepository
from trio_swarm.worktrees.worktree import AgentWorktree, lock_for

logger = logging.getLogger(__name__)

SECONDS = 30


async def refs_of(git: Git) -> dict[str, str]:
    asked = ("for-each-ref", "--format=%(refname) %(objectname) %(symref)")
    lines = (await git.text(*asked, "refs/heads/", "refs/tags/", "refs/remotes/")).split("\n")
    listed = (line.split(" ") for line in lines if line.isprintable() and line.endswith(" "))
    return {ref: at for ref, at, _ in listed}


async def give(worktree: AgentWorktree) -> None:
    """Tell the private repository, if there is one, what has changed among the person's refs."""
    if (private := worktree.private_repository()) is None:
        return
    async with lock_for("mirroring", worktree.folder):
        record, theirs = private.read_record(), await refs_of(worktree.repository)
        own = f"refs/heads/{worktree.spec.branch}"
        tip, given = theirs.get(own, record.mirrored), record.given
        changed = {ref for ref in {*theirs, *given} - {own} if theirs.get(ref) != given.get(ref)}
        if not changed and tip == record.mirrored:
            return
        await trio.to_thread.run_sync(_give_shallow, worktree.spec.git_dir, private)
        git = worktree.inside
        if tip != record.mirrored:
            await _follow_branch(worktree, record.mirrored, tip)
        ours = await refs_of(git)
        changed.discard((await git.run("symbolic-ref", "--quiet", "HEAD", ok=None)).text)
        untouched = [ref for ref in changed if ours.get(ref) == given.get(ref)]
        deleted = [f"delete {ref} {ours[ref]}\n" for ref in untouched if ref not in theirs]
        moved = [f"update {ref} {theirs[ref]}\n" for ref in untouched if ref in theirs]
        for orders in filter(None, (deleted, moved)):  # Apart, since `a` can give way to `a/b`.
            if (
                await git.run("update-ref", "--stdin", feed="".join(orders).encode(), ok=None)
            ).status:
                theirs = given  # A lock or a ref of the agent's is in the way. It is tried again.
        await private.write_record(structs.replace(record, given=theirs, mirrored=tip))


async def take(worktree: AgentWorktree) -> None:
    """Bring the agent's branch, and the index that git sees outside, to the private HEAD."""
    if (private := worktree.private_repository()) is None:
        return
    await _check_outside(worktree, private)
    await give(worktree)
    async with lock_for("mirroring", worktree.folder):
        record, head = private.read_record(), await worktree.inside.resolve("HEAD")
        if head is None or head == record.mirrored:
            return
        git, ref = _for_good(worktree.repository), f"refs/heads/{worktree.spec.branch}"
        await private.send([head], git)
        await _write_index(private, git, head)
        was = record.mirrored if await git.resolve(ref) else ""
        await git.run("update-ref", "-m", "swarm: from the sandbox", ref, head, was)
        await private.write_record(structs.replace(record, mirrored=head))


async def take_if_possible(worktree: AgentWorktree) -> None:
    """For the end of a merge, whose outcome stands. The next snapshot tries again."""
    with contextlib.suppress(SwarmError, OSError), trio.move_on_after(SECONDS):
        await take(worktree)


async def own_commits(private: PrivateRepository) -> list[str]:
    """List the branches, tags and stashes that the agent has made, as commits."""
    git, given = private.git(), set(private.read_record().given.values())
    tips = [await git.resolve(at) for at in set((await refs_of(git)).values()) - given]
    stashes = await git.run("rev-list", "--walk-reflogs", "refs/stash", "--", ok=None)
    return [*filter(None, tips), *stashes.text.split()]


async def close_submodules(git: Git) -> None:
    """Keep git from looking into the index's submodules, where it would obey their settings."""
    listing = await git.fields("ls-files", "-z", "--stage")
    entries = (entry.partition("\t") for entry in listing if entry.startswith(GITLINK))
    if paths := [path for facts, _, path in entries if facts.endswith(" 0")]:
        await git.run("update-index", "--assume-unchanged", "-z", "--stdin", feed=joined(paths))


async def run(roster: Roster) -> None:
    """Give a sandboxed agent the person's refs whenever it begins a turn."""

    async def refresh(agent: Agent) -> None:
        try:
            with trio.move_on_after(SECONDS):
                await give(AgentWorktree.of(agent))
        except (SwarmError, OSError) as error:
            logger.info("%s: its sandbox keeps the refs that it has: %s", agent.id, error)

    def hear(agent: Agent, logged: list[events.Event], _: object) -> None:
        is_mirrored = agent.spec.sandbox and agent.spec.worktree
        if is_mirrored and any(isinstance(event, events.TurnStarted) for event in logged):
            nursery.start_soon(refresh, agent)

    async with trio.open_nursery() as nursery:
        roster.listen(None, hear)
        try:
            await trio.sleep_forever()
        finally:
            roster.stop_listening(None, hear)


async def _check_outside(worktree: AgentWorktree, private: PrivateRepository) -> None:
    """Refuse files that the person's git is in the middle of changing, unknown to the agent's."""
    git, spec = worktree.repository.using(GIT_DIR=private.linked), worktree.spec
    if not worktree.exists:
        return
    branch = (await git.run("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))).text
    if OPERATIONS.keys() & os.listdir(private.linked) or await git.text("ls-files", "--unmerged"):
        busy = f"Your git is in the middle of something in {spec.path}."
        raise SwarmError(Code.LOCAL_CHANGES, f"{busy} Finish or abort that first.")
    if branch != f"refs/heads/{spec.branch}":
        away = f"Your git has left {spec.branch} in {spec.path}, and a sandbox cannot follow it."
        raise SwarmError(Code.LOCAL_CHANGES, f"{away} Switch back first.")


def _give_shallow(common: str, private: PrivateRepository) -> None:
    """A fetch moves the end of a shallow clone's history."""
    with no_links.opened(private.path) as root:
        if os.path.exists(f"{common}/shallow"):
            no_links.write(root, "shallow", files.read(f"{common}/shallow"))
        else:
            files.remove(f"{private.path}/shallow")


async def _follow_branch(worktree: AgentWorktree, mirrored: str, tip: str) -> None:
    """The branch has moved outside, as when the person commits in the worktree. No file changes."""
    head = await worktree.inside.resolve("HEAD")
    if head == mirrored and await worktree.inside.resolve("MERGE_HEAD"):
        await _follow_in_merge(worktree.inside, mirrored, tip)
    elif head == mirrored and worktree.exists:
        await worktree.inside.run("reset", "--quiet", tip)
    elif head != tip:  # Both have moved. The agent's is used, and the other is kept.
        await worktree.repository.run("update-ref", "--create-reflog", worktree.set_aside_ref, tip)


async def _follow_in_merge(git: Git, head: str, tip: str) -> None:
    """The person's git knew of no merge. Their commit concludes it if it has every conflict."""
    conflicts = {entry.partition("\t")[2] for entry in await git.fields("ls-files", "-z", "-u")}
    if conflicts <= set(await git.fields("diff-tree", "-r", "-z", "--name-only", head, tip)):
        parents = ("-p", tip, "-p", "MERGE_HEAD")
        merged = await git.text("commit-tree", *parents, "-m", "Merge", f"{tip}^{{tree}}")
        await git.run("reset", "--quiet", merged)
    else:
        await git.run("update-ref", "HEAD", tip, head)  # A reset would end the merge.


async def _write_index(private: PrivateRepository, git: Git, head: str) -> None:
    files.remove(draft := f"{private.top}/index")
    files.remove(f"{draft}.lock")
    writer = git.using("core.splitIndex=false", GIT_INDEX_FILE=draft)
    await writer.run("read-tree", head)
    await close_submodules(writer)
    if os.path.exists(f"{private.linked}/info/sparse-checkout"):  # Or they would seem deleted.
        tagged = await private.git().fields("ls-files", "-z", "-t")
        left_out = {entry[2:] for entry in tagged if entry.startswith("S")}
        paths = joined(left_out.intersection(await writer.fields("ls-files", "-z")))
        await writer.run("update-index", "--skip-worktree", "-z", "--stdin", feed=paths)
    os.replace(draft, f"{private.linked}/index")


def _for_good(git: Git) -> Git:
    """A branch must not name objects that are in the temporary folder of an estimate."""
    return replace(git, env=undirected(git.env))
