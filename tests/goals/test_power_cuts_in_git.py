"""A goal lands although the power went while git was halfway through making or deleting a checkout.

Those moments last a millisecond, so random kills rarely meet them. Here git runs to its end, and
its files are then put back to what `strace` shows them to be on the way.
"""

import shlex

import pytest

from tests.support.namespaces import system_program
from tests.support.waiting import until

pytestmark = pytest.mark.slow

CUT_GIT = """#!/bin/sh
cd {top}
if echo "$*" | grep -Eq {pattern} && mkdir {root}/cut 2>/dev/null; then
    {git} "$@"
    own=$(echo .git/worktrees/{name})
    folder=$(dirname "$(cat $own/gitdir 2>/dev/null)")
    {undo}
    touch {root}/cut/done
    exec sleep 600
fi
exec {git} "$@"
"""
LOCKED = "echo initializing > $own/locked"
ADDING = {
    "before .git": f'{LOCKED}; rm -r "$folder/.git" $own/HEAD $own/commondir $own/logs',
    "amid commondir": f"{LOCKED}; : > $own/commondir",
    "before unlocking": LOCKED,
}
BRANCH = "$(find .git/refs/heads -type f ! -name main)"
CUTS = {
    "branching": ("update-ref", "*", f'mv "{BRANCH}" "{BRANCH}.lock"'),
    "filling": ("reset --quiet --hard", "*", f'touch $own/index.lock "{BRANCH}.lock"'),
    **{f"adding {when}": ("worktree add", "*", undo) for when, undo in ADDING.items()},
    **{
        f"adding for a check {when}": ("worktree add.*[.]check", "*.check", undo)
        for when, undo in ADDING.items()
    },
    "deleting after a check": ("[.]check .*reset", "*.check", 'rm "$folder/.git"'),
}


@pytest.mark.parametrize("cut", CUTS)
def test_the_goal_lands_and_the_repository_is_left_whole(machine, repo, worker, ended, cut):
    pattern, name, undo = CUTS[cut]
    words = {"top": repo.top, "root": machine.root, "pattern": pattern}
    quoted = {key: shlex.quote(str(word)) for key, word in words.items()}
    (machine.bin / "git").unlink()
    machine.install(
        "git", CUT_GIT.format(**quoted, git=system_program("git"), name=name, undo=undo)
    )
    worker.follow("echo new > c.txt")
    asked = ("-d", "-e", "claude", "-n", "a", "--check", "true", "--land", "merge", "Go")
    machine.start("swarm", "run", *asked, cwd=repo.top)
    until((machine.root / "cut/done").exists)
    machine.reboot()

    goal = ended()
    assert goal["stage"] == "landed", goal["reason"]
    assert (repo.git("show", "main:c.txt"), repo.worktrees()) == ("new", 1)
    assert list((repo.top / ".git").rglob("*.lock")) == []


def test_a_checkout_that_the_person_is_adding_is_left_alone(machine, repo):
    repo.git("worktree", "add", "-q", "--lock", "--reason", "initializing", "../mine")
    repo.agent()
    assert repo.git("branch", "--show-current", cwd=machine.work / "mine") == "mine"
