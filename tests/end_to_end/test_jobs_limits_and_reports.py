"""Jobs, limits, children, the digest and search, with a real daemon."""

import json
import sys
import time
from datetime import UTC, datetime

import pytest

from tests.support.machine import CHECKOUT
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def add_job(machine, name, agent, prompt, *flags, cron="@yearly"):
    return machine.swarm("job", "add", name, "--agent", agent, "--cron", cron, *flags, prompt)


def fire(machine, job):
    """Its slot comes while no daemon runs."""
    machine.kill_daemon()
    (path,) = (machine.state / "jobs").glob(f"{job}-*.json")
    record = json.loads(path.read_text())
    now = datetime.now(UTC).isoformat()
    path.write_text(json.dumps(record | {"next_at": now, "planned_at": now}))
    until(lambda: (runs := history(machine, job))[len(record["runs"]) :] and runs[-1]["ended_at"])


def history(machine, job):
    return machine.call("job.history", job=job)["runs"]


def test_a_single_jobs_second_fire_has_the_firsts_history_and_a_multi_jobs_has_not(machine, model):
    model.install("claude")
    for name in ("single", "multi"):
        machine.swarm("run", "-e", "claude", "-n", name, "--threading", name)
        add_job(machine, name, name, "RECALL")
        fire(machine, name)
        fire(machine, name)
        assert [run["status"] for run in history(machine, name)] == ["done", "done"]
    assert [turn["result"] for turn in machine.turns("single")] == ["RECALL:", "RECALL: RECALL"]
    assert [turn["result"] for turn in machine.turns("multi")] == ["RECALL:", "RECALL:"]
    assert len(machine.swarm("threads", "single").stdout.splitlines()) == 1 + 1
    assert len({it["conversation"] for it in machine.json("threads", "multi")["threads"]}) == 2


@pytest.mark.parametrize("engine", ["claude", "codex", "pi"])
def test_a_real_engines_usage_limit_holds_it_until_the_reset_that_it_names(machine, model, engine):
    limit, gateway = machine.root / "limit", CHECKOUT / "tests" / "support" / "quota.py"
    model.url = machine.start(sys.executable, gateway, model.url, limit).stdout.readline().strip()
    model.install(engine)
    if engine == "claude":  # Only a subscription has such limits.
        machine.env["CLAUDE_CODE_OAUTH_TOKEN"] = machine.env.pop("ANTHROPIC_AUTH_TOKEN")
    limit.write_text(str(reset := int(time.time()) + 3600))
    machine.spawn("the task", engine=engine)
    reason = machine.reaches(state="held", pid=None)["reason"]
    assert reason["code"] == "USAGE_LIMIT"
    assert datetime.fromisoformat(reason["resets_at"]).timestamp() == reset
    limit.unlink()
    machine.swarm("resume", "a")
    assert machine.wait("t2")["status"] == "done"
    assert [said["text"][:14] for said in model.requests()[-1]["messages"]] == [
        "the task",
        "Your last turn",
    ]
    digest = machine.swarm("digest").stdout
    assert (": 1 done" in digest, "Failed" in digest, "paused work 1 time" in digest) == (
        True,
        False,
        True,
    )


def test_real_claude_is_denied_at_the_deadline_finishes_and_is_held_at_its_cap(machine, model):
    model.install("claude")
    limits = ("--request-timeout", "0.5", "--max-tokens", "200")
    ran = machine.swarm("run", "-n", "a", *limits, "RUN: touch made")
    assert "Nobody answered within 0.5 s" in ran.stdout
    assert not (machine.work / "made").exists()
    assert "swarm set a --max-tokens" in machine.swarm("send", "a", "hello").stderr
    machine.swarm("wait", "--or-blocked", "a", status=3)
    digest = machine.swarm("digest").stdout
    assert "1 request denied because nobody answered" in digest
    assert "1 done, 1 waiting for you · tokens 200 in, 20 out · $" in digest
    machine.swarm("set", "a", "--max-tokens", "none")
    assert machine.wait("t2")["status"] == "done"


def test_the_job_verbs_and_a_subscription_tell_the_same_story(machine):
    machine.spawn()
    with machine.client() as client:
        assert client.call("events.subscribe", types=["job.updated", "job.removed"])["jobs"] == []
        added = add_job(machine, "j", "a", "sleep 60", "--tz", "Asia/Tokyo", "--timeout", "0.2")
        assert added.stdout.count("-01-01 00:00 JST") == 3
        assert "swarm service install" in added.stderr
        machine.swarm("job", "run", "j", "--wait", status=4)
        assert "time limit of 0.2 s" in machine.swarm("job", "history", "j").stdout
        machine.swarm("job", "edit", "j", "--timeout", "none", "--prompt", "echo \x1b[2J")
        machine.swarm("job", "pause", "j")
        assert "paused" in (listing := machine.swarm("job", "ls").stdout)
        assert "\x1b" not in listing
        *_, last = iter(lambda: client.next_event(0), None)
        assert [last["job"]] == machine.json("job", "ls")["jobs"]
        machine.swarm("stop", "a")
        assert "skipped" in machine.swarm("job", "run", "j", status=1).stderr
        assert machine.json("prune") == {"agents": []}
        digest = machine.swarm("digest", "--since", "1h").stdout
        assert "time limit" in digest
        assert "1 cancelled, 1 skipped" in digest
        machine.swarm("job", "rm", "j")
        assert list(iter(lambda: client.next_event(0), None))[-1]["name"] == "j"
    after = ("--tz", "Europe/Berlin", "--after", "2027-03-28T01:59", "-c", "1")
    assert (
        machine.swarm("job", "next", "30 2 * * *", *after).stdout == "Sun 2027-03-28 03:00 CEST\n"
    )


