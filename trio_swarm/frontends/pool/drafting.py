"""From `run`'s parameters and a checkout to a task that any machine can do."""

import graphlib
import json
import os
import re
from typing import NamedTuple

import msgspec

from trio_swarm import config
from trio_swarm.client.blocking import Json
from trio_swarm.frontends.pool import connection, offers, repositories
from trio_swarm.frontends.pool.records import ANY_ENGINE, PoolTask, Requirements, digest
from trio_swarm.frontends.pool.repositories import git
from trio_swarm.protocol import methods, rules
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import git_conventions

# A history has it twice. By default, Temporal's server warns of a payload over 512 KiB and refuses
# one over 2 MiB (its settings limit.blobSize.warn and limit.blobSize.error).
MOST_BYTES = 400_000

# Each part of a name is also part of a branch's.
_NAME = re.compile(r"(?!.*(\.\.|\.$|\.lock$))\w[\w.-]{0,63}")
_ON_ONE_MACHINE = {
    "terminal": "--terminal",
    "conversation": "--conversation",
    "from": "--from (--after starts from another task's result)",
}
_POOLS_OWN = ("name", "scope", "cwd", "base", "worktree", "land", "after", "at", "revision")


class PushedPlace(NamedTuple):
    repository: str
    commit: str
    base: str
    folder: str
    own_settings: config.Repository


async def checkout_at(cwd: str, base: str | None, own_file: str | None = None) -> PushedPlace:
    """Raises unless the remote has all that is there, but for `own_file`, which is the backlog."""

    async def said(*words: str) -> str:
        return (await git(cwd, *words, ok=None)).text

    if not (
        commit := await said(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{base or 'HEAD'}^{{commit}}"
        )
    ):
        if base and await said("rev-parse", "--git-dir"):
            raise SwarmError(Code.BASE_NOT_FOUND, f"There is no branch or commit called {base!r}.")
        outside = f"{cwd} is not a git checkout with a commit, and a task for the pool needs one."
        raise SwarmError(Code.NOT_A_REPOSITORY, outside)
    ref = await said(
        "rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", base or "HEAD"
    )
    if ref.startswith("refs/remotes/"):
        remote, _, branch = ref.removeprefix("refs/remotes/").partition("/")
    elif ref.startswith("refs/heads/"):
        local = ref.removeprefix("refs/heads/")
        remote = await said("config", f"branch.{local}.remote") or "origin"
        branch = (await said("config", f"branch.{local}.merge") or local).removeprefix(
            "refs/heads/"
        )
    else:
        cure = "Name one with --base, such as --base origin/main."
        raise SwarmError(Code.BASE_NOT_FOUND, f"A task for the pool starts on a branch. {cure}")
    if not (url := await said("config", f"remote.{remote}.url")):
        cure = "Add one with `git remote add origin URL`, and push."
        raise SwarmError(Code.NOT_PUSHED, f"Workers fetch from a remote, and there is none. {cure}")
    top = await said("rev-parse", "--show-toplevel")
    changed = (await said("diff", "--name-only", "-z", "HEAD")).split("\0") if base is None else []
    if changed := [it for it in changed if it and os.path.join(top, it) != own_file]:
        cure = f"Commit and push, or leave that out with --base {remote}/{branch}."
        raise SwarmError(
            Code.NOT_PUSHED, f"{changed[0]} has changes that no worker would see. {cure}"
        )
    tip = (await git(cwd, "ls-remote", remote, f"refs/heads/{branch}")).text.partition("\t")[0]
    if tip not in ("", commit):
        await git(cwd, "fetch", "--quiet", remote, f"refs/heads/{branch}")
    if not tip or (await git(cwd, "merge-base", "--is-ancestor", commit, tip, ok=(0, 1))).status:
        cure = f"Run `git push {remote} {base or 'HEAD'}:{branch}`"
        cure += f", or leave them out with --base {remote}/{branch}." if tip else "."
        raise SwarmError(Code.NOT_PUSHED, f"No worker would see your unpushed commits. {cure}")
    url = os.path.join(top, url) if os.path.exists(os.path.join(top, url)) else url
    folder = (await said("rev-parse", "--show-prefix")).rstrip("/")
    return PushedPlace(
        repositories.canonical(url),
        commit,
        branch,
        folder,
        _settings_of(top, await said("rev-parse", "--path-format=absolute", "--git-common-dir")),
    )


