"""Calls that meet an agent while it is being archived or removed."""

import json
import re
import time

import pytest

from tests.server.test_greedy_clients import request
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def hold_git(machine, words):
    """Returns the file that shows git about to run with these words, and one that lets it."""
    held, go = machine.root / "held", machine.root / "go"
    wait = f"touch {held}; until test -e {go}; do sleep 0.02; done"
    git = (machine.bin / "git").resolve()
    machine.install("git", f'#!/bin/sh\ncase "$*" in *"{words}"*) {wait};; esac\nexec {git} "$@"')
    return held, go


def replies_during(machine, repo, removal, calls):
    repo.agent("echo needle")
    held, go = hold_git(machine, "worktree remove")
    with machine.socket() as raw, raw.makefile() as lines:
        raw.sendall(request(removal, "first", agent="a"))
        until(held.exists)
        for method, params in calls.items():
            raw.sendall(request(method, method, agent="a", **params))
        raw.sendall(request("daemon.ping", "ping"))
        early = []
        while (reply := json.loads(lines.readline()))["id"] != "ping":
            early.append(reply)
        go.touch()
        late = [json.loads(lines.readline()) for _ in range(len(calls) + 1 - len(early))]
    return {reply["id"]: reply for reply in early + late}


def test_an_agent_is_never_missing_on_its_way_to_the_archive(machine, repo):
    reads = ("agent.get", "events.read", "turn.list", "turn.wait", "goal.wait", "thread.list")
    calls = {method: {} for method in (*reads, "agent.archive")}
    calls |= {"agent.fork": {"env": machine.env}, "agent.send": {"prompt": "true"}}
    replies = replies_during(machine, repo, "agent.archive", calls)
    assert replies.pop("agent.send")["error"]["data"]["code"] == "AGENT_ARCHIVED"
    assert [reply for reply in replies.values() if "error" in reply] == []
    assert replies["agent.get"]["result"]["archived"]
    assert replies["turn.wait"]["result"]["result"] == "needle\n"


def test_an_agent_is_not_called_removed_before_it_is(machine, repo):
    replies = replies_during(machine, repo, "agent.remove", {"agent.get": {}})
    assert list(replies) == ["first", "agent.get"]
    assert replies["agent.get"]["error"]["data"]["code"] == "AGENT_NOT_FOUND"


def test_two_archives_at_once_both_succeed_and_a_wait_gets_its_outcome(machine):
    machine.spawn("sleep 600", name="earlier")
    for name in "abcdefgh":  # Which of the calls is served first is a matter of chance.
        machine.spawn("true", name=name, after=["earlier"])
        with machine.socket() as raw, raw.makefile() as lines:
            raw.sendall(
                request("goal.wait", "wait", agent=name)
                + request("agent.archive", 1, agent=name, force=True)
                + request("agent.archive", 2, agent=name, force=True)
            )
            replies = {it["id"]: it for it in (json.loads(lines.readline()) for _ in range(3))}
        assert [reply for reply in replies.values() if "error" in reply] == []
        assert replies["wait"]["result"]["goal"]["outcome"] == "cancelled"


def test_a_removal_that_an_archive_overtakes_deletes_the_archive(machine):
    for number in range(20):
        machine.spawn("true")
        machine.wait()
        machine.call("agent.stop", agent="a")
        with machine.socket() as raw, raw.makefile() as lines:
            raw.sendall(request("agent.archive", "archive", agent="a"))
            time.sleep(number * 0.0002)  # So that the removal arrives at each of its first steps.
            raw.sendall(request("agent.remove", "remove", agent="a"))
            replies = {it["id"]: it for it in (json.loads(lines.readline()) for _ in range(2))}
        assert "result" in replies["remove"]
        assert machine.call("agent.list", all=True)["agents"] == []


