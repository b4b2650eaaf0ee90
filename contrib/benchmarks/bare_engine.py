"""What a person waits for, beside the engine alone: real Claude Code, with a scripted model."""

import subprocess

from contrib.benchmarks import rig
from contrib.benchmarks.rig import interleaved, timed
from tests.support.model import Model

ROUNDS = 21


def main(only):
    if only not in "bare_engine":
        return
    with rig.scratch_machine() as machine:
        Model(machine).install("claude")
        machine.configure("lifecycle.idle_linger = 86400")
        machine.swarm("run", "-n", "live", "hello")

        def command(program, *words):
            argv = [*machine.enter, machine.bin / program, *words]
            options = {"env": machine.env, "cwd": machine.work, "stdin": subprocess.DEVNULL}

            def run():
                said = subprocess.run(argv, capture_output=True, check=True, **options).stdout
                assert b"ECHO: hello" in said, said

            return lambda: timed(run)

        def run_and_remove():
            took = command("swarm", "run", "-n", "new", "hello")()
            machine.call("agent.remove", agent="new")  # Or it would slow whatever is timed next.
            return took

        actions = {
            "claude": command("claude", "-p", "hello"),
            "`swarm run`, to the result": run_and_remove,
            "`swarm send --wait`, to a live agent": command(
                "swarm", "send", "--wait", "live", "hello"
            ),
        }
        found = interleaved(actions, ROUNDS)
    bare = found.pop("claude")
    rig.header("Median", "trio-swarm", "`claude -p`", "Ours over it")
    for measure, ours in found.items():
        rig.row(measure, rig.seconds(ours), rig.seconds(bare), f"{ours / bare:.2f}x")
    print()
