"""Looking for all that leads out of a worktree, before anything is run in it.

The survey is made afresh for each launch, setup and check, since the person's environment and the
worktree's own change in between. Its stand-ins are kept in the agent's folder, and go with that.
"""

import os
from collections.abc import Iterable, Mapping

import trio

from trio_swarm.worktrees.isolation import cargo, checkouts, programs, python
from trio_swarm.worktrees.isolation.redirection import Redirection, changed_names, redirected
from trio_swarm.worktrees.isolation.relocation import Relocation
from trio_swarm.worktrees.worktree import AgentWorktree, lock_for


def stand_ins_of(worktree: AgentWorktree, checkout: str) -> str:
    """Return the folder for the stand-ins of the agent's worktree, or of a check's checkout."""
    return f"{worktree.folder}/isolation{checkout.removeprefix(worktree.spec.path)}"


async def survey(worktree: AgentWorktree, checkout: str, needed: Iterable[str] = ()) -> Redirection:
    """Find how to redirect the worktree's environment. The programs `needed` stay on PATH."""
    env, folder = worktree.env, stand_ins_of(worktree, checkout)
    relocation = await checkouts.relocation_to(worktree, checkout)
    # A file that a sandbox has written must not choose a program that runs outside it.
    asked_in = worktree.repository.folder if worktree.spec.is_sandboxed else checkout
    how = Redirection(relocation)
    layers = python.Layers(env, checkout, folder, relocation, asked_in)
    if relocation.changes(env.get("TMPDIR", "")):  # No program makes it if it is missing.
        how.variables["TMPDIR"] = None
    async with lock_for("isolating", folder):
        await layers.redirect(how)
        await programs.redirect(layers, how)
        await trio.to_thread.run_sync(cargo.redirect, env, checkout, folder, how)
        await trio.to_thread.run_sync(programs.keep_reachable, ["swarm", *needed], layers, how)
    return how


async def remarks(worktree: AgentWorktree) -> list[str]:
    """Say how the agent's environment differs from the person's."""
    env, spec = worktree.env, worktree.spec
    how = await survey(worktree, spec.path)
    names, new = changed_names(env, how), redirected(env, how)
    said = []
    if moved := [name for name in names if name in new]:
        how_moved = "The agent's variables lead to its worktree where yours lead to your checkout"
        said.append(f"{how_moved}: {', '.join(moved)}.")
    if dropped := [name for name in names if name not in new]:
        why_unset = "These variables are not set for the agent, as its worktree has no such folder"
        said.append(f"{why_unset}: {', '.join(dropped)}.")
    layered = {entry: os.path.dirname(entry) for entry in how.after}
    for path, name in (await trio.to_thread.run_sync(_lacking, env, moved, how.relocation)).items():
        if path not in (*layered, *layered.values()):
            cure = "If it is needed, make it in the setup or list it in .worktreeinclude."
            said.append(f"{name} named {path}, which the worktree lacks. {cure}")
    if checkouts.holds_home(spec.repository, env):
        said.append(
            "Your home folder is in the repository, so paths to that folder itself, and to hidden "
            "or untracked files in it, still lead to your own."
        )
    return said + how.remarks


def _lacking(env: Mapping[str, str], names: list[str], relocation: Relocation) -> dict[str, str]:
    """Map each of the person's files that has no counterpart to a variable that names it."""
    return {
        path: name
        for name in names
        for path in checkouts.paths_in(env[name])
        if os.path.exists(path) and not os.path.exists(relocation.path(path))
    }
