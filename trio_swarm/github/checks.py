"""The checks on a commit. GitHub has two kinds, check runs and statuses, and both count."""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

from trio_swarm.github.destination import GitHubRepository
from trio_swarm.github.gh import RequestRefusedError

CheckResult = Literal["running", "passed", "failed", "stalled", "held"]
"""One that is stalled has ended with no verdict. One that is held waits to be approved."""

_RESULTS: dict[str | None, CheckResult] = {
    **dict.fromkeys((None, "pending"), "running"),
    **dict.fromkeys(("success", "neutral", "skipped"), "passed"),
    **dict.fromkeys(("failure", "error", "timed_out", "startup_failure"), "failed"),
}
_ACTIONS = "github-actions"
_LOG_LINES, _LOG_CHARACTERS = 60, 8000
_NOISE = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]|\r")


class RemoteCheck(NamedTuple):
    name: str
    result: CheckResult
    details: str = ""
    job: int | None = None
    """The GitHub Actions job that has its log."""


class _App(Struct):
    slug: str | None = None


class _RunOutput(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _CheckRun(Struct):
    id: int
    name: str
    status: str = ""
    conclusion: str | None = None
    details_url: str | None = None
    app: _App | None = None
    output: _RunOutput | None = None


class _CheckRuns(Struct):
    check_runs: list[_CheckRun]


class _Suite(Struct):
    id: int
    conclusion: str | None = None
    app: _App | None = None
    latest_check_runs_count: int = 0


class _Suites(Struct):
    check_suites: list[_Suite]


class _CommitStatus(Struct):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


class _Statuses(Struct):
    statuses: list[_CommitStatus]


async def of_commit(to: GitHubRepository, commit: str) -> list[RemoteCheck]:
    path = f"{to.path}/commits/{commit}"
    # First, since a workflow's later jobs have no check runs until the earlier ones have ended.
    pages = await to.gh.pages(f"{path}/check-suites", _Suites)
    # Other apps get a suite for every commit, which stays queued for ever if they ignore it.
    suites = [
        it for page in pages for it in page.check_suites if it.app and it.app.slug == _ACTIONS
    ]
    runs = [
        it for page in await to.gh.pages(f"{path}/check-runs", _CheckRuns) for it in page.check_runs
    ]
    # A workflow that is started twice cancels its first run, which stays on the commit.
    newest = {run.name: run.id for run in sorted(runs, key=lambda run: run.id)}
    last_suite = max((suite.id for suite in suites), default=0)
    suites = [it for it in suites if it.conclusion != "cancelled" or it.id == last_suite]
    runs = [it for it in runs if it.conclusion != "cancelled" or it.id == newest[it.name]]
    found = [*filter(None, map(_of_workflow, suites)), *map(_of_run, runs)]
    for statuses in await to.gh.pages(f"{path}/status", _Statuses):
        found += (
            RemoteCheck(it.context, _result(it.state), _lines(it.description, it.target_url))
            for it in statuses.statuses
        )
    return found


async def log_of(to: GitHubRepository, check: RemoteCheck) -> str:
    """Return the part of a failed check's output that says why."""
    if check.job is None:
        return check.details[-_LOG_CHARACTERS:]
    try:
        reply = await to.gh.request(f"{to.path}/actions/jobs/{check.job}/logs")
    except RequestRefusedError as error:  # Logs expire, and a token may lack the right to them.
        return _lines(check.details[-_LOG_CHARACTERS:], f"Its log could not be read. {error}")
    return failing_part(reply.body.decode(errors="replace"))


def failing_part(log: str) -> str:
    """A job goes on to clean up after its error, and the log's last lines are only about that."""
    error = log.rfind("##[error]")
    end = log.find("\n", error) if error >= 0 else -1
    lines = (log if end < 0 else log[:end]).rstrip().rsplit("\n", _LOG_LINES)[-_LOG_LINES:]
    return _NOISE.sub("", "\n".join(lines))[-_LOG_CHARACTERS:]


def _of_workflow(suite: _Suite) -> RemoteCheck | None:
    result = _result(suite.conclusion)
    is_told_by_runs = result != "running" and suite.latest_check_runs_count
    if is_told_by_runs or result == "passed":
        return None
    return RemoteCheck("GitHub Actions", "running" if result == "running" else "stalled")


def _of_run(run: _CheckRun) -> RemoteCheck:
    said = run.output or _RunOutput()
    details = _lines(said.title, said.summary, said.text, run.details_url)
    job = run.id if run.app and run.app.slug == _ACTIONS else None
    result = "held" if run.status == "waiting" else _result(run.conclusion)
    return RemoteCheck(run.name, result, details, job)


def _result(conclusion: str | None) -> CheckResult:
    return _RESULTS.get(conclusion, "stalled")


def _lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))