def test_the_digest_has_each_outcome_once_and_only_since_the_time_given(machine, puppet):
    machine.spawn("echo old")
    machine.wait()
    since = datetime.now(UTC).isoformat()
    machine.ask("echo; echo first line; echo second line")
    machine.ask("exit 3")
    puppet("ask('1', 'make')", name="b")
    machine.reaches("b", phase="blocked")
    digest = machine.swarm("digest", "--since", since).stdout
    headings = [line for line in digest.splitlines() if line[:1].isalpha()]
    assert headings[:-1] == ["Needs you", "Failed", "Done"]
    assert headings[-1].endswith(": 1 done, 1 failed, 2 waiting for you")
    for line in ("first line", "The script exited with status 3.", "Needs approval: Bash: make"):
        assert digest.count(f"\n    {line}\n") == 1
    assert "old" not in digest


@pytest.mark.slow
def test_the_digest_says_how_many_turns_its_cost_leaves_out(machine, puppet):
    machine.spawn("true", name="free")
    puppet("done(total_cost_usd=0.5, usage={'input_tokens': 1, 'output_tokens': 1})", name="priced")
    puppet("done(usage={'input_tokens': 1, 'output_tokens': 1})", name="counted")
    puppet("done()", name="silent")
    machine.swarm("wait", "free", "priced", "counted", "silent")
    assert machine.swarm("digest").stdout.endswith("$0.50 · no cost was reported for 2 turns\n")


def test_search_finds_text_across_chunks_and_agents_and_only_as_text(machine, puppet):
    puppet("say('a Stra'); time.sleep(0.2); say(chr(223) + 'e [x]' + chr(27)); done()", name="b")
    machine.spawn("printf %065534d 0; echo stra'ß'e '[x]'; seq 100000; echo straß'e' '[x]'")
    machine.wait(name="b")
    machine.wait()
    found = machine.json("search", "STRAßE [X]")["matches"]
    assert sorted((match["name"], match["type"]) for match in found) == [
        ("a", "text"),
        ("b", "text"),
    ]
    assert "a Straße [x]\\x1b" in machine.swarm("search", "--agent", "b", "straße").stdout
    assert machine.json("search", "-n", "1", "straße")["more"]
    machine.swarm("search", "stra.e", status=1)
    machine.swarm("search", "turn.ended", status=1)


def test_a_turn_that_waits_for_its_child_does_not_starve_it_and_depth_is_limited(machine):
    machine.configure("[limits]\nmax_working = 1\nmax_depth = 1")
    child = "swarm run -e shell -n c true; echo $?"
    machine.spawn(f"env -u TRIO_SWARM_OWNER swarm run -e shell -n b '{child}'")
    assert "limits.max_depth is 1" in machine.wait()["result"]
    parent = machine.agent()["id"]
    assert (machine.agent("b")["parent"], machine.turns("b")[0]["source"]) == (
        parent,
        f"agent:{parent}",
    )
    machine.spawn(name="other")
    assert machine.ask("swarm send --wait other 'echo hi'")["status"] == "done"


def test_an_agent_cannot_hand_out_more_than_it_has_nor_start_children_without_end(machine, puppet):
    machine.configure("[limits]\nmax_children = 2")
    puppet("ask('1', 'make')", name="blocked")
    machine.reaches("blocked", phase="blocked")
    machine.spawn(name="script")
    attempts = {
        "run -n heir": "heir",
        "run --permissions all": "cannot grant `all`",
        "run -- --allowedTools=Bash": "cannot give an engine arguments",
        "run -C .. --permissions edits": "cannot grant `edits` in",
        "run -e shell": "cannot start a shell",
        "set a --permissions all": "cannot grant `all`",
        "set a --max-usd none": "cannot change limits",
        "send script true": "cannot give work to script",
        "job add j --agent a --cron @daily x": "cannot add or change a job",
        "daemon stop": "cannot stop the daemon",
        "approve blocked": "cannot approve",
        "run -n second --permissions ask": "second",
        "run -n third": "limits.max_children is 2",
    }
    puppet(permissions="edits", max_usd=3)
    for words, said in attempts.items():
        assert said in machine.ask(f"say(os.popen('swarm {words} 2>&1').read()); done()")["result"]
    assert (machine.agent("heir")["permissions"], machine.agent("heir")["max_usd"]) == ("edits", 3)
