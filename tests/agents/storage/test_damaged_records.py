"""A changed byte, or a lost `meta.json`, costs no more than it must and runs nothing else."""

import json

import pytest

from tests.support.damage import alter
from tests.support.waiting import until

pytestmark = pytest.mark.slow

HOLD = "touch held; until [ -e go ]; do sleep 0.02; done"


def with_a_queue(machine):
    """The folder of an agent whose first turn waits for the file `go`, with two more behind it."""
    machine.spawn(HOLD)
    until((machine.work / "held").exists)
    machine.send("echo host1 >> ran")
    machine.send(f"cd {machine.work} && echo last >> ran")
    return machine.folder()


def ran(machine):
    return (machine.work / "ran").read_text().split()


def problems(machine):
    return [problem["detail"] for problem in machine.call("daemon.info")["problems"]]


@pytest.mark.parametrize("daemon", ["killed", "running"])
def test_a_queued_prompt_with_a_changed_byte_fails_unrun_and_the_others_run(machine, daemon):
    folder = with_a_queue(machine)
    if daemon == "killed":
        machine.kill_daemon()
    alter(folder / "events.jsonl", b"host1", b"host3")
    (machine.work / "go").touch()
    machine.wait("t3")
    assert (ran(machine), machine.statuses()) == (["last"], ["done", "failed", "done"])
    assert machine.turns()[1]["error"]["code"] == "DAMAGED_RECORD"
    assert "events.jsonl is damaged" in problems(machine)[0]


def test_logs_name_a_damaged_line_and_show_the_rest(machine):
    machine.spawn("echo fir''st")
    machine.ask("echo second")
    folder = machine.folder()
    machine.swarm("daemon", "stop", "--agents")
    alter(folder / "events.jsonl", b'"text":"first', b'"text":\0first')
    shown = machine.swarm("logs", "a")
    assert "second" in shown.stdout and "events.jsonl is damaged" in shown.stdout + shown.stderr
    (lost,) = machine.events(type="notice")
    assert lost["text"].endswith(f"event {lost['seq']} cannot be read.")
    newest = machine.call("events.read", agent="a", before=machine.agent()["last_seq"] + 1)
    assert [(event["seq"], event["type"]) for event in newest["events"]] == [
        (event["seq"], event["type"]) for event in machine.events()
    ]
    assert "second" in machine.swarm("search", "second").stdout


def test_a_turn_whose_start_is_lost_is_never_sent_again_and_the_queue_waits_for_a_person(machine):
    folder = with_a_queue(machine)
    machine.kill_daemon()
    alter(folder / "events.jsonl", b"turn.started", b"turn.startee")
    (machine.work / "held").unlink()
    assert machine.reaches(state="held", queued=2)["reason"]["code"] == "DAMAGED_RECORD"
    machine.kill_daemon()
    assert machine.agent()["state"] == "held"
    machine.swarm("resume", "a")
    machine.wait("t3")
    assert machine.statuses() == ["interrupted", "done", "done"]
    assert (ran(machine), (machine.work / "held").exists()) == (["host1", "last"], False)


@pytest.mark.parametrize("where", [-1, -3, -30])
def test_a_changed_byte_in_the_last_commit_does_not_drop_its_prompt(machine, where):
    log = with_a_queue(machine) / "events.jsonl"
    machine.kill_daemon()
    data = bytearray(log.read_bytes())
    data[where] ^= 0x40
    log.write_bytes(data)
    assert [turn["prompt"] for turn in machine.turns()][1:] == [
        "echo host1 >> ran",
        f"cd {machine.work} && echo last >> ran",
    ]


def test_a_log_that_was_cut_short_can_be_read_as_far_as_it_goes(machine):
    machine.spawn("echo first")
    machine.ask("echo second")
    log = machine.folder() / "events.jsonl"
    machine.swarm("daemon", "stop", "--agents")
    log.write_bytes((data := log.read_bytes())[: data.index(b'"text":"second')])
    assert machine.ask("echo third")["result"] == "third\n"
    assert machine.text() == "first\nthird\n"
    assert any("cut short" in notice for notice in machine.notices())


@pytest.mark.parametrize(
    "harm",
    [
        pytest.param(lambda meta: meta.write_bytes(b""), id="empty"),
        pytest.param(lambda meta: meta.unlink(), id="missing"),
        pytest.param(lambda meta: alter(meta, b'"ask"', b'"all"'), id="altered"),
    ],
)
def test_a_lost_meta_file_is_made_again_from_the_log_and_the_agent_goes_on(machine, harm):
    folder = with_a_queue(machine)
    machine.call("agent.update", agent="a", name="renamed", max_tokens=5000)
    before, stored = machine.agent("renamed"), json.loads((folder / "meta.json").read_text())
    machine.kill_daemon()
    harm(folder / "meta.json")
    assert machine.agent("renamed") | {"last_seq": 0} == before | {"last_seq": 0}
    again = json.loads((folder / "meta.json").read_text())
    for changing in ("log_size", "checkpoint", "crc"):
        del stored[changing], again[changing]
    assert again == stored
    (machine.work / "go").touch()
    machine.wait("t3", "renamed")
    assert (ran(machine), machine.statuses("renamed")) == (["host1", "last"], ["done"] * 3)


def stopped_with_no_daemon(machine):
    machine.spawn("echo kept")
    machine.wait()
    machine.swarm("stop", "a")
    folder = machine.folder()
    machine.kill_daemon()
    return folder


@pytest.mark.parametrize("gone", [[], ["env.json"], ["env.json", "meta.removed"]])
def test_a_removal_that_was_cut_short_is_finished(machine, gone):
    folder = stopped_with_no_daemon(machine)
    (folder / "meta.json").rename(folder / "meta.removed")
    for name in gone:
        (folder / name).unlink()
    assert (machine.call("agent.list")["agents"], folder.exists()) == ([], False)


def test_a_stopped_agent_that_has_lost_its_meta_file_is_not_taken_for_removed(machine):
    (stopped_with_no_daemon(machine) / "meta.json").unlink()
    assert (machine.agent()["state"], machine.text()) == ("stopped", "kept\n")
