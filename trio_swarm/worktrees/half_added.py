"""Deleting what is left of a `git worktree add` that a power cut ended.

git never tidies that. It refuses to remove such a checkout or to add it again, and while its
`commondir` is empty, no worktree of the repository can be listed.
"""

import contextlib
import glob
import os
import shutil

from trio_swarm.system import files

# git locks a checkout with this reason before it writes anything else, and unlocks it last.
_REASON = b"initializing\n"


def clear(git_dir: str, ours: str) -> None:
    """Delete the half-added checkouts in the folder `ours`. They are added with no files."""
    for lock in glob.glob(f"{glob.escape(git_dir)}/worktrees/*/locked"):
        own = os.path.dirname(lock)
        with contextlib.suppress(OSError):
            link = os.path.join(own, os.fsdecode(files.read(f"{own}/gitdir")).rstrip("\n"))
            checkout = os.path.dirname(os.path.realpath(link))
            if files.read(lock) == _REASON and os.path.dirname(checkout) == os.path.realpath(ours):
                files.remove(link)
                with contextlib.suppress(OSError):
                    os.rmdir(checkout)
                shutil.rmtree(own, ignore_errors=True)
