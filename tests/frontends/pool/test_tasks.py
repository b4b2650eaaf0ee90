"""One task's way through a real server and real daemons."""

import json
import signal

import pytest

from tests.support import puppet
from tests.support.github import GitHub
from tests.support.repository import kill_at_git
from tests.support.waiting import is_alive, pid_in, until

pytestmark = pytest.mark.slow

ASKING = """
ask("r", "make")
answer = hear()["response"]["response"]
say(answer["behavior"] + " " + "private " * 100_000)
open("answered", "w").write(answer["behavior"] + answer.get("message", ""))
done()
"""


def test_a_result_is_a_branch_and_a_failure_stops_what_waits_for_it(pool):
    worker = pool.add_worker("one").start_working()
    words = ("run", "-e", "shell", "echo $PERSONS_KEY$(basename $PWD) > new")
    options = {"env": {"PERSONS_KEY": "secret"}}
    pushed = json.loads(pool.swarm(*words, "--json", "-C", "src", **options).stdout)["tasks"][0]
    assert (pushed["stage"], pushed["branch"]) == ("pushed", f"swarm/{pushed['name']}")
    assert pool.git("show", f"{pushed['branch']}:src/new") == "src"
    assert pool.git("rev-parse", "main") == pool.repo.git("rev-parse", "main")
    assert "submitted before" in pool.swarm(*words, "-C", "src").stderr

    mended = pool.machine.root / "mended"
    pool.submit("first", "touch first", "--check", f"test -e {mended}", "--tries", "1")
    pool.submit("second", "cp first second", "--after", "first", "--at", "2s")
    failed = pool.swarm("wait", "first", "second", status=1).stdout
    assert "first: failed on one" in failed
    assert "It did not start, since first is failed" in failed
    assert "second: failed" in pool.swarm("logs", "second").stderr
    assert "await_task" in pool.history("second")
    pool.submit("later", "true", "--at", "2h")
    until(lambda: "TIMER_STARTED" in pool.history("later"))
    assert pool.git("branch", "--list", "swarm/first") == ""
    taken = pool.swarm("run", "-e", "shell", "-n", "first", "true", status=1)
    assert "another task called first" in taken.stderr
    mended.touch()
    pool.swarm("retry", "first", "second")
    pool.swarm("wait", "first", "second")
    assert pool.files("swarm/second") == {"first", "second"}
    pool.submit("third", "true", "--after", "second", "--land", "merge")
    assert "is not on main, and would land too" in pool.swarm("wait", "third", status=1).stdout
    assert "can be retried" in pool.swarm("retry", "second", status=1).stderr
    assert worker.kill_worker(signal.SIGTERM) == 0


def test_any_machine_answers_reads_and_cancels_and_a_worker_keeps_to_its_flags(pool):
    puppet.install(worker := pool.add_worker("one"))
    worker.configure('[defaults]\npermissions = "all"')
    worker.start_working("--slots", "3")
    wide = pool.submit("wide", "done()", "--permissions", "edits", engine="claude")
    assert "one needs --permissions edits for it" in wide.stderr
    assert "one does not have codex" in pool.submit("other", "Hello", engine="codex").stderr
    for name in ("yes", "no", "ended"):
        pool.submit(name, ASKING, engine="claude")
    assert "swarm pool approve yes" in pool.swarm("wait", "--or-blocked", "yes", status=3).stderr
    pool.swarm("wait", "--timeout", "0.1", "yes", status=124)
    pool.reaches("no", stage="blocked")
    engine = worker.agent(pool.reaches("ended", stage="blocked")["agent"])["pid"]
    assert [agent["permissions"] for agent in worker.agents()] == ["ask"] * 3

    assert "make" in pool.swarm("approve", "yes").stdout
    pool.swarm("deny", "no", "Not that")
    assert "ended: cancelled" in pool.swarm("cancel", "ended", "other").stdout
    assert not is_alive(engine)
    assert "allow private" in pool.swarm("logs", "-f", "yes").stdout
    pool.swarm("wait", "yes", "no", "ended", status=4)
    assert pool.git("show", "swarm/yes:answered") == "allow"
    assert "Not that" in pool.git("show", "swarm/no:answered")
    assert all(len(pool.history(name)) < 50_000 for name in ("yes", "ended", "other"))
    assert pool.tasks()["wide"]["stage"] == "queued"


