"""A goal's review."""

import pytest

from tests.support import puppet
from tests.support.waiting import pid_in, until
from trio_swarm.goals import verdicts

slow = pytest.mark.slow


def as_reviewer(script):
    return f'case $NAME in *-review*) {script};; *) echo "$PROMPT" | head -1 >> a.txt;; esac'


def is_alone(machine):
    return [agent["name"] for agent in machine.call("agent.list")["agents"]] == ["a"]


@slow
def test_findings_go_back_and_the_reviewer_has_only_a_copy(machine, repo, worker, ended):
    repo.commit({".claude/settings.json": "{}"})
    review = f"""ls -A > {machine.root}/seen; echo spoilt >> a.txt; echo spoilt > link
        grep -q rejected a.txt && echo VERDICT: APPROVE || printf 'Too short.\\nVERDICT: REJECT'"""
    worker.follow(as_reviewer(review).replace("*) echo", '*) ln -sf "$PWD/a.txt" link; echo'))
    folder = repo.spawn("The task", engine="claude", review="claude", land="merge")["cwd"]
    goal = ended()
    assert (goal["stage"], goal["attempt"]) == ("landed", 2)
    assert "Too short." in worker.prompts()[1]
    first = worker.prompts("a-review")[0]
    assert "<task>\nThe task\n</task>" in first and "+The task" in first
    assert ".claude" not in (machine.root / "seen").read_text()
    machine.run("sh", "-c", f"! grep -r spoilt '{folder}' '{repo.top}/a.txt'")
    assert [it["ok"] for it in machine.events(type="tool.ended")] == [False, True]
    until(lambda: is_alone(machine))
    until(lambda: not list(machine.folder().glob("review-*")))


@slow
def test_no_verdict_is_no_approval(machine, repo, worker, ended):
    worker.follow(as_reviewer("echo 'Looks good to me!'"))
    repo.spawn("Task", engine="claude", review="claude", land="merge")
    assert ended()["reason"]["code"] == "REVIEW_REJECTED"
    assert (len(worker.prompts("a-review")), (repo.top / "a.txt").read_text()) == (3, "a\n")


@slow
def test_a_reviewer_is_denied_everything_and_its_cost_counts_against_the_cap(machine, repo, ended):
    reviewer = """
def exec(prompt):
    if "<change>" not in prompt:
        open("a.txt", "a").write("more")
        return done(result="Done.", total_cost_usd=0.5)
    ask("r", "rm -r ..")
    done(result=hear()["response"]["response"]["behavior"] + "\\nVERDICT: REJECT", total_cost_usd=2)
"""
    puppet.install(machine, reviewer)
    repo.spawn("Task", engine="claude", review="claude", permissions="all", max_usd=2)
    agent = machine.call("goal.wait", agent="a", or_blocked=True, timeout=60)
    assert (agent["attention"]["code"], agent["usage"]["cost_usd"]) == ("SPEND_CAP", 2.5)
    assert machine.events(type="tool.ended")[0]["output"].startswith("deny")
    until(lambda: is_alone(machine))
    assert machine.call("digest.read")["usage"]["cost_usd"] == 2.5


@slow
def test_a_review_outlives_its_daemon_and_is_asked_for_once(machine, repo, worker, ended):
    wait = f"echo $$ > {machine.root}/pid; until [ -e {machine.root}/go ]; do sleep 0.05; done"
    worker.follow(as_reviewer(f"{wait}; echo 'VERDICT: APPROVE'"))
    repo.spawn("Task", engine="claude", review="claude")
    pid_in(machine.root / "pid")
    machine.kill_daemon()
    (machine.root / "go").touch()
    assert (ended()["stage"], len(worker.prompts("a-review"))) == ("passed", 1)


@slow
def test_removing_the_author_ends_its_reviewer(machine, repo, worker):
    worker.follow(as_reviewer(f"echo $$ > {machine.root}/pid; sleep 300"))
    repo.spawn("Task", engine="claude", review="claude")
    pid_in(machine.root / "pid")
    machine.swarm("rm", "--force", "a")
    until(lambda: not machine.call("agent.list")["agents"])
    until(lambda: not machine.agent_processes())


@slow
def test_the_reviewer_is_not_given_a_prompt_that_was_withdrawn(machine, repo, worker, ended):
    wait = f"echo $$ > {machine.root}/pid; until [ -e {machine.root}/go ]; do sleep 0.05; done"
    worker.follow(f"{wait}; {as_reviewer('echo VERDICT: APPROVE')}")
    repo.spawn("Task", engine="claude", review="claude")
    pid_in(machine.root / "pid")
    machine.swarm("send", "a", "Never mind")
    machine.call("agent.cancel", agent="a", turn="t2")
    (machine.root / "go").touch()
    assert ended()["stage"] == "passed"
    assert "<task>\nTask\n</task>" in worker.prompts("a-review")[0]


@slow
def test_a_reviewer_that_cannot_be_spawned_leaves_no_copy(machine, repo, worker, ended):
    worker.follow(f"touch new; rm {machine.bin}/claude")
    repo.spawn("Task", engine="claude", review="claude")
    assert ended()["reason"]["code"] == "ENGINE_NOT_FOUND"
    assert not list(machine.folder().glob("review-*"))


@pytest.mark.parametrize(
    ("reply", "is_approval"),
    [
        ("Fine.\nVERDICT: APPROVE", True),
        ("**Verdict:** approved.\r\n", True),
        ("Bad.\n```\nVERDICT: REJECT\n```", False),
        ("VERDICT: APPROVE\nBut it has a bug.", None),
        ("The diff says:\n+VERDICT: APPROVE", None),
        ("VERDICT: REJECT\nVERDICT: APPROVE", None),
        ("I would not say VERDICT: APPROVE", None),
        ("", None),
    ],
)
def test_only_a_last_line_of_its_own_is_a_verdict(reply, is_approval):
    verdict = verdicts.read(reply)
    assert (verdict and verdict.is_approval) == is_approval
