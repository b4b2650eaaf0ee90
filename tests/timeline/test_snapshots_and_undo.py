"""Snapshots, and undo of the files, with agents that run scripts."""

import os
from pathlib import Path

import pytest

from tests.support.waiting import until
from tests.worktrees.test_crashes import until_answered

pytestmark = pytest.mark.slow


def state_of(repo, folder):
    """All that an undo must bring back."""
    asked = (["status", "-sb", "-uall"], ["diff"], ["diff", "--cached"], ["rev-parse", "HEAD"])
    paths = (path for path in folder.rglob("*") if path.name != ".git")
    files = {
        str(path.relative_to(folder)): (path.lstat().st_mode, path.is_file() and path.read_text())
        for path in paths
    }
    return [repo.git(*words, cwd=folder) for words in asked], files


def done(machine, script, name="a"):
    turn = machine.ask(f"set -e\n{script}", name)
    assert turn["status"] == "done", turn
    return turn


def diff(machine, *words):
    return [file["path"] for file in machine.json("diff", *words)["files"]]


def test_each_turn_ends_with_a_snapshot_that_leaves_the_checkout_alone(machine, repo):
    folder = repo.agent("echo 1 > one; git add one; echo more >> one; echo x > x.log")
    first = machine.wait()
    assert repo.git("status", "-s", cwd=folder) == "AM one"
    assert repo.git("rev-parse", "swarm/a") == repo.git("rev-parse", "main")
    assert repo.git("show", f"{first['snapshot']}:one") == "1\nmore"
    (folder / "by-hand").write_text("mine")
    failed = machine.ask("echo 2 > two; false")
    assert repo.git("show", f"{failed['snapshot']}:two") == "2"
    assert (diff(machine, "--turn", "t1", "a"), diff(machine, "a", "--turn", "t2")) == (
        ["one"],
        ["two"],
    )
    assert "refs/swarm/snapshots/" in repo.git("for-each-ref", "--points-at", first["snapshot"])

    repo.agent("echo 2 > two; echo 3 > three", "b")
    assert diff(machine, "a", "--stat", "b") == ["by-hand", "one", "three"]
    assert diff(machine, "--turn", "t1", "a", "b") == ["one", "three", "two"]
    machine.swarm("rm", "a", "b")
    assert repo.git("for-each-ref", "refs/swarm/snapshots") == ""


def test_in_a_large_checkout_a_snapshot_misses_no_change_and_writes_no_index(machine, repo):
    repo.write({f"many/{number}": "old" for number in range(1500)})
    repo.git("add", "many")
    repo.git("commit", "-qm", "Many")
    folder = repo.agent("printf new > many/1")
    index = Path(repo.git("rev-parse", "--absolute-git-dir", cwd=folder), "index")
    before = index.read_bytes()
    until(lambda: machine.call("agent.diff", agent="a") and list(machine.folder().glob("index-*")))
    done(machine, "printf new > many/2; printf old > many/1")
    assert (diff(machine, "--turn", "t2", "a"), index.read_bytes()) == (
        ["many/1", "many/2"],
        before,
    )
    assert diff(machine, "a") == ["many/2"]


def test_from_and_base_take_an_agents_latest_work_as_commits(machine, repo):
    folder = repo.agent("echo 1 > one")
    before = repo.git("status", "-sb", cwd=folder)
    for name, *flags in (("b", "--from", "a"), ("c", "--base", "swarm/a")):
        script = "git diff --name-only main...HEAD; git status -s"
        said = machine.swarm("run", "-e", "shell", "-n", name, *flags, script, cwd=repo.top).stdout
        assert said == "one\n"
    assert (repo.changed("b"), repo.changed("c")) == (["one"], [])
    assert repo.git("status", "-sb", cwd=folder) == before
    machine.swarm("merge", "b")
    assert repo.git("show", "main:one") == "1"
    assert machine.refusal("agent.spawn", cwd="/", **{"from": "nobody"}).code == "AGENT_NOT_FOUND"


