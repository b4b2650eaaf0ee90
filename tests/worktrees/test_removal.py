"""`swarm rm`: all work is saved first, and only what we made is deleted."""

import shutil
from pathlib import Path

import pytest

from tests.support.damage import make_unreadable
from tests.support.repository import Repository
from tests.support.waiting import is_alive, pid_in

pytestmark = pytest.mark.slow


def test_the_command_in_the_message_brings_everything_back(machine, repo):
    repo.agent(
        "echo c > c; git add c; git commit -qm C; echo edited > a.txt; echo u > 'un tracked'\n"
        "git update-index --assume-unchanged src/b.txt; echo hidden > src/b.txt"
    )
    machine.swarm("stop", "a")
    *_, command = machine.swarm("prune").stdout.splitlines()
    assert (repo.worktrees(), repo.branches()) == (0, ["main"])
    repo.git("gc", "-q", "--prune=now")
    machine.run("sh", "-c", command)
    (back,) = machine.work.glob("my shop-*")
    contents = [(back / name).read_text() for name in ("c", "a.txt", "un tracked", "src/b.txt")]
    assert contents == ["c\n", "edited\n", "u\n", "hidden\n"]


def test_work_that_only_git_knows_of_is_saved_too(machine, repo):
    commit = "echo {0} > a.txt; git commit -qam Work"
    scripts = {
        "switched": f"{commit}; git switch -qc other main",
        "detached": f"git switch -q --detach; {commit}",
        "returned": f"git switch -q --detach; {commit}; git switch -q -",
        "staged": "echo {0} > a.txt; git add a.txt; echo a > a.txt",
        "stashed": "echo {0} > a.txt; git stash -q",
        "rebasing": "echo x > x; git add x; git commit -qm X; echo {0} > a.txt\n"
        "! git rebase -q --autostash --exec false HEAD~",
        "orphaned": "git switch -q --orphan new; echo {0} > a.txt",
    }
    for name, script in scripts.items():
        repo.agent(script.format(f"work-{name}"), name)
    removed = machine.json("rm", *scripts)["agents"]
    assert [it["id"][:7] for it in removed if "saved" not in it] == ["stashed"]
    assert (repo.worktrees(), repo.branches()) == (0, ["main", "other"])
    everything = repo.git("log", "--all", "-p", "-m")
    assert [name for name in scripts if f"+work-{name}" not in everything] == []


def test_content_that_reached_the_base_another_way_needs_no_warning(machine, repo):
    repo.commit({".gitattributes": "src/b.txt merge=ours\n"})
    repo.git("config", "merge.ours.driver", "true")
    repo.agent("echo same > a.txt; git commit -qam Same; echo c > c")
    repo.agent("echo dropped > src/b.txt", "b")
    repo.agent("echo squashed > src/b.txt; echo d > d", "c")
    repo.commit({"a.txt": "same\n", "c": "c\n", "src/b.txt": "theirs\n"})
    assert machine.swarm("rm", "a").stdout == "Removed a.\n"
    assert repo.git("show", machine.json("rm", "b")["saved"]["ref"] + ":src/b.txt") == "dropped"
    machine.call("agent.merge", agent="c", squash=True)
    saved = machine.call("agent.remove", agent="c")["saved"]
    assert repo.git("show", f"{saved['ref']}:src/b.txt") == "squashed"


def test_ignored_files_that_the_agent_wrote_are_set_aside_and_caches_are_not(machine, repo):
    machine.configure("[worktrees]\nsetup = 'touch set-up.log; sleep 0.05'")
    repo.commit({".gitignore": "*.log\n.env*\nnode_modules\n"})
    repo.write({".env": "secret", ".env.test": "secret", ".worktreeinclude": ".env*\n"})
    repo.agent(
        "echo more >> .env; echo plan > src/plan.log; mkdir node_modules cache\n"
        "touch node_modules/x cache/CACHEDIR.TAG cache/y; echo '*' > cache/.gitignore"
    )
    removed = machine.json("rm", "a")
    aside = Path(removed["kept"][0]["path"])
    found = {path.name: path.read_text() for path in aside.rglob("*") if path.is_file()}
    assert found == {".env": "secretmore\n", "plan.log": "plan\n"}
    assert ("saved" in removed, repo.worktrees()) == (False, 0)


def test_what_git_passes_over_or_was_written_late_or_by_hand_is_set_aside(machine, repo):
    machine.configure("[worktrees]\nsetup = 'cat .env'")
    folder = Path(repo.spawn()["cwd"])
    machine.reaches(state="held")
    (folder / ".env").write_text("by hand")
    machine.swarm("resume", "a")
    machine.ask("echo odd > 'git~1'; echo c > c; cd src; git init -q; git add .; git commit -m In")
    late = f'case "$*" in *update-ref*) echo late > {folder}/a.txt;; esac'
    (machine.bin / "git").rename(machine.root / "git")
    machine.install("git", f'#!/bin/sh\n{late}\nexec {machine.root}/git "$@"')
    aside = Path(machine.call("agent.remove", agent="a")["kept"][0]["path"])
    found = [(aside / name).read_text() for name in (".env", "git~1", "a.txt")]
    assert found == ["by hand", "odd\n", "late\n"]
    assert repo.git("log", "--format=%s", cwd=aside / "src") == "In"


