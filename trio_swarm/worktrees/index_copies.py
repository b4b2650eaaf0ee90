"""Copies of a checkout's index, through which git works without touching the real one.

git reads a file again if it was written in the same second as the index, as most files of a new
checkout are. Only rewriting the index ends that. So a large one is refreshed once, as a copy, and
that copy is used for as long as the real index stays as it is.
"""

import contextlib
import glob
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from typing import IO

import trio

from trio_swarm.sandbox.wrapper import no_links
from trio_swarm.system import files
from trio_swarm.system.git import Git

_LARGE_BYTES = 100_000
_REFRESH = ("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")


@contextlib.asynccontextmanager
async def index_copy(git: Git, git_dir: str, keep_in: str | None = None) -> AsyncIterator[Git]:
    """Yield a git that uses a copy. `keep_in` is a folder for the refreshed one."""
    place = git.scratch or files.temporary_folder()
    with tempfile.TemporaryDirectory(prefix="trio-swarm-", dir=place) as scratch:
        path = f"{scratch}/index"
        git = git.using("core.splitIndex=false", GIT_INDEX_FILE=path)
        if index := no_links.open_file(f"{git_dir}/index"):
            with index:
                real = os.fstat(index.fileno())
                kept = f"{keep_in}/index-{real.st_ino}-{real.st_ctime_ns}-{real.st_size}"
                refreshed = no_links.open_file(kept) if keep_in else None
                with refreshed or index as source:
                    _copy(source, path)
            is_due = real.st_size > _LARGE_BYTES and real.st_mtime < time.time() - 1
            if keep_in and is_due and not refreshed:
                await git.run(*_REFRESH, "--force-write-index")
                with contextlib.suppress(OSError):  # It only saves time.
                    await trio.to_thread.run_sync(_keep, path, kept)
        yield git


def _copy(source: IO[bytes], path: str) -> None:
    with open(path, "xb") as copy:
        shutil.copyfileobj(source, copy)
    # By its time, git knows which entries are too recent to trust.
    written_ns = os.fstat(source.fileno()).st_mtime_ns
    os.utime(path, ns=(written_ns, written_ns))


def _keep(path: str, kept: str) -> None:
    for older in glob.glob(f"{glob.escape(os.path.dirname(kept))}/index-*"):
        files.remove(older)
    if index := no_links.open_file(path):
        with index:
            _copy(index, draft := f"{kept}.{os.urandom(4).hex()}")
        files.sync(draft)
        os.rename(draft, kept)