def test_a_slow_subscriber_gets_the_whole_log_of_an_agent_that_is_archived_meanwhile(machine):
    machine.spawn("head -c 3000000 /dev/zero | tr '\\0' x")
    machine.wait()
    with machine.socket() as raw, raw.makefile() as lines:
        raw.sendall(request("events.subscribe", agent="a", after=0))
        assert "result" in json.loads(lines.readline())
        machine.call("agent.archive", agent="a")
        seen = []
        while not seen or seen[-1]["type"] != "agent.removed":
            seen.append(json.loads(lines.readline())["params"]["event"])
    assert [event["seq"] for event in seen] == list(range(1, machine.agent()["last_seq"] + 2))


def test_a_listing_has_each_agent_once_while_they_are_archived(machine):
    names = [f"a{number:02}" for number in range(30)]
    for name in names:
        machine.spawn("echo needle", name=name)
        machine.wait(name=name)
    archiving = machine.start("swarm", "archive", *names)
    with machine.client() as client:
        while archiving.poll() is None:
            listed = client.call("agent.list", all=True, fields=["name"])["agents"]
            assert sorted(agent["name"] for agent in listed) == names
            digest = client.call("digest.read")
            assert (digest["counts"], len(digest["agents"])) == ({"done": 30}, 30)
    assert archiving.returncode == 0


@pytest.mark.parametrize("force", [False, True])
def test_a_goal_that_is_given_while_the_engine_exits_is_not_archived_open(machine, force):
    machine.spawn(
        "(trap 'touch asked' TERM; until [ -e go ]; do sleep 0.02; done) >/dev/null 2>&1 &"
    )
    machine.wait()
    with machine.socket() as raw, raw.makefile() as lines:
        raw.sendall(request("agent.archive", agent="a", force=force))
        until((machine.work / "asked").exists)
        machine.call("agent.update", agent="a", check="sleep 600")
        (machine.work / "go").touch()
        reply = json.loads(lines.readline())
    if force:
        assert machine.call("goal.wait", agent="a", timeout=5)["goal"]["outcome"] == "cancelled"
    else:
        assert reply["error"]["data"]["code"] == "AGENT_BUSY"
    assert machine.agent()["archived"] == force


def test_an_archive_waits_for_a_landing_that_is_moving_its_branch(machine, repo):
    repo.agent("touch new")
    held, go = hold_git(machine, "--ff-only")
    machine.swarm("merge", "-d", "a")
    until(held.exists)
    archiving = machine.start("swarm", "archive", "--force", "a")
    machine.reaches(state="stopped")
    go.touch()
    assert archiving.wait(60) == 0
    assert machine.agent()["goal"]["commit"] == repo.git("rev-parse", "main")
    assert machine.agent()["goal"]["stage"] == "landed"


@pytest.mark.parametrize("method", ["agent.archive", "agent.remove"])
def test_an_archive_that_fails_makes_no_other_removal_call_the_agent_archived(machine, method):
    machine.swarm("daemon", "start")
    (machine.state / "archive").touch()  # No folder can be made there.
    for number in range(20):
        name = f"a{number:02}"
        machine.spawn(name=name)
        machine.call("agent.stop", agent=name)
        with machine.socket() as raw, raw.makefile() as lines:
            raw.sendall(request("agent.archive", 1, agent=name))
            time.sleep(number * 0.0001)  # So that the second arrives at each of its first steps.
            raw.sendall(request(method, 2, agent=name))
            replies = {it["id"]: it for it in (json.loads(lines.readline()) for _ in range(2))}
        assert "error" in replies[1]
        assert not re.search("(is|has been) archived", json.dumps(replies))
        assert ("result" in replies[2]) == (method == "agent.remove")


@pytest.mark.parametrize("obstacle", ["archive", "archive/{id}/other"])
def test_an_agent_that_cannot_be_moved_to_the_archive_works_on_with_its_environment(
    machine, obstacle
):
    agent = machine.spawn("true", env=machine.env | {"KEPT": "yes"})
    machine.wait()
    (path := machine.state / obstacle.format_map(agent)).parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    machine.refusal("agent.archive", agent="a")
    machine.call("agent.resume", agent="a")
    assert machine.ask("echo $KEPT")["result"] == "yes\n"
    path.unlink()
    machine.call("agent.archive", agent="a")
    assert machine.agent()["archived"]
