"""The jobs in memory, and the one way to change one.

The files are the truth, and a person may edit or delete them by hand. So the registry reads again
any file whose stamp has changed, and a change is written to its file before anyone sees it.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from datetime import datetime

import trio

from trio_swarm.jobs.slots import JobRecord
from trio_swarm.jobs.store import JobStore, Stamp
from trio_swarm.protocol import news
from trio_swarm.protocol.errors import Code, SwarmError, suggestion
from trio_swarm.system import files
from trio_swarm.system.former_names import FormerNames


@dataclass(eq=False)
class Registration:
    record: JobRecord
    stamp: Stamp | None
    lock: trio.Lock = field(default_factory=trio.Lock)
    changed: trio.Event = field(default_factory=trio.Event)
    trouble: SwarmError | None = None

    def notify(self) -> None:
        self.changed.set()
        self.changed = trio.Event()


@dataclass
class Draft:
    record: JobRecord


class Registry:
    def __init__(
        self, store: JobStore, post: Callable[[news.News], None], now: Callable[[], datetime]
    ) -> None:
        self.entries: dict[str, Registration] = {}
        self.damaged: dict[str, SwarmError] = {}
        self.trouble: SwarmError | None = None
        """Why the folder cannot be read."""
        self.naming = trio.Lock()
        """Held from choosing a name until it is on disk."""
        self.store = store
        self._former_names = FormerNames(f"{os.path.dirname(store.folder)}/former-job-names")
        self._post, self._now = post, now
        self._news = trio.Event()

    def next_news(self) -> trio.Event:
        return self._news

    def notify(self) -> None:
        self._news.set()
        self._news = trio.Event()

    def refresh(self) -> bool:
        """Take in what was done to the files by hand. Returns whether they could be listed."""
        try:
            stamps, self.trouble = self.store.stamps(), None
        except OSError as error:
            cause = files.explain(error, self.store.folder)
            self.trouble = SwarmError(cause.code, f"No job fires until this is put right: {cause}")
            return False
        self.damaged = {}
        for id_ in stamps.keys() | self.entries.keys():
            entry = self.entries.get(id_)
            if entry.lock.locked() if entry else self.naming.locked():
                continue  # We are writing it.
            if id_ not in stamps:
                self._forget(id_)
            elif entry is None or entry.stamp != stamps[id_]:
                self._load(id_, stamps[id_])
        return True

    def find(self, word: str, *, exactly: bool = False) -> Registration:
        if not self.refresh():
            assert self.trouble is not None
            raise self.trouble
        names = {entry.record.name: entry for entry in self.entries.values()}
        longer = [name for name in names if name.startswith(word)]
        if exactly or (longer and word not in names and word in self._former_names):
            longer = []
        matches = [word] if word in names else longer
        damaged = self.find_damaged(word)
        if damaged and word not in names:
            raise self.damaged[damaged]
        if len(matches) == 1:
            return names[matches[0]]
        if matches:
            several = f"{word!r} could be {', '.join(sorted(matches)[:10])}."
            raise SwarmError(Code.AMBIGUOUS_JOB, several)
        hint = suggestion(word, list(names)) or " `swarm job ls` lists them."
        raise SwarmError(Code.JOB_NOT_FOUND, f"There is no job {word!r}.{hint}")

    def find_damaged(self, word: str) -> str | None:
        """The id of the damaged job with this id or name. An id is made from the first name."""
        return next((id_ for id_ in self.damaged if word in (id_, id_.rpartition("-")[0])), None)

    async def add(self, record: JobRecord) -> None:
        with trio.CancelScope(shield=True):
            stamp = await trio.to_thread.run_sync(self.store.write, record)
        entry = self.entries[record.id] = Registration(record, stamp)
        self._announce(entry, None)

    @contextlib.asynccontextmanager
    async def change(self, entry: Registration) -> AsyncIterator[Draft]:
        """Give a draft of a job's record to change. It is stored, and only then announced."""
        async with entry.lock:
            id_ = entry.record.id
            if self.is_current(entry) and (stamp := self.store.stamp(id_)) != entry.stamp:
                self._load(id_, stamp)  # Or a job that was deleted by hand would come back.
            if not self.is_current(entry):
                raise SwarmError(Code.JOB_NOT_FOUND, f"{entry.record.name} has been removed.")
            draft = Draft(before := entry.record)
            yield draft
            if draft.record.name != before.name:
                await trio.to_thread.run_sync(self._former_names.add, before.name)
            if draft.record != before:
                with trio.CancelScope(shield=True):
                    entry.stamp = await trio.to_thread.run_sync(self.store.write, draft.record)
                entry.record = draft.record
                self._announce(entry, before)

    async def remove(self, entry: Registration) -> None:
        async with entry.lock:
            await trio.to_thread.run_sync(self._former_names.add, entry.record.name)
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(self.store.delete, entry.record.id)
            self._forget(entry.record.id)

    def is_current(self, entry: Registration) -> bool:
        return self.entries.get(entry.record.id) is entry

    def _load(self, id_: str, stamp: Stamp | None) -> None:
        try:
            record = self.store.read(id_)
            others = (entry.record for entry in self.entries.values() if entry.record.id != id_)
            if any(other.name == record.name for other in others):
                twin = f"{self.store.path(id_)} has the name of another job, so it does not fire."
                raise SwarmError(Code.DAMAGED_RECORD, f"{twin} Rename the other one.")
        except SwarmError as error:
            self.damaged[id_] = error
            self._forget(id_)
            return
        entry = self.entries.setdefault(id_, Registration(record, None))
        before = entry.record if entry.stamp else None
        entry.record, entry.stamp = record, stamp
        self._announce(entry, before)

    def _forget(self, id_: str) -> None:
        if entry := self.entries.pop(id_, None):
            self._announce(entry, entry.record)

    def _announce(self, entry: Registration, before: JobRecord | None) -> None:
        after = entry.record if self.is_current(entry) else None
        if before and (after is None or after.name != before.name):
            self._post(news.JobRemoved(self._now(), before.name))
        if after and (before is None or after.describe() != before.describe()):
            self._post(news.JobUpdated(self._now(), after.describe()))
        entry.notify()
        self.notify()
