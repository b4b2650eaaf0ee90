"""A pool with a real Temporal server. The server, the workers and the remote share this machine."""

import contextlib
import json
import statistics
import time
from datetime import datetime

from contrib.benchmarks import rig
from tests.support.pool import Pool

TASKS, SLOTS = 30, 2


def with_workers(count):
    with rig.scratch_machine() as machine, contextlib.closing(Pool(machine)) as pool:
        pool.start_server()
        for number in range(count):
            pool.add_worker(f"w{number}").start_working(f"--slots={SLOTS}", "--permissions=all")

        def until_start(name):
            started = machine.root / name
            script = ("run", "--json", "-e", "shell", "-n", name, f"date +%s.%N > {started}")
            began = time.time()
            (task,) = json.loads(pool.swarm(*script).stdout)["tasks"]
            at = float(started.read_text())
            return at - datetime.fromisoformat(task["submitted_at"]).timestamp(), at - began

        def per_minute(scope, land):
            tasks = (f'[tasks.t{n}]\nprompt = "touch {scope}{n}"\n' for n in range(TASKS))
            (file := pool.repo.top / f"{scope}.toml").write_text(
                f'engine = "shell"\ncheck = "true"\n{land}\n{"".join(tasks)}'
            )
            began = time.perf_counter()
            applying = machine.start("swarm", "pool", "apply", file, cwd=pool.repo.top)
            said = applying.communicate(timeout=rig.PATIENCE_SECONDS)
            assert applying.returncode == 0, said
            return f"{60 * TASKS / (time.perf_counter() - began):.0f}"

        starts = [until_start(f"s{number}") for number in range(7)]
        stored, typed = (rig.seconds(statistics.median(it)) for it in zip(*starts, strict=True))
        found = {
            "From being stored to its script's start": stored,
            "The same from the command's start": typed,
            "Tasks a minute, each pushed as a branch": per_minute("pushed", ""),
            "Tasks a minute, all landed on one branch": per_minute("landed", 'land = "merge"'),
        }
        assert len(pool.files()) == TASKS
        return found


def main(only):
    one, three = with_workers(1), with_workers(3)
    rig.header("A pool of", "1 worker", "3 workers")
    for measure in one:
        rig.row(measure, one[measure], three[measure])