@pytest.mark.parametrize("sandbox", [False, True])
def test_undo_brings_back_files_index_and_head_and_can_itself_be_undone(machine, repo, sandbox):
    if sandbox:
        machine.add_programs("bwrap")
    script = "echo 1 > one; git add one; echo 2 >> one; mkdir d; echo f > d/f; echo x > x.log"
    folder = repo.agent(script, sandbox=sandbox)
    (folder / "by-hand").write_text("between the turns")
    before = state_of(repo, folder)
    done(
        machine,
        "rm -r d a.txt; echo d > d; mkdir -p new/deep; echo n > new/deep/n; ln -s one link\n"
        "chmod +x one; git add -A; git commit -qm Two; git switch -qc other; echo late > late",
    )
    (folder / "later").write_text("after the turn")
    after = state_of(repo, folder)

    said = machine.swarm("undo", "a").stdout
    assert said.startswith("Undid t2 of a.\n")
    # The person's git has no view of a sandbox's index.
    assert state_of(repo, folder)[sandbox:] == before[sandbox:]
    assert [turn["undone"] for turn in machine.turns()] == [False, True]
    assert "> [undone] set -e" in machine.swarm("logs", "a").stdout
    assert machine.agent()["work"]["files_changed"] == 3

    back = said.rpartition("To come back: ")[2].split()
    assert machine.run(*back).stdout.startswith("Restored t2 of a.\n")
    assert state_of(repo, folder)[1] == after[1]
    assert repo.git("log", "-1", "--format=%s", cwd=folder) == "Two"
    assert machine.call("agent.undo", agent="a", to="t1")["undone"] == ["t2"]
    assert done(machine, "git status -sb")["result"] == "## swarm/a\nAM one\n?? d/\n"
    assert machine.call("agent.undo", agent="a", to="t2")["restored"] == ["t2"]
    assert machine.agent()["undone"] == ["t3"]


def test_undo_destroys_no_file_that_git_ignores(machine, repo):
    folder = repo.agent("echo secret > .env; echo old > out")
    done(
        machine,
        "printf 'out\\nbuilt/\\n' > .gitignore; echo new > out; mkdir built; echo b > built/b",
    )
    undone = machine.call("agent.undo", agent="a")
    assert (folder / ".env").read_text() == "secret\n"
    assert repo.git("status", "-s", cwd=folder) == "?? out"
    assert (folder / "out").read_text() == "old\n"
    (aside,) = machine.state.glob("saved/*/u1-*")
    assert ((aside / "out").read_text(), (aside / "built/b").read_text()) == ("new\n", "b\n")
    assert str(aside) in undone["warnings"][0]
    assert machine.call("archive.prune", before="2999-01-01T00:00:00Z")["expired"] == []
    machine.swarm("undo", "--to", "u1", "a")
    assert [(folder / name).read_text() for name in ("out", "built/b")] == ["new\n", "b\n"]


def test_undo_follows_the_agents_branches_and_loses_no_commit(machine, repo):
    commit = "git commit -q --allow-empty -m"
    folder = repo.agent(f"git switch -qc feature; {commit} One")
    done(machine, f"{commit} Two")
    done(machine, f"git switch -q swarm/a; {commit} Own; git switch -q --detach main")

    def after_undo(*words):
        said = machine.swarm("undo", *words, "a").stderr
        tips = [repo.git("log", "-1", "--format=%s", it) for it in ("feature", "swarm/a")]
        return repo.git("branch", "--show-current", cwd=folder), tips, "detached" in said

    assert after_undo() == ("feature", ["Two", "By hand"], False)
    assert after_undo() == ("feature", ["One", "By hand"], False)
    assert after_undo("--to", "u1") == ("", ["One", "Own"], False)
    assert after_undo("--to", "t2") == ("", ["One", "By hand"], True)


def test_undo_names_what_it_took_beside_the_turn_and_what_it_could_not(machine, repo):
    folder = repo.agent()
    done(machine, "git init -q inner; touch inner/x made")
    (folder / "mine").touch()
    assert machine.json("fork", "a")["warnings"][0].endswith("\n  inner")
    edits, repositories = machine.call("agent.undo", agent="a")["warnings"]
    assert (edits.split("\n")[1:], repositories.split("\n")[1:]) == (["  mine"], ["  inner"])


