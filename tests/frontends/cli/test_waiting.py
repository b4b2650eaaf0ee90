"""`run` and `wait` answer for all that came of a prompt, and the same whenever they are asked."""

import json

import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.slow

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"
# An interim reply, a background task until the file `go` exists, and then a turn of its own.
DELEGATES = """
task = {{"task_id": "1", "description": "explore the code"}}
emit(type="system", subtype="background_tasks_changed", tasks=[task])
say("interim"); done()
while not os.path.exists("go"): time.sleep(0.02)
def line(**message): return json.dumps(message).encode()
raw(line(type="system", subtype="background_tasks_changed", tasks=[]) + b"\\n"
    + line(type="system", subtype="init", session_id="00000000-0000-4000-8000-000000000000"))
say("the real answer"); {end}
"""
SUCCEEDS = DELEGATES.format(end="done()")
FAILS = DELEGATES.format(end='done(is_error=True, result="it went wrong")')


def released(machine, *words):
    """The command's status and output, once it has said what it waits for and that has ended."""
    process = machine.start("swarm", *words)
    while "Waiting for background work: explore the code" not in (
        said := process.stderr.readline()
    ):
        assert said, "it did not wait"
    assert process.poll() is None
    (machine.work / "go").touch()
    stdout, _ = process.communicate(timeout=60)
    return process.returncode, stdout


@pytest.mark.parametrize(("script", "status"), [(SUCCEEDS, 0), (FAILS, 1)], ids=["done", "failed"])
def test_run_and_wait_answer_for_the_turn_that_background_work_causes(
    machine, puppet, script, status
):
    found, said = released(machine, "run", "-e", "claude", "-n", "a", script)
    assert (found, said.split()) == (status, ["interim", "the", "real", "answer"])
    assert [turn["caused_by"] for turn in machine.turns()] == [None, "t1"]
    late = machine.swarm("wait", "a", status=status).stdout
    (machine.work / "go").unlink()
    machine.send(script)
    assert released(machine, "wait", "a") == (status, late)


def test_json_gives_the_turn_with_the_real_answer(machine, puppet):
    _, said = released(machine, "--json", "run", "-e", "claude", SUCCEEDS)
    assert json.loads(said)["result"] == "the real answer"


def test_no_background_returns_with_the_turn(machine, puppet):
    ran = machine.swarm("run", "--no-background", "-e", "claude", "-n", "a", SUCCEEDS)
    waited = machine.swarm("wait", "--no-background", "a")
    assert ran.stdout.strip() == waited.stdout.strip() == "interim"
    assert "explore the code" in machine.swarm("wait", "--timeout", "0.2", "a", status=124).stderr


def test_a_later_prompt_does_not_wait_for_what_an_earlier_one_left_running(machine, puppet):
    server = {"task_id": "1", "description": "a server"}
    puppet(f"emit(type='system', subtype='background_tasks_changed', tasks=[{server}]); done()")
    machine.wait()
    assert machine.swarm("send", "--wait", "a", "say('hi'); done()").stdout.strip() == "hi"
    assert machine.agent()["awaited"] == {"t1": ["a server"]}


@pytest.mark.parametrize("verb", ["stop", "cancel"])
def test_background_work_that_a_person_ends_is_not_done(machine, puppet, verb):
    puppet(SUCCEEDS)
    machine.wait()
    machine.swarm(verb, "a")
    (machine.work / "go").touch()
    machine.swarm("wait", "a", status=4)
    assert (machine.turns()[1]["status"], machine.turns()[1]["caused_by"]) == ("cancelled", "t1")


def test_a_jobs_run_lasts_until_its_background_work_is_over(machine, puppet):
    puppet()
    machine.call("job.add", name="j", agent="a", cron="@yearly", prompt=FAILS)
    machine.wait(machine.call("job.run", job="j")["turn"])
    assert machine.call("job.run", job="j")["error"]["code"] == "STILL_RUNNING"
    (machine.work / "go").touch()

    def statuses():
        return sorted(run["status"] for run in machine.call("job.history", job="j")["runs"])

    until(lambda: statuses() == ["failed", "skipped"])


def test_a_jobs_time_limit_covers_its_background_work(machine, puppet):
    puppet()
    machine.call("job.add", name="j", agent="a", cron="@yearly", prompt=SUCCEEDS, timeout=1)
    machine.call("job.run", job="j")
    until(lambda: "cancelled" in machine.statuses())
    (machine.work / "go").touch()

    def run():
        return machine.call("job.history", job="j")["runs"][0]

    until(lambda: run()["ended_at"])
    assert (run()["status"], run()["error"]["code"]) == ("cancelled", "TIMEOUT")


def test_a_scripts_own_background_is_not_waited_for_but_its_loss_is_told(machine):
    machine.swarm("run", "-e", "shell", "-n", "a", "sleep 600 &")
    machine.swarm("wait", "a")
    until(lambda: machine.agent()["background"])
    machine.cut_power()
    waited = machine.swarm("wait", "a", status=4).stderr
    listed, digest = (
        machine.swarm(verb, env={"COLUMNS": "300"}).stdout for verb in ("ls", "digest")
    )
    for said in (waited, listed, digest):
        assert "Background work was cut short: sleep 600 &. The machine went down" in said
    assert machine.agent()["attention"]["code"] == "INTERRUPTED"
    assert machine.ask("true")["status"] == "done"
    assert machine.agent()["attention"] is None


def test_wait_gives_the_worst_since_the_agent_last_rested_whenever_it_is_asked(machine):
    machine.spawn(f"{UNTIL_GO}; echo one; false")
    machine.send("echo two")
    early = machine.start("swarm", "wait", "a")
    (machine.work / "go").touch()
    said, _ = early.communicate(timeout=60)
    assert (early.returncode, said) == (1, "one\ntwo\n")
    machine.kill_daemon()
    assert machine.swarm("wait", "a", status=1).stdout == said
    machine.send("echo three")
    assert machine.swarm("wait", "a").stdout == "three\n"


def test_wait_prints_all_of_a_long_result(machine):
    machine.swarm("run", "-d", "-e", "shell", "-n", "a", "seq 1 300000")
    whole = "".join(f"{number}\n" for number in range(1, 300001))
    assert machine.swarm("wait", "a").stdout == whole
    assert machine.json("wait", "a")["result"] == whole
