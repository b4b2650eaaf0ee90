"""Fetching from a remote and pushing to one, with the person's own git settings and logins."""

import re

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import git_conventions
from trio_swarm.system.git import Git, Ran
from trio_swarm.worktrees.worktree import lock_for

TRACKING = "refs/remotes/"
_SECONDS, _PUSH_SECONDS = 120, 1800
_PUSH = ("push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no")
_REFUSAL = re.compile(r"(?i)permission|denied|authenticat|could not read \w+name|error: 40[134]")
_LOGIN_IN_A_URL = re.compile(r"(?<=://)[^/@\s]+@")


async def fetch(git: Git, git_dir: str, remote: str, branch: str) -> str:
    """Bring the remote-tracking branch up to date, and return its ref."""
    ref = f"{TRACKING}{remote}/{branch}"
    how = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    async with lock_for("fetching", git_dir):
        ran = await _run(git, _SECONDS, "fetch", *how, "--", remote, f"+refs/heads/{branch}:{ref}")
    if "couldn't find remote ref" in ran.complaint:
        cure = "Push it first, or start from another with --base."
        raise SwarmError(Code.BASE_NOT_FOUND, f"{remote} has no branch {branch}. {cure}")
    _check(ran, f"fetch from {remote}")
    return ref


async def tip_of(git: Git, remote: str, branch: str) -> str | None:
    """Ask where a branch is, in the repository that a push to the remote goes to."""
    url, ref = await git.text("remote", "get-url", "--push", "--", remote), f"refs/heads/{branch}"
    ran = _check(await _run(git, _SECONDS, "ls-remote", "--", url, ref), f"read {remote}")
    listed = (line.split("\t") for line in ran.text.splitlines())
    return next((commit for commit, name in listed if name == ref), None)


async def check_may_push(git: Git, remote: str, commit: str) -> None:
    target = f"+{commit}:refs/heads/swarm-dry-run"
    _check(
        await _run(git, _SECONDS, *_PUSH, "--dry-run", "--", remote, target), f"push to {remote}"
    )


async def push(git: Git, remote: str, branch: str, commit: str, expected: str | None) -> bool:
    """Move the remote's branch to the commit. Returns False if it was no longer at `expected`."""
    uses_lfs = git_conventions.lfs_test(commit)
    if not (await git.run(*uses_lfs, ok=None)).status:  # Its hook would do this, and none is run.
        ran = await _run(git, _PUSH_SECONDS, "lfs", "push", remote, commit)
        if "is not a git command" in ran.complaint:
            raise SwarmError(Code.PUSH_REFUSED, "It has files in Git LFS. Install git-lfs.")
        _check(ran, f"push its large files to {remote}")
    ref = f"refs/heads/{branch}"
    lease = f"--force-with-lease={ref}:{expected or ''}"
    ran = await _run(git, _PUSH_SECONDS, *_PUSH, lease, "--", remote, f"{commit}:{ref}")
    if "(stale info)" in ran.text:
        return False
    if "rejected]" in ran.text:
        why = ran.text.partition("rejected]")[2].partition("\n")[0]
        said = _LOGIN_IN_A_URL.sub("", ran.complaint)
        raise SwarmError(Code.PUSH_REFUSED, f"{remote} refused the push of {branch}{why}:\n{said}")
    _check(ran, f"push to {remote}")
    return True


async def _run(git: Git, seconds: float, *words: str) -> Ran:
    with trio.move_on_after(seconds):
        return await git.run(*words, ok=None)
    return Ran(1, b"", f"It took over {seconds:g} s.")


def _check(ran: Ran, deed: str) -> Ran:
    if ran.status:
        is_refused = _REFUSAL.search(ran.complaint)
        code = Code.CREDENTIAL_REQUIRED if is_refused else Code.NETWORK_UNAVAILABLE
        raise SwarmError(code, f"git could not {deed}:\n{_LOGIN_IN_A_URL.sub('', ran.why)}")
    return ran