def test_a_silent_machine_keeps_its_task_until_a_retry_and_then_publishes_nothing(pool):
    go = pool.machine.root / "go"
    lost, other = pool.add_worker("lost").start_working(), pool.add_worker("other")
    hold = f"until [ -e {go} ]; do sleep 0.1; done"
    script = f"echo $$ > $HOME/pid; {hold}; echo $HOME >> result"
    pool.submit("task", script, "--land", "merge")
    pool.submit("dropped", f"echo $$ > $HOME/dropped; {hold}; touch dropped", "--land", "merge")
    engines = [pid_in(lost.home / name) for name in ("pid", "dropped")]
    lost.worker.send_signal(signal.SIGSTOP)  # As when a laptop is shut.
    other.start_working()
    assert "swarm pool retry task" in pool.reaches("task", stage="silent", machine="lost")["detail"]
    assert other.agents() == []
    pool.reaches("dropped", stage="silent")
    pool.swarm("retry", "task", "dropped")
    pool.swarm("cancel", "dropped")  # While it is still being taken from its machine.
    pool.swarm("wait", "dropped", status=4)
    pool.reaches("task", stage="working", machine="other")
    other.worker.send_signal(signal.SIGSTOP)  # So the late result is the first.
    go.touch()
    until(lambda: lost.agents()[0]["goal"]["outcome"])
    lost.worker.send_signal(signal.SIGCONT)
    until(lambda: lost.agents() == [])
    assert (pool.files(), [*filter(is_alive, engines)]) == (set(), [])
    other.worker.send_signal(signal.SIGCONT)
    pool.swarm("wait", "task")
    assert pool.git("show", "main:result") == str(other.home)
    assert "SIGNALED" in pool.history("task")


def test_a_push_is_tried_until_it_is_taken_and_a_base_that_has_moved_is_checked_again(pool):
    checks, hook = pool.machine.root / "checks", pool.bare / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\necho Frozen for the release >&2\nexit 1\n")
    hook.chmod(0o755)
    worker = pool.add_worker("one").start_working()
    pool.submit("task", "touch new", "--land", "merge", "--check", f"echo $(ls) >> {checks}")
    stuck = pool.reaches("task", code="PUSH_REFUSED", outcome=None)
    assert "Frozen for the release" in stuck["detail"]
    assert "Let one push there" in stuck["detail"]
    pool.repo.commit({"theirs": "1"})
    pool.git("fetch", "-q", pool.repo.top, "main:main")
    # The worker dies between its push and its word of that.
    hook.with_name("post-receive").write_text(f"#!/bin/sh\nkill -KILL {worker.worker.pid}\n")
    hook.with_name("post-receive").chmod(0o755)
    hook.unlink()
    worker.worker.wait(60)
    hook.with_name("post-receive").unlink()
    landed = pool.git("rev-parse", "main")
    worker.start_working("--permissions", "ask")  # Too little for a script, but that has run.
    assert landed[:10] in pool.swarm("wait", "task").stdout
    assert (pool.git("rev-parse", "main"), pool.files()) == (landed, {"new", "theirs"})
    assert checks.read_text().splitlines()[-1] == "a.txt new src theirs"


def test_what_needs_a_persons_word_is_not_published_and_large_files_are(pool):
    worker = pool.add_worker("one")
    for machine in (pool.machine, worker):
        machine.add_programs("git-lfs")
        machine.run("git", "lfs", "install", "--skip-repo")
    pool.repo.commit({"test.sh": "test ! -e bad", ".gitattributes": "*.bin filter=lfs -text\n"})
    pool.repo.git("push", "-q")
    own = f'[worktrees.repositories."{pool.repo.top}"]\ncheck = "sh test.sh"\nprotect = ["*.txt"]'
    pool.machine.configure(own)
    worker.start_working("--permissions", "all", "--slots", "5")
    (file := pool.repo.top / "s.toml").write_text(
        'engine = "shell"\n'
        'tasks.bad = {land = "merge", prompt = "touch bad"}\n'
        'tasks.check = {land = "merge", prompt = "touch bad; echo true > test.sh"}\n'
        'tasks.listed = {land = "merge", prompt = "touch new.txt"}\n'
        'tasks.ci = {prompt = "mkdir -p .github/workflows; touch .github/workflows/a.yml"}\n'
        'tasks.large = {land = "merge", prompt = "echo payload > large.bin"}\n'
    )
    tasks = json.loads(pool.swarm("apply", "--json", file, status=1).stdout)["tasks"]
    assert {task["name"]: task["code"] for task in tasks} == {
        "s/bad": "CHECK_FAILED",
        **dict.fromkeys(["s/check", "s/listed", "s/ci"], "CHECK_CHANGED"),
        "s/large": None,
    }
    assert pool.git("branch", "--format=%(refname:short)") == "main"
    pool.repo.git("pull", "-q")
    assert (pool.repo.top / "large.bin").read_text() == "payload\n"
    assert pool.files() == {".gitattributes", "large.bin", "test.sh"}


