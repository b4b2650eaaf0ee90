"""The landing queue, with real git."""

import shutil

import pytest

from tests.support.waiting import pid_in, until

pytestmark = pytest.mark.slow


def land(repo, script, name="a", **params):
    return repo.spawn(script, name, land="merge", **params)


def test_the_work_lands_once_checked_and_every_list_says_so(machine, repo):
    flags = ("-e", "shell", "-n", "a", "--check", "test -e ../a.txt", "--land", "merge")
    ran = machine.swarm("run", *flags, "echo new > c.txt", cwd=repo.top / "src")
    commit = repo.git("rev-parse", "main")
    assert f"The goal has landed as {commit[:10]}." in ran.stderr
    assert "● Check of the merged result: test -e ../a.txt" in ran.stderr
    assert ((repo.top / "src/c.txt").read_text(), repo.changed()) == ("new\n", [])
    assert machine.agent()["goal"]["commit"] == commit

    repo.agent("echo b > a.txt", "clashes")
    repo.agent("echo d > d.txt", "waits")
    repo.commit({"a.txt": "mine\n"})
    machine.swarm("merge", "clashes", status=1)
    until(lambda: machine.agent("waits")["work"])
    listed, digest = machine.swarm("ls").stdout, machine.swarm("digest").stdout
    assert all(it in listed for it in ("landed +1 -0", "conflicting +1 -1", "unmerged +1 -0"))
    assert all(
        it in digest for it in ("Landed\n  a ", "Conflicting\n  clashes", "Unmerged\n  waits")
    )

    machine.ask("echo Only a question")
    machine.swarm("wait", "a")
    assert machine.agent()["goal"]["commit"] == commit


def test_nothing_is_not_landed(machine, repo, ended):
    land(repo, "true", check="true")
    assert ended()["reason"]["code"] == "NO_CHANGES"


@pytest.mark.parametrize("changed", ["check.sh", "ci/deep/rules", "Makefile"])
def test_a_change_to_the_check_waits_for_the_persons_merge(machine, repo, ended, changed):
    repo.commit({"check.sh": "true\n", "ci/deep/rules": "", "Makefile": ""})
    machine.configure(f'[worktrees.repositories."{repo.top}"]\nprotect = ["Makefile", "ci/**"]')
    before = repo.git("rev-parse", "main")
    land(repo, f"echo true >> {changed}", check="sh ./check.sh")
    why = ended()["reason"]
    assert (why["code"], f"\n  {changed}\n" in why["detail"]) == ("CHECK_CHANGED", True)
    assert repo.git("rev-parse", "main") == before
    machine.swarm("merge", "a")
    assert ended()["commit"] == repo.git("rev-parse", "main") != before


@pytest.mark.parametrize("then", ["true", "git commit -qam Resolved"])
def test_a_conflict_goes_back_with_the_base_merged_in(machine, repo, worker, ended, then):
    worker.follow(f"""case "$PROMPT" in
        Fix) echo agent > a.txt; echo $$ > {machine.root}/pid
            until [ -e {machine.root}/go ]; do sleep 0.05; done;;
        *) cat a.txt; git status -s; printf 'agent\\nperson\\n' > a.txt; {then};;
    esac""")
    land(repo, "Fix", engine="claude", check="true")
    pid_in(machine.root / "pid")
    repo.commit({"a.txt": "person\n"})
    (machine.root / "go").touch()
    goal, turn = ended(), machine.turns()[-1]
    assert (goal["stage"], goal["attempt"], turn["source"]) == ("landed", 2, "merge")
    assert "conflict:\n  a.txt" in turn["prompt"]
    assert any("conflict" in notice and "a.txt" in notice for notice in machine.notices())
    assert "<<<<<<<" in turn["result"] and "UU a.txt" in turn["result"]
    assert (repo.top / "a.txt").read_text() == "agent\nperson\n"
    assert "<<<<<<<" not in repo.git("log", "-p", "-m", "main")


