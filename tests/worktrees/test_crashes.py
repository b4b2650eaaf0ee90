"""No work is lost, and nothing of the person's is touched, wherever the daemon dies."""

import itertools
import random
from pathlib import Path

import pytest

from tests.support.repository import Repository
from tests.support.waiting import until
from trio_swarm.client import SwarmError

pytestmark = pytest.mark.slow

CHANGES = "[ ](update-ref|worktree (add|remove)|reset|merge|branch --quiet)[ ]"
REFUSALS = ("MERGE_CONFLICT", "LOCAL_CHANGES")


def until_answered(machine, method, **params):
    """As a person would, who repeats a command that the daemon died on."""

    def answer():
        try:
            return machine.call(method, **params)
        except SwarmError as error:
            if error.code != "CONNECTION_LOST":
                raise
        return None

    return until(answer)


def spawn(repo, name):
    asked = {"cwd": str(repo.top), "env": repo.machine.env, "engine": "shell", "worktree": True}
    agent = until_answered(repo.machine, "agent.spawn", name=name, key=name, prompt="true", **asked)
    assert until_answered(repo.machine, "turn.wait", agent=name)["status"] == "done"
    return Path(agent["cwd"])


def test_a_kill_at_each_step_of_spawn_merge_and_remove_is_recovered_from(machine):
    repo, kills = Repository(machine), 0
    for step in itertools.count(1):
        name, before = f"a{step}", kills
        repo.kill_daemon_at(step, CHANGES)
        folder = spawn(repo, name)
        kills += repo.defuse()
        (folder / name).write_text("merged")
        repo.kill_daemon_at(step, CHANGES)
        until_answered(machine, "agent.merge", agent=name, squash=True, check="true")
        kills += repo.defuse()
        assert repo.git("log", "--format=", "--name-only").split().count(name) == 1
        assert repo.git("status", "-s") == repo.git("status", "-s", cwd=folder) == ""
        (folder / name).write_text("saved")
        repo.kill_daemon_at(step, CHANGES)
        removed = until_answered(machine, "agent.remove", agent=name)
        kills += repo.defuse()
        assert repo.git("show", f"{removed['saved']['ref']}:{name}") == "saved"
        assert (repo.worktrees(), repo.branches(), folder.exists()) == (0, ["main"], False)
        if kills == before:
            break
    assert kills == 5 + 5 + 4


def test_a_worktree_that_was_cut_short_is_finished_with_no_prompt_to_ask_for_it(machine):
    repo = Repository(machine)
    repo.kill_daemon_at(1, "worktree add")
    asked = {"cwd": str(repo.top), "env": machine.env, "engine": "shell", "worktree": True}
    agent = until_answered(machine, "agent.spawn", key="once", **asked)
    assert repo.defuse()
    until(Path(agent["cwd"], "a.txt").exists)


def test_what_a_removal_had_deleted_when_it_was_cut_short_is_not_merged(machine):
    repo = Repository(machine)
    folder = repo.agent("echo c > c")
    record = machine.folder() / "worktree.json"
    record.write_text(record.read_text().replace('"ready"', '"removing"'))
    (folder / "a.txt").unlink()
    assert "swarm rm a" in machine.refusal("agent.merge", agent="a").message


