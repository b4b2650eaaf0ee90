"""The log, its recovery and its index, with no daemon."""

import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from trio_swarm.agents.core import turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.core.stored import Launch, Spec
from trio_swarm.agents.storage.opening import open_agent
from trio_swarm.agents.storage.store import Store
from trio_swarm.protocol import events

NOW = datetime(2027, 1, 5, tzinfo=UTC)


class Writer:
    """Commits as a daemon would, remembering the ledger at the end of each."""

    def __init__(self, parent):
        self.folder = Path(parent, "a-0000")
        self.folder.mkdir()
        self.log = self.folder / "events.jsonl"
        self.store = Store(str(self.folder))
        self.spec = Spec(id="a-0000", name="a", cwd="/", engine="shell", position=1, created_at=NOW)
        self.ledger = Ledger(active_at=NOW, launch=Launch("shell", None, "ask"))
        self.at = {}
        self.commit(lambda change: change.announce())
        self.store.checkpoint(self.spec, self.ledger)

    def commit(self, body):
        change = Change(self.spec, self.ledger, self.store, NOW)
        body(change)
        logged, commit = change.finish()
        _, self.store.log.size = self.store.write(logged, commit)
        self.spec, self.ledger = change.spec, change.ledger
        self.at[self.store.log.size] = (self.spec, self.ledger)

    def turn(self, text):
        self.commit(
            lambda change: turns.start(change, turns.queue(change, Prompt(text, "client", text)))
        )
        self.commit(lambda change: change.say(events.Text, change.running_turn, text))
        self.commit(lambda change: change.send(text))
        self.commit(lambda change: turns.end_running(change, "done"))

    def load(self):
        return (store := Store(str(self.folder))), open_agent(store)


@settings(max_examples=40)
@given(
    st.lists(st.text(min_size=1), min_size=1, max_size=3), st.floats(0, 1), st.binary(max_size=9)
)
def test_a_log_cut_anywhere_replays_to_exactly_its_last_whole_commit(texts, where, junk):
    with tempfile.TemporaryDirectory() as parent:
        writer = Writer(parent)
        for text in texts:
            writer.turn(text)
        first, last = min(writer.at), max(writer.at)
        cut = first + round(where * (last - first))
        writer.log.write_bytes(writer.log.read_bytes()[:cut] + b"\0" + junk)
        whole = max(size for size in writer.at if size <= cut)
        assert writer.load()[1] == writer.at[whole]
        assert writer.log.stat().st_size == whole


def test_a_hole_in_what_was_never_synced_is_a_torn_tail(tmp_path):
    writer = Writer(tmp_path)
    writer.turn("kept")
    kept = writer.store.log.size
    for _ in range(2):
        writer.commit(lambda change: change.notice("not synced"))
    with writer.log.open("r+b") as log:
        os.pwrite(log.fileno(), bytes(20), kept)
    assert writer.load()[1] == writer.at[kept]


def test_a_bad_line_ahead_of_a_synced_commit_is_damage_and_nothing_is_cut(tmp_path):
    writer = Writer(tmp_path)
    writer.turn("first")
    writer.turn("second")
    writer.log.write_bytes(damaged := writer.log.read_bytes().replace(b'"first"', b'"fi\0\0t"', 1))
    store, (_, ledger) = writer.load()
    assert (store.log.has_damage, ledger.turns, store.ended(2).result) == (True, 2, "second")
    assert writer.log.read_bytes().startswith(damaged)


def test_loading_reads_nothing_before_the_checkpoint(tmp_path):
    writer = Writer(tmp_path)
    writer.turn("old")
    writer.store.checkpoint(writer.spec, writer.ledger)
    old = writer.store.log.size
    writer.turn("new")
    writer.log.write_bytes(bytes(old) + writer.log.read_bytes()[old:])
    assert writer.load()[1] == (writer.spec, writer.ledger)


def test_a_missing_index_is_rebuilt_from_the_log(tmp_path):
    writer = Writer(tmp_path)
    for text in ("one", "two", "three"):
        writer.turn(text)
    writer.store.checkpoint(writer.spec, writer.ledger)
    (writer.folder / "turns.idx").unlink()
    store, _ = writer.load()
    assert (store.queued(2).prompt, store.ended(3).result) == ("two", "three")
    assert (store.index.find("two", 3), store.index.find("four", 3)) == (2, None)


def test_any_event_is_found_by_its_seq_whatever_its_text_says(tmp_path):
    writer = Writer(tmp_path)
    for length in (1, 5000, 2, 70000):
        writer.turn('"seq":999\n{"type":"commit"' * length)
    seqs = list(range(1, writer.ledger.seq + 1))
    assert [writer.store.log.event(seq).seq for seq in seqs] == seqs


def test_the_frames_that_a_keeper_lacks_come_back_in_order(tmp_path):
    writer = Writer(tmp_path)
    for text in ("one", "two", "three"):
        writer.turn(text)
    assert writer.store.log.frames_after(1, 3) == ["two", "three"]