def test_conflict_markers_never_land(machine, repo, worker, ended):
    worker.follow("echo agent > a.txt")
    repo.agent("Fix", engine="claude")
    worker.follow("git commit -qam Unresolved; true")
    repo.commit({"a.txt": "person\n"})
    assert "was not merged" in machine.swarm("merge", "--resolve", "a", status=1).stderr
    assert "has left conflict markers" in machine.swarm("merge", "a", status=1).stderr
    assert (ended()["reason"]["code"], (repo.top / "a.txt").read_text()) == (
        "NO_PROGRESS",
        "person\n",
    )


def test_a_failure_only_on_the_merged_result_goes_back_and_resolve_follows_it(
    machine, repo, worker
):
    worker.follow('case "$PROMPT" in *"merged result"*) mv one three;; *) touch one;; esac')
    repo.agent("Fix", engine="claude")
    repo.commit({"two": ""})
    merged = machine.json("merge", "--resolve", "--check", "! ls one two", "a")
    assert merged["commit"] == repo.git("rev-parse", "main")
    assert {"two", "three"} == {"one", "two", "three"} & set(repo.git("ls-files").split())


def test_the_persons_edits_make_it_wait_and_say_so(machine, repo, ended):
    repo.write({"a.txt": "unsaved\n"})
    land(repo, "echo agent > a.txt")
    assert "a.txt" in machine.swarm("wait", "--or-blocked", "a", status=3).stderr
    assert machine.agent()["attention"]["code"] == "LOCAL_CHANGES"
    land(repo, "touch other", "b")
    assert ended("b")["stage"] == "landed"
    assert (repo.top / "a.txt").read_text() == "unsaved\n"
    repo.git("stash")
    assert ended()["stage"] == "landed"


@pytest.mark.parametrize(("bad", "most_runs"), [(None, 3), (13, 12)])
def test_twenty_branches_are_checked_together(machine, repo, ended, bad, most_runs):
    machine.configure("[limits]\nmax_working = 20")
    names, log = [f"n{number}" for number in range(20)], machine.root / "runs"
    for number, name in enumerate(names):
        repo.spawn(f"touch {name} {'bad' if number == bad else ''}", name)
    machine.swarm("wait", *names)
    check = f"echo run >> {log}; test ! -e bad && git rev-parse HEAD^{{tree}} >> {log}"
    machine.swarm("merge", "-d", "--check", check, *names)
    stages = [ended(name)["stage"] for name in names]
    assert stages == ["failed" if number == bad else "landed" for number in range(20)]
    logged = log.read_text().split()
    assert logged.count("run") <= most_runs
    moves = repo.git("log", "-g", "--format=%T", "main").split()[:-1]
    assert moves and set(moves) <= set(logged)
    assert len(repo.git("ls-files", "n*").split()) == stages.count("landed")


def test_a_base_that_moves_during_the_check_is_checked_again(machine, repo, ended):
    log = machine.root / "seen"
    check = f"case $PWD in *.check) ls >> {log}; until [ -e {log}.go ]; do sleep 0.05; done;; esac"
    land(repo, "touch one", check=check)
    until(log.exists)
    repo.commit({"two": ""})
    log.with_suffix(".go").touch()
    assert (ended()["stage"], log.read_text().split().count("two")) == ("landed", 1)


def test_a_prompt_calls_a_queued_merge_off(machine, repo):
    repo.agent("echo agent > a.txt")
    repo.write({"a.txt": "unsaved\n"})
    assert "Queued a for merging into main" in machine.swarm("merge", "-d", "a").stdout
    assert "merge was called off" in machine.swarm("send", "a", "echo later > a.txt").stderr
    machine.wait()
    machine.swarm("merge", "-d", "a")
    said = machine.swarm("send", "--next", "a", "true").stdout
    assert ("merge was called off" in said, "t3" in said) == (True, True)
    assert machine.agent()["goal"] is None
    assert any("called off" in notice for notice in machine.notices())
    machine.wait()
    machine.swarm("merge", "-d", "a")
    followed = machine.swarm("send", "--wait", "a", "true")
    assert (followed.stdout + followed.stderr).count("merge was called off") == 1


