"""Forks, on one machine and across real SSH, and archives."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.fleet import open_fleet
from tests.support.waiting import until
from tests.timeline.test_snapshots_and_undo import diff, done
from tests.worktrees.test_crashes import until_answered

pytestmark = pytest.mark.slow


def names(machine, **params):
    return [agent["name"] for agent in machine.call("agent.list", **params)["agents"]]


def test_a_fork_has_the_files_of_its_turn_and_a_check_but_does_not_land(machine, repo):
    script = "echo 1 > one; git add one; git commit -qm One; echo 2 > two; cd .."
    machine.spawn(script, cwd=str(repo.top / "src"), worktree=True, check="true", scope="s")
    machine.swarm("wait", "a")
    machine.send("touch src/three; until test -e go; do sleep 0.02; done")
    source = Path(machine.agent()["cwd"])
    until((source / "three").exists)

    fork = machine.json("fork", "a")  # Of a turn under way it has nothing.
    assert (fork["forked_from"], fork["scope"], fork["memory"]) == (
        machine.agent()["id"],
        "s",
        "none",
    )
    assert (fork["goal"]["check"], fork["goal"]["land"]) == ("true", None)
    said = done(machine, "pwd; git status -sb; git log -1 --format=%s", "a-fork")["result"]
    assert said == f"{fork['cwd']}\n## swarm/a-fork\n?? two\nOne\n"
    assert fork["cwd"].endswith("/src")
    assert machine.refusal("agent.fork", agent="a", turn="t2").code == "AGENT_BUSY"
    machine.swarm("rm", "-f", "a")
    machine.swarm("wait", "a-fork")
    machine.swarm("merge", "a-fork")
    assert repo.git("ls-tree", "--name-only", "main:src").split() == ["b.txt", "one", "two"]


def test_a_fork_of_an_agent_with_no_worktree_never_shares_its_folder(machine, repo):
    machine.spawn("echo 1 > one", cwd=str(repo.top))
    machine.wait()
    before = repo.git("status", "-s")
    assert machine.swarm("fork", "a", "cat one; touch two").stdout == "1\n"
    assert repo.git("status", "-s") == before

    machine.spawn("true", "b")
    machine.wait(name="b")
    assert "-C DIR" in machine.swarm("fork", "b", status=1).stderr
    assert machine.swarm("fork", "b", "-C", machine.home, "pwd").stdout == f"{machine.home}\n"


def test_a_worktree_that_was_deleted_by_hand_is_forked_from_its_last_snapshot(machine, repo):
    folder = repo.agent("echo 1 > one")
    machine.swarm("stop", "a")
    shutil.rmtree(folder)
    assert machine.swarm("fork", "a", "cat one").stdout == "1\n"


def test_a_fork_crosses_ssh_with_its_files_and_its_conversation(machine, model, repo):
    with open_fleet(machine, "box") as fleet:
        (box,) = fleet.hosts
        engine = model.install("claude")
        box.add_programs("claude", "node")
        engine.log_in(box, model.url)
        box.login_script()
        fleet.add(box)
        box.run("git", "clone", "-q", repo.top, box.root / "elsewhere")
        repo.commit({"unpushed": os.urandom(3_000_000).hex()})  # It takes several parts.
        repo.spawn("RUN: pwd > one # MARK-one", engine="claude", permissions="all")
        machine.wait()
        machine.ask("MARK-two")

        refused = machine.swarm("fork", "a", "--to", "box", status=1).stderr
        assert "box: This machine has no clone of the repository my shop" in refused
        assert names(box) == []

        (box.root / "elsewhere").rename(box.home / "my shop")
        words = ("--turn", "t1", "--to", "box", "RUN: cat one > seen # MARK-three")
        assert machine.swarm("fork", "-d", "a", *words).stdout == "box:a\n"
        machine.call("agent.stop", agent="a")
        machine.kill_daemon()
        assert box.wait()["status"] == "done"
        assert model.requests()[-1]["marks"] == ["one", "three"]
        there = Path(box.agent()["cwd"])
        assert (there / "seen").read_text() == machine.agent()["cwd"] + "\n"
        assert (there / "unpushed").exists()
        box.swarm("merge", "a")
        assert list(machine.state.glob("parcels/*")) == list(box.state.glob("parcels/*")) == []


def test_an_archive_keeps_the_transcript_and_the_cost_and_frees_the_rest(machine, repo):
    folder = repo.agent("echo needle; echo 1 > one")
    done(machine, "echo 2 > two")
    (folder / "by-hand").write_text("3")
    id_ = machine.agent()["id"]
    said = machine.swarm("archive", "a").stdout
    assert f"saved as refs/swarm/saved/{id_}" in said
    assert (folder.exists(), repo.branches(), machine.agent_processes()) == (False, ["main"], [])
    assert not (machine.state / "archive" / id_ / "env.json").exists()

    machine.kill_daemon()
    assert (names(machine), os.listdir(machine.state / "agents")) == ([], [])
    assert "archived" in machine.swarm("ls", "--all").stdout
    assert "needle" in machine.swarm("logs", "-f", "a").stdout
    assert "needle" in machine.swarm("search", "needle").stdout
    assert machine.json("digest")["counts"] == {"done": 2}
    assert (diff(machine, "a"), diff(machine, "--turn", "t2", "a")) == (
        ["by-hand", "one", "two"],
        ["two"],
    )
    machine.swarm("show", "a")
    for method, params in (
        ("send", {"prompt": "true"}),
        ("resume", {}),
        ("undo", {}),
        ("merge", {}),
    ):
        assert machine.refusal(f"agent.{method}", agent="a", **params).code == "AGENT_ARCHIVED"

    assert machine.swarm("fork", "a", "cat one two by-hand").stdout == "1\n2\n3\n"
    assert machine.swarm("fork", "a", "--turn", "t1", "ls").stdout == "a.txt\none\nsrc\n"
    repo.agent()  # Its name is free, and its id still finds it.
    assert (machine.agent()["archived"], machine.agent(id_)["archived"]) == (False, True)
    machine.swarm("rm", id_)
    assert repo.git("for-each-ref", f"refs/swarm/snapshots/{id_}") == ""
    assert machine.json("digest")["counts"] == {"done": 5}


def test_an_archive_that_was_cut_short_is_finished(machine, repo):
    repo.agent("echo 1 > one")
    repo.kill_daemon_at(1, "worktree remove")
    saved = until_answered(machine, "agent.archive", agent="a")["saved"]
    assert (repo.defuse(), repo.git("show", f"{saved['ref']}:one")) == (True, "1")
    assert diff(machine, "a") == ["one"]

    id_ = machine.agent()["id"]
    machine.kill_daemon()
    (machine.state / "archive" / id_).rename(machine.state / "agents" / id_)
    assert (names(machine), names(machine, all=True)) == ([], ["a"])


def test_prune_archives_what_has_landed_and_deletes_by_age_only_what_it_has_shown(machine, repo):
    repo.agent("echo 1 > one; echo kept > x.log")
    repo.agent("echo 2 > two", "b")
    assert "swarm archive a" in machine.swarm("merge", "a").stderr
    machine.spawn("sleep 60", "busy")
    assert "--force" in machine.swarm("archive", "busy", status=1).stderr
    assert machine.swarm("prune", "--merged", "--dry-run").stdout == "Would archive a.\n"
    machine.swarm("prune", "--merged")
    assert names(machine) == ["b", "busy"]

    assert machine.swarm("prune", "--older-than", "1d").stdout == "Nothing is that old.\n"
    asked = machine.swarm("prune", "--older-than", "0", status=1)
    assert ("the archive of a" in asked.stdout, "the files saved from" in asked.stdout) == (
        True,
        True,
    )
    assert names(machine, all=True) == ["a", "b", "busy"]
    machine.call("archive.prune", before="2999-01-01T00:00:00Z", delete=[str(machine.work)])
    assert "Deleted 2" in machine.swarm("prune", "--older-than", "0", "--yes").stdout
    assert (names(machine, all=True), os.listdir(machine.state / "saved")) == (["b", "busy"], [])
    assert machine.work.exists()
