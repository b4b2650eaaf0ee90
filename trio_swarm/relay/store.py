"""One destination's folder.

relay.json          when it was added, and how it has fared
agents/<id>.json    a receipt: what it has been told of that agent
"""

import glob
import logging
import os
from datetime import datetime
from typing import TypeVar

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace

from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.relay.receipt import Receipt
from trio_swarm.system import files

logger = logging.getLogger(__name__)

FORMAT = 1
_T = TypeVar("_T")


class _Format(Struct):
    format: int


class Standing(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    added_at: datetime
    route: str | None = None
    """The fingerprint of the one that the receipts came by. None since a pause."""
    is_failing: bool = False
    last_success_at: datetime | None = None
    last_error: Reason | None = None
    last_error_at: datetime | None = None


class DestinationStore:
    """Changes apply at once, and `save` writes them. A lost one costs a repeat and nothing else."""

    def __init__(self, folder: str, added_at: datetime) -> None:
        self._path, self._agents = f"{folder}/relay.json", f"{folder}/agents"
        self.standing = Standing(added_at=added_at)
        self.receipts: dict[str, Receipt] = {}
        self.refusal: SwarmError | None = None
        """Why the folder cannot be used. It is then left untouched."""
        self._saved: Standing | None = None
        self._unsaved: set[str] = set()
        self._is_refused = False
        self._load()

    def _load(self) -> None:
        if (found := _read(self._path, _Format)) and found.format > FORMAT:
            newer = f"{self._path} has format {found.format}. This version reads up to {FORMAT}."
            self.refusal = SwarmError(Code.NEWER_FORMAT, f"{newer} Upgrade trio-swarm.")
            return
        if found and (saved := _read(self._path, Standing)):
            self.standing = self._saved = saved
        for name in glob.glob("*.json", root_dir=self._agents):
            if receipt := _read(f"{self._agents}/{name}", Receipt):
                self.receipts[name.removesuffix(".json")] = receipt

    def revise(self, **fields: object) -> None:
        self.standing = replace(self.standing, **fields)

    def receipt(self, agent: str) -> Receipt:
        return self.receipts.get(agent, Receipt())

    def put(self, agent: str, receipt: Receipt) -> None:
        if receipt != self.receipts.get(agent):
            self.receipts[agent] = receipt
            self._unsaved.add(agent)

    def forget(self, agent: str) -> None:
        if self.receipts.pop(agent, None) is not None:
            self._unsaved.add(agent)

    async def save(self) -> None:
        """Write the changes. A full disk is no error, since that is when a person needs news."""
        if self.refusal or (self.standing == self._saved and not self._unsaved):
            return
        standing, agents, self._unsaved = self.standing, self._unsaved, set()
        receipts = {agent: self.receipts.get(agent) for agent in agents}
        try:
            await trio.to_thread.run_sync(self._write, standing, receipts)
        except OSError as error:
            if not self._is_refused:
                logger.warning("%s was not saved: %s", self._path, error.strerror)
            self._unsaved |= agents
            self._is_refused = True
        else:
            self._saved, self._is_refused = standing, False

    def _write(self, standing: Standing, receipts: dict[str, Receipt | None]) -> None:
        folder = os.path.dirname(self._path)
        for level in (os.path.dirname(folder), folder, self._agents):
            os.makedirs(level, 0o700, exist_ok=True)
        for agent, receipt in receipts.items():
            if receipt is None:
                files.remove(f"{self._agents}/{agent}.json")
            else:
                files.replace(f"{self._agents}/{agent}.json", codec.encode(receipt) + b"\n")
        if standing != self._saved:
            files.replace(self._path, codec.encode(standing) + b"\n")


def _read(path: str, kind: type[_T]) -> _T | None:
    try:
        return msgspec.json.decode(files.read(path), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError) as error:
        logger.warning("%s is passed over: %s", path, error)
        return None
