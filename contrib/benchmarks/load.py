"""trio-swarm alone, at size."""

import contextlib
import functools
import json
import os
import statistics
import time

import psutil

from contrib.benchmarks import rig, stored
from contrib.benchmarks.rig import Line, timed, wait_for
from contrib.benchmarks.supervisors import Swarm
from tests.support.repository import Repository
from tests.support.waiting import is_alive

LIVE, STORED, JOBS, SUBSCRIBERS, TURNS, LOG_BYTES = 1000, 10_000, 1000, 100, 10_000, 10**9
TASKS = 300
# It ends each turn at once. Its first line of input is the handshake.
ANSWERING = f"read _; while read _; do echo '{rig.DONE}'; done"


def median(action, times=21):
    return statistics.median(timed(action) for _ in range(times))


def compare(measure, small, large, unit=rig.seconds):
    rig.row(measure, unit(small), unit(large), f"{large / small:.1f}x" if small else "")


def costs_at(share):
    """Seconds for each operation, with that share of the full load."""
    live, jobs, subscribers = (round(full * share) for full in (LIVE, JOBS, SUBSCRIBERS))
    with rig.scratch_machine() as machine, contextlib.ExitStack() as stack:
        stored.store_agents(machine, round(STORED * share))
        swarm = Swarm(machine, rig.install_child(machine, "child", ANSWERING), live)
        call, costs = swarm.line.call, {}
        began = time.perf_counter()
        swarm.launch()
        wait_for(lambda: rig.started(machine) == live)
        costs["Launch an agent"] = (time.perf_counter() - began) / live
        names = iter(range(jobs))

        def add_job():
            number = next(names)
            call("job.add", name=f"j{number}", agent=f"child-{number}", cron="@yearly", prompt="p")

        for _ in range(jobs - 21):
            add_job()
        costs["Add a job"] = median(add_job)
        readers = [
            stack.enter_context(contextlib.closing(Line(swarm.socket))) for _ in range(subscribers)
        ]
        for reader in readers:
            reader.call("events.subscribe", types=["turn.ended"])

        def turn(start):
            start()
            for reader in readers:
                assert reader.read()["event"]["status"] == "done"

        costs["Ping"] = median(swarm.ping, 201)
        costs["Get an agent"] = median(lambda: call("agent.get", agent="child-7"), 201)
        costs["List the agents"] = median(swarm.listing)
        costs["List the jobs"] = median(lambda: call("job.list"))
        send = {"agent": "child-0", "prompt": "p"}
        costs["A turn, until all subscribers have heard"] = median(
            lambda: turn(lambda: call("agent.send", **send))
        )
        fired = iter(range(jobs))
        costs["The same from a job"] = median(
            lambda: turn(lambda: call("job.run", job=f"j{next(fired)}"))
        )
        stopped = iter(range(live))
        costs["Stop an agent"] = median(
            lambda: call("agent.stop", agent=f"child-{next(stopped)}"), 5
        )
        costs["Restart, for each live agent"] = timed(lambda: restart(swarm)) / live
        costs["Stop them all, for each"] = (
            timed(lambda: swarm.line.call("daemon.stop", agents=True)) / live
        )
        assert machine.agent_processes() == []
    return costs


def restart(swarm):
    swarm.process.kill()
    wait_for(lambda: not is_alive(swarm.process.pid))
    swarm.connect()
    wait_for(lambda: swarm.line.call("daemon.info")["restore"]["done"])


def scale():
    full = f"{LIVE:,} live, {STORED:,} stored, {JOBS:,} jobs, {SUBSCRIBERS} subscribers"
    rig.header("Cost", "A tenth of that", full, "Growth")
    small, large = costs_at(0.1), costs_at(1)
    for measure in small:
        compare(measure, small[measure], large[measure])


def jobs_due_together(count):
    """Seconds for each. Every job has its own sleeping agent, and most must wait for a place."""
    with rig.scratch_machine() as machine:
        stored.store_agents(machine, count, can_wake=True)
        for name in stored.names(count):
            machine.call("job.add", name=name, agent=name, cron="@yearly", prompt="true")
        machine.swarm("daemon", "stop")
        missed = {"planned_at": "2019-12-31T00:00:00Z", "next_at": "2020-01-01T00:00:00Z"}
        for path in (machine.state / "jobs").iterdir():
            path.write_text(json.dumps(json.loads(path.read_text()) | missed))

        def until_all_have_run(line):
            jobs, ended = line.call("events.subscribe", types=["job.updated"])["jobs"], {}
            while len(ended) < count:
                job = jobs.pop() if jobs else line.read()["event"]["job"]
                if job["last_run"] and job["last_run"]["ended_at"]:
                    ended[job["name"]] = job["last_run"]["status"]
            assert set(ended.values()) == {"done"}

        return stored.start_up(machine, until_all_have_run) / count


