"""One agent's folder.

meta.json      what was asked for, and a checkpoint of the ledger. Without it there is no agent
events.jsonl   the log
turns.idx      an index of the log
env.json       the submitting shell's environment: the one file that holds its secrets
keeper/        the current launch's lock, spool and exit record
engine/        what an engine's translation keeps between launches
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec.structs import asdict

from trio_swarm.agents.ledger import Ledger, revise, turn_id, turn_number
from trio_swarm.agents.log import EventLog
from trio_swarm.agents.secret_answers import SecretAnswers
from trio_swarm.agents.stored import Commit, Spec
from trio_swarm.agents.turn_index import TurnIndex
from trio_swarm.protocol import codec, events
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files

FORMAT = 1


class _Format(msgspec.Struct):
    format: int


class _Meta(Spec, frozen=True, kw_only=True):
    format: int
    log_size: int
    checkpoint: Ledger


_formats, _metas = msgspec.json.Decoder(_Format), msgspec.json.Decoder(_Meta)


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.log = EventLog(f"{folder}/events.jsonl", 0)
        self.index = TurnIndex(f"{folder}/turns.idx")
        self.secret_answers = SecretAnswers(f"{folder}/keeper")
        self.checkpointed = 0
        self._meta = f"{folder}/meta.json"
        self._env = f"{folder}/env.json"

    def exists(self) -> bool:
        try:
            os.stat(self._meta)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def load(self) -> tuple[Spec, Ledger]:
        """The checkpoint and the commits after it. A damaged folder is not written to."""
        meta = self._read_meta()
        spec = Spec(**{name: getattr(meta, name) for name in Spec.__struct_fields__})
        ledger, length = meta.checkpoint, os.stat(self.log.path).st_size
        if not 0 <= meta.log_size <= length:
            raise self.log.damaged("it is shorter than meta.json says")
        self.log.size = self.checkpointed = meta.log_size
        is_indexed = self.index.covers(ledger.turns)
        turn_events = []
        for logged, commit in self.log.recover(ledger.seq, length):
            for event in logged:
                ledger.apply(event)
                spec = revise(spec, event)
            ledger.close(commit)
            turn_events += _turn_events(logged)
        # If the two files are out of step, whole commits look like a torn tail.
        if self.log.size < length and not self.log.ends_with_commit(ledger.seq):
            raise self.log.damaged("it does not match meta.json")
        if not is_indexed:
            turn_events = _turn_events(self.log.oldest_first())
        if not all(1 <= turn_number(event.turn) <= ledger.turns for event in turn_events):
            raise self.log.damaged("it speaks of a turn that was never queued")
        self.index.record(turn_events)
        if length > meta.log_size:
            self.log.cut()
            files.sync(self.log.path)  # The last daemon may have died before it did.
        return spec, ledger

    def write(self, logged: list[events.Event], commit: Commit) -> tuple[list[bytes], int]:
        """Returns the encoded events, and the size that the log has once they are accepted."""
        lines = [codec.encode(event) for event in logged]
        data = b"\n".join([*lines, codec.encode(commit), b""])
        self.index.record(logged)
        self.log.write(data)
        return lines, self.log.size + len(data)

    def checkpoint(self, spec: Spec, ledger: Ledger) -> None:
        files.sync(self.log.path)
        if ledger.turns:
            files.sync(self.index.path)
        meta = _Meta(**asdict(spec), format=FORMAT, log_size=self.log.size, checkpoint=ledger)
        files.replace(self._meta, codec.encode(meta) + b"\n")
        self.checkpointed = self.log.size

    def queued(self, number: int) -> events.TurnQueued:
        event = self.log.event(self.index.seqs(number)[0])
        if not isinstance(event, events.TurnQueued) or event.turn != turn_id(number):
            raise self._bad_index()
        return event

    def ended(self, number: int) -> events.TurnEnded:
        event = self.log.event(self.index.seqs(number)[1])
        if not isinstance(event, events.TurnEnded) or event.turn != turn_id(number):
            raise self._bad_index()
        return event

    def newest_first(self) -> Iterator[events.Event]:
        return (line for line in self.log.newest_first() if not isinstance(line, Commit))

    def save_env(self, env: Mapping[str, str]) -> None:
        # The standard library's encoder keeps values that are not UTF-8.
        files.replace(self._env, json.dumps(env).encode())

    def env(self) -> dict[str, str]:
        try:
            return dict(json.loads(files.read(self._env)))
        except (FileNotFoundError, ValueError, TypeError):
            cure = "`swarm resume --refresh-env` stores this shell's instead."
            raise SwarmError(Code.DAMAGED_RECORD, f"{self._env} cannot be read. {cure}") from None

    def delete(self) -> None:
        """The record goes first and the secrets next, in case the rest is cut short."""
        files.remove(self._meta)
        files.remove(self._env)
        shutil.rmtree(self.folder)
        files.sync(os.path.dirname(self.folder))

    def _read_meta(self) -> _Meta:
        data = files.read(self._meta)
        try:
            if (found := _formats.decode(data).format) > FORMAT:
                newer = f"{self._meta} has format {found}, and this version reads up to {FORMAT}."
                raise SwarmError(Code.NEWER_FORMAT, f"{newer} Upgrade trio-swarm.")
            meta = _metas.decode(data)
            if meta.id != os.path.basename(self.folder):
                raise ValueError(f"it belongs in a folder named {meta.id}")
        except (ValueError, RecursionError) as error:
            raise SwarmError(Code.DAMAGED_RECORD, f"{self._meta} is damaged: {error}.") from None
        return meta

    def _bad_index(self) -> SwarmError:
        cure = "Delete it and restart the daemon, which rebuilds it."
        return SwarmError(Code.DAMAGED_RECORD, f"{self.index.path} is damaged. {cure}")


def _turn_events(logged: Iterable[object]) -> list[events.TurnQueued | events.TurnEnded]:
    return [event for event in logged if isinstance(event, events.TurnQueued | events.TurnEnded)]
