"""trio-swarm beside its peers. A ratio above 1 is in our favour."""

import contextlib
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil

from contrib.benchmarks import flooding_engine, rig, stored
from contrib.benchmarks.rig import interleaved, timed, wait_for
from contrib.benchmarks.supervisors import ALL, Pm2, Swarm
from tests.support.repository import Repository

CHILDREN, LINES, LINE_BYTES, STORED, IDLE_SECONDS = 100, 200_000, 200, 10_000, 20
FOLDERS = 100
FIELDS = ["id", "name", "state", "phase", "pid", "active_at"]
SETTLE_SECONDS = 15  # Trio ends a worker thread once it has been idle for 10 s.


def report(measure, found, unit=rig.seconds):
    ours = found[Swarm.name]

    def cell(name):
        if name not in found:
            return ""
        return unit(found[name]) + (f" ({found[name] / ours:.2g}x)" if ours else "")

    rig.row(measure, unit(ours), *(cell(kind.name) for kind in ALL[1:]))


def launch(supervisor, machine):
    def until_all_run():
        supervisor.launch()
        wait_for(lambda: rig.started(machine) == CHILDREN)

    return timed(until_all_run)


def launching():
    def once(kind):
        with rig.scratch_machine() as machine:
            supervisor = kind(machine, rig.install_child(machine, "child"), CHILDREN)
            took = launch(supervisor, machine)
            supervisor.process.kill()
            return took

    actions = {kind.name: lambda kind=kind: once(kind) for kind in ALL}
    report(f"Launching {CHILDREN}", interleaved(actions, 5))


def living():
    with contextlib.ExitStack() as stack:
        machines = {}
        for kind in ALL:
            machine = stack.enter_context(rig.scratch_machine())
            supervisor = kind(machine, rig.install_child(machine, "child"), CHILDREN)
            stack.callback(supervisor.process.kill)
            launch(supervisor, machine)
            assert len(supervisor.listing()) == CHILDREN
            machines[supervisor] = machine

        def each(action):
            return {it.name: lambda it=it: timed(lambda: action(it)) for it in machines}

        def command(supervisor):
            program, *words = supervisor.listing_command
            machine = machines[supervisor]
            argv = [machine.bin / program, *words]
            if supervisor.name == Pm2.name:  # Its first line looks for node on PATH.
                argv.insert(0, machine.bin / "node")
            subprocess.run(argv, env=machine.env, stdout=subprocess.DEVNULL, check=True)

        time.sleep(SETTLE_SECONDS)
        before = {it: wake_ups(it.process) for it in machines}
        time.sleep(IDLE_SECONDS)
        idle = {it.name: wake_ups(it.process) - before[it] for it in machines}
        memory = {it.name: it.process.memory_info().rss for it in machines}
        report("Round trip", interleaved(each(lambda it: it.ping()), 20, 100))
        report(f"Listing {CHILDREN}", interleaved(each(lambda it: it.listing()), 10, 10))
        swarm, listings = next(iter(machines)), each(lambda it: it.listing())
        listings[swarm.name] = lambda: timed(lambda: swarm.listing(fields=FIELDS))
        report(f"The same, with {len(FIELDS)} fields", interleaved(listings, 10, 10))
        report("The listing command", interleaved(each(command), 20))
        report(f"Wake-ups in {IDLE_SECONDS} idle seconds", idle, str)
        report("The daemon's RSS", memory, rig.megabytes)
        keepers = [
            process.memory_full_info().pss
            for process in swarm.machine.agent_processes()
            if "TRIO_SWARM_SERVICE" in process.info["environ"]
        ]
        report("A keeper's PSS", {swarm.name: sum(keepers) / len(keepers)}, rig.megabytes)
        forker = psutil.Process(swarm.machine.keeper_pid("child-0")).parent()
        memory[swarm.name] += sum(keepers) + forker.memory_full_info().pss
        report(f"The daemon, its forker and {len(keepers)} keepers", memory, rig.megabytes)


