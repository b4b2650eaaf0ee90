"""Repositories as people have them: links, hooks, filters, instructions, bare roots and remotes."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.engines import NAMES
from tests.support.repository import Repository
from tests.support.waiting import until
from trio_swarm.worktrees.origin import branch_to_merge_into

slow = pytest.mark.slow


@pytest.mark.parametrize("target", ["../secrets/env", "{work}/secrets/env"])
def test_an_included_link_becomes_a_private_copy(machine, repo, target):
    (machine.work / "secrets").mkdir()
    (theirs := machine.work / "secrets/env").write_text("mine\n")
    (repo.top / ".env").symlink_to(target.format(work=machine.work))
    (repo.top / "all.log").symlink_to(theirs.parent)
    (repo.top / "code.log").symlink_to(repo.top / "src")
    repo.commit({".worktreeinclude": ".env\n*.log\n"})
    repo.agent("cat .env all.log/env; echo x > .env; echo x > all.log/env; echo x > code.log/b.txt")
    assert machine.text() == "mine\nmine\n"
    assert (theirs.read_text(), (repo.top / "src/b.txt").read_text()) == ("mine\n", "b\n")
    assert repo.changed() == ["src/b.txt"]


@slow
@pytest.mark.parametrize("then", ["true", "git add -Af; git commit -qm All"])
def test_a_link_that_the_setup_made_never_lands(machine, repo, then):
    repo.commit({".gitignore": "node_modules/\n"})
    repo.write({"node_modules/left-pad/index.js": ""})
    machine.configure("""[worktrees]\nsetup = 'ln -s "$TRIO_SWARM_REPOSITORY/node_modules" .'""")
    folder = repo.agent(f"echo new > a.txt; {then}")
    assert repo.changed() == ["a.txt"]
    machine.swarm("merge", "--check", "test -d node_modules/left-pad", "a")
    assert "node_modules" not in repo.git("ls-files")
    assert (repo.changed(), (folder / "node_modules").is_symlink()) == ([], True)
    assert machine.swarm("rm", "a").stdout == "Removed a.\n"
    assert (repo.top / "node_modules/left-pad/index.js").exists()


def test_what_the_setup_wrote_is_the_agents_work_only_once_it_changes_that(machine, repo):
    setup = "echo locked > a.txt; echo made > made; echo also > also; rm src/b.txt"
    machine.configure(f"[worktrees]\nsetup = '{setup}'")
    repo.agent()
    assert repo.changed() == []
    machine.ask("echo mine >> a.txt; echo mine >> made")
    assert repo.changed() == ["a.txt", "made"]
    machine.ask("git add also")
    assert repo.changed() == ["a.txt", "also", "made"]


@slow
def test_a_submodule_that_the_setup_moved_still_shows_where_the_agent_moves_it(machine, repo):
    repo.add_submodule("lib")
    for text in ("second", "third"):
        repo.git("commit", "--allow-empty", "-qm", text, cwd=machine.work / "library")
    setup = "git submodule update --init --remote; git -C lib checkout HEAD~"
    machine.configure(f"[worktrees]\nsetup = '{setup}'")
    repo.agent("git -C lib checkout origin/main")
    assert repo.changed() == ["lib"]


@slow
def test_a_link_from_a_setup_that_was_cut_short_is_not_the_agents_work(machine, repo):
    link = 'ln -s "$TRIO_SWARM_REPOSITORY/src" shared'
    machine.configure(f"[worktrees]\nsetup = 'test -L shared || ({link}; echo linked; sleep 60)'")
    repo.spawn()
    until(lambda: "linked" in machine.notices())
    machine.call("agent.stop", agent="a")
    machine.call("agent.resume", agent="a")
    machine.ask("echo new > a.txt")
    assert repo.changed() == ["a.txt"]


def test_a_file_that_is_put_back_as_the_setup_left_it_shows_that_and_rm_keeps_the_setups(
    machine, repo
):
    machine.configure("[worktrees]\nsetup = 'echo made > a.txt; echo made > src/b.txt'")
    repo.agent("echo wrong > a.txt; git commit -qm Wrong a.txt; echo made > a.txt")
    assert "is not the agent's work:\n  a.txt\n  src/b.txt" in machine.notices()[-1]
    assert machine.call("agent.diff", agent="a")["patch"].endswith("-a\n+made\n")
    (kept,) = machine.call("agent.remove", agent="a")["kept"]
    assert Path(kept["path"], "src/b.txt").read_text() == "made\n"


def test_adding_everything_commits_none_of_the_persons_private_files(machine, repo):
    (machine.home / ".config/git").mkdir(parents=True)
    (machine.home / ".config/git/ignore").write_text("*.tmp")
    repo.write({"CLAUDE.local.md": "mine", ".mcp.json": "{}"})
    machine.configure("[worktrees]\nsetup = 'ln -s /tmp link'")
    repo.agent("cat CLAUDE.local.md; touch new x.tmp; git add -A; git commit -qm All")
    machine.swarm("merge", "a")
    assert (machine.text(), repo.git("show", "--format=", "--name-only")) == ("mine", "new")


@slow
def test_huskys_hooks_run_for_the_agents_commits(machine, repo):
    machine.add_programs("node", "husky")
    machine.run("husky", cwd=repo.top)
    repo.commit({".husky/pre-commit": "! grep -q wrong a.txt\n"})
    repo.agent("echo right > a.txt; git commit -qam Right")
    refused = machine.ask("echo wrong > a.txt; git commit -qam Wrong")
    assert (refused["status"], "pre-commit script failed" in machine.text()) == ("failed", True)
    assert repo.changed() == ["a.txt"]


def test_hooks_that_cannot_be_reached_from_the_worktree_are_named(machine, repo):
    (hook := machine.work / "hooks/pre-commit").parent.mkdir()
    hook.touch(0o755)
    repo.git("config", "core.hooksPath", "../hooks")
    repo.agent()
    assert any("do not run for the agent: pre-commit" in said for said in machine.notices())


@pytest.mark.parametrize(
    ("engine", "terminal"), [*((name, False) for name in NAMES), ("claude", True), ("codex", True)]
)
def test_an_engine_has_the_same_instructions_and_trust_as_in_the_persons_checkout(
    machine, model, engine, terminal
):
    model.install(engine).accept_dialogs(machine)
    repo = Repository(machine, **{".gitignore": "*.md\n"})
    for settings in (machine.home / ".claude.json", machine.home / ".codex/config.toml"):
        if settings.exists():  # These two trust a repository by its own top.
            settings.write_text(settings.read_text().replace(str(machine.work), str(repo.top)))
    for name in ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "GEMINI.md"):
        word = name.replace(".", "_")
        repo.write(
            {name: f"MARK-inner_{word}\n@docs/{name}\n", f"docs/{name}": f"MARK-import_{word}"}
        )
        (machine.work / name).write_text(f"MARK-outer_{word}\n")
    repo.write({".pi/APPEND_SYSTEM.md": "MARK-if_trusted"})
    if engine == "pi":
        (machine.home / ".pi/agent/trust.json").write_text(json.dumps({str(repo.top): True}))
    seen = []
    for name, worktree in (("plain", False), ("a", True)):
        repo.spawn("hello", name, engine=engine, worktree=worktree, terminal=terminal)
        assert machine.wait(name=name)["status"] == "done"
        seen.append(model.requests()[-1]["marks"])
    assert seen[0] and seen[1] == seen[0]
    assert repo.changed() == []


@slow
def test_an_unlocked_git_crypt_repository_works_and_its_secrets_stay_encrypted(machine, repo):
    machine.add_programs("git-crypt")
    repo.git("crypt", "init")
    repo.commit({".gitattributes": "*.key filter=git-crypt diff=git-crypt\n", "a.key": "one\n"})
    repo.agent("cat a.key; echo two > a.key")
    assert machine.text() == "one\n"
    machine.swarm("merge", "--check", "grep two a.key", "a")
    assert (repo.top / "a.key").read_text() == "two\n"
    assert repo.git("cat-file", "blob", "HEAD:a.key", errors="replace").startswith("\0GITCRYPT")

    machine.ask("echo three > a.key")
    repo.git("crypt", "lock")
    assert "git-crypt unlock" in machine.refusal("agent.merge", agent="a").message


@slow
@pytest.mark.parametrize("git_dir", [".bare", ".git", "."])
def test_the_root_of_a_bare_layout_works(machine, repo, git_dir):
    (root := machine.work / "root").mkdir()
    repo.git("clone", "-q", "--bare", repo.top, root / git_dir)
    if git_dir == ".bare":
        (root / ".git").write_text("gitdir: ./.bare\n")
    repo.agent("echo one > a.txt", cwd=str(root))
    machine.swarm("merge", "a")

    repo.git("worktree", "add", "-q", "main", "main", cwd=root)
    (root / "main/.env").write_text("mine")
    (root / "main/.worktreeinclude").write_text(".env")
    repo.agent("cat a.txt .env > b.txt", "b", cwd=str(root))
    machine.swarm("merge", "--check", "test -e b.txt", "b")
    assert (root / "main/b.txt").read_text() == "one\nmine"
    assert machine.swarm("rm", "a", "b").stdout == "Removed a.\nRemoved b.\n"


@slow
def test_work_begun_at_a_remotes_branch_goes_to_the_branch_that_tracks_it(machine, repo):
    repo.git("clone", "-q", repo.top, clone := machine.work / "clone")
    repo.commit({"upstream.txt": "new\n"})
    repo.git("fetch", "-q", cwd=clone)
    repo.git("switch", "-qc", "feature", "origin/main", cwd=clone)
    machine.swarm("run", "--base", "origin/main", "-n", "a", "-e", "shell", ">c", cwd=clone)
    assert repo.changed() == ["c"]
    assert "Merged a into main" in machine.swarm("merge", "a").stdout
    assert {"c", "upstream.txt"} < set(
        repo.git("ls-tree", "--name-only", "main", cwd=clone).split()
    )


@pytest.mark.parametrize(
    ("upstreams", "chosen"),
    [
        ({"trunk": "refs/remotes/origin/main"}, "trunk"),
        ({"main": ""}, "main"),
        ({"main": "refs/remotes/fork/main"}, None),
        ({"one": "refs/remotes/origin/main", "two": "refs/remotes/origin/main"}, None),
        ({"main": "", "feature": "refs/remotes/origin/main"}, None),
    ],
)
def test_no_branch_is_guessed_among_several(upstreams, chosen):
    assert branch_to_merge_into("refs/remotes/origin/main", upstreams) == chosen


@slow
def test_the_default_gives_a_worktree_wherever_one_is_meant_and_path_finds_it(machine, repo):
    machine.configure("[defaults]\nworktree = true")

    def branch(name, *flags, cwd=repo.top):
        return machine.json("run", "-d", "-e", "shell", "-n", name, *flags, cwd=cwd)["branch"]

    assert branch("a") == "swarm/a"
    path = machine.swarm("path", "a").stdout.removesuffix("\n")
    assert path == machine.json("path", "a")["path"] == machine.agent()["cwd"]
    assert branch("declined", "--no-worktree") is None
    assert branch("outside", cwd=machine.work) is None
    assert branch("inside", cwd=path) is None
    assert machine.swarm("path", "declined").stdout == f"{repo.top}\n"
    if shutil.which("tmux", path=machine.bin):
        assert machine.json("term", "-d", cwd=repo.top)["branch"] is None


def test_a_second_coding_agent_in_one_checkout_is_warned_of_the_first(machine, repo, puppet):
    puppet("import time; time.sleep(60)", name="first", cwd=str(repo.top))
    ran = machine.swarm("run", "-d", "-e", "claude", "-n", "a", cwd=repo.top / "src")
    assert f"warning: first is already working in {repo.top}" in ran.stderr
    assert "first is already working" in machine.notices()[0]
    assert puppet(name="apart", cwd=str(repo.top), worktree=True)["warnings"] == []
    assert puppet(name="elsewhere")["warnings"] == []
    assert machine.spawn(name="script", cwd=str(repo.top))["warnings"] == []
    machine.call("agent.stop", agent="first")
    assert puppet(name="later", cwd=str(repo.top))["warnings"] == []