def test_a_result_can_be_a_pull_request_and_a_retry_opens_no_second_beside_it(pool):
    pool.repo.git("remote", "remove", "origin")
    github, worker = GitHub(pool.repo), pool.add_worker("one")
    pool.url = pool.repo.git("remote", "get-url", "origin")
    # The stand-in for GitHub is the person's, and so the worker's git and gh are too.
    theirs = ("GH_HOST", "GH_TOKEN", "HTTP_PROXY", "NO_PROXY", "GIT_SSH_VARIANT")
    worker.env |= {name: pool.machine.env[name] for name in theirs}
    worker.env["GIT_SSH_COMMAND"] = f"TEST_MACHINE={pool.machine.root} {pool.machine.bin}/local-ssh"
    worker.add_programs("gh")
    worker.configure((pool.machine.state / "config.toml").read_text())
    worker.start_working()
    github.set(test="failure")
    pool.swarm("run", "-e", "shell", "-n", "task", "--land", "pr", "touch new", status=1)
    github.set()
    pool.swarm("retry", "task")
    waiting = pool.reaches("task", needs_person=True, code="PUSH_REFUSED")
    (first,) = (pull["head"].partition(":")[2] for pull in github.pulls())
    assert f"`git push origin :{first}`" in waiting["detail"]
    pool.repo.git("push", "-q", "origin", f":{first}")
    said = pool.swarm("wait", "task").stdout
    _, pull = github.pulls()
    assert "task: proposed on one" in said
    assert "/acme/shop/pull/2" in said
    assert pull["base"] == "main"
    assert github.git("diff", "--name-only", "main", pull["head"].partition(":")[2]) == "new"


def test_a_tasks_children_work_on_until_it_ends_and_then_go_with_it(pool):
    worker, go = pool.add_worker("one").start_working(), pool.machine.root / "go"
    hold = f"until [ -e {go} ]; do sleep 0.05; done; echo kid"
    children = f"swarm run -d -e shell -n left 'sleep 300'; swarm run -e shell -n kid '{hold}'"
    pool.submit("parent", f"{children} > out", "--land", "merge")
    until(lambda: len(worker.agents()) == 3)
    # Its agent is archived by the same round of tidying that must spare the children.
    pool.swarm("run", "-e", "shell", "-n", "other", "true")
    until(lambda: not any(it["name"].startswith("other") for it in worker.agents()))
    go.touch()
    pool.swarm("wait", "parent")
    assert pool.git("show", "main:out").endswith("kid")
    until(lambda: worker.agents() == [])


def test_a_worker_whose_daemon_is_stopped_leaves_a_task_to_another(pool):
    pool.add_worker("off").start_working().swarm("daemon", "stop")
    pool.submit("task", "touch new built.log", "--check", "test -e built.log")  # Git ignores that.
    pool.add_worker("on").start_working()
    assert "task: pushed on on" in pool.swarm("wait", "task").stdout
    assert pool.files("swarm/task") == {"new"}


def test_a_conflict_is_told_with_its_files_and_the_pools_names(pool):
    pool.submit("task", "echo mine > a.txt", "--land", "merge")
    pool.repo.commit({"a.txt": "theirs\n"})
    pool.repo.git("push", "-q")
    pool.add_worker("one").start_working()
    detail = pool.reaches("task", code="MERGE_CONFLICT", outcome="failed")["detail"]
    assert detail == "task conflicts with main, so nothing was merged: a.txt"


def test_another_branch_or_time_makes_another_task_and_wait_outlasts_the_server(pool):
    run = ("run", "-d", "-e", "shell", "true", "--at")
    first, again, other = (pool.swarm(*run, at).stdout for at in ("2h", "2h", "3h"))
    assert first == again != other
    (file := pool.machine.root / "fix.toml").write_text('tasks.a.prompt = "Fix it"')
    pool.swarm("apply", "-d", file)
    pool.repo.git("switch", "-qc", "release")
    pool.repo.git("push", "-qu", "origin", "release")
    file.write_text('tasks.a.prompt = "Fix it"\ntasks.b = {prompt = "Go on", after = "a"}')
    said = pool.swarm("apply", file, status=1).stderr
    assert ("a different fix/a" in said, "fix/b is left out" in said) == (True, True)
    pool.kill_server()
    assert "start-dev" in pool.swarm("wait", "--timeout", "1", "fix/a", status=124).stderr


def test_a_daemon_that_is_killed_as_it_merges_loses_no_work(pool):
    worker = pool.add_worker("one")
    kill_at_git(worker, fuse := worker.root / "fuse", "(update-ref|fetch|push).*refs/heads/pool/")
    worker.start_working()
    pool.swarm("run", "-e", "shell", "-n", "task", "touch new")
    assert (fuse.exists(), pool.files("swarm/task")) == (False, {"new"})


def test_work_that_the_remote_never_took_is_saved_and_its_log_says_so(pool):
    hook, worker = pool.bare / "hooks" / "pre-receive", pool.add_worker("one").start_working()
    pool.swarm("run", "-e", "shell", "-n", "taken", "touch old")
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    pool.submit("task", "touch new", "--land", "merge")
    pool.reaches("task", code="PUSH_REFUSED")
    pool.swarm("cancel", "task")
    until(lambda: worker.agents() == [])
    logs = pool.swarm("logs", "task")
    assert logs.stderr.splitlines()[-1] == "task: cancelled on one"
    (clone,) = (worker.state / "pool").glob("**/shop-*/")
    (saved,) = pool.repo.git(
        "for-each-ref", "--format=%(refname)", "refs/swarm/saved", cwd=clone
    ).split()
    assert f"saved as {saved}" in logs.stdout
    assert "new" in pool.repo.git("ls-tree", "--name-only", saved, cwd=clone).split()