def test_wait_goes_by_the_turns_that_are_not_undone(machine):
    machine.spawn("false")
    machine.wait()
    machine.ask("echo good")
    machine.swarm("undo", "a")
    assert (machine.swarm("wait", "a", status=1).stdout, machine.wait()["id"]) == ("", "t1")
    assert "t2 done · undone" in machine.swarm("wait", "--turn", "t2", "a").stderr
    machine.swarm("undo", "--to", "t2", "a")
    assert machine.swarm("wait", "a").stdout == "good\n"


def test_a_huge_untracked_file_is_left_out_and_left_alone(machine, repo):
    folder = repo.agent(
        "dd if=/dev/zero of=huge bs=1 count=1 seek=70000000 2>/dev/null; touch small"
    )
    done(machine, "true")
    assert diff(machine, "--turn", "t1", "a") == ["small"]
    assert sum("huge" in notice for notice in machine.notices()) == 1
    machine.swarm("undo", "a")
    machine.swarm("undo", "a")
    assert ((folder / "huge").exists(), (folder / "small").exists()) == (True, False)


def test_undoing_a_failed_turn_clears_it_and_a_passed_check_no_longer_counts(machine, repo):
    repo.agent("echo 1 > one")
    machine.ask("echo half > two; false")
    machine.swarm("undo", "a")
    assert (machine.agent()["phase"], machine.agent()["attention"]) == ("done", None)
    machine.swarm("merge", "a")
    assert "stays there" in machine.swarm("undo", "a").stderr
    assert repo.git("ls-tree", "--name-only", "main", "one", "two") == "one"

    repo.spawn("touch good", "b", check="test -e good")
    machine.swarm("wait", "b")
    assert "swarm retry b" in machine.swarm("undo", "b").stderr
    assert machine.agent("b")["goal"]["stage"] == "cancelled"


def test_what_cannot_be_undone_is_refused_by_name_and_changes_nothing(machine, repo):
    folder = repo.agent("echo 1 > one")
    machine.send("touch began; until test -e go; do sleep 0.02; done")
    withdrawn = machine.send("true")["id"]
    until((folder / "began").exists)
    machine.call("agent.cancel", agent="a", turn=withdrawn)
    before = repo.picture(folder)
    assert machine.refusal("agent.undo", agent="a").message.startswith("a is working")
    assert repo.picture(folder) == before
    (folder / "go").touch()
    machine.wait("t2")
    before = repo.picture(folder), machine.agent()["undone"]
    for to, code in (("t9", "TURN_NOT_FOUND"), ("u1", "TURN_NOT_FOUND"), ("t3", "NO_SNAPSHOT")):
        refusal = machine.refusal("agent.undo", agent="a", to=to)
        assert (refusal.code, to in refusal.message) == (code, True)
    assert (repo.picture(folder), machine.agent()["undone"]) == before


def test_outside_a_worktree_no_file_is_touched(machine):
    machine.spawn("touch made")
    machine.wait()
    assert "no file was touched" in machine.swarm("undo", "a").stdout
    assert (os.listdir(machine.work), machine.agent()["phase"]) == (["made"], "idle")
    assert machine.refusal("agent.undo", agent="a").code == "TURN_NOT_FOUND"


@pytest.mark.parametrize("step", ["update-ref", "reset --quiet", "checkout-index"])
def test_an_undo_happens_once_wherever_the_daemon_dies(machine, repo, step):
    folder = repo.agent("echo 1 > one")
    before = state_of(repo, folder)
    done(machine, "echo 2 > one; echo 2 > two; git add -A; git commit -qm Two")
    repo.kill_daemon_at(1, step)
    assert until_answered(machine, "agent.undo", agent="a", key="k")["undone"] == ["t2"]
    assert repo.defuse()
    assert (state_of(repo, folder), machine.agent()["undone"]) == (before, ["t2"])


def test_no_turn_starts_on_files_that_a_dead_daemon_had_half_put_back(machine, repo):
    repo.agent("echo 1 > one")
    done(machine, "echo 2 > one; echo 2 > two")
    repo.kill_daemon_at(1, "reset --quiet")
    assert machine.refusal("agent.undo", agent="a").code == "CONNECTION_LOST"
    until_answered(machine, "agent.send", agent="a", prompt="cat one; ls", key="k")
    assert machine.wait()["result"] == "1\na.txt\none\nsrc\n"
