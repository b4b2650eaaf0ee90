"""The verbs, as a script sees them."""

import json
import re
import signal
import sys

import pytest

from tests.frontends.cli.test_interactive import ASK
from tests.support.damage import make_unreadable
from tests.support.waiting import pid_in, until
from trio_swarm.frontends.cli import table
from trio_swarm.frontends.shared.plain_text import one_line

HOLD = "echo $$ > held; until [ -e go ]; do sleep 0.02; done"
BLOCK = "ask('1', 'make deploy'); hear(); done()"

pytestmark = pytest.mark.slow


def test_run_prints_the_reply_alone_on_stdout_and_exits_by_the_outcome(machine):
    ran = machine.swarm("run", "-e", "shell", "-", input="echo from stdin")
    assert ran.stdout == "from stdin\n"
    assert "t1 done" in ran.stderr
    failed = machine.swarm("run", "-e", "shell", "exit 3", "--", "-x", status=1)
    assert "+ exit 3" in failed.stdout
    assert "status 3" in failed.stderr


def test_json_gives_one_value_for_each_verb(machine):
    assert machine.json("run", "-e", "shell", "-n", "a", "echo hi")["result"] == "hi\n"
    assert machine.json("run", "-d", "-e", "shell", "-n", "b")["state"] == "starting"
    failed = machine.json("send", "--wait", "a", "-", input="false", status=1)
    assert (failed["prompt"], failed["status"]) == ("false", "failed")
    assert machine.json("send", "b", "true")["id"] == "t1"
    assert [turn["id"] for turn in machine.json("wait", "a", "b", status=1)["turns"]] == [
        "t2",
        "t1",
    ]
    assert machine.json("show", "a") == machine.agent()
    assert machine.json("turns", "a")["turns"] == machine.turns()
    assert machine.json("set", "b", "--permissions", "all")["permissions"] == "all"
    assert machine.json("cancel", "b")["phase"] == "done"
    assert machine.json("stop", "b")["state"] == "stopped"
    assert machine.json("resume", "b")["state"] == "live"
    assert machine.json("rm", "b")["id"].startswith("b-")
    assert machine.json("call", "agent.list") == machine.json("ls")
    assert json.loads(machine.swarm("daemon", "status", "--json").stdout)["protocol"] == 1
    logged = machine.swarm("logs", "--json", "a").stdout.splitlines()
    assert list(map(json.loads, logged)) == machine.events()


@pytest.mark.parametrize(
    "words",
    [(), ("frob",), ("daemon",), ("run", "two", "words"), ("run", "--", "task"),
     ("set", "a"), ("call", "x", "{"), ("show", ""), ("rm", "a", ""),
     ("wait", "--timeout", "soon", "a"), ("logs", "-n", "-1", "a")],
)  # fmt: skip
def test_wrong_usage_exits_2_and_starts_nothing(machine, words):
    assert "usage: swarm" in machine.swarm(*words, status=2).stderr
    assert machine.processes() == []


def test_wait_covers_every_unfinished_turn_and_exits_by_the_worst(machine):
    machine.spawn(f"{HOLD}; false")
    machine.send("echo last")
    machine.spawn("sleep 300", name="b")
    machine.swarm("wait", "--timeout", "0.1", "a", status=124)
    machine.swarm("cancel", "b")
    waiting = machine.start("swarm", "wait", "a", "b")
    assert "b: t1 cancelled" in waiting.stderr.readline()
    machine.send("sleep 300")
    (machine.work / "go").touch()
    assert (waiting.communicate()[0], waiting.returncode) == ("last\n", 1)
    machine.swarm("wait", "b", status=4)


def test_or_blocked_returns_when_any_of_them_needs_a_person(machine, puppet):
    machine.spawn("sleep 300", name="slow")
    puppet(BLOCK)
    assert "make deploy" in machine.swarm("wait", "--or-blocked", "slow", "a", status=3).stderr
    assert machine.call("turn.wait", agent="a", or_blocked=True)["status"] == "blocked"


def test_ls_is_aligned_with_whoever_needs_a_person_first(machine, puppet):
    machine.spawn("echo 日本語", name="finished")
    machine.spawn("sleep 300", name="busy")
    puppet(BLOCK, name="asking")
    for name, phase in (("finished", "done"), ("busy", "working"), ("asking", "blocked")):
        machine.reaches(name, phase=phase)
    header, *rows = machine.swarm("ls").stdout.splitlines()
    assert [row.split()[0] for row in rows] == ["asking", "busy", "finished"]
    doing = ["Needs approval: Bash: make deploy", "sleep 300", "echo 日本語"]
    assert [row[header.index("DOING") :] for row in rows] == doing


def test_approve_prints_all_that_it_allowed(machine, puppet):
    puppet("ask('1', 'echo safe\\nrm -r data'); hear(); done()")
    machine.reaches(phase="blocked")
    said = machine.swarm("approve", "a").stdout
    assert said.startswith("Allowed r1 for a: Bash: echo safe …\n")
    assert "rm -r data" in said


def test_with_no_terminal_run_says_how_to_answer_and_keeps_waiting(machine, puppet):
    run = machine.start("swarm", "run", "-n", "a", BLOCK)
    until(lambda: "swarm approve a --request r1" in run.stderr.readline())
    machine.swarm("approve", "a")
    assert run.wait() == 0


