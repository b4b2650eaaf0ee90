"""`swarm search` beside `grep`, over logs of three shapes."""

import random
import re
import subprocess
from datetime import UTC, datetime

from contrib.benchmarks import rig, stored
from contrib.benchmarks.rig import interleaved, timed
from tests.support.machine import CHECKOUT
from trio_swarm.agents.core.stored import Commit
from trio_swarm.agents.storage.opening import open_agent
from trio_swarm.agents.storage.store import Store
from trio_swarm.protocol import codec, events

LOG_BYTES, AGENTS = 400_000_000, 20
WORDS = re.findall(r"\S+\s*", (CHECKOUT / "protocol.md").read_text())
# For each, a round of events: how many words each chunk of a reply has, and a tool's output.
SHAPES = {
    "Replies and tool output": ([4] * 30, 900),
    "A few words in each event": ([4], 0),
    "64 kB in each event": ([9000], 0),
}


def fill(folder, chunks, output_words):
    """Append to a stored agent's log. It ends with a short reply, whose match spans two events."""
    store, chance, now = Store(str(folder)), random.Random(0), datetime.now(UTC)
    spec, ledger = open_agent(store)
    texts = ["".join(chance.choices(WORDS, k=count)) for count in chunks for _ in range(50)]
    outputs = ["".join(chance.choices(WORDS, k=output_words)) for _ in range(50)]

    def logged(kind, **fields):
        ledger.seq += 1
        event = kind(spec.id, ledger.seq, now, "t1", **fields)
        return codec.encode(event), codec.encode(Commit(seq=ledger.seq, offset=0))

    while store.log.size < LOG_BYTES / AGENTS:
        lines = []
        while sum(map(len, lines)) < 10_000:
            for _ in chunks:
                lines += logged(events.Text, text=chance.choice(texts))
            if output_words:
                given = {"command": chance.choice(texts)}
                lines += logged(
                    events.ToolStarted, call="c", name="Bash", title="Bash", input=given
                )
                lines += logged(events.ToolEnded, call="c", ok=True, output=chance.choice(outputs))
        store.log.size = store.log.write(lines)
    last = [*logged(events.Notice, text="What follows is another message.")]
    last += [*logged(events.Text, text="a Needle i"), *logged(events.Text, text="n the hay")]
    store.log.size = store.log.write(last)
    store.checkpoint(spec, ledger)


def measure(shape):
    with rig.scratch_machine() as machine:
        stored.store_agents(machine, AGENTS)
        for folder in (folders := list((machine.state / "agents").iterdir())):
            fill(folder, *SHAPES[shape])
        machine.swarm("daemon", "start")

        def search():
            assert len(machine.json("search", "needle in the hay")["matches"]) == AGENTS

        def grep():
            logs = [folder / "events.jsonl" for folder in folders]
            argv = ["grep", "-ciF", "needle in the hay", *logs]
            subprocess.run(argv, env=machine.env, capture_output=True, check=False)

        actions = {name: lambda it=it: timed(it) for name, it in (("ours", search), ("grep", grep))}
        ours, theirs = interleaved(actions, 5).values()
    rig.row(shape, rig.seconds(ours), rig.seconds(theirs), f"{ours / theirs:.2g}x")


def main(only):
    if only in "searching":
        rig.header(f"{LOG_BYTES // 10**6} MB of", "`swarm search`", "`grep -ciF`", "Ours over it")
        for shape in SHAPES:
            measure(shape)
        print()
