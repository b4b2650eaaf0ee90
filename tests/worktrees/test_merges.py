"""`swarm merge`: all of the work lands, or nothing changes."""

import signal

import pytest

from tests.support.waiting import is_alive, pid_in, until

pytestmark = pytest.mark.slow


def gated_merge(machine, name="a"):
    """A merge whose check waits for the file `go`, and that check's pid."""
    root = machine.root
    check = f"echo $$ > {root}/{name}.pid; until [ -e {root}/go ]; do sleep 0.02; done"
    (root / f"{name}.pid").unlink(missing_ok=True)
    return machine.start("swarm", "merge", "--check", check, name), pid_in(root / f"{name}.pid")


def test_whatever_stands_in_the_way_is_named_and_nothing_changes(machine, repo):
    script = "echo ours > a.txt; git add a.txt; echo n > new; echo e > .env; git add -f .env"
    folder = repo.agent(script)

    def refused(code, *named, **params):
        before = repo.picture(folder)
        error = machine.refusal("agent.merge", agent="a", **params)
        assert error.code == code, error
        assert [name for name in named if name not in error.message] == []
        assert repo.picture(folder) == before

    refused("CHECK_FAILED", "status 3", "ours", check="cat a.txt; rm a.txt; exit 3")
    refused("BASE_NOT_FOUND", "nowhere", into="nowhere")
    refused("INVALID_PARAMS", "goes when it does", into="swarm/a")
    repo.git("switch", "-qc", "own", cwd=folder)
    refused("LOCAL_CHANGES", "itself on own", into="own")
    refused("INVALID_PARAMS", "goes when it does", into="swarm/a")
    signing = {"COUNT": "2", "KEY_0": "commit.gpgSign", "VALUE_0": "true"}
    signing |= {"KEY_1": "gpg.program", "VALUE_1": "false"}
    env = machine.env | {f"GIT_CONFIG_{name}": value for name, value in signing.items()}
    refused("GIT_FAILED", "failed to sign", env=env)
    repo.write({"a.txt": "mine\n", "new": "mine\n", ".env": "mine\n"})
    refused("LOCAL_CHANGES", "\n  .env\n  a.txt\n  new\n")
    repo.git("checkout", "a.txt")
    repo.git("clean", "-fxq")
    repo.write({"new/kept.log": "mine\n"})
    refused("LOCAL_CHANGES", "new")
    repo.git("init", "-q", "new")
    repo.git("-C", "new", "commit", "-q", "--allow-empty", "-m", "Mine")
    refused("LOCAL_CHANGES", "\n  new\n")
    repo.git("clean", "-ffdxq")
    repo.commit({"a.txt": "theirs\n"})
    refused("MERGE_CONFLICT", "\n  a.txt\n")
    repo.git("rebase", "--exec", "false", "HEAD~", status=1)
    machine.ask("git add -A; git commit -qm Ours; git merge main")
    refused("MERGE_CONFLICT", "middle of a merge", "a.txt")
    machine.ask("echo both > a.txt; git commit -qam Both")
    refused("LOCAL_CHANGES", "being rebased")
    repo.git("rebase", "--abort")
    machine.send("sleep 300")
    refused("AGENT_BUSY", "swarm wait a")
    machine.swarm("stop", "a")

    repo.write({"src/b.txt": "unrelated edit\n"})
    machine.swarm("merge", "--force", "a")
    assert (repo.top / "a.txt").read_text() == "both\n"
    assert repo.git("status", "-s") == "M src/b.txt"


def test_the_check_sees_both_sides_after_the_setup_and_leaves_no_process(machine, repo):
    machine.configure("[worktrees]\nsetup = 'cp .env set-up.log'")
    repo.write({".env": "secret", ".worktreeinclude": ".env\n"})
    folder = repo.agent("echo c > c")
    repo.commit({"d": "d\n"})
    check = f"cat c d set-up.log && touch litter && (sleep 300 & echo $! > {machine.root}/pid)"
    merged = machine.json("merge", "--check", check, "a")
    assert (merged["commit"], merged["files_changed"]) == (repo.git("rev-parse", "main"), 1)
    assert repo.git("rev-parse", "main^2") == repo.git("rev-parse", "swarm/a")
    assert not is_alive(pid_in(machine.root / "pid"))
    assert (repo.git("status", "-s", cwd=folder), repo.worktrees()) == ("", 1)
    assert not (repo.top / "litter").exists()
    assert machine.json("merge", "a")["commit"] is None


