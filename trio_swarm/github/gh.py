"""Running `gh`. It has the person's login, hosts and proxy settings, so we need none of them.

Requests go through `gh api`, since only that shows the status and the headers of a reply.
"""

import contextlib
import itertools
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

import msgspec
import trio

from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import clock, files

_T = TypeVar("_T")
_SECONDS = 120
_NOT_LOGGED_IN = 4
_MOST_PAGES = 50
_MOST_BYTES = 16 * limits.MIB
_ENV = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1", "GH_PAGER": "cat"}
# These would put colours or a trace into what it prints.
_UNSET = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
_NO_REPOSITORY = re.compile("git remotes|Could not resolve to a Repository|HTTP 4")
# A newer gh prints no log with colours unless it is given this, which an older one does not know.
_AS_IT_IS = "--allow-escape-sequences"
_LOG_IN = "Run `gh auth login`, or set GH_TOKEN."


class RateLimitError(SwarmError):
    def __init__(self, until: datetime) -> None:
        when = f"{until.astimezone():%H:%M}"
        super().__init__(Code.RATE_LIMITED, f"GitHub takes no more requests until {when}.")
        self.until = until


class RequestRefusedError(SwarmError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(Code.GITHUB_FAILED, message)
        self.status = status


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes
    """Of a very long one, such as a log, the end."""


@dataclass(frozen=True)
class Gh:
    folder: str
    env: Mapping[str, str]
    host: str = "github.com"

    async def repository_url(self) -> str:
        """Ask which repository the folder's remotes stand for."""
        with TemporaryFile(dir=files.temporary_folder()) as printed:
            said = await self._run(("repo", "view", "--json", "url", "--jq", ".url"), b"", printed)
            printed.seek(0)
            if said is None:
                return printed.read(_MOST_BYTES).decode(errors="replace").strip()
        if "HTTP 401" in said:
            raise SwarmError(Code.CREDENTIAL_REQUIRED, f"GitHub refuses gh's login. {_LOG_IN}")
        if "rate limit" in said.lower():
            raise RateLimitError(clock.now() + timedelta(minutes=1))
        code = Code.GITHUB_FAILED if _NO_REPOSITORY.search(said) else Code.NETWORK_UNAVAILABLE
        raise SwarmError(code, f"gh cannot find the repository of {self.folder}: {said}")

    async def get(self, path: str, kind: type[_T]) -> _T:
        return _decoded(await self.request(path), kind)

    async def post(self, path: str, fields: Mapping[str, Any], kind: type[_T]) -> _T:
        return _decoded(await self.request(path, msgspec.json.encode(fields)), kind)

    async def pages(self, path: str, kind: type[_T]) -> list[_T]:
        found = []
        for page in range(1, _MOST_PAGES + 1):
            reply = await self.request(
                f"{path}{'&' if '?' in path else '?'}per_page=100&page={page}"
            )
            found.append(_decoded(reply, kind))
            if 'rel="next"' not in reply.headers.get("link", ""):
                return found
        raise SwarmError(Code.GITHUB_FAILED, f"GitHub has over {_MOST_PAGES} pages for {path}.")

    async def request(self, path: str, body: bytes = b"", flags: tuple[str, ...] = ()) -> Reply:
        words = ("api", "--include", "--hostname", self.host, *flags, path)
        posting = ("--method", "POST", "--input", "-") if body else ()
        with TemporaryFile(dir=files.temporary_folder()) as printed:
            complaint = await self._run((*words, *posting), body, printed)
            reply = _reply_in(printed)
        if complaint and _AS_IT_IS in complaint and not (flags or body):
            return await self.request(path, flags=(_AS_IT_IS,))
        if reply is None or reply.status >= 500 or (complaint and reply.status < 300):
            raise SwarmError(Code.NETWORK_UNAVAILABLE, f"{self.host} did not answer: {complaint}")
        if until := limited_until(reply, clock.now()):
            raise RateLimitError(until)
        if reply.status == 401:
            raise SwarmError(Code.CREDENTIAL_REQUIRED, f"{self.host} refuses gh's login. {_LOG_IN}")
        if reply.status >= 300:
            raise RequestRefusedError(reply.status, f"{self.host} refused a request: {complaint}")
        return reply

    async def _run(self, words: tuple[str, ...], feed: bytes, printed: IO[bytes]) -> str | None:
        """Returns what it said, if it failed."""
        if (program := shutil.which("gh", path=self.env.get("PATH", os.defpath))) is None:
            cure = "Install it from https://cli.github.com, and run `gh auth login`."
            raise SwarmError(Code.GITHUB_FAILED, f"A pull request needs gh on your PATH. {cure}")
        env = {name: value for name, value in self.env.items() if name not in _UNSET} | _ENV
        with trio.move_on_after(_SECONDS):
            ran: subprocess.CompletedProcess[bytes] = await trio.run_process(
                [program, *words],
                stdin=feed,
                stdout=printed,
                capture_stderr=True,
                check=False,
                cwd=self.folder,
                env=env,
                start_new_session=True,
            )
            said = ran.stderr.decode(errors="replace").strip()[-2000:]
            if ran.returncode == _NOT_LOGGED_IN:
                raise SwarmError(Code.CREDENTIAL_REQUIRED, f"gh is not logged in. {_LOG_IN}")
            return (said or f"It exited with status {ran.returncode}.") if ran.returncode else None
        return f"It took over {_SECONDS} s."


def limited_until(reply: Reply, now: datetime) -> datetime | None:
    """When to ask again, by GitHub's rules for its two kinds of rate limit."""
    headers = reply.headers
    if reply.status not in (403, 429):
        return None
    with contextlib.suppress(ValueError, OverflowError):
        if "retry-after" in headers:
            return now + timedelta(seconds=int(headers["retry-after"]))
        if headers.get("x-ratelimit-remaining") == "0":
            return datetime.fromtimestamp(int(headers.get("x-ratelimit-reset", "")), UTC)
    is_limit = reply.status == 429 or b"rate limit" in reply.body.lower()
    return now + timedelta(minutes=1) if is_limit else None


def _reply_in(printed: IO[bytes]) -> Reply | None:
    printed.seek(0)
    lines = (line.decode("latin-1").strip() for line in iter(printed.readline, b""))
    first, *rest = list(itertools.takewhile(bool, lines)) or [""]
    protocol, _, status = first.partition(" ")
    if not (protocol.startswith("HTTP/") and status[:3].isdigit()):
        return None
    headers = {name.lower(): value for name, _, value in (it.partition(": ") for it in rest)}
    printed.seek(max(printed.tell(), os.fstat(printed.fileno()).st_size - _MOST_BYTES))
    return Reply(int(status[:3]), headers, printed.read())


def _decoded(reply: Reply, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(reply.body, type=kind)
    except ValueError as error:  # A proxy or a portal may have answered in its place.
        raise SwarmError(
            Code.NETWORK_UNAVAILABLE, f"GitHub's reply is unreadable: {error}"
        ) from None
