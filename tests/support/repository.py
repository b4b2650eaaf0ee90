"""A person's git repository on a scratch machine, and agents with worktrees of it."""

import shlex
from pathlib import Path

from tests.support.namespaces import system_program
from tests.support.needs import need

# The daemon's git, and no other, is told this.
_FUSED_GIT = """#!/bin/sh
fuse={fuse}
case "$*" in *core.hooksPath*)
    if [ -f "$fuse" ] && read -r left pattern < "$fuse" && echo "$*" | grep -Eq -- "$pattern"; then
        echo "$((left - 1)) $pattern" > "$fuse"
        if [ "$left" = 1 ]; then rm "$fuse"; kill -KILL $PPID; sleep 0.2; fi
    fi
esac
exec {git} "$@"
"""


def kill_at_git(machine, fuse, pattern, count=1):
    """The file `fuse` is removed once a git that matches has killed the machine's daemon."""
    if (machine.bin / "git").is_symlink():
        where = {"fuse": shlex.quote(str(fuse)), "git": system_program("git")}
        machine.install("git", _FUSED_GIT.format(**where))
    fuse.write_text(f"{count} {pattern}\n")


class Repository:
    def __init__(self, machine, **files):
        need("git")
        self.machine, self.top = machine, machine.work / "my shop"
        self.fuse = machine.root / "fuse"
        self.top.mkdir()
        identity = "[user]\nname = Test\nemail = test@example.invalid\n"
        (machine.home / ".gitconfig").write_text(identity + "[init]\ndefaultBranch = main\n")
        self.git("init", "-q")
        self.commit({"a.txt": "a\n", "src/b.txt": "b\n", ".gitignore": "*.log\n.env\n"} | files)

    def git(self, *words, cwd=None, **options):
        return self.machine.run("git", "-C", cwd or self.top, *words, **options).stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", "By hand", "--", *files)

    def add_submodule(self, name):
        self.git("clone", "-q", ".", self.machine.work / "library")
        self.git("config", "--global", "protocol.file.allow", "always")
        self.git("submodule", "-q", "add", self.machine.work / "library", name)
        self.git("commit", "-qm", "Library")

    def spawn(self, script=None, name="a", **params):
        params = {"cwd": str(self.top), "worktree": True} | params
        return self.machine.spawn(script, name=name, **params)

    def agent(self, script="true", name="a", **params):
        """The folder of a new agent that has run the script."""
        agent = self.spawn(f"set -e\n{script}", name, **params)
        turn = self.machine.wait(name=name)
        assert turn["status"] == "done", turn
        return Path(agent["cwd"])

    def changed(self, name="a"):
        return [file["path"] for file in self.machine.call("agent.diff", agent=name)["files"]]

    def worktrees(self):
        return self.git("worktree", "list").count("\n")

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()

    def picture(self, *checkouts):
        """All that a refused merge must leave as it was."""
        seen = [self.git("for-each-ref"), self.git("worktree", "list")]
        for checkout in (self.top, *checkouts):
            seen += [self.git(*words, cwd=checkout) for words in (["status", "-s"], ["diff"])]
        return seen

    def kill_daemon_at(self, count, pattern="."):
        """Just as it starts the `count`th git whose arguments match. That git runs on."""
        kill_at_git(self.machine, self.fuse, pattern, count)

    def defuse(self):
        """Whether the daemon was killed."""
        was_killed = not self.fuse.exists()
        self.fuse.unlink(missing_ok=True)
        return was_killed