def test_ctrl_c_only_detaches_and_says_so(machine):
    run = machine.start("swarm", "run", "-e", "shell", "-n", "a", f"echo up; {HOLD}")
    run.stdout.readline()
    run.send_signal(signal.SIGINT)
    assert "Detached. a goes on working." in run.communicate()[1]
    assert run.returncode == 130
    (machine.work / "go").touch()
    machine.swarm("wait", "a")


def test_terminal_escapes_are_shown_as_text_everywhere(machine, puppet):
    evil = "\x1b]0;title\x07\x9b2J\r\u202e<b>"
    puppet(f"say({evil!r}); ask('1', {evil!r}); hear(); done(is_error=True, result={evil!r}) #\x1b")
    machine.reaches(phase="blocked")
    verbs = [("ls",), ("show", "a"), ("approve", "a"), ("wait", "a"), ("logs", "a"), ("turns", "a")]
    for words in [*verbs, ("show", "a"), ("--json", "turns", "a")]:
        ran = machine.swarm(*words, status=None, text=False)
        printed = (ran.stdout + ran.stderr).decode()
        assert re.search(r"\\x1b|\\u001b", printed), words
        assert not re.search("[\x1b\x07\x9b\r\u202e]", printed), words


def test_logs_n_gives_the_last_lines_or_events(machine):
    machine.spawn("seq 100000")
    machine.wait()
    assert machine.swarm("logs", "-n", "3", "a").stdout.startswith("99999\n100000\n✓ t1 done")
    assert machine.swarm("logs", "-n", "0", "a").stdout == ""
    assert len(machine.swarm("logs", "--json", "-n", "2", "a").stdout.splitlines()) == 2
    assert machine.run("sh", "-c", "swarm logs a | head -n 1").stderr == ""


@pytest.mark.parametrize("follower", ["logs -f a", "call events.subscribe"])
def test_a_follower_ends_when_its_reader_leaves_though_nothing_more_happens(machine, follower):
    machine.spawn("echo hi")
    machine.wait()
    follow = machine.start("swarm", *follower.split())
    until(lambda: re.search("t1 done|subscription", follow.stdout.readline()))
    follow.stdout.close()
    assert (follow.wait(30), follow.stderr.read()) == (1, "")


def test_output_that_cannot_be_written_is_one_plain_error(machine):
    said = machine.run("sh", "-c", "swarm socket > /dev/full", status=1).stderr
    assert said == "swarm: [Errno 28] No space left on device\n"


def test_removing_one_agent_twice_does_not_reach_another_by_prefix(machine):
    machine.spawn(name="web")
    machine.spawn(name="web-2")
    machine.swarm("rm", "web", "web")
    assert machine.swarm("ls", "-q").stdout == "web-2\n"


def test_prune_takes_stopped_agents_and_idle_ones_only_when_asked(machine):
    machine.spawn(HOLD, name="busy")
    machine.spawn(name="idle")
    machine.spawn(name="stopped")
    machine.swarm("stop", "stopped")
    pid_in(machine.work / "held")
    assert machine.swarm("prune", "--dry-run").stdout == "Would remove stopped.\n"
    assert machine.swarm("prune").stdout == "Removed stopped.\n"
    assert machine.swarm("prune", "--resting").stdout == "Removed idle.\n"
    assert machine.swarm("ls", "-q").stdout == "busy\n"


def test_attach_from_a_pipe_shows_the_past_then_sends_each_line(machine):
    machine.spawn("echo past")
    machine.wait()
    assert machine.swarm("attach", "a", input="echo one\necho two").stdout == "past\none\ntwo\n"
    said = machine.swarm("attach", "a", input="false\ntrue", status=1).stderr
    assert said.endswith("Detached from a.\n")


def test_doctor_names_a_damaged_record_and_a_missing_engine_with_their_cures(machine):
    machine.spawn()
    folder = machine.folder()
    machine.swarm("daemon", "stop", "--agents")
    make_unreadable(folder)
    said = machine.swarm("doctor", status=1).stdout
    assert re.search(r"✗ record .*meta\.json is damaged.*\n +Restore that file", said)
    assert re.search(r"- claude +not installed\n +To get it: npm install", said)
    assert "✓ shell     starts" in said


def test_common_verbs_import_only_the_standard_library(machine):
    machine.spawn()
    script = (
        "import sys; from trio_swarm.frontends.cli.main import main\n"
        "for words in (['ls'], ['send', '--wait', 'a', 'true'], ['wait', 'a']):\n"
        "    sys.argv[1:] = words; main()\n"
        "print({'trio', 'msgspec', 'psutil'} & sys.modules.keys())"
    )
    assert machine.run(sys.executable, "-c", script).stdout.endswith("set()\n")


def test_wide_characters_are_measured_in_cells():
    assert table.clip("日本語です", 7) == "日本語…"
    assert table.width(one_line("e\u0301\n\tx")) == 3


@pytest.mark.slow
def test_doctor_says_when_no_coding_engine_is_ready(machine):
    assert "no coding engine is ready" in machine.swarm("doctor").stdout


def test_a_reason_may_follow_the_request_that_is_denied(machine, puppet):
    puppet(ASK)
    machine.reaches(phase="blocked")
    machine.swarm("deny", "a", "--request", "r1", "not today")
    assert "not today" in machine.wait()["result"]


def test_a_prompt_that_begins_like_a_flag_of_approve_is_sent_as_typed(machine):
    machine.spawn()
    assert machine.json("send", "a", "--always=x is broken")["prompt"] == "--always=x is broken"