def test_squashing_again_brings_only_what_is_new_even_with_no_identity(machine, repo):
    repo.agent("echo one > a.txt; git commit -qam One; echo c > c")
    (machine.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    machine.swarm("merge", "--squash", "-m", "First", "a")
    assert repo.changed() == []
    machine.ask("echo two > a.txt")
    assert repo.changed() == ["a.txt"]
    machine.swarm("merge", "--squash", "-m", "Second", "a")
    log = repo.git("log", "--format=%s by %an").split("\n")
    assert log == ["Second by trio-swarm", "First by trio-swarm", "By hand by Test"]
    assert (repo.top / "a.txt").read_text() == "two\n"
    assert "saved" not in machine.json("rm", "a")


def test_a_base_need_not_be_checked_out_or_be_a_branch(machine, repo):
    repo.git("branch", "release")
    repo.git("tag", "release")
    repo.agent("git switch -qc own; echo c > c", base="release")
    assert machine.json("merge", "a")["into"] == "release"
    assert repo.git("show", "heads/release:c") == "c"
    assert not (repo.top / "c").exists()
    repo.git("switch", "-q", "--detach")
    repo.agent("echo d > d", "b")
    assert "--into BRANCH" in machine.swarm("merge", "b", status=1).stderr
    machine.swarm("merge", "--into", "main", "b")
    assert repo.git("show", "main:d") == "d"
    assert machine.swarm("rm", "a", "b").stdout == "Removed a.\nRemoved b.\n"
    assert "own" in repo.branches()


def test_a_commit_that_the_person_took_back_returns_only_if_they_say_so(machine, repo):
    repo.commit({"key": "secret\n"})
    folder = repo.agent("echo c > c; git add c; git commit -qm C")
    repo.agent("echo d > d", "b")
    repo.git("reset", "-q", "--hard", "HEAD~")
    rebase, anyway = machine.refusal("agent.merge", agent="a").message.split("`")[1::2]
    machine.run("sh", "-c", rebase, cwd=folder)
    machine.call("agent.merge", agent="a")
    assert [(repo.top / name).exists() for name in ("c", "key")] == [True, False]
    assert anyway == "swarm merge --into main a"
    machine.call("agent.merge", agent="b", into="main")
    assert (repo.top / "key").exists()


def test_a_submodule_is_merged_into_but_never_replaced_while_it_has_files(machine, repo):
    repo.add_submodule("lib")
    inner = repo.top / "lib"
    repo.agent("echo c > config", cwd=str(inner))
    machine.call("agent.merge", agent="a")
    assert (inner / "config").read_text() == "c\n"
    machine.ask("echo d > d")
    assert f"{inner}-a-" in machine.call("agent.remove", agent="a")["saved"]["command"]
    repo.git("commit", "-qam", "Newer library")
    (inner / "mine").write_text("untracked")
    repo.agent("git rm -q lib; echo file > lib", "b")
    assert "\n  lib\n" in machine.refusal("agent.merge", agent="b").message
    assert (inner / "mine").read_text() == "untracked"


def test_a_program_that_git_runs_cannot_hold_up_a_later_merge_or_a_removal(machine, repo):
    pid = machine.root / "pid"
    machine.install("signer", f"#!/bin/sh\necho $$ > {pid}; exec sleep 300")
    machine.install("lingerer", "#!/bin/sh\nsetsid sleep 300 < /dev/null > /dev/null & exec cat")
    repo.commit({".gitattributes": "a.txt filter=lingerer\n"})
    repo.git("config", "filter.lingerer.smudge", "lingerer")
    repo.agent("echo c > c")
    repo.git("config", "gpg.program", "signer")
    repo.git("config", "commit.gpgSign", "true")
    merge, signer = machine.start("swarm", "merge", "a"), pid_in(pid)
    pid.unlink()
    merge.send_signal(signal.SIGINT)
    until(lambda: not is_alive(signer))
    merge, signer = machine.start("swarm", "merge", "a"), pid_in(pid)
    saved = machine.call("agent.remove", agent="a")["saved"]
    assert (merge.wait(60), is_alive(signer)) == (1, False)
    assert repo.git("show", f"{saved['ref']}:c") == "c"


def test_an_agent_that_must_ask_cannot_run_a_command_as_a_check(machine, repo, puppet):
    repo.agent("echo c > c")
    merge = f"['swarm', 'merge', '--check', 'touch {machine.root}/ran', 'a']"
    puppet(
        f"import subprocess; subprocess.run({merge}, stderr=open('said', 'w')); done()",
        name="asker",
    )
    machine.wait(name="asker")
    assert "cannot run a check" in (machine.work / "said").read_text()
    assert not (machine.root / "ran").exists()


def test_merges_take_turns_and_a_base_that_moved_is_checked_again(machine, repo):
    repo.agent("echo a > from-a")
    repo.agent("echo b > from-b", "b")
    first, _ = gated_merge(machine)
    second = machine.start("swarm", "merge", "--check", "cat from-a from-b by-hand", "b")
    assert repo.changed() == ["from-a"]
    repo.commit({"by-hand": "c\n"})
    (machine.root / "a.pid").unlink()
    (machine.root / "go").touch()
    assert (first.wait(60), second.wait(60)) == (0, 0)
    assert (machine.root / "a.pid").exists()
    assert {"from-a", "from-b", "by-hand"} <= set(repo.git("ls-files").split())


def test_a_prompt_an_edit_ctrl_c_or_a_kill_during_the_check_calls_the_merge_off(machine, repo):
    folder, base = repo.agent("echo c > c"), repo.git("rev-parse", "main")

    def is_called_off(check):
        until(lambda: not is_alive(check) and repo.worktrees() == 1)
        return repo.git("rev-parse", "main", "swarm/a").split() == [base, base]

    merge, check = gated_merge(machine)
    assert machine.ask("echo d > d")["status"] == "done"
    assert (merge.wait(60), is_called_off(check)) == (1, True)

    merge, check = gated_merge(machine)
    merge.send_signal(signal.SIGINT)
    assert (merge.wait(60), is_called_off(check)) == (130, True)

    merge, check = gated_merge(machine)
    machine.kill_daemon()
    assert "Merging again is safe" in merge.communicate(timeout=60)[1]
    machine.swarm("daemon", "start")
    assert is_called_off(check)

    edit = machine.refusal("agent.merge", agent="a", check=f"touch {folder}/e")
    assert "went on working" in edit.message

    merge, check = gated_merge(machine)
    saved = machine.json("rm", "a")["saved"]
    assert (merge.wait(60), is_alive(check), repo.worktrees()) == (1, False, 0)
    assert {"c", "d", "e"} <= set(repo.git("ls-tree", "--name-only", saved["ref"]).split())


def test_work_that_landed_by_a_cherry_pick_or_on_a_renamed_base_is_no_change(machine, repo):
    folder = repo.agent("echo c > c; git add c; git commit -qm C")
    repo.commit({"d": "d\n"})
    assert repo.changed() == ["c"]
    repo.git("cherry-pick", "swarm/a")
    assert repo.changed() == []
    (folder / "e").write_text("e\n")
    repo.git("branch", "-m", "trunk")
    machine.call("agent.merge", agent="a", into="trunk")
    assert repo.changed() == []
    (folder / "f").write_text("f\n")
    repo.git("branch", "locked")
    (repo.top / ".git/refs/heads/locked.lock").touch()
    machine.refusal("agent.merge", agent="a", into="locked")
    assert machine.call("agent.merge", agent="a")["into"] == "trunk"
