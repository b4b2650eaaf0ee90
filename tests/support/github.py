"""The real `gh` on a scratch machine, a stand-in for GitHub, and a real bare remote behind that."""

import json
import sys

from tests.support.github_server import TOKEN
from tests.support.machine import CHECKOUT
from tests.support.needs import lacks

# git gives its ssh a host and a command, which is run here in the folder of the bare repositories.
_SSH = '#!/bin/sh\ncd "$TEST_MACHINE/github" && exec sh -c "git ${2#git-}"\n'


class GitHub:
    def __init__(self, repo):
        self.repo, self.machine = repo, (machine := repo.machine)
        if not machine.enter:
            lacks("a network namespace (unshare, nsenter and ip)")
        machine.add_programs("gh")
        self.folder = machine.root / "github"
        self.bare = self.add_remote("origin", "acme")
        argv = sys.executable, "-m", "tests.support.github_server", self.folder
        proxy = machine.start(*argv, cwd=CHECKOUT).stdout.readline().strip()
        machine.env |= {"GH_HOST": "github.localhost", "GH_TOKEN": TOKEN, "HTTP_PROXY": proxy}
        machine.env["NO_PROXY"] = "127.0.0.1"  # The stand-in model.
        machine.configure("[pull_requests]\nchecks_appear_within = 0\nlook_every = 0.1\n")

    def add_remote(self, name, owner):
        self.machine.install("local-ssh", _SSH)
        self.machine.env |= {"GIT_SSH_COMMAND": "local-ssh", "GIT_SSH_VARIANT": "simple"}
        self.repo.git("init", "-q", "--bare", bare := self.folder / owner / "shop.git")
        self.repo.git("remote", "add", name, f"git@github.localhost:{owner}/shop.git")
        self.repo.git("push", "-qu", name, "main")
        return bare

    def set(self, **conditions):
        self._write("conditions.json", conditions)

    def git(self, *words):
        return self.repo.git(*words, cwd=self.bare)

    def pulls(self):
        path = self.folder / "pulls.json"
        return json.loads(path.read_text()) if path.exists() else []

    def requests(self):
        path = self.folder / "requests.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]]

    def commit(self, branch, script):
        """Push a commit as somebody else."""
        clone = self.machine.root / "colleague"
        self.machine.run("rm", "-rf", clone)
        self.repo.git("clone", "-qb", branch, self.bare, clone)
        push = "git add -A && git commit -qm Theirs && git push -q"
        self.machine.run("sh", "-c", f"{script} && {push}", cwd=clone)
        return self.git("rev-parse", branch)

    def close(self, number, *, merge, at=None):
        """Close a pull request or squash it into main, perhaps as it was, and delete its branch."""
        pull = (pulls := self.pulls())[number - 1]
        branch = pull["head"].partition(":")[2]
        head = at or self.git("rev-parse", branch)
        pull |= {"state": "closed", "sha": head}
        pull |= {"commits": self.git("rev-list", f"main..{head}").split()}
        if merge:
            commit = self.commit("main", f"git merge -q --squash {head}")
            pull |= {"merged_at": "2027-01-05T22:00:00Z", "merge_commit_sha": commit}
        self.git("branch", "-D", branch)
        self._write("pulls.json", pulls)

    def _write(self, name, value):
        (self.folder / "draft").write_text(json.dumps(value))
        (self.folder / "draft").rename(self.folder / name)
