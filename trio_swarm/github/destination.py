"""Where a repository's pull requests go, and which remote their branches are pushed to."""

import dataclasses
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from trio_swarm.github.gh import Gh
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.git import Git
from trio_swarm.worktrees import remotes

_OWNER_AND_NAME = re.compile(r"([^/:]+)/([^/]+?)(?:\.git)?/?$")


@dataclass(frozen=True)
class GitHubRepository:
    gh: Gh
    repository: str
    """As OWNER/NAME."""
    remote: str
    push_remote: str
    push_owner: str
    """Whose repository the push remote is. With a fork, that is not the repository's owner."""

    @property
    def path(self) -> str:
        return f"repos/{self.repository}"


async def find(git: Git, branch: str) -> GitHubRepository:
    """gh chooses the repository, as for `gh pr create`. git's settings choose where to push."""
    names = (await git.text("remote")).split()
    if not names:
        cure = "Add one with `git remote add origin URL`."
        raise SwarmError(
            Code.GITHUB_FAILED, f"A pull request needs a remote, and {git.folder} has none. {cure}"
        )
    gh = Gh(git.folder, git.env)
    url = urlsplit(await gh.repository_url())
    repository = url.path.strip("/")
    homes = {name: await _home_of(git, name) for name in names}
    same = [name for name, home in homes.items() if home.lower() == repository.lower()]
    upstream = await _setting(git, f"branch.{branch}.remote")
    remote = next(it for it in (upstream, "origin", *(same or names)) if it in (same or names))
    chosen = [
        await _setting(git, it) for it in (f"branch.{branch}.pushRemote", "remote.pushDefault")
    ]
    is_fork = same and homes.get("origin", "").lower().endswith(
        f"/{repository.split('/')[-1]}".lower()
    )
    push_remote = next(it for it in (*chosen, "origin" if is_fork else "", remote) if it in names)
    owner = (repository if push_remote == remote else homes[push_remote]).partition("/")[0]
    return GitHubRepository(
        dataclasses.replace(gh, host=url.netloc), repository, remote, push_remote, owner
    )


async def check(git: Git, git_dir: str, branch: str) -> str:
    """Raise if no pull request could be opened for that base. Returns its ref, freshly fetched."""
    found = await find(git, branch)
    ref = await remotes.fetch(git, git_dir, found.remote, branch)
    await remotes.check_may_push(git, found.push_remote, ref)
    return ref


async def _setting(git: Git, name: str) -> str:
    return (await git.run("config", "--get", name, ok=(0, 1))).text


async def _home_of(git: Git, remote: str) -> str:
    found = _OWNER_AND_NAME.search(await git.text("remote", "get-url", "--", remote))
    return f"{found[1]}/{found[2]}" if found else ""
