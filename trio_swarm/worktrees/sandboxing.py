"""What the sandbox of a checkout is given beside its files: its repository and its stand-ins."""

import os
import shutil

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.sandbox.mounts import Mount
from trio_swarm.sandbox.planning import OwnFolder
from trio_swarm.system import files
from trio_swarm.worktrees.isolation import survey
from trio_swarm.worktrees.isolation.stand_ins import names_in
from trio_swarm.worktrees.worktree import AgentWorktree


def private_folder_of(worktree: AgentWorktree, checkout: str) -> str:
    """A check's checkout has its own, so that nothing of the agent's home decides that check."""
    return f"{worktree.folder}/sandbox{checkout.removeprefix(worktree.spec.path)}"


def own_folder(worktree: AgentWorktree, checkout: str) -> OwnFolder:
    """Call it after the survey. It blocks."""
    if (repository := worktree.private_repository(checkout)) is None:
        lost = f"The sandbox's repository for {checkout} is gone."
        raise SwarmError(Code.NOT_A_REPOSITORY, f"{lost} Put {worktree.spec.git_dir} back.")
    private, stand_ins = (
        private_folder_of(worktree, checkout),
        survey.stand_ins_of(worktree, checkout),
    )
    _copy_new(stand_ins, copies := f"{private}/stand-ins")
    mounts = [*repository.mounts(), Mount("copy", stand_ins, copies)]
    return OwnFolder(os.path.realpath(checkout), private, mounts)


def _copy_new(stand_ins: str, copies: str) -> None:
    """The sandbox installs packages in copies, since the survey runs and rewrites the originals."""
    os.makedirs(copies, 0o700, exist_ok=True)
    for name in set(names_in(stand_ins)).difference(names_in(copies)):
        files.remove_tree(draft := f"{copies}.draft")
        shutil.copytree(f"{stand_ins}/{name}", draft, symlinks=True)
        os.rename(draft, f"{copies}/{name}")
