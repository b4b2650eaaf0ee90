"""Pull requests, with the real `gh` and a real bare remote."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.github import GitHub
from tests.support.waiting import until
from trio_swarm.github import gh

slow = pytest.mark.slow
URL = "http://github.localhost/acme/shop/pull/1"
MEND = "case $PROMPT in *failed*) echo fine > new;; *) echo broken > new;; esac; echo I added it."


@pytest.fixture
def github(repo):
    return GitHub(repo)


def propose(repo, prompt="Add the new file", **params):
    return repo.spawn(prompt, **{"engine": "claude", "land": "pr"} | params)


def goal_of(machine, name="a"):
    return machine.agent(name)["goal"]


@slow
def test_a_failed_check_goes_back_with_its_log_and_the_fix_is_pushed(machine, repo, worker, github):
    worker.follow(MEND)
    github.set(shards=120)  # The failure is on the second page.
    task = (
        "Please add the new file, because the importer looks for it and fails when it is not there"
    )
    ran = machine.swarm("run", "-n", "a", "--land", "pr", "--check", "true", task, cwd=repo.top)
    assert URL in ran.stderr
    goal = goal_of(machine)
    assert (goal["stage"], goal["url"], goal["attempt"]) == ("proposed", URL, 2)
    feedback = worker.prompts()[1]
    assert "step 499\nFAILED new\n##[error]" in feedback
    assert "cleanup" not in feedback
    (pull,) = github.pulls()
    assert (pull["title"], pull["base"], pull["draft"]) == ("Add the new file", "main", False)
    assert pull["body"].startswith(f"## Summary\n\nI added it.\n\n## Task\n\n> {task}\n")
    subjects = github.git("log", "--format=%s", "main..swarm/a").split("\n")
    assert subjects == ["Fix the failing checks", "Add the new file"]
    assert github.git("rev-parse", "main") == repo.git("rev-parse", "main")
    assert [it[1:3] for it in github.requests() if it[1] != "GET" and it[2] != "/graphql"] == [
        ["POST", "/repos/acme/shop/pulls"]
    ]
    assert "Proposed\n  a  " in (digest := machine.swarm("digest").stdout)
    assert URL in digest


@slow
def test_pr_opens_one_request_and_later_work_goes_to_it_until_it_is_merged(
    machine, repo, worker, github, ended
):
    worker.follow('echo "$PROMPT" >> notes')
    repo.spawn("Write the notes", engine="claude")
    machine.wait()
    assert machine.swarm("pr", "--draft", "--title", "Notes", "a").stdout == f"{URL}\n"
    assert ended()["stage"] == "proposed"
    assert (github.pulls()[0]["draft"], github.pulls()[0]["title"]) == (True, "Notes")
    machine.ask("Add a line")
    assert machine.swarm("pr", "a").stdout == f"{URL}\n"
    assert (ended()["stage"], github.git("log", "-1", "--format=%s", "swarm/a")) == (
        "proposed",
        "Add a line",
    )
    github.close(1, merge=True)
    machine.swarm("pr", "a")
    assert ended()["stage"] == "landed"
    machine.ask("Add a third line")
    assert machine.swarm("pr", "a").stdout.endswith("/pull/2\n")
    assert github.pulls()[1]["title"] == "Add a third line"
    assert github.git("diff", "--name-only", "main...swarm/a") == "notes"
    assert len(worker.prompts()) == 3  # It did not conflict with its own squashed work.
    ended()
    github.close(2, merge=False)
    assert "has been closed" in machine.swarm("pr", "a", status=1).stderr


@slow
@pytest.mark.parametrize("moment", ["pushing", "opening"])
def test_a_crash_opens_no_second_request(machine, repo, worker, github, ended, moment):
    worker.follow("touch new")
    if moment == "pushing":
        repo.kill_daemon_at(1, "force-with-lease")
        propose(repo)
        until(lambda: not repo.fuse.exists() and github.git("branch", "--list", "swarm/a"))
    else:
        (github.folder / "stall").touch()
        propose(repo)
        until(github.pulls)
        machine.kill_daemon()
        (github.folder / "stall").unlink()
    assert (ended()["stage"], len(github.pulls())) == ("proposed", 1)
    assert github.git("branch", "--format=%(refname:short)").split() == ["main", "swarm/a"]


@slow
def test_it_stops_when_somebody_else_pushes_and_never_drops_their_commit(
    machine, repo, worker, github, ended
):
    worker.follow("touch new")
    github.set(test=None)
    folder = propose(repo)["cwd"]
    until(lambda: goal_of(machine)["url"])
    theirs = github.commit("swarm/a", "touch theirs")
    assert ended()["reason"]["code"] == "BRANCH_MOVED"
    github.set()
    worker.follow("touch more")
    machine.send("Add more")
    assert ended()["reason"]["code"] == "BRANCH_MOVED"
    assert github.git("rev-parse", "swarm/a") == theirs

    repo.git("pull", "-q", "--no-rebase", "--no-edit", "origin", "swarm/a", cwd=folder)
    machine.swarm("retry", "a")
    assert ended()["stage"] == "proposed"
    worker.follow("git commit -q --amend -m Reworded")  # Its own commit may be replaced.
    machine.send("Reword it")
    assert (ended()["stage"], github.git("log", "-1", "--format=%s", "swarm/a")) == (
        "proposed",
        "Reworded",
    )
    worker.follow("git reset -q --hard origin/main; touch again")
    machine.send("Start over")
    assert ended()["reason"]["code"] == "BRANCH_MOVED"
    github.git("merge-base", "--is-ancestor", theirs, "swarm/a")


@slow
def test_work_has_landed_only_if_the_request_had_it_when_it_was_merged(
    machine, repo, worker, github, ended
):
    worker.follow('echo "$PROMPT" > new')
    github.set(test=None)
    propose(repo, "One")
    until(lambda: goal_of(machine)["url"])
    github.commit("swarm/a", "echo Better > new")
    assert ended()["reason"]["code"] == "BRANCH_MOVED"
    github.close(1, merge=True)
    machine.swarm("retry", "a")
    assert (ended()["stage"], len(github.pulls()), len(worker.prompts())) == ("landed", 1, 1)

    worker.follow('touch "$PROMPT"')
    propose(repo, "first", name="b")
    until(lambda: goal_of(machine, "b")["url"])
    first = github.git("rev-parse", "swarm/b")
    machine.send("second", "b")
    until(lambda: github.git("rev-parse", "swarm/b") != first)
    github.close(2, merge=True, at=first)
    until(lambda: github.pulls()[2:])
    github.set()
    assert ended("b")["stage"] == "proposed"
    assert github.git("diff", "--name-only", "main...swarm/b") == "second"


@slow
def test_a_job_does_not_run_on_what_was_last_fetched(machine, repo, worker, github, ended):
    repo.spawn("touch new", land="pr")
    ended()
    machine.swarm("job", "add", "j", "--cron", "@daily", "--agent", "a", "true")
    github.bare.rename(machine.root / "away")
    assert "could not fetch" in machine.swarm("job", "run", "j", "--wait", status=1).stderr


@slow
def test_a_check_that_fails_on_the_base_too_costs_no_try(machine, repo, worker, github, ended):
    worker.follow("touch new")
    github.commit("main", "touch lint-fault deploy-fault")
    propose(repo)
    goal = ended()
    assert (goal["stage"], goal["attempt"], len(worker.prompts())) == ("failed", 1, 1)
    assert goal["reason"]["detail"].startswith("These checks fail on main too: deploy, lint.")
    github.commit("main", "rm lint-fault deploy-fault")
    machine.swarm("retry", "a")
    assert (ended()["stage"], len(worker.prompts())) == ("proposed", 1)
    assert repo.changed() == ["new"]


@slow
def test_an_agent_that_mends_nothing_is_not_asked_again(machine, repo, worker, github, ended):
    worker.follow("touch lint-fault deploy-fault")
    propose(repo)
    assert (ended()["reason"]["code"], len(worker.prompts())) == ("NO_PROGRESS", 2)
    assert "lint:\n1 problem\nLine 3\n\ndeploy:\nNo preview was built" in worker.prompts()[1]


@slow
def test_it_waits_for_late_checks_and_out_an_outage_and_a_rate_limit(
    machine, repo, worker, github, ended
):
    def waits_with(code):
        return until(lambda: (why := goal_of(machine)["reason"]) and why["code"] == code and why)

    worker.follow("touch new")
    github.set(more_jobs_to_come=True)
    propose(repo)
    until(lambda: sum(it[2].endswith("/status") for it in github.requests()) > 1)
    assert goal_of(machine)["stage"] == "landing"
    github.set(test="cancelled")
    waits_with("CHECK_FAILED")
    assert machine.agent()["attention"]["code"] == "CHECK_FAILED"
    github.set(limited_until=(reset := int(time.time()) + 7), test=None)
    assert waits_with("RATE_LIMITED")["resets_at"]
    assert machine.agent()["attention"] is None
    until(lambda: github.requests()[-1][0] >= reset)
    assert sum(it[3] == 403 for it in github.requests()) == 1
    github.set(outage=True)
    waits_with("NETWORK_UNAVAILABLE")
    until(lambda: [it[2] for it in github.requests() if it[3] == 502][1:])
    github.set()
    assert (ended()["stage"], len(worker.prompts())) == ("proposed", 1)


@slow
def test_a_conflict_with_the_remote_base_goes_to_the_agent(machine, repo, worker, github, ended):
    gate = machine.root / "go"
    wait = f"until [ -e {gate} ]; do sleep 0.05; done"
    worker.follow(
        f"case $PROMPT in *conflict*) echo both > a.txt;; *) {wait}; echo mine > a.txt;; esac"
    )
    propose(repo)
    until(worker.prompts)
    github.commit("main", "echo theirs > a.txt; touch also")
    gate.touch()
    assert (ended()["stage"], github.git("show", "swarm/a:a.txt")) == ("proposed", "both")
    assert repo.changed() == ["a.txt"]


@slow
def test_what_is_lacking_is_found_out_before_the_first_prompt(machine, repo, worker, github):
    def refusal(**env):
        words = "run", "--land", "pr", "Add it"
        return machine.swarm(*words, cwd=repo.top, env=env, status=1).stderr

    assert "gh auth login" in refusal(GH_TOKEN=None)
    assert "gh auth login" in refusal(GH_TOKEN="expired")
    assert "could not fetch from origin" in refusal(GIT_SSH_COMMAND="false")
    repo.git("switch", "-qc", "mine")
    assert "origin has no branch mine" in refusal()
    (machine.bin / "gh").unlink()
    assert "needs gh on your PATH" in refusal()
    assert machine.call("agent.list")["agents"] == []


@slow
def test_nothing_of_yours_is_published_and_a_workflow_needs_your_word(
    machine, repo, worker, github, ended
):
    repo.commit({"private": "not pushed"})
    worker.follow("mkdir -p .github/workflows; touch .github/workflows/ci.yml")
    assert "without the commits that you have not pushed" in propose(repo)["warnings"][0]
    assert ended()["reason"]["code"] == "CHECK_CHANGED"
    repo.agent("touch new", name="b")
    repo.git("reset", "-q", "--hard", "origin/main")
    assert "not pushed" in machine.swarm("pr", "b", status=1).stderr
    repo.spawn("touch more", name="c", after=["b"], land="pr")
    assert "not pushed" in ended("c")["reason"]["detail"]
    assert github.git("branch", "--format=%(refname:short)") == "main"
    machine.swarm("pr", "a")
    assert github.git("diff", "--name-only", "main...swarm/a") == ".github/workflows/ci.yml"


@slow
def test_a_fork_gets_the_branch_and_a_refused_push_says_why(machine, repo, worker, github, ended):
    repo.git("remote", "rename", "origin", "upstream")
    fork = github.add_remote("origin", "me")
    repo.git("push", "-q", "origin", "main:swarm/a")  # An earlier agent of this name has left it.
    machine.install("../github/me/shop.git/hooks/pre-receive", "#!/bin/sh\necho Unsigned; exit 1")
    worker.follow("touch new")
    propose(repo)
    why = ended()["reason"]
    assert (why["code"], "remote: Unsigned" in why["detail"]) == ("PUSH_REFUSED", True)
    (fork / "hooks" / "pre-receive").unlink()
    machine.swarm("retry", "a")
    assert (ended()["stage"], github.pulls()[0]["head"]) == ("proposed", "me:swarm/a-2")


@slow
def test_of_several_attempts_one_opens_a_request_and_the_next_task_builds_on_it(
    machine, repo, worker, github
):
    worker.follow("touch $NAME")
    tasks = '[tasks.x]\nengine = "claude,claude,claude"\n[tasks.y]\nafter = "x"\n'
    (machine.root / "b.toml").write_text(f'land = "pr"\nprompt = "Add a file"\n{tasks}')
    machine.swarm("apply", machine.root / "b.toml", cwd=repo.top)
    first, second = github.pulls()
    assert f"It includes the commits of {URL}" in second["body"]
    github.git("merge-base", "--is-ancestor", first["head"].partition(":")[2], "swarm/y")


@slow
def test_large_files_are_pushed_although_no_hook_runs(machine, repo, worker, github, ended):
    machine.add_programs("git-lfs")
    repo.git("lfs", "install")
    repo.git("config", "lfs.url", f"file://{github.bare}")
    worker.follow("git lfs track '*.bin'; echo large > big.bin")
    propose(repo)
    assert ended()["stage"] == "proposed"
    assert [it.read_text() for it in github.bare.glob("lfs/objects/*/*/*")] == ["large\n"]


@pytest.mark.parametrize(
    ("status", "headers", "body", "seconds"),
    [
        (403, {"retry-after": "30", "x-ratelimit-remaining": "0"}, b"", 30),
        (429, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "900"}, b"", 900),
        (403, {"x-ratelimit-remaining": "7"}, b"You have exceeded a secondary rate limit", 60),
        (403, {"x-ratelimit-remaining": "7"}, b"Resource not accessible", None),
        (200, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "900"}, b"", None),
    ],
)
def test_a_rate_limit_is_waited_out_as_github_asks(status, headers, body, seconds):
    now = datetime.fromtimestamp(0, UTC)
    expected = seconds and now + timedelta(seconds=seconds)
    assert gh.limited_until(gh.Reply(status, headers, body), now) == expected
