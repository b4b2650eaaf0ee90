"""Damage anywhere in the stored files, and the daemon that starts on them."""

import json
from pathlib import Path

import pytest
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.fuzz import daemon, fuzz
from tests.support.fuzz.daemon import code_of
from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core.stored import FORMAT
from trio_swarm.agents.storage.opening import open_agent
from trio_swarm.agents.storage.store import Store
from trio_swarm.jobs.store import JobStore
from trio_swarm.protocol.errors import SwarmError

pytestmark = pytest.mark.slow

TURNS = 4
READS = [
    *(("turn.get", {"agent": "a", "turn": f"t{n}"}) for n in range(1, TURNS + 1)),
    ("thread.list", {"agent": "a"}),
    ("events.search", {"text": "Task"}),
    *((name, {}) for name in ("agent.list", "job.list", "digest.read", "daemon.info")),
    ("job.run", {"job": "nightly"}),
    ("agent.send", {"agent": "a", "prompt": "Go on"}),
]


class Original:
    """The files of an agent with a checkpoint halfway and a job, and each state it has been in."""

    async def make(self, running):
        sim, self.states = running.sim, []
        agent = await sim.spawn(name="a", cwd="/")
        job = {"name": "nightly", "agent": "a", "cron": "@daily", "prompt": "Task", "tz": "UTC"}
        await running.call(("job.add", job), ("job.run", {"job": "nightly"}), pause=0.123456)
        for number in range(2, TURNS + 1):
            asked = {"agent": "a", "prompt": f"Task {number}", "key": str(number)}
            await running.call(("agent.send", asked), pause=0.123456)
            if number == 2:
                await agent.checkpoint()
        self.id, (self.job,) = (
            agent.id,
            (entry.record for entry in sim.jobs.registry.entries.values()),
        )
        self.turns = [agent.turn(number) for number in range(1, TURNS + 1)]
        paths = [*Path(agent.store.folder).glob("*.*"), *running.home.glob("jobs/*")]
        self.files = {path.relative_to(running.home): path.read_bytes() for path in paths}
        return self


@pytest.fixture
def original(monkeypatch, root):
    daemon.seal(monkeypatch, root)
    made, commit = Original(), Agent._commit

    async def remembered(agent, change):
        await commit(agent, change)
        made.states.append((agent.spec, agent.ledger))

    with monkeypatch.context() as patch:
        patch.setattr(Agent, "_commit", remembered)
        return daemon.run(made.make, root)


def damaged(data, kind, where, length):
    at = where * 7919 % len(data)  # Small numbers, which come most often, fall all over the file.
    if kind == "repeat lines":
        lines = data.splitlines(keepends=True)
        at %= len(lines)
        return b"".join(lines[: at + length % 4 + 1] + lines[at:])
    return {
        "cut": data[:at],
        "zero": (data[:at] + bytes(length) + data[at + length :])[: len(data)],
        "flip": data[:at] + bytes([data[at] ^ 1 << length % 8]) + data[at + 1 :],
        "repeat": data[: at + length] + data[at:],
    }[kind]


def check_agent(original, home):
    """Whatever can still be read is as it was written."""
    store = Store(str(home / "agents" / original.id))
    spec, ledger = open_agent(store)
    assert open_agent(Store(store.folder)) == (spec, ledger)
    assert spec in [earlier for earlier, _ in original.states]
    for number, turn in enumerate(original.turns[: ledger.turns], 1):
        found = Agent(spec, ledger, store, None).turn(number)
        assert found.prompt in (turn.prompt, "")
        is_named = store.log.has_damage and (found.prompt == "" or found.error is not None)
        assert found == turn or is_named or ledger.is_unfinished(number)


def check_job(original, home):
    try:
        record = JobStore(str(home / "jobs")).read(original.job.id)
    except SwarmError as error:
        assert error.code == "DAMAGED_RECORD"
    else:
        assert record == replace(original.job, format=FORMAT)


def lay_out(original, home):
    for path, data in original.files.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_bytes(data)
    return Store(str(home / "agents" / original.id))


def test_an_index_that_has_slipped_never_gives_another_turns_outcome(root, original):
    store = lay_out(original, root)
    index = Path(store.index.path)
    index.write_bytes(index.read_bytes()[:32] + index.read_bytes())
    open_agent(store)
    assert [store.ended(n).time for n in (1, 2)] == [turn.ended_at for turn in original.turns[:2]]


def test_a_log_that_has_slipped_is_not_taken_for_torn_and_cut(root, original):
    store = lay_out(original, root)
    store.checkpoint(*(before := open_agent(store)))
    log = Path(store.log.path)
    log.write_bytes(slipped := log.read_bytes()[:9] + log.read_bytes())
    assert open_agent(Store(store.folder)) == before
    assert log.read_bytes() == slipped


@pytest.mark.parametrize("name", ["events.jsonl", "meta.json", "turns.idx", "nightly"])
@fuzz(
    20,
    kind=st.sampled_from(["cut", "zero", "flip", "repeat", "repeat lines"]),
    where=st.integers(0, 2**16),
    length=st.integers(1, 64),
)
def test_damage_gives_an_earlier_state_or_is_named(root, original, name, kind, where, length):
    def prepare(home):
        lay_out(original, home)
        (path,) = home.rglob(f"{name}*")
        path.write_bytes(damaged(path.read_bytes(), kind, where, length))
        (check_job if name == "nightly" else check_agent)(original, home)

    async def scenario(running):
        history = ("events.read", {"agent": "a"})
        replies = await running.call(history, *READS, pause=5)
        assert "INTERNAL_ERROR" not in json.dumps(replies)
        assert "SYSTEM_ERROR" not in map(code_of, replies)

    daemon.run(scenario, root, prepare)