def long_queue(count):
    """Seconds to queue a prompt behind that many, and for each to run."""
    with rig.scratch_machine() as machine:
        os.mkfifo(gate := machine.root / "gate")
        child = rig.install_child(machine, "child", f"cat {gate}; {ANSWERING}")
        (swarm := Swarm(machine, child, 1)).launch()
        call = functools.partial(swarm.line.call, agent="child-0")
        sends = [timed(lambda: call("agent.send", prompt="p")) for _ in range(count)]
        drained = timed(lambda: (gate.write_text(""), call("turn.wait")))
        assert call("agent.get")["phase"] == "done"
        return statistics.median(sends[-21:]), drained / count


def backlog():
    rig.header("Cost", "A tenth of that", f"{JOBS:,} jobs, {TURNS:,} prompts", "Growth")
    compare("A job, when all fall due together", *map(jobs_due_together, (JOBS // 10, JOBS)))
    small, large = long_queue(TURNS // 10), long_queue(TURNS)
    compare("Queue a prompt behind the rest", small[0], large[0])
    compare("A turn from that queue", small[1], large[1])


def flood():
    with rig.scratch_machine() as machine:
        os.mkfifo(pipe := machine.root / "pipe")
        line = rig.text_line("x" * 100)
        then = f"""read _; read prompt
case $prompt in *flood*) exec yes '{line.strip()}';; *) exec cat {pipe};; esac"""
        (swarm := Swarm(machine, rig.install_child(machine, "child", then), 2)).launch()
        machine.send("quiet", "child-0")
        subscriber = Line(swarm.socket)
        subscriber.call("events.subscribe", agent="child-0", types=["text"])
        with open(pipe, "wb", buffering=0) as quiet:

            def p99(action):
                samples = [time.sleep(0.002) or timed(action) for _ in range(1000)]
                return statistics.quantiles(samples, n=100)[-1]

            actions = {
                "Ping": swarm.ping,
                "Another agent's event": lambda: (quiet.write(line.encode()), subscriber.read()),
            }
            calm = {name: p99(action) for name, action in actions.items()}
            machine.send("flood", "child-1")
            log, began = machine.folder("child-1") / "events.jsonl", time.perf_counter()
            flooded = {name: p99(action) for name, action in actions.items()}
            rate = rig.megabytes(log.stat().st_size / (time.perf_counter() - began))
    rig.header("p99", "Calm", f"One agent logging {rate} a second", "Growth")
    for name in actions:
        compare(name, calm[name], flooded[name])


def write_log(machine, size):
    line = rig.text_line("x" * 4000).strip()
    then = f"read _; read _; yes '{line}' | head -n {size // 4000}; echo '{rig.DONE}'; cat"
    (swarm := Swarm(machine, rig.install_child(machine, "child", then), 1)).launch()
    machine.send("go", "child-0")
    assert swarm.line.call("turn.wait", agent="child-0")["status"] == "done"
    assert (machine.folder("child-0") / "events.jsonl").stat().st_size >= size
    machine.swarm("daemon", "stop")


def big_log():
    with rig.scratch_machine() as small, rig.scratch_machine() as large:
        write_log(small, 10**6)
        write_log(large, LOG_BYTES)

        def both(action, rounds):
            actions = {machine: functools.partial(action, machine) for machine in (small, large)}
            return rig.interleaved(actions, rounds).values()

        def tail(machine):
            return timed(lambda: machine.swarm("logs", "-n", "20", "child-0"))

        def memory(machine):
            return psutil.Process(machine.daemon_pid()).memory_info().rss

        rig.header("With one log of", "1 MB", "1 GB", "Growth")
        compare("Start to first answer", *both(stored.start_up, 9))
        compare("`swarm logs -n 20`", *both(tail, 9))
        compare("The daemon's RSS", *both(memory, 1), rig.megabytes)


def many_turns():
    with rig.scratch_machine() as machine:
        answering = f"read _; while read _; do echo '{rig.text_line('x' * 500)}{rig.DONE}'; done"
        (swarm := Swarm(machine, rig.install_child(machine, "child", answering), 1)).launch()
        spools = machine.folder("child-0") / "keeper"

        def after(turns):
            peak, samples = 0, []
            for _ in range(turns):
                began = time.perf_counter()
                swarm.line.call("agent.send", agent="child-0", prompt="p", key=os.urandom(8).hex())
                assert swarm.line.call("turn.wait", agent="child-0")["status"] == "done"
                samples.append(time.perf_counter() - began)
                with contextlib.suppress(FileNotFoundError):
                    peak = max(peak, sum(path.stat().st_size for path in spools.glob("spool-*")))
            process = swarm.process
            return statistics.median(samples), process.memory_info().rss, process.num_fds(), peak

        early, late = after(TURNS // 5), after(TURNS - TURNS // 5)
    rig.header("One agent, after", f"{TURNS // 5:,} turns", f"{TURNS:,} turns", "Growth")
    compare("A turn", early[0], late[0])
    compare("The daemon's RSS", early[1], late[1], rig.megabytes)
    compare("Its descriptors", early[2], late[2], str)
    compare("The spool at its largest", early[3], late[3], rig.megabytes)


def applying():
    """`swarm apply -d`, for tasks that each wait for the one ten before. The first ten wait too."""

    def once(count):
        with rig.scratch_machine() as machine:
            repository, file = Repository(machine), machine.root / "backlog.toml"
            earlier = (f'after = "t{n - 10}"' if n >= 10 else 'at = "1d"' for n in range(count))
            tasks = (f'[tasks.t{n}]\nprompt = "true"\n{it}\n' for n, it in enumerate(earlier))
            file.write_text('engine = "shell"\ncheck = "true"\nland = "merge"\n' + "".join(tasks))
            machine.swarm("daemon", "start")
            apply = functools.partial(machine.swarm, "apply", "-d", file, cwd=repository.top)
            first, again = timed(apply), timed(apply)
            assert len(machine.call("agent.list")["agents"]) == count
            return first, again

    runs = [(once(100), once(1000)) for _ in range(3)]
    rig.header("A backlog of", "100 tasks", "1,000 tasks", "Growth")
    for at, measure in enumerate(("Applying it", "Applying it again")):
        compare(measure, *(statistics.median(run[size][at] for run in runs) for size in (0, 1)))


def goals_at(count):
    """Seconds for each operation, with that many agents in worktrees of one repository."""
    with rig.scratch_machine() as machine:
        repository = Repository(machine)
        machine.configure("lifecycle.idle_linger = 0")
        machine.client().close()
        call, costs = Line(machine.state / "run" / "daemon.sock").call, {}
        names = [f"task-{number}" for number in range(count)]

        def land_all():
            for name in names:
                repository.spawn(f"echo 1 > {name}", name, check="true", land="merge")
            assert {call("goal.wait", agent=name)["goal"]["stage"] for name in names} == {"landed"}

        costs["A task, from its start through its check to main"] = timed(land_all) / count
        repository.agent(name="one")

        def turn():
            call("agent.send", agent="one", prompt="echo 1 >> a.txt")
            assert call("turn.wait", agent="one")["snapshot"]

        machine.configure("")
        costs["A turn with a snapshot"] = median(turn)
        costs["Undo a turn"] = median(lambda: call("agent.undo", agent="one"), 11)
        costs["The digest"] = median(lambda: call("digest.read"), 3)
        archived = [timed(lambda name=name: call("agent.archive", agent=name)) for name in names]
        costs["Archive an agent"] = statistics.median(archived)
        costs["List the agents, with those archived"] = median(lambda: call("agent.list"))
        costs["List the archived too"] = median(lambda: call("agent.list", all=True))
        machine.swarm("daemon", "stop")
        costs["Start to first answer"] = statistics.median(
            stored.start_up(machine) for _ in range(5)
        )
    return costs


def goals():
    rig.header("Cost", "A tenth of that", f"{TASKS} tasks in one repository", "Growth")
    small, large = goals_at(TASKS // 10), goals_at(TASKS)
    for measure in small:
        compare(measure, small[measure], large[measure])


def main(only):
    for measure in (scale, backlog, flood, big_log, many_turns, applying, goals):
        if only in measure.__name__:
            measure()
            print()