@pytest.mark.parametrize("code", ["BASE_NOT_FOUND", "NOT_A_REPOSITORY"])
def test_a_removed_base_or_repository_fails_the_goal_and_keeps_the_work(machine, repo, ended, code):
    wait = f"echo $$ > {machine.root}/pid; until [ -e {machine.root}/go ]; do sleep 0.05; done"
    folder = land(repo, f"touch new; {wait}", check="true")["cwd"]
    pid_in(machine.root / "pid")
    if code == "BASE_NOT_FOUND":
        repo.git("branch", "-m", "other")
    else:
        shutil.rmtree(repo.top)
    (machine.root / "go").touch()
    assert ended()["reason"]["code"] == code
    machine.run("test", "-e", f"{folder}/new")


def test_merge_takes_several_agents_and_goes_on_after_one_that_is_refused(machine, repo):
    for name, script in {"a": "echo a2 > a.txt", "b": "echo b2 > a.txt", "c": "touch c"}.items():
        repo.agent(script, name)
    ran = machine.swarm("merge", "a", "b", "c", status=1)
    assert ("Merged a" in ran.stdout, "Merged c" in ran.stdout) == (True, True)
    assert "b conflicts with main" in ran.stderr


@pytest.mark.parametrize(
    ("end", "then", "again"),
    [
        ("", "git commit -qam Unresolved; true", "retry a"),
        ("", "git commit -qam Unresolved; true", "merge -d a"),
        ("\0", "true", "retry a"),
    ],
)
def test_an_unresolved_conflict_does_not_land_at_a_fresh_start(
    machine, repo, worker, ended, end, then, again
):
    worker.follow("echo agent > a.txt")
    repo.agent("Fix", engine="claude")
    worker.follow(then)
    repo.commit({"a.txt": f"person\n{end}"})
    machine.swarm("merge", "--resolve", "a", status=1)
    machine.swarm(*again.split())
    assert (ended()["stage"], machine.agent()["work"]["status"]) == ("failed", "conflicting")
    assert (repo.top / "a.txt").read_text() == f"person\n{end}"
    worker.follow("echo both > a.txt")
    machine.swarm("retry", "a")
    assert (ended()["stage"], (repo.top / "a.txt").read_text()) == ("landed", "both\n")


def test_what_only_the_check_has_rewritten_is_not_landed(machine, repo, ended):
    land(repo, "true", check="for it in *.txt; do echo formatted > $it; done")
    assert ended()["reason"]["code"] == "NO_CHANGES"


@pytest.mark.parametrize("flag", ["-d", "--resolve"])
def test_a_merge_of_nothing_is_not_queued(machine, repo, flag):
    repo.agent("true")
    assert "Nothing to merge" in machine.swarm("merge", flag, "a").stdout
    assert machine.agent()["goal"] is None


def test_an_earlier_landing_does_not_speak_for_work_that_was_undone(machine, repo, worker, ended):
    worker.follow('case "$PROMPT" in One) touch one;; Two) touch bad;; *) rm bad;; esac')
    land(repo, "One", engine="claude", check="test ! -e bad")
    assert ended()["stage"] == "landed"
    machine.swarm("send", "a", "Two")
    assert ended()["reason"]["code"] == "NO_CHANGES"


def test_a_landing_on_one_branch_does_not_speak_for_another(machine, repo, ended):
    repo.git("branch", "release")
    land(repo, "touch one")
    assert ended()["stage"] == "landed"
    machine.swarm("merge", "-d", "--into", "release", "--check", f"ls {machine.root}/go", "a")
    assert ended()["stage"] == "failed"
    (machine.root / "go").touch()
    machine.swarm("retry", "a")
    assert ended()["stage"] == "landed"
    assert "one" in repo.git("ls-tree", "--name-only", "release").split()


def test_new_terms_say_that_they_call_a_queued_merge_off(machine, repo):
    repo.agent("echo agent > a.txt")
    repo.write({"a.txt": "unsaved\n"})
    machine.swarm("merge", "-d", "a")
    machine.swarm("set", "a", "--timeout", "1h")
    assert any("called off" in notice for notice in machine.notices())