def test_on_a_full_disk_work_is_saved_to_make_room_or_else_stays(disk):
    repo = Repository(disk)
    near = f"{disk.state}/near"
    repo.git("clone", "-q", repo.top, near)
    for name, top in (("far", repo.top), ("near", near)):
        start = f"swarm run -w -e shell -n {name} 'echo plan > plan.log'"
        start += f' && seq 9999 > "$(swarm path {name})/c"'  # No turn's snapshot has stored it.
        disk.run("sh", "-c", f'cd "{top}" && {start}')
    settings = f"[worktrees]\nsetup = 'echo $$ > {disk.root}/pid; exec sleep 300'"
    disk.run("tee", disk.state / "config.toml", input=settings)
    disk.run("sh", "-c", f'cd "{repo.top}" && swarm run -d -w -e shell -n new')
    setup = pid_in(disk.root / "pid")
    disk.fill()
    disk.swarm("stop", "new", status=None)
    assert not is_alive(setup)
    stays = disk.json("rm", "near")
    assert ("saved" in stays, "No space left" in stays["kept"][0]["detail"]) == (False, True)
    assert disk.run("tail", "-1", stays["kept"][0]["path"] + "/c").stdout == "9999\n"
    disk.free()
    disk.fill()
    gone = disk.json("rm", "far")
    assert repo.git("show", gone["saved"]["ref"] + ":c").endswith("9999")
    assert [disk.run("cat", f"{it['path']}/plan.log").stdout for it in gone["kept"]] == ["plan\n"]
    assert "far" not in repo.git("worktree", "list")


def test_a_repository_inside_keeps_the_worktree_only_if_it_has_work_of_its_own(machine, repo):
    repo.add_submodule("lib")
    fetch = "git submodule -q update --init; echo c > c"
    repo.agent(f"{fetch}; echo plan > lib/plan.log", "clean")
    assert "submodules are empty" in machine.notices("clean")[0]
    machine.swarm("merge", "clean")
    (kept,) = machine.call("agent.remove", agent="clean")["kept"]
    assert [path.name for path in Path(kept["path"]).rglob("*")] == ["lib", "plan.log"]
    committed = f"{fetch}; echo x > lib/a.txt; git -C lib commit -qam X"
    for name, script, inner in (
        ("edited", f"{fetch}; echo x > lib/a.txt", "lib"),
        ("committed", committed, "lib"),
        ("nested", "git init -q inner; echo x > inner/a.txt", "inner"),
    ):
        folder = repo.agent(script, name)
        assert f"\n  {inner}\n" in machine.refusal("agent.merge", agent=name).message
        assert machine.call("agent.diff", agent=name)["left_out"] == [inner]
        assert machine.call("agent.remove", agent=name)["kept"][0]["path"] == str(folder)
        assert (folder / inner / "a.txt").read_text() == "x\n"
    folder = repo.agent(f"{committed}; git submodule -q deinit -f lib", "emptied")
    assert f"Kept {folder}" in machine.swarm("rm", "emptied").stdout
    folder = repo.agent(committed, "deleted")
    shutil.rmtree(folder)
    (kept,) = machine.call("agent.remove", agent="deleted")["kept"]
    assert (
        repo.git("--work-tree=.", f"--git-dir={kept['path']}/modules/lib", "show", ":a.txt") == "x"
    )


def test_what_git_refuses_or_we_did_not_make_is_never_deleted(machine, repo):
    repo.git("switch", "-qc", "swarm/a")
    repo.write({"mine": "untracked\n"})
    before = repo.picture()
    repo.agent(base="swarm/a")
    assert machine.agent()["branch"] == "swarm/a-2"
    machine.swarm("rm", "a")
    assert repo.picture() == before

    repo.git("init", "-q", machine.root)  # Git must not fall back on a repository further up.
    for name, script, why in (
        ("locked", "git worktree lock .", "locked"),
        ("unlinked", "rm .git", "no longer a worktree"),
        ("replaced", "rm .git; git init -q", "no longer a worktree"),
        ("shared", "swarm run -d -e shell -n guest", "guest works in it"),
    ):
        folder = repo.agent(f"echo c > c; {script}", name)
        (kept,) = machine.json("rm", name)["kept"]
        assert (kept["path"], why in kept["detail"]) == (str(folder), True), kept
        assert (folder / "c").read_text() == "c\n"
    folder = repo.agent("echo c > c", "moved")
    repo.top.rename(machine.work / "elsewhere")
    assert "moved or deleted" in machine.swarm("show", "moved").stdout
    assert "moved or deleted" in machine.swarm("rm", "moved").stdout
    assert (folder / "c").read_text() == "c\n"


def test_the_work_of_an_agent_with_a_damaged_record_is_not_lost(machine, repo):
    repo.agent("echo c > c")
    folder = repo.agent("echo d > d", "b")
    records = [machine.folder(), machine.folder("b")]
    machine.swarm("daemon", "stop", "--agents")
    make_unreadable(records[0])
    (records[1] / "worktree.json").write_text("{")
    assert repo.git("show", machine.json("rm", "-f", "a")["saved"]["ref"] + ":c") == "c"
    assert machine.json("rm", "b")["kept"][0]["path"] == str(folder)
    assert (folder / "d").read_text() == "d\n"
