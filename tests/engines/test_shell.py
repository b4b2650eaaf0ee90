"""The built-in engine."""

import re

import pytest

from tests.support.waiting import is_alive, pid_in, until


def logged_mebibytes(folder):
    """How much of the engine's output the log accounts for."""
    offsets = re.findall(
        rb'"commit","seq":\d+,"offset":(\d+)', (folder / "events.jsonl").read_bytes()
    )
    return int(offsets[-1]) // 2**20


def test_output_streams_while_the_script_runs(machine):
    machine.spawn("echo first; echo second >&2; until [ -e go ]; do sleep 0.02; done; printf last")
    until(lambda: machine.text() == "first\nsecond\n")
    assert machine.statuses() == ["working"]
    (machine.work / "go").touch()
    assert machine.wait()["result"] == "first\nsecond\nlast"


def test_each_way_to_end_a_script_gives_its_true_status(machine):
    machine.spawn()
    endings = {
        "true": None,
        "exit 0": None,
        "cat": None,
        "false": "status 1",
        "exit 42": "status 42",
        "set -e; false; true": "status 1",
        "trap 'echo bye' EXIT; (exit 5)": "status 5",
        "if then": "status 2",
        "exec sh -c 'exit 6'": "status 6",
        "kill -9 $$": "signal 9",
        "echo a\0b": "NUL",
    }
    for script, mention in endings.items():
        turn = machine.ask(script)
        assert turn["status"] == ("failed" if mention else "done"), script
        assert mention is None or mention in turn["error"]["detail"], script


@pytest.mark.parametrize("settings", ["", '[engines.shell]\ncommand = ["sh"]'])
def test_folder_and_exported_variables_carry_over_even_through_stop(machine, settings):
    machine.configure(settings)
    (machine.work / "it's here").mkdir()
    machine.spawn("cd it*; export TWO='a\nb'; PLAIN=1; unset LANG; exit 3")
    show = 'echo "$(basename "$PWD")|$TWO|${PLAIN-no}|${LANG-no}|$#"'
    assert machine.ask(show)["result"] == "it's here|a\nb|no|no|0\n"
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert machine.ask(show)["result"] == "it's here|a\nb|no|no|0\n"
    machine.swarm("stop", "a")
    machine.swarm("resume", "--fresh", "a")
    assert machine.ask(show)["result"] == "work||no|C.UTF-8|0\n"


def test_a_script_is_not_run_in_another_folder_when_its_own_has_gone(machine):
    (machine.work / "build").mkdir()
    machine.spawn("cd build")
    machine.wait()
    (machine.work / "build").rmdir()
    assert "is gone" in machine.ask("touch wrong")["error"]["detail"]
    assert list(machine.work.iterdir()) == []
    assert machine.ask("pwd")["result"] == f"{machine.work}\n"


def test_a_notice_says_when_the_folder_could_not_carry_over(machine):
    machine.spawn("cd /; exec true")
    machine.wait()
    assert "do not carry over" in machine.notices()[0]


def test_bytes_that_are_not_text_and_windows_line_ends_do_no_harm(machine):
    machine.spawn("printf 'a\\377b\\0'\r\nprintf '\\303'; sleep 0.05; printf '\\251'\r\n")
    assert machine.wait()["result"] == "a\ufffdb\0é"


def test_a_large_prompt_arrives_whole_and_long_output_is_split_but_complete(machine):
    machine.spawn("cat <<'END'\n" + "0123456789\n" * 300_000 + "END")
    turn = machine.wait()
    assert machine.text() == "0123456789\n" * 300_000
    assert max(len(event["text"]) for event in machine.events(type="text")) <= 65536
    assert (len(turn["result"]), turn["result_truncated"]) == (2**20, True)
    until(lambda: len(list((machine.folder() / "keeper").glob("spool-*"))) <= 2)


@pytest.mark.slow
def test_a_job_that_outlives_its_script_is_background_work_until_cancelled(machine):
    machine.configure("[lifecycle]\nidle_linger = 0")
    machine.spawn("(until [ -e go ]; do sleep 0.02; done; echo late; sleep 300) & echo $! > job")
    assert machine.wait()["status"] == "done"
    machine.reaches(state="live", phase="working")
    assert machine.ask("touch go; sleep 0.2; echo mine")["result"] == "mine\n"
    until(lambda: machine.text(turn="t1") == "late\n")
    job = pid_in(machine.work / "job")
    machine.swarm("cancel", "a")
    machine.reaches(state="asleep", phase="done")
    assert not is_alive(job)


@pytest.mark.slow
def test_a_flood_can_be_cancelled_and_does_not_run_far_ahead_of_the_log(machine):
    machine.spawn("yes")
    machine.spawn(name="other")
    folder = machine.folder()
    until(lambda: (folder / "events.jsonl").stat().st_size > 30 * 2**20)
    assert machine.ask("echo prompt", "other")["result"] == "prompt\n"
    before = logged_mebibytes(folder)
    kept = [int(path.name.partition("-")[2]) for path in (folder / "keeper").glob("spool-*")]
    assert before - 9 <= min(kept) <= max(kept) <= logged_mebibytes(folder) + 9
    machine.swarm("cancel", "a")
    assert machine.wait()["status"] == "cancelled"
    assert machine.agent()["state"] == "live"
