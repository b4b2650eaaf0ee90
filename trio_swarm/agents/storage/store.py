"""One agent's folder.

meta.json      the format, what was asked for, and a checkpoint of the ledger
events.jsonl   the log
turns.idx      an index of the log
env.json       the submitting shell's environment, with no secrets but the engine's own
images/        the images of its prompts
inherited.json, histories/   see `inheritance.py`
mcp-*.sh       what starts each MCP server that a client gave it
keeper/        the current launch's lock, spool and exit record
engine/        what an engine's translation keeps between launches
"""

import contextlib
import os
from collections.abc import Iterator
from datetime import datetime
from typing import TypeVar

import msgspec
from msgspec.structs import asdict

from trio_swarm.agents.core import turns
from trio_swarm.agents.core.ledger import Ledger, turn_id
from trio_swarm.agents.core.stored import FORMAT, Commit, Spec
from trio_swarm.agents.storage import inheritance
from trio_swarm.agents.storage.environment_file import EnvironmentFile
from trio_swarm.agents.storage.image_files import ImageFiles
from trio_swarm.agents.storage.log import EventLog
from trio_swarm.agents.storage.mcp_launchers import McpLaunchers
from trio_swarm.agents.storage.secret_answers import SecretAnswers
from trio_swarm.agents.storage.turn_index import TurnIndex
from trio_swarm.protocol import codec, events
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import checksums, files

_TurnEvent = TypeVar("_TurnEvent", events.TurnQueued, events.TurnEnded)
_ARCHIVED = (
    "meta.json",
    "events.jsonl",
    "turns.idx",
    "images",
    "worktree.json",
    *inheritance.NAMES,
)


class _Format(msgspec.Struct):
    format: int


class Meta(Spec, frozen=True, kw_only=True):
    format: int
    log_size: int
    checkpoint: Ledger

    @property
    def spec(self) -> Spec:
        return Spec(**{name: getattr(self, name) for name in Spec.__struct_fields__})


_formats, _metas = msgspec.json.Decoder(_Format), msgspec.json.Decoder(Meta)


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.log = EventLog(f"{folder}/events.jsonl", 0)
        self.index = TurnIndex(f"{folder}/turns.idx")
        self.secret_answers = SecretAnswers(f"{folder}/keeper")
        self.environment = EnvironmentFile(folder)
        self.images = ImageFiles(folder)
        self.mcp_launchers = McpLaunchers(folder)
        self.inheritance = inheritance.Inheritance(folder)
        self.checkpointed = 0
        self.has_had_keeper = True
        """False only if this daemon has made the folder, and has launched nothing from it."""
        self._meta = f"{folder}/meta.json"
        self._removed_meta = f"{folder}/meta.removed"
        self._is_index_rebuilt = False

    def exists(self) -> bool:
        try:
            os.stat(self._meta)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def is_half_deleted(self) -> bool:
        return os.path.exists(self._removed_meta) or not self.environment.exists()

    def write(self, logged: list[events.Event], commit: Commit) -> tuple[list[bytes], int]:
        """Returns the encoded events, and the size that the log has once they are accepted."""
        lines = [codec.encode(event) for event in logged]
        self.log.check_length()
        self.index.record(logged)
        return lines, self.log.write([*lines, codec.encode(commit)])

    def checkpoint(self, spec: Spec, ledger: Ledger) -> None:
        self.log.check_length()
        files.sync(self.log.path)
        if ledger.turns:
            files.sync(self.index.path)
        size = self.log.size
        self.write_meta(Meta(**asdict(spec), format=FORMAT, log_size=size, checkpoint=ledger))
        self.checkpointed = size

    def create(self, spec: Spec, ledger: Ledger) -> None:
        """Make the first checkpoint. The agent does not exist before, so its files share a wait."""
        size, draft = self.log.size, f"{self._meta}.new"
        meta = Meta(**asdict(spec), format=FORMAT, log_size=size, checkpoint=ledger)
        files.write(draft, _encoded(meta))
        index = [self.index.path] if ledger.turns else []
        files.sync_together([self.log.path, *index, self.environment.path, draft])
        files.sync(self.folder)
        os.replace(draft, self._meta)
        files.sync(self.folder)
        self.checkpointed, self.has_had_keeper = size, False

    def write_meta(self, meta: Meta) -> None:
        files.replace(self._meta, _encoded(meta))

    def read_meta(self) -> Meta:
        try:
            data = files.read(self._meta).rstrip()
            if not data:
                raise ValueError("it is empty")
            found = _formats.decode(data).format
            if (found == FORMAT or checksums.has_one(data)) and not checksums.verified(data):
                raise ValueError("its checksum does not match")
            check_format(self._meta, found)
            meta = _metas.decode(data)
            if meta.id != os.path.basename(self.folder):
                raise ValueError(f"it belongs in a folder named {meta.id}")
        except FileNotFoundError:
            raise SwarmError(Code.DAMAGED_RECORD, f"{self._meta} is missing.") from None
        except (ValueError, RecursionError) as error:
            raise SwarmError(Code.DAMAGED_RECORD, f"{self._meta} is damaged: {error}.") from None
        return meta

    def queued(self, number: int) -> events.TurnQueued:
        if isinstance(found := self._turn_event(events.TurnQueued, number), int):
            return turns.unreadable_prompt(*self._head(found, number))
        return found

    def ended(self, number: int) -> events.TurnEnded:
        if isinstance(found := self._turn_event(events.TurnEnded, number), int):
            return turns.unreadable_end(*self._head(found, number))
        return found

    def rebuild_index(self) -> None:
        self.index.record(self.log.oldest_first())
        self._is_index_rebuilt = True

    def newest_first(self) -> Iterator[events.Event]:
        return (line for line in self.log.newest_first() if not isinstance(line, Commit))

    def has_image(self, name: str) -> bool:
        return os.path.exists(self.images.path(name))

    def env(self) -> dict[str, str]:
        return self.environment.current()

    def keep_only_transcript(self) -> None:
        self.environment.delete()
        for entry in list(os.scandir(self.folder)):
            if entry.name not in _ARCHIVED:
                is_folder = entry.is_dir(follow_symlinks=False)
                (files.remove_tree if is_folder else files.remove)(entry.path)

    def delete(self) -> None:
        """The record goes first and the secrets next. The next daemon can finish the rest.

        The record is renamed, so that this cannot be confused with an agent that has lost it.
        """
        with contextlib.suppress(FileNotFoundError):
            os.replace(self._meta, self._removed_meta)
        self.environment.delete()
        files.remove_tree(self.folder)
        files.sync(os.path.dirname(self.folder))

    def _turn_event(self, kind: type[_TurnEvent], number: int) -> _TurnEvent | int:
        """The event or, if its line is damaged, its seq."""
        while True:
            seq = self.index.seqs(number)[kind is events.TurnEnded]
            event = self.log.event(seq)
            if isinstance(event, kind) and event.turn == turn_id(number):
                return event
            if self._is_index_rebuilt:
                return seq if seq and event is None else 1
            self.rebuild_index()  # It has no checksums, so it may be what is wrong.

    def _head(self, seq: int, number: int) -> tuple[str, int, datetime, str]:
        return os.path.basename(self.folder), seq, self.log.time_near(seq), turn_id(number)


def _encoded(meta: Meta) -> bytes:
    return checksums.add(codec.encode(meta)) + b"\n"


def check_format(path: str, found: int) -> None:
    if found > FORMAT:
        newer = f"{path} has format {found}, and this version reads up to {FORMAT}."
        raise SwarmError(Code.NEWER_FORMAT, f"{newer} Upgrade trio-swarm.")
