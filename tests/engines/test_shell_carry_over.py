"""No script runs without the folder and variables that it was meant for."""

import pytest

from tests.support.damage import alter
from tests.support.waiting import pid_in, until

HOLD = "echo $$ > {0}/held; until [ -e {0}/go ]; do sleep 0.02; done"


def two_folders(machine):
    """Returns a function that says in which of them a text file is left."""
    (machine.work / "build").mkdir()
    for path in ("notes.txt", "build/junk.txt"):
        (machine.work / path).touch()
    return lambda: sorted(path.name for path in machine.work.rglob("*.txt"))


@pytest.mark.slow
@pytest.mark.parametrize("then", ["space is freed", "the power is cut"])
def test_a_disk_that_fills_during_cd_does_not_move_the_next_script(disk, then):
    left = two_folders(disk)
    script = f"{HOLD.format(disk.work)}; cd build; export KIND=txt; touch ../moved"
    disk.swarm("run", "-d", "-e", "shell", "-n", "a", script)
    disk.swarm("send", "a", 'rm *."${KIND-txt}"; echo $KIND')
    pid_in(disk.work / "held")
    disk.fill()
    (disk.work / "go").touch()
    until((disk.work / "moved").exists)
    disk.swarm("wait", "--timeout", "1", "a", status=None)
    if then == "the power is cut":
        disk.cut_power()
    disk.free()
    disk.swarm("wait", "a", status=None)
    turns = [(turn["status"], turn["result"]) for turn in disk.json("turns", "a")["turns"]]
    if then == "space is freed":
        assert (left(), turns) == (["notes.txt"], [("done", None), ("done", "txt\n")])
        disk.swarm("stop", "a")
        disk.swarm("resume", "a")
        assert disk.swarm("send", "--wait", "a", "pwd").stdout == f"{disk.work}/build\n"
    else:
        assert left() == ["junk.txt", "notes.txt"]
        assert turns == [("interrupted", None), ("failed", None)]


@pytest.mark.parametrize("ending", ["exec true", "trap : EXIT; exit", "kill -9 $$"])
def test_scripts_queued_behind_a_cd_that_was_lost_fail_until_one_names_its_folder(machine, ending):
    left = two_folders(machine)
    machine.spawn(f"{HOLD.format(machine.work)}; cd build; {ending}")
    for script in ("rm *.txt", "rm *.txt", f"cd {machine.work}/build", "rm *.txt"):
        machine.send(script)
    (machine.work / "go").touch()
    machine.wait("t5")
    assert (left(), machine.statuses()[1:]) == (["notes.txt"], ["failed", "failed", "done", "done"])
    assert "did not carry over" in machine.turns()[1]["error"]["detail"]


def test_scripts_queued_behind_a_damaged_one_fail_until_one_names_its_folder(machine):
    left = two_folders(machine)
    machine.spawn(HOLD.format(machine.work))
    for script in ("cd build", "rm *.txt", f"cd {machine.work}/build", "rm *.txt"):
        machine.send(script)
    alter(machine.folder() / "events.jsonl", b"cd build", b"bd build")
    (machine.work / "go").touch()
    machine.wait("t5")
    assert (left(), machine.statuses()[1:]) == (["notes.txt"], ["failed", "failed", "done", "done"])


def test_the_queue_goes_on_behind_an_exec_that_changed_nothing(machine):
    machine.spawn(f"{HOLD.format(machine.work)}; exec true")
    machine.send("true")
    (machine.work / "go").touch()
    assert machine.wait("t2")["status"] == "done"


def test_no_script_that_was_queued_for_a_folder_that_has_gone_runs_in_another(machine):
    left = two_folders(machine)
    machine.spawn(f"cd build; {HOLD.format(machine.work)}; rm -r ../build")
    for _ in range(2):
        machine.send("rm *.txt")
    (machine.work / "go").touch()
    machine.wait("t3")
    assert (left(), machine.statuses()) == (["notes.txt"], ["done", "failed", "failed"])


def test_a_script_that_its_shell_cannot_read_is_not_done(machine):
    machine.spawn("export BASH_ENV=$PWD/first")
    machine.wait()
    (machine.work / "first").write_text(f"rm '{machine.folder()}/engine/script'")
    assert machine.ask("touch ran")["status"] == "failed"
    assert not (machine.work / "ran").exists()


def test_a_folder_with_a_line_break_and_more_variables_than_a_pipe_holds_carry_over(machine):
    (machine.work / "a\nb").mkdir()
    machine.spawn("cd a?b; export A=$(seq 20000) B=$(seq 20000)")
    assert machine.ask('pwd; echo "$B" | wc -l')["result"] == f"{machine.work}/a\nb\n20000\n"


@pytest.mark.parametrize(
    ("earlier", "script", "is_needed"),
    [
        ("make && cd build", "ls", True),
        ("if true; then pushd x; fi", "ls", True),
        ("cd build; make", "cd build; make", True),
        ("cd /srv/a && make", "cd /srv/b && make", False),
        (". .venv/bin/activate", "cd /srv; pytest", True),
        ("source env.sh; make a", "source env.sh; make b", False),
        ('PATH="$HOME/my bin:$PATH"\nmake', "make", True),
        ("CC=clang make; ./cdrom; echo cd .; find . -name x", "make", False),
    ],
)
def test_which_scripts_may_need_what_an_earlier_one_was_to_set(earlier, script, is_needed):
    from trio_swarm.engines import shell_effects

    assert shell_effects.dependents([script], shell_effects.effects_of(earlier)) == is_needed
