"""Starting an agent in a worktree, setting that up, and reading its diff."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.examples import examples
from tests.support.terminal import Terminal
from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.worktrees.origin import BranchNames

slow = pytest.mark.slow


def test_an_agent_works_in_the_same_subfolder_of_its_own_branch_and_lands(machine, repo):
    repo.write({".env": "secret", "notes": "mine", ".worktreeinclude": ".env\nnotes\n"})
    script = "cat ../.env ../notes; echo more >> b.txt; git commit -qam B; echo c > c; rm ../a.txt"
    ran = machine.swarm("run", "-w", "-e", "shell", "-n", "a", script, cwd=repo.top / "src")
    assert ran.stdout.strip() == "secretmine"
    agent = machine.agent()
    assert (agent["branch"], agent["repository"]) == ("swarm/a", str(repo.top))
    assert agent["cwd"] == f"{machine.state}/worktrees/{agent['id']}/src"
    assert (repo.top / "src/b.txt").read_text() == "b\n"
    assert repo.changed() == ["a.txt", "src/b.txt", "src/c"]
    assert "3 files, +2 -1" in machine.swarm("show", "a").stdout
    assert "Unmerged\n  a  3 files, +2 -1" in machine.swarm("digest").stdout
    assert "src/c     |  1 +\n3 files, +2 -1" in machine.swarm("diff", "--stat", "a").stdout
    assert "Merged a into main" in machine.swarm("merge", "a").stdout
    assert (repo.top / "src/c").read_text() == "c\n"
    assert repo.changed() == []
    assert machine.swarm("rm", "a").stdout == "Removed a.\n"
    assert (repo.worktrees(), repo.branches()) == (0, ["main"])
    assert list((machine.state / "worktrees").iterdir()) == []


@pytest.mark.parametrize("squash", [False, True])
def test_the_digest_sees_what_was_done_by_hand_after_a_landing(machine, repo, squash):
    def unmerged():
        return [work["files_changed"] for work in machine.call("digest.read")["unmerged"]]

    folder = repo.agent("echo c > c; git add c; git commit -qm C; echo d > d")
    machine.call("agent.merge", agent="a", squash=squash)
    assert unmerged() == []
    for edit, undo in (
        ("echo e > e", "rm e"),
        ("git rm -q c; git commit -qm Gone", "git reset -q --hard HEAD^"),
        ("git update-index --assume-unchanged c; echo e > c", "echo c > c"),
    ):
        machine.run("sh", "-c", edit, cwd=folder)
        assert unmerged() == [1], edit
        machine.run("sh", "-c", undo, cwd=folder)
    repo.git("update-index", "--no-assume-unchanged", "c", cwd=folder)
    repo.git("reset", "-q", "--hard", repo.git("rev-list", "--max-parents=0", "HEAD"))
    assert unmerged() == [2]


@pytest.mark.parametrize(
    ("name", "branches", "chosen"),
    [
        ("x", ["main"], "swarm/x"),
        ("x", ["swarm/X", "swarm/x-2/old"], "swarm/x-3"),
        ("x", ["swarm", "swarm-x"], "swarm-x-2"),
        *((name, [], "swarm/id") for name in (".x", "x..y", "x.", "x.lock")),
    ],
)
def test_a_branch_gets_a_name_that_git_accepts_and_no_other_has(name, branches, chosen):
    assert BranchNames(branches).choose(name, "id") == chosen


@slow
def test_a_refused_spawn_names_the_cause_and_leaves_nothing(machine, repo):
    def refusal(**params):
        params = {"cwd": str(repo.top), "worktree": True, "engine": "shell"} | params
        return machine.refusal("agent.spawn", env=machine.env, **params)

    assert refusal(cwd=str(machine.work)).code == "NOT_A_REPOSITORY"
    assert refusal(cwd=str(repo.top / ".git")).code == "NOT_A_REPOSITORY"
    for base in ("nowhere", "--all", "HEAD:a.txt", "a\0b", "^HEAD"):
        assert refusal(base=base).code == "BASE_NOT_FOUND", base
    assert refusal(base="main", worktree=False).code == "INVALID_PARAMS"
    assert refusal(engine="absent").code == "ENGINE_NOT_FOUND"
    repo.git("init", "-q", machine.work / "empty")
    assert "no commits yet" in refusal(cwd=str(machine.work / "empty")).message
    repo.git("clone", "-q", "--bare", ".", "shipped")
    for key, value in (("core.bare", "false"), ("core.worktree", ".")):
        repo.git("config", "--file=shipped/config", key, value)
    assert "bare repository" in refusal(cwd=str(repo.top / "shipped")).message
    assert machine.call("agent.list")["agents"] == []
    assert (repo.worktrees(), repo.branches()) == (0, ["main"])
    machine.spawn()
    assert machine.refusal("agent.diff", agent="a").code == "NO_WORKTREE"
    (machine.bin / "git").unlink()
    assert "not on the agent's PATH" in refusal().message
    machine.install("git", "#!/bin/sh\necho git version 2.37.9")
    assert "need git 2.38" in refusal().message


@slow
def test_a_checkout_that_fails_leaves_no_worktree_and_can_be_tried_again(machine, repo):
    repo.commit({".gitattributes": "a.txt filter=broken\n"})
    for key, value in (("smudge", "false"), ("clean", "cat"), ("required", "true")):
        repo.git("config", f"filter.broken.{key}", value)
    repo.spawn("true")
    assert "broken" in machine.wait()["error"]["detail"]
    assert machine.agent()["state"] == "failed"
    assert (repo.worktrees(), repo.branches()) == (0, ["main"])
    assert list((machine.state / "worktrees").iterdir()) == []
    repo.git("config", "filter.broken.smudge", "cat")
    repo.git("config", "core.worktree", repo.top)
    repo.git("config", "extensions.worktreeConfig", "true")
    repo.write({"a.txt": "mine\n"})
    assert "core.worktree" in machine.swarm("resume", "a", status=1).stderr
    assert ((repo.top / "a.txt").read_text(), repo.worktrees()) == ("mine\n", 0)
    repo.git("config", "--unset", "core.worktree")
    machine.swarm("resume", "a")
    assert machine.ask("cat a.txt")["result"] == "a\n"


@slow
def test_twenty_spawns_at_once_each_get_a_whole_worktree(machine, repo):
    machine.swarm("daemon", "start")
    with ThreadPoolExecutor(20) as pool:
        agents = list(pool.map(lambda _: repo.spawn("cat a.txt", name=None), range(20)))
    assert {machine.wait(name=agent["id"])["result"] for agent in agents} == {"a\n"}
    assert (repo.worktrees(), len(repo.branches())) == (20, 21)
    with ThreadPoolExecutor(20) as pool:
        removed = list(pool.map(lambda it: machine.call("agent.remove", agent=it["id"]), agents))
    assert removed == [{"id": agent["id"]} for agent in agents]
    assert (repo.worktrees(), repo.branches()) == (0, ["main"])


@slow
def test_an_agent_that_waits_for_a_place_can_be_changed_and_then_gets_its_worktree(machine, repo):
    machine.configure("[limits]\nmax_working = 1")
    machine.spawn("sleep 300", "first")
    machine.reaches("first", phase="working")
    repo.spawn("cat a.txt")
    assert repo.changed() == []
    machine.swarm("set", "a", "--permissions", "all")
    machine.swarm("stop", "first")
    assert machine.wait()["result"] == "a\n"


@slow
def test_nothing_that_the_repository_ships_is_run(machine, repo):
    trap = f"#!/bin/sh\necho $0 >> {machine.root}/ran\n"
    hooks = "post-checkout pre-commit post-merge reference-transaction post-index-change monitor"
    repo.commit({f"hooks/{name}": trap for name in hooks.split()})
    repo.commit({".gitattributes": "* diff=shipped\n"})
    for hook in (repo.top / "hooks").iterdir():
        hook.chmod(0o755)
    repo.git("commit", "-qam", "Hooks")
    repo.git("config", "core.hooksPath", "hooks")
    for key in ("core.fsmonitor", "diff.external", "diff.shipped.textconv"):
        repo.git("config", key, "hooks/monitor")
    elsewhere = {"GIT_DIR": "/nowhere", "GIT_INDEX_FILE": "/nowhere/index"}
    repo.agent('test -z "$GIT_DIR"; echo new > a.txt', env=machine.env | elsewhere)
    assert "+new" in machine.swarm("diff", "a").stdout
    machine.swarm("merge", "--check", "true", "a", env=elsewhere)
    machine.swarm("rm", "a")
    assert (repo.top / "a.txt").read_text() == "new\n"
    assert not (machine.root / "ran").exists()


@slow
def test_an_included_file_is_never_written_through_a_link_or_taken_for_work(machine, repo):
    (repo.top / "conf").symlink_to(machine.home)
    repo.git("add", "conf")
    repo.git("commit", "-qm", "Link")
    repo.git("branch", "old")
    repo.git("rm", "-q", "conf")
    repo.write({"conf/.env": "secret", ".env": "secret", ".worktreeinclude": ".env\n"})
    repo.agent("test -e .env; echo dist > .gitignore", base="old")
    assert repo.changed() == [".gitignore"]
    assert not (machine.home / ".env").exists()


@slow
@pytest.mark.parametrize("terminal", [False, True])
def test_setup_comes_first_is_logged_and_holds_the_agent_if_it_fails(machine, repo, terminal):
    setup = f"sleep 300 & echo $! > {machine.root}/pid; echo installing; cp ../../../go set-up.log"
    machine.configure(
        f"[worktrees]\nsetup = 'false'\n[worktrees.repositories.'{repo.top}']\nsetup = '{setup}'"
    )
    repo.spawn("cp set-up.log seen", terminal=terminal)
    agent = machine.reaches(state="held", phase="queued")
    assert agent["reason"]["code"] == "SETUP_FAILED"
    assert "No such file" in agent["reason"]["detail"]
    assert "installing" in machine.swarm("logs", "a").stdout
    assert not is_alive(pid_in(machine.root / "pid"))
    (machine.root / "go").write_text("ready")
    machine.swarm("resume", "a")
    assert machine.wait("t1")["status"] == "done"
    seen = Path(agent["cwd"], "seen")  # A plain terminal's turn is done once its text is delivered.
    assert until(lambda: seen.exists() and seen.read_text()) == "ready"
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert sum(notice.startswith("Setting up") for notice in machine.notices()) == 2


@slow
def test_a_setup_is_ended_by_a_stop_a_timeout_or_the_next_daemon(machine, repo):
    marker = machine.root / "pid"
    slow_to_end = f'trap "sleep 0.3; exit" TERM; echo $$ > {marker}; sleep 300 & wait'
    settings = f"[worktrees]\nsetup = '{slow_to_end}'\n"

    def running_setup():
        pid = pid_in(marker)
        marker.unlink()
        return pid

    machine.configure(settings)
    repo.spawn()
    first = running_setup()
    assert machine.refusal("agent.merge", agent="a").code == "AGENT_BUSY"
    machine.kill_daemon()
    machine.swarm("daemon", "start")
    second = running_setup()
    assert not is_alive(first)
    machine.call("agent.stop", agent="a")
    assert not is_alive(second)
    machine.configure(settings + "setup_timeout = 0.1")
    assert "took over 0.1 s" in machine.swarm("resume", "a", status=1).stderr
    assert machine.agent_processes() == []


@slow
def test_a_worktree_deleted_by_hand_keeps_its_commits_and_comes_back(machine, repo):
    folder = repo.agent(
        "echo c > c; git add c; git commit -qm C\n"
        "git switch -q --detach; echo aside > c; git commit -qam Aside; git switch -q -\n"
        "echo staged > s; git add s"
    )
    machine.swarm("stop", "a")
    shutil.rmtree(folder)
    assert repo.changed() == ["c"]
    machine.swarm("resume", "a")
    assert machine.ask("cat c s")["result"] == "c\nstaged\n"
    assert "had been deleted" in machine.notices()[-1]
    shutil.rmtree(folder)
    saved = machine.json("rm", "a")["saved"]
    assert repo.git("show", f"{saved['ref']}:c") == "c"
    assert {"+aside", "+staged"} <= set(repo.git("log", "-p", saved["ref"]).split())
    assert (repo.worktrees(), repo.branches()) == (0, ["main"])


@slow
def test_a_long_patch_arrives_exact_and_a_terminal_gets_it_paged_and_harmless(machine, repo):
    folder = repo.agent(r"printf 'caf\351 \033]0;title\007\r\n' > 'odd name'; seq 300000 > z")
    repo.commit({"later.txt": "not the agent's\n"})
    first = machine.call("agent.diff", agent="a")
    assert (first["files_changed"], first["insertions"]) == (2, 300001)
    patch = machine.swarm("diff", "a", text=False).stdout
    assert len(patch) > 2_000_000
    machine.run("git", "apply", input=patch, text=False, cwd=repo.top)
    for name in ("odd name", "z"):
        assert (repo.top / name).read_bytes() == (folder / name).read_bytes()
    (folder / "z").unlink()
    assert machine.call("agent.diff", agent="a", after=first["next"])["patch"].startswith("+1")
    assert machine.refusal("agent.diff", agent="a", after="-p").code == "INVALID_PARAMS"
    assert repo.git("status", "-s", cwd=folder) == '?? "odd name"'

    terminal = Terminal(machine)
    terminal.type("PAGER='cat > paged' swarm diff a; echo over-$?")
    terminal.shows("over-0")
    assert "\x1b[32m+caf\ufffd \\x1b]0;title\\x07\x1b[0m" in (machine.work / "paged").read_text()


@slow
def test_the_manuals_examples_work(machine, repo):
    repo.agent("echo c > c")
    machine.swarm("rm", "a")
    tour, tidying = (
        machine.run("sh", "-ec", example, cwd=repo.top).stdout
        for example in examples("docs/worktrees.md", "sh")
    )
    assert "+fixed" in tour
    assert (repo.top / "login.txt").read_text() == "fixed\n"
    assert "refs/swarm/saved/a-" in tidying
    machine.swarm("rm", "login")
    assert repo.git("for-each-ref", "refs/swarm") == ""


def test_two_real_engines_edit_one_repository_at_once_and_both_land(machine, model, repo):
    engines = [model.install(name) for name in ("claude", "codex")]
    for engine in engines:
        folder = Path(repo.spawn(name=engine.name, engine=engine.name)["cwd"])
        machine.send(engine.write_file(folder / f"{engine.name}.txt"), engine.name)
    for engine in engines:
        machine.reaches(engine.name, phase="blocked")
    for engine in engines:
        machine.swarm("approve", engine.name)
    machine.swarm("wait", "claude", "codex")
    assert (repo.changed("claude"), repo.changed("codex")) == (["claude.txt"], ["codex.txt"])
    machine.swarm("merge", "claude")
    machine.swarm("merge", "--squash", "--check", "cat claude.txt codex.txt", "codex")
    for engine in engines:
        assert repo.git("show", f"main:{engine.name}.txt") == "written"
    assert machine.swarm("rm", "claude", "codex").stdout == "Removed claude.\nRemoved codex.\n"
    assert repo.git("status", "-s") == ""