class Story:
    """Random work by a person and their agents, and the last content of every file they wrote."""

    def __init__(self, machine, seed):
        self.machine, self.random = machine, random.Random(seed)
        self.repo = Repository(machine)
        self.numbers = itertools.count()
        self.folders, self.written = {}, {}
        self.mine = {"mine.txt": "untracked", "mine.log": "ignored", "src/b.txt": "edited"}
        self.repo.write(self.mine)
        self.repo.git("branch", "swarm/a0")
        self.repo.git("worktree", "add", "-q", "../mine", "swarm/a0")
        self.mine["../mine/a.txt"] = "a\n"
        self.done, self.kills = [], 0
        self.snapshots = {}
        """For each agent that has not been removed, the files that each of its turns left."""

    def step(self):
        risky = (self.merge, self.merge, self.remove, self.undo, self.undo, self.fork, self.archive)
        agents = (self.edit,) * 3 + (self.turn,) * 3 + (self.commit, *risky)
        chosen = self.random.choice((*agents, self.commit_by_hand))
        chosen = self.spawn if len(self.folders) < 2 else chosen
        is_risky = chosen in (self.spawn, self.turn, *risky) and self.random.random() < 0.6
        if is_risky:
            self.repo.kill_daemon_at(self.random.randint(1, 30))
        chosen(self.random.choice(sorted(self.folders) or [None]))
        self.kills += is_risky and self.repo.defuse()
        self.done.append(chosen.__name__)

    def spawn(self, _):
        name = f"a{next(self.numbers)}"
        self.folders[name] = spawn(self.repo, name)
        self.snapshots[name] = {"t1": self.files_of(name)}
        self.edit(name)

    def files_of(self, name):
        paths = (path for path in self.folders[name].rglob("*") if path.is_file())
        seen = (path for path in paths if path.name not in (".git", "z.log"))
        return {str(path.relative_to(self.folders[name])): path.read_text() for path in seen}

    def turn(self, name):
        number = next(self.numbers)
        prompt = f"echo content {number} > {self.random.choice(('a.txt', name))}"
        asked = {"agent": name, "prompt": prompt, "key": str(number)}
        turn = until_answered(self.machine, "agent.send", **asked)["id"]
        assert until_answered(self.machine, "turn.wait", agent=name, turn=turn)["status"] == "done"
        self.snapshots[name][turn] = self.files_of(name)
        self.written[name, prompt.split()[-1]] = f"content {number}\n"

    def undo(self, name):
        to, left = self.random.choice(sorted(self.snapshots[name])), self.files_of(name)
        asked = {"agent": name, "to": to, "key": str(next(self.numbers))}
        self.snapshots[name][until_answered(self.machine, "agent.undo", **asked)["back"]] = left
        assert self.files_of(name) == self.snapshots[name][to], self.done
        for owner, path in list(self.written):
            if owner == name and path != "z.log" and self.files_of(name).get(path) != left[path]:
                del self.written[owner, path]  # It is now in a snapshot, and checked as that.

    def fork(self, _):
        source = self.random.choice(sorted(self.snapshots))
        turn, name = self.random.choice(sorted(self.snapshots[source])), f"a{next(self.numbers)}"
        asked = {"agent": source, "turn": turn, "name": name, "key": name, "env": self.machine.env}
        self.folders[name] = Path(until_answered(self.machine, "agent.fork", **asked)["cwd"])
        until_answered(self.machine, "agent.send", agent=name, prompt="true", key=name)
        until_answered(self.machine, "turn.wait", agent=name)
        self.snapshots[name] = {"t1": self.files_of(name)}
        assert self.files_of(name) == self.snapshots[source][turn], self.done

    def archive(self, name):
        until_answered(self.machine, "agent.archive", agent=name)
        assert not self.folders.pop(name).exists()

    def edit(self, name):
        path = self.random.choice(("a.txt", "src/b.txt", "x y", "z.log", "mine.txt", *[name] * 5))
        self.written[name, path] = f"content {next(self.numbers)}\n"
        (self.folders[name] / path).write_text(self.written[name, path])

    def commit(self, name):
        if self.random.random() < 0.3:
            self.repo.git("switch", "-q", "--detach", cwd=self.folders[name])
        self.repo.git("add", "-A", cwd=self.folders[name])
        self.repo.git("commit", "-qm", "Work", "--allow-empty", cwd=self.folders[name])

    def commit_by_hand(self, _):
        self.written["person", "a.txt"] = f"content {next(self.numbers)}\n"
        self.repo.commit({"a.txt": self.written["person", "a.txt"]})

    def merge(self, name):
        how = {"squash": self.random.random() < 0.5, "check": self.random.choice((None, "true"))}
        try:
            until_answered(self.machine, "agent.merge", agent=name, **how)
        except SwarmError as error:
            if error.code not in REFUSALS:
                raise

    def remove(self, name):
        until_answered(self.machine, "agent.remove", agent=name)
        assert not self.folders.pop(name).exists()
        del self.snapshots[name]

    def check_snapshots(self):
        self.repo.git("reflog", "expire", "--expire=now", "--all")
        self.repo.git("gc", "-q", "--prune=now")
        for name, turns in self.snapshots.items():
            for turn, files in turns.items():
                ref = f"refs/swarm/snapshots/{self.machine.agent(name)['id']}/{turn}"
                found = self.repo.git("grep", "-z", "", ref).replace(f"{ref}:", "").split("\n")
                lines = [
                    f"{path}\0{line}" for path, text in files.items() for line in text.splitlines()
                ]
                assert sorted(found) == sorted(lines), (name, turn, self.done)

    def check(self):
        for path, text in self.mine.items():
            assert (self.repo.top / path).read_text() == text, self.done
        # Only refs count: not reflogs, and not the HEADs of worktrees.
        in_git = self.repo.git("log", "--glob=refs/*", "-p", "-m") + "\n"
        aside = [path.read_text() for path in self.machine.state.glob("saved/*/z.log")]
        for (name, path), text in self.written.items():
            if name in self.folders:
                assert (self.folders[name] / path).read_text() == text, self.done
            else:
                assert f"+{text}" in in_git or text in aside, (name, path, self.done)


@pytest.mark.parametrize("seed", range(2))
def test_every_files_last_content_survives_random_work_and_kills(machine, seed):
    story = Story(machine, seed)
    for _ in range(24):
        story.step()
        story.check()
    for step in (story.spawn, story.turn, story.undo, story.archive, story.fork):
        story.repo.kill_daemon_at(story.random.randint(1, 30))
        step(max(story.folders, default=None))
        story.repo.defuse()
    story.check_snapshots()
    for name in list(story.folders):
        story.remove(name)
    story.check()
    assert story.kills
    assert story.repo.branches() == ["main", "swarm/a0"]
    assert story.repo.worktrees() == 1
    story.repo.git("fsck", "--no-dangling")
