"""Naming a repository in the same way on every machine, and running git in one."""

import asyncio
import os
import re
from collections.abc import Container
from typing import NamedTuple

from trio_swarm.protocol.errors import Code, SwarmError

_URL = re.compile(r"[a-z+]+://(?:[^/]*@)?(?P<host>[^/:]*)(?::\d+)?(?P<path>/.*)", re.IGNORECASE)
_LIKE_SCP = re.compile(r"(?:[^/@]*@)?(?P<host>[^/:]+):(?P<path>.*)")
_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_PATIENCE_SECONDS = 1800


def canonical(url: str) -> str:
    """The host and the path. So SSH and HTTPS name the same one, and no password is in it."""
    found = _URL.fullmatch(url := url.strip()) or _LIKE_SCP.fullmatch(url)
    host, path = (found["host"].lower(), found["path"]) if found else ("", url)
    path = f"/{path.lstrip('/')}" if host else os.path.abspath(path)
    return host + path.rstrip("/").removesuffix(".git")


class GitResult(NamedTuple):
    status: int
    text: str
    complaint: str


async def git(folder: str, *words: str, ok: Container[int] | None = (0,)) -> GitResult:
    """With `ok=None`, any status is the caller's to judge."""
    own = {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    try:
        process = await asyncio.create_subprocess_exec(
            *("git", "-C", folder, *words),
            env=os.environ | own,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    except FileNotFoundError:
        raise SwarmError(Code.GIT_FAILED, "The pool needs git, which is not on the PATH.") from None
    try:
        # In Python 3.11, `wait_for` drops a cancel that comes just as git ends.
        async with asyncio.timeout(_PATIENCE_SECONDS):
            printed = await process.communicate()
    except TimeoutError:
        raise SwarmError(Code.TIMEOUT, f"git {words[0]} took over half an hour.") from None
    finally:
        if process.returncode is None:
            process.terminate()
    text, said = (it.decode(errors="replace").strip() for it in printed)
    complaint = " ".join(_PASSWORD.sub("", said).split())[:500]  # Other machines are shown it.
    result = GitResult(await process.wait(), text, complaint)
    if ok is not None and result.status not in ok:
        raise SwarmError(Code.GIT_FAILED, f"git {words[0]} failed: {result.complaint}")
    return result
