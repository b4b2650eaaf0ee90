"""A merge whose git is killed is finished or taken back, by the same daemon or by the next."""

import os
import signal

import psutil
import pytest

from tests.support.namespaces import system_program
from tests.support.repository import Repository
from tests.support.waiting import is_alive, until
from tests.worktrees.test_fast_forward import contents

pytestmark = pytest.mark.slow

WORK = r"""
echo new > a.txt; rm src/b.txt; mkdir n; echo new > n/file; echo new > "$(printf 'odd\377')"
echo new > z
"""


class Stalled:
    """A merge that has changed all files but `z`, where git waits for a filter."""

    def __init__(self, machine):
        self.machine = machine
        files = {".gitattributes": "z filter=last\n", "mine": "old\n", "z": "old\n"}
        repo = self.repo = Repository(machine, **files)
        repo.agent(WORK)
        repo.write({"mine": "staged\n", "untracked": "mine\n"})
        repo.git("add", "mine")
        repo.write({"mine": "edited\n"})
        self.before = self.picture()
        pids, self.gate = machine.root / "pids", machine.root / "gate"
        wait = f"until test -e {self.gate}; do sleep 0.05; done"
        repo.git("config", "filter.last.smudge", f"echo $$ $PPID > {pids}; {wait}; cat")
        self.client = machine.start("swarm", "merge", "a")
        self.filter, self.git = map(int, until(lambda: pids.exists() and pids.read_text()).split())
        assert (repo.top / "a.txt").read_text() == "new\n"
        repo.git("config", "--unset", "filter.last.smudge")

    def picture(self):
        repo = self.repo
        return repo.git("rev-parse", "main"), repo.git("status", "-s"), contents(repo.top)

    def kill_both(self):
        self.machine.kill_daemon()
        os.kill(self.git, signal.SIGKILL)
        self.client.communicate()

    def outcome(self):
        return until(lambda: [said for said in self.machine.notices() if "erge" in said])[-1]


@pytest.mark.parametrize("victim", ["git", "git and daemon", "machine"])
def test_the_files_are_put_back_and_the_next_merge_lands(machine, victim):
    merge = Stalled(machine)
    if victim == "git":
        os.kill(merge.git, signal.SIGKILL)
        said = merge.client.communicate()[1]
        assert (merge.client.returncode, "killed by signal 9" in said) == (1, True)
    else:
        machine.cut_power() if victim == "machine" else merge.kill_both()
        said = merge.outcome()
    assert "your files are as they were" in said
    assert merge.picture() == merge.before
    assert (list(merge.repo.top.glob(".git/**/*.lock")), is_alive(merge.filter)) == ([], False)
    machine.swarm("merge", "a")
    assert merge.repo.git("status", "-s") == "MM mine\n?? untracked"
    assert (merge.repo.top / "z").read_text() == "new\n"
    assert list(machine.state.glob("landings/*")) == []


def test_an_edit_made_since_stays_and_no_merge_advises_committing_it(machine):
    merge = Stalled(machine)
    merge.kill_both()
    repo = merge.repo
    repo.write({"a.txt": "new\nand mine\n", "n/file": ""})  # The latter as git begins a file.
    assert "or an edit of yours:\n  a.txt\nKeep" in merge.outcome()
    assert repo.git("status", "-s") == "M a.txt\nMM mine\n?? untracked"
    machine.call("agent.remove", agent="a")
    repo.agent("echo other > a.txt", name="b")
    said = machine.refusal("agent.merge", agent="b").message
    assert ("cut short" in said, "Commit" in said) == (True, False)
    assert (repo.top / "a.txt").read_text() == "new\nand mine\n"
    repo.git("checkout", "HEAD", "--", "a.txt")
    machine.call("agent.merge", agent="b")
    assert list(machine.state.glob("landings/*")) == []


def test_a_git_that_outlives_its_daemon_is_left_to_finish(machine):
    merge = Stalled(machine)
    machine.kill_daemon()
    machine.call("daemon.ping")
    again = machine.start("swarm", "merge", "a")
    merge.gate.touch()
    assert "Nothing to merge" in again.communicate()[0]
    assert merge.outcome().startswith("Merged into main")
    assert merge.repo.git("status", "-s") == "MM mine\n?? untracked"


def test_a_merge_that_landed_and_that_the_person_then_reset_is_left_alone(machine):
    merge = Stalled(machine)
    machine.kill_daemon()
    merge.gate.touch()
    until(lambda: not is_alive(merge.git))
    merge.repo.git("reset", "--soft", "HEAD~")
    theirs = merge.picture()
    assert merge.outcome().startswith("Merged into main")
    assert merge.picture() == theirs


def test_the_lock_of_a_living_git_is_left_until_that_ends(machine):
    merge = Stalled(machine)
    merge.kill_both()
    repo, editing = merge.repo, machine.root / "editing"
    (lock := repo.top / ".git/index.lock").unlink()
    editor = f"touch {editing}; while test -e {editing}; do sleep 0.05; done; echo Mine >"
    commit = machine.start("git", "-C", repo.top, "commit", "mine", env={"GIT_EDITOR": editor})
    until(editing.exists)
    again = machine.start("swarm", "merge", "a")
    until(lambda: not is_alive(merge.filter))  # The new daemon has begun to settle the merge.
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(again.pid).wait(1)
    assert lock.exists()
    editing.unlink()
    assert (commit.wait(), again.wait()) == (0, 0)
    assert repo.git("status", "-s") == "?? untracked"
    assert repo.git("show", "main:mine", "main:z") == "edited\nnew"


@pytest.mark.parametrize(
    ("command", "steps", "has_landed"),
    [
        ("reset --quiet", 'touch "$dir/index.lock" "$common/refs/heads/swarm/a.lock"', False),
        ("merge --ff-only", 'git read-tree -um swarm/a; touch "$dir/refs/heads/main.lock"', False),
        ("merge --ff-only", 'git merge -q swarm/a; touch "$dir/HEAD.lock"', True),
    ],
    ids=["committing", "before the branch moves", "after the branch moves"],
)
def test_a_kill_at_a_moment_that_no_filter_can_stop_git_at(machine, command, steps, has_landed):
    repo = Repository(machine)
    folder = repo.agent("echo new > a.txt; echo new > c")
    before, real = repo.picture(folder), system_program("git")
    (machine.bin / "git").unlink()
    machine.install(
        "git",
        f"""#!/bin/sh
        case "$*" in *"{command}"*) if ! test -e ~/was-killed; then
            touch ~/was-killed; cd "$2"
            dir=$(git rev-parse --git-dir) common=$(git rev-parse --git-common-dir)
            {steps}
            kill -KILL $$
        fi esac
        exec {real} "$@"
        """,
    )
    machine.swarm("merge", "a", status=0 if has_landed else 1)
    assert list(repo.top.glob(".git/**/*.lock")) == []
    assert has_landed or repo.picture(folder) == before
    machine.swarm("merge", "a")
    assert (repo.git("status", "-s"), repo.git("show", "main:c")) == ("", "new")