def test_a_stopped_agents_conflict_says_to_resume_it(machine, repo, worker):
    worker.follow("echo agent > a.txt")
    repo.agent("Fix", engine="claude")
    repo.commit({"a.txt": "person\n"})
    machine.swarm("stop", "a")
    assert "`swarm resume a`" in machine.swarm("merge", "--resolve", "a", status=1).stderr


def test_a_branch_that_cannot_be_moved_does_not_hold_up_another(machine, repo, ended):
    repo.git("branch", "release")
    repo.agent("touch one")
    repo.agent("touch two", "b")
    (lock := repo.top / ".git/refs/heads/release.lock").mkdir()
    (lock / "kept").touch()
    machine.swarm("merge", "-d", "--into", "release", "a")
    machine.swarm("wait", "--or-blocked", "a", status=3)
    machine.swarm("merge", "-d", "b")
    assert machine.call("goal.wait", agent="b", timeout=20)["goal"]["stage"] == "landed"
    shutil.rmtree(lock)
    assert ended()["stage"] == "landed"


def test_edits_by_hand_that_are_set_aside_are_named(machine, repo, worker, ended):
    worker.follow('case "$PROMPT" in Fix) echo agent > a.txt;; *) echo both > a.txt;; esac')
    repo.write({"a.txt": "unsaved\n"})
    agent = land(repo, "Fix", engine="claude")
    machine.swarm("wait", "--or-blocked", "a", status=3)
    machine.run("sh", "-c", "echo by hand > a.txt", cwd=agent["cwd"])
    repo.commit({"a.txt": "person\n"})
    assert ended()["stage"] == "landed"
    ref = f"refs/swarm/set-aside/{agent['id']}"
    assert any(ref in notice for notice in machine.notices())
    assert repo.git("show", f"{ref}:a.txt") == "by hand"


def test_a_plain_merge_runs_the_goals_check_on_the_merged_result(machine, repo, ended):
    repo.spawn("touch new", cwd=str(repo.top / "src"), check="test -e b.txt -a ! -e ../bad")
    assert ended()["stage"] == "passed"
    repo.commit({"bad": ""})
    assert "exited with status 1" in machine.swarm("merge", "a", status=1).stderr
    assert not (repo.top / "src" / "new").exists()
    repo.git("revert", "--no-edit", "HEAD")
    machine.swarm("merge", "a")
    assert (repo.top / "src" / "new").exists()


@pytest.mark.parametrize("flags", [(), ("-d",)])
def test_the_repositorys_check_does_not_stand_in_for_a_goals_that_failed(
    machine, repo, ended, flags
):
    machine.configure(f'[worktrees.repositories."{repo.top}"]\ncheck = "test -e new"')
    repo.spawn("touch new", check="test -e lacking")
    assert ended()["stage"] == "failed"
    assert "`test -e lacking`" in machine.swarm("merge", *flags, "a", status=1).stderr
    assert not (repo.top / "new").exists()
    machine.swarm("merge", "--force", *flags, "a")
    assert (ended()["stage"], (repo.top / "new").exists()) == ("landed", True)


def test_a_merge_that_is_slow_says_where_its_check_can_be_seen(machine, repo, ended):
    (gate := machine.root / "go").touch()
    repo.spawn("touch new", check=f"until [ -e {gate} ]; do sleep 0.02; done")
    assert ended()["stage"] == "passed"
    gate.unlink()
    merging = machine.start("swarm", "merge", "a")
    assert "`swarm logs -f a`" in merging.stderr.readline()
    gate.touch()
    assert merging.wait(60) == 0


def test_an_undo_after_a_landing_does_not_call_the_goal_cancelled(machine, repo, ended):
    land(repo, "touch new", check="true")
    assert ended()["stage"] == "landed"
    assert "cancelled" not in machine.swarm("undo", "a").stderr
    assert ended()["stage"] == "landed"
