"""What is stored of a merge while it lands, so that any daemon can take back one that was cut.

Merges in one repository take turns, so each repository has one folder under `landings/`:

plan.json    the merge that is landing; written before git starts, and deleted once all is settled
copies/      the files that it changes, as they were
mixed.json   for each checkout, the files that could not be put back and may hold part of a merge
"""

import contextlib
import hashlib
import json
import logging
import os
import shutil
from typing import TypeVar

import msgspec
from msgspec import Struct

from trio_swarm.system import files
from trio_swarm.system.places import Places
from trio_swarm.worktrees.rollback import Before, Stamp

logger = logging.getLogger(__name__)

_Stored = TypeVar("_Stored")


class LandingPlan(Struct, frozen=True, kw_only=True):
    agent: str
    git_dir: str
    branch: str
    old: str
    new: str
    times_at_new: int
    """How often the branch's reflog had `new` already."""
    holder: str | None
    """The checkout that is on the branch."""
    before: Before
    checkouts: tuple[str, ...]
    """The folders in which another git could take one of `locks`."""
    locks: dict[str, Stamp]
    """The lock files that a killed git could leave, as they were."""
    began: float


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.copies = f"{folder}/copies"
        self._plan, self._mixed = f"{folder}/plan.json", f"{folder}/mixed.json"

    @classmethod
    def of(cls, places: Places, git_dir: str) -> "Journal":
        return cls(f"{places.landings}/{hashlib.sha256(os.fsencode(git_dir)).hexdigest()[:16]}")

    @classmethod
    def all(cls, places: Places) -> list["Journal"]:
        names = os.listdir(places.landings) if os.path.isdir(places.landings) else []
        return [cls(f"{places.landings}/{name}") for name in names]

    def open(self) -> None:
        """Make an empty folder for the copies, in a way that survives a power cut."""
        self.close()
        landings = os.path.dirname(self.folder)
        for folder in (landings, self.folder, self.copies):
            os.makedirs(folder, 0o700, exist_ok=True)
        for folder in (landings, os.path.dirname(landings)):
            files.sync(folder)

    def close(self) -> None:
        """Forget the plan. It goes before the copies, without which it could not be carried out."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._plan)
            files.sync(self.folder)
        shutil.rmtree(self.copies, ignore_errors=True)
        with contextlib.suppress(OSError):  # It stays while some files are mixed.
            os.rmdir(self.folder)

    def plan(self) -> LandingPlan | None:
        return _read(self._plan, LandingPlan)

    def write_plan(self, plan: LandingPlan) -> None:
        _write(self._plan, plan)

    def mixed(self) -> dict[str, list[str]]:
        return _read(self._mixed, dict[str, list[str]]) or {}

    def write_mixed(self, holder: str, paths: list[str]) -> None:
        by_holder = self.mixed() | {holder: paths}
        if kept := {folder: left for folder, left in by_holder.items() if left}:
            _write(self._mixed, kept)
        else:
            files.remove(self._mixed)


def _read(path: str, kind: type[_Stored]) -> _Stored | None:
    try:
        return msgspec.convert(json.loads(files.read(path)), kind)
    except FileNotFoundError:
        return None
    except ValueError as error:
        logger.warning("%s is damaged, and is passed over: %s", path, error)
        return None


def _write(path: str, value: object) -> None:
    # Unlike msgspec, json can store a file name that is not UTF-8.
    files.replace(path, json.dumps(msgspec.to_builtins(value)).encode())