def _settings_of(top: str, git_dir: str) -> config.Repository:
    homes = git_conventions.homes(top, git_dir)
    return connection.settings().worktrees.of_repository(homes, os.path.expanduser("~"))


def draft(params: Json, checkout: PushedPlace, at_as_typed: str | None = None) -> PoolTask:
    """A task of a backlog has a `revision`, and stays the same task when the branch moves on.

    A time such as `2h` means another moment at each repeat, so it counts as it was typed.
    """
    spawn = {
        name: value
        for name, value in params.items()
        if name not in _POOLS_OWN and value is not None
    }
    _check(params, spawn)
    # What the person's settings ask of a landing in this repository holds on a worker too.
    mine = checkout.own_settings
    if mine.check and "check" not in spawn and any(map(params.get, ("land", "review", "tries"))):
        spawn["check"] = f'cd "$(git rev-parse --show-toplevel)" || exit\n{mine.check}'
    spawn |= {"protect": list(mine.protect)} if mine.protect else {}
    asked = params.get("revision") or [params | {"cwd": None, "at": at_as_typed}, checkout.commit]
    place = checkout.repository, checkout.base, checkout.folder
    revision = digest(json.dumps([place, asked], sort_keys=True), 16)
    words = re.findall(r"\w+", spawn["prompt"].lower())[:3]
    own = params.get("name") or f"{'-'.join(words)[:28] or 'task'}-{revision[:6]}"
    for part in filter(None, (params.get("scope"), own)):
        if not _NAME.fullmatch(part):
            rule = "Use up to 64 letters, digits, '.', '_' and '-', as in a branch's name."
            raise SwarmError(Code.INVALID_PARAMS, f"{part[:100]!r} cannot be a name. {rule}")
    needs = Requirements(
        checkout.repository,
        spawn.get("engine", ANY_ENGINE),
        spawn.get("review"),
        offers.level_needed(spawn),
        spawn.get("sandbox"),
    )
    return PoolTask(
        name=f"{params['scope']}/{own}" if params.get("scope") else own,
        revision=revision,
        needs=needs,
        commit=checkout.commit,
        base=checkout.base,
        spawn=spawn,
        folder=checkout.folder,
        land=params.get("land"),
        after=list(dict.fromkeys(params.get("after", ()))),
        at=params.get("at"),
        silent_after=connection.settings().pool.silent_after,
    )


def _check(params: Json, spawn: Json) -> None:
    """What a worker's daemon would refuse is refused here, where the person still is."""
    for name, flag in _ON_ONE_MACHINE.items():
        if name in spawn:
            raise SwarmError(Code.OPTION_UNSUPPORTED, f"The pool cannot take {flag}. Leave it out.")
    if params.get("worktree") is False:
        raise SwarmError(Code.OPTION_UNSUPPORTED, "Every task in the pool has a worktree.")
    if "," in spawn.get("engine", ""):
        one = "A task in the pool has one engine. Submit one for each, with no --land."
        raise SwarmError(Code.OPTION_UNSUPPORTED, one)
    if not spawn.get("prompt", "").strip():
        raise SwarmError(Code.INVALID_PARAMS, "A task for the pool needs a prompt.")
    if (size := len(json.dumps(spawn))) > MOST_BYTES:
        large = f"The prompt and its images have {size // 1000} kB, over {MOST_BYTES // 1000}."
        raise SwarmError(Code.TOO_LARGE, f"{large} Push them as files, and name those instead.")
    for rule in (*spawn.get("allow", ()), *spawn.get("deny", ())):
        try:
            rules.parse(rule)
        except ValueError as error:
            raise SwarmError(Code.INVALID_PARAMS, str(error)) from None
    try:
        msgspec.convert(spawn | {"cwd": "/"}, methods.Spawn)
    except msgspec.ValidationError as error:
        raise SwarmError(Code.INVALID_PARAMS, f"{error}.") from None


def in_order(tasks: list[PoolTask]) -> list[PoolTask]:
    """Each after those that it waits for, so that none is stored before what it needs."""
    by_name = {task.name: task for task in tasks}
    awaited = {task.name: [it for it in task.after if it in by_name] for task in tasks}
    try:
        return [by_name[name] for name in graphlib.TopologicalSorter(awaited).static_order()]
    except graphlib.CycleError as error:
        way = " waits for ".join(error.args[1][::-1][:20])
        raise SwarmError(Code.INVALID_PARAMS, f"There is a cycle: {way}.") from None