def wake_ups(process):
    statuses = (path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/status"))
    return sum(int(text.partition("\nvoluntary_ctxt_switches:")[2].split()[0]) for text in statuses)


def logging_lines():
    def once(kind, engine):
        with rig.scratch_machine() as machine:
            text = "x" * (LINE_BYTES - len(flooding_engine.chunk(engine, "")))
            (lines := machine.root / "lines").write_text(
                flooding_engine.chunk(engine, text) * LINES
            )
            os.mkfifo(gate := machine.root / "gate")
            if kind is Swarm:
                program = f"{sys.executable} {flooding_engine.__file__} {engine} {gate} {lines}"
                machine.install("child", f"#!/bin/sh\nexec {program}\n")
                (supervisor := Swarm(machine, machine.bin / "child", 1, engine)).launch()
                machine.send("go", "child-0")
            else:
                child = rig.install_child(machine, "child", f"cat {gate} {lines}; exec sleep 1d")
                (supervisor := kind(machine, child, 1)).launch()
            opened = gate.open("w")  # Once `cat` is waiting at it.

            def flood():
                opened.close()
                if kind is Swarm:
                    turn = supervisor.line.call("turn.wait", agent="child-0")
                    assert turn["status"] == "done", turn["error"]
                else:
                    wait_for(lambda: supervisor.log.stat().st_size >= lines.stat().st_size)

            took = timed(flood)
            if kind is Swarm:
                assert machine.text("child-0") == text * LINES
            supervisor.process.kill()
            return took

    for engine, name in (("claude", "Claude Code"), ("codex", "Codex"), ("acp", "ACP")):
        actions = {kind.name: partial(once, kind, engine) for kind in (Swarm, Pm2)}
        report(f"Logging {LINES:,} lines of {name}", interleaved(actions, 5))


def against_baseline(measure, found):
    (_, ours), (baseline, theirs) = found.items()
    rig.row(
        measure, rig.seconds(ours), f"{rig.seconds(theirs)} {baseline}", f"{ours / theirs:.2g}x"
    )


def latency():
    with rig.scratch_machine() as machine, contextlib.ExitStack() as stack:
        children = {}
        for name in ("ours", "plain"):
            os.mkfifo(machine.root / name)
            children[name] = rig.install_child(machine, name, f"exec cat {machine.root / name}")
        (swarm := Swarm(machine, children["ours"], 1)).launch()
        machine.send("go", "child-0")
        machine.reaches("child-0", phase="working")
        swarm.line.call("events.subscribe", agent="child-0", types=["text"])
        program, path = Path(__file__).with_name("plain_pipes.py"), machine.root / "plain.sock"
        machine.start(sys.executable, program, path, machine.root / "log", children["plain"])
        wait_for(path.exists)
        time.sleep(0.1)

        def trip(name, subscriber):
            pipe = stack.enter_context(open(machine.root / name, "wb", buffering=0))
            line = rig.text_line("a few words").encode()

            def once():
                time.sleep(0.001)
                return timed(lambda: (pipe.write(line), subscriber.read()["event"]["text"]))

            return once

        trips = {"": trip("ours", swarm.line), "on plain pipes": trip("plain", rig.Line(path))}
        against_baseline("Engine line to subscriber", interleaved(trips, 20, 50))


def starting():
    with rig.scratch_machine() as empty, rig.scratch_machine() as full:
        stored.store_agents(full, STORED)
        last = stored.names(STORED)[-1]
        starts = {
            "": lambda: stored.start_up(full, lambda line: line.call("agent.get", agent=last)),
            "with none": lambda: stored.start_up(empty),
        }
        against_baseline(f"Start to first answer, {STORED:,} stored", interleaved(starts, 7))


def reattaching():
    def until_all_are_live(line):
        wait_for(lambda: line.call("daemon.info")["restore"]["done"])
        assert {agent["state"] for agent in line.call("agent.list")["agents"]} == {"live"}

    with rig.scratch_machine() as empty, rig.scratch_machine() as full:
        launch(Swarm(full, rig.install_child(full, "child"), CHILDREN), full)
        wait_for(lambda: {it["state"] for it in full.call("agent.list")["agents"]} == {"live"})
        full.swarm("daemon", "stop")
        starts = {
            "": lambda: stored.start_up(full, until_all_are_live),
            "with none": lambda: stored.start_up(empty),
        }
        against_baseline(f"Restart and re-attach {CHILDREN}", interleaved(starts, 7))
        assert rig.started(full) == CHILDREN


def sandboxing():
    """From `agent.spawn` until the engine has answered its handshake."""
    with rig.scratch_machine() as machine:
        rig.install_child(machine, "claude")
        machine.add_programs("bwrap")
        repository = Repository(machine, **{f"src/{it}/file": "" for it in range(FOLDERS)})
        machine.swarm("daemon", "start")
        asked = {"cwd": str(repository.top), "engine": "claude", "env": machine.env}

        def once(**params):
            with machine.client() as client:
                client.call("events.subscribe", types=["agent.state"])
                began = time.perf_counter()
                agent = client.call("agent.spawn", **asked, **params)["id"]
                while client.next_event()["state"] != "live":
                    pass
                took = time.perf_counter() - began
            machine.call("agent.remove", agent=agent)
            return took

        def again(agent):
            machine.call("agent.stop", agent=agent)
            with machine.client() as client:
                client.call("events.subscribe", agent=agent, types=["agent.state"])
                began = time.perf_counter()
                client.call("agent.resume", agent=agent)
                while client.next_event()["state"] != "live":
                    pass
                return time.perf_counter() - began

        def compare(measure, actions):
            found = interleaved(actions, 21)
            added = f"{rig.seconds(found[True] - found[False])} more"
            rig.row(
                measure, rig.seconds(found[True]), f"{rig.seconds(found[False])} without", added
            )

        both = (True, False)
        compare("A launch in a sandbox", {it: partial(once, sandbox=it) for it in both})
        made = {it: machine.call("agent.spawn", **asked, worktree=True, sandbox=it) for it in both}
        compare("The same in a worktree", {it: partial(again, made[it]["id"]) for it in both})
        actions = {it: partial(once, sandbox=it, worktree=True) for it in both}
        compare("The same, with making that worktree", actions)


def snapshots():
    """From the engine's last line until its turn has ended, which waits for the snapshot."""
    with rig.scratch_machine() as machine:
        repository = Repository(machine)
        repository.write({f"src/{it // 100}/{it}.txt": f"{it}\n" for it in range(10_000)})
        repository.git("add", "-A")
        repository.git("commit", "-qm", "Many")
        machine.swarm("daemon", "start")
        for name, worktree in (("with", True), ("without", False)):
            repository.agent(name=name, worktree=worktree)

        def once(name):
            with machine.client() as client:
                client.call("events.subscribe", agent=name, types=["text", "turn.ended"])
                prompt = "echo $RANDOM >> src/7/700.txt; echo changed; sleep 0.05"
                client.call("agent.send", agent=name, prompt=prompt)
                client.next_event()
                began = time.perf_counter() + 0.05
                ended = client.next_event()
                took = time.perf_counter() - began
            assert ("snapshot" in ended) == (name == "with"), ended
            time.sleep(0.5)  # The size of its change is being measured.
            return took

        found = interleaved({name: partial(once, name) for name in ("with", "without")}, 11)
        added = f"{rig.seconds(found['with'] - found['without'])} more"
        measure = "A turn's end, with a snapshot of 10,000 files"
        rig.row(
            measure, rig.seconds(found["with"]), f"{rig.seconds(found['without'])} without", added
        )


def main(only):
    for columns, measures in (
        ([kind.name for kind in ALL], (living, launching, logging_lines)),
        (
            [Swarm.name, "Baseline", "Ours over it"],
            (latency, starting, reattaching, sandboxing, snapshots),
        ),
    ):
        rig.header("Median", *columns)
        for measure in measures:
            if only in measure.__name__:
                measure()
        print()
