"""Finding, opening and reading a pull request."""

from urllib.parse import quote

from msgspec import Struct

from trio_swarm.github.destination import GitHubRepository
from trio_swarm.github.gh import RequestRefusedError

_NOT_ACCEPTED = 422


class GitHubCommit(Struct):
    sha: str


class PullRequest(Struct):
    number: int
    html_url: str
    state: str
    head: GitHubCommit
    merged_at: str | None = None
    merge_commit_sha: str | None = None


async def read(to: GitHubRepository, number: int) -> PullRequest:
    return await to.gh.get(f"{to.path}/pulls/{number}", PullRequest)


async def commits_of(to: GitHubRepository, number: int) -> set[str]:
    pages = await to.gh.pages(f"{to.path}/pulls/{number}/commits", list[GitHubCommit])
    return {commit.sha for page in pages for commit in page}


async def find(to: GitHubRepository, branch: str, ours: tuple[str, ...]) -> PullRequest | None:
    """Find the branch's request. A closed one counts only if it was for one of our commits."""
    path = f"{to.path}/pulls?state=all&head={quote(f'{to.push_owner}:{branch}', safe='')}"
    found = [it for page in await to.gh.pages(path, list[PullRequest]) for it in page]
    fitting = [it for it in found if it.state == "open" or it.head.sha in ours]
    return min(fitting, key=lambda it: it.state != "open", default=None)


async def create(
    to: GitHubRepository, branch: str, base: str, title: str, body: str, *, draft: bool
) -> PullRequest:
    fields = {"head": f"{to.push_owner}:{branch}", "base": base, "title": title, "body": body}
    try:
        return await to.gh.post(f"{to.path}/pulls", {**fields, "draft": draft}, PullRequest)
    except RequestRefusedError as error:
        # GitHub allows a branch one open request, and a gh whose daemon died may have made that.
        if error.status == _NOT_ACCEPTED and (found := await find(to, branch, ())):
            return found
        raise
