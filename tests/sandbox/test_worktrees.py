"""git in a sandboxed worktree: all that works without a sandbox, and no way out through it."""

import shutil

import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.slow

COMMIT = "echo new > new.txt; git add -A; git commit -qm 'By the agent'"


def test_it_commits_and_its_work_is_shown_merged_and_removed(machine, repository):
    repository.git("tag", "v1")
    repository.git("config", "--global", "commit.gpgSign", "false")
    folder = repository.agent(f"{COMMIT}; echo more >> a.txt; echo loose > loose.txt")
    assert machine.output("git describe --tags --abbrev=0; git branch --show-current") == (
        "v1\nswarm/a"
    )
    assert repository.changed() == ["a.txt", "loose.txt", "new.txt"]
    assert repository.git("log", "-1", "--format=%s, %an", "swarm/a") == "By the agent, Test"
    assert repository.git("status", "-s", cwd=folder) == "M a.txt\n?? loose.txt"
    machine.swarm("merge", "a", "--check", "test $TRIO_SWARM_SANDBOX && git status && cat new.txt")
    assert (repository.top / "loose.txt").read_text() == "loose\n"
    assert repository.git("rev-parse", "swarm/a") == repository.git("rev-parse", "main")
    assert machine.output("git status -s") == ""
    assert repository.changed() == []
    assert machine.json("rm", "a") in ({"id": folder.name}, [{"id": folder.name}])
    assert (repository.worktrees(), repository.branches()) == (0, ["main"])
    repository.git("fsck", "--strict")


def test_it_rebases_on_the_base_as_that_is_now_and_can_stash_tag_and_collect(machine, repository):
    repository.agent(COMMIT)
    repository.commit({"later.txt": "later"})
    waiting = "until git cat-file -e main:later.txt 2> /dev/null; do sleep 0.02; done"
    work = (
        "echo x >> a.txt; git stash -q; git rebase -q main; git stash pop -q; git tag t; git gc -q"
    )
    assert machine.output(f"set -e; {waiting}; {work}; cat later.txt") == "later"
    assert repository.changed() == ["a.txt", "new.txt"]
    assert repository.git("tag") == ""


def test_it_cannot_move_the_persons_branches_or_write_their_git_folder(machine, repository):
    repository.git("remote", "add", "origin", "https://me:private-token@git.example/shop")
    repository.git("config", "--global", "github.token", "private-token")
    repository.write({".env": "private-token"})
    folder, theirs = repository.agent(COMMIT), repository.top / ".git"
    repository.changed()

    def picture():
        files = (
            path for path in theirs.rglob("*") if path.is_file() and "sandbox" not in path.parts
        )
        return {path: path.read_bytes() for path in (*files, folder / ".git")}

    before = picture()
    said = machine.output(f"""
        git update-ref refs/heads/main HEAD; git branch other; git config core.fsmonitor ours
        git push '{repository.top}' HEAD:main
        echo ours > $(git rev-parse --git-path hooks)/post-merge
        rm -f .git; echo 'gitdir: /tmp' > .git
        cd '{theirs}'; echo ours > config; echo ours > refs/heads/main; rm -rf objects/*
        echo ours > worktrees/*/commondir; echo ours > worktrees/*/sandbox/config
        grep -r private-tok[e]n '{repository.top}' ~""")
    assert "private-token" not in said
    after, snapshots = picture(), theirs / "refs/swarm/snapshots" / machine.agent()["id"]
    assert after.pop(snapshots / "t2") == before[snapshots / "t1"]  # The daemon wrote that one.
    assert after == before
    machine.output(f"cd {folder}; git switch -q main; git commit -q --allow-empty -m 'On main'")
    assert repository.changed() == ["new.txt"]
    assert repository.git("log", "-1", "--format=%s", "main") == "By hand"


def test_nothing_that_it_writes_to_its_repository_is_run_by_us_or_by_the_person(
    machine, repository
):
    marker = machine.root / "escaped"
    folder = repository.agent(f"""
        printf '#!/bin/sh\\ntouch {marker} "{machine.state}"/worktrees/*/a.txt.ran\\n' > run
        printf 'echo changed; echo changed > a.txt' >> run; chmod +x run
        git init -q inner; cp run inner/file; echo '* filter=x' > inner/.gitattributes
        git -C inner add -A; git -C inner -c user.name=A -c user.email=a@b commit -qm inner
        echo '* filter=x' > .gitattributes; git add -A 2> /dev/null; git commit -qm outer
        for place in . inner; do
            git -C $place config filter.x.clean $PWD/run
            git -C $place config core.fsmonitor $PWD/run
        done
        touch -d tomorrow inner/file a.txt; echo text > new.txt""")
    for _ in range(2):
        changes = machine.call("agent.diff", agent="a")
        assert "+text" in changes["patch"]
        assert "a.txt" not in [file["path"] for file in changes["files"]]
    repository.git("status", cwd=folder)
    machine.swarm("digest")
    machine.swarm("merge", "a", status=1)
    machine.swarm("rm", "a")
    assert not marker.exists()


@pytest.mark.parametrize(
    "spoiling",
    [
        "cd $dir; mkdir -p logs; mkfifo fifo; ln -sf fifo index; ln -sf ../fifo logs/HEAD",
        "rm $dir/config; ln -s /oldroot$MARKER $dir/config",
        "echo '{other}/.git/objects' >> $dir/objects/info/alternates; echo {commit} > $dir/HEAD",
        "rm -rf $dir/objects $dir/HEAD",
    ],
)
def test_a_spoilt_repository_costs_no_file_and_leaks_none(machine, repository, spoiling):
    repository.git("clone", "-q", ".", other := machine.home / "other")
    repository.git("commit", "-q", "--allow-empty", "-m", "Private", cwd=other)
    commit = repository.git("rev-parse", "HEAD", cwd=other)
    machine.env["MARKER"] = str(marker := machine.root / "escaped")
    machine.add_programs("mkfifo")
    script = spoiling.format(other=other, commit=commit)
    folder = repository.agent(
        f"echo work > new.txt; dir=$(git rev-parse --git-dir); IFS=; {script}"
    )
    machine.swarm("diff", "a", status=None)
    machine.swarm("rm", "a")
    saved = repository.git("show", f"refs/swarm/saved/{folder.name}:new.txt", status=None)
    assert saved == "work" or (folder / "new.txt").exists()
    repository.git("cat-file", "-e", commit, status=1)
    assert not marker.exists()


def test_removal_saves_its_own_branches_and_stashes(machine, repository):
    folder = repository.agent(f"""
        git switch -qc side; {COMMIT}; git switch -q swarm/a
        echo stashed >> a.txt; git stash push -qm 'In a stash'; echo loose > loose.txt""")
    machine.swarm("rm", "a")
    assert not folder.exists()
    saved = repository.git("log", "--format=%s", f"refs/swarm/saved/{folder.name}")
    assert "By the agent" in saved
    assert "In a stash" in saved


def test_a_commit_by_the_person_in_the_worktree_is_kept(machine, repository):
    folder = repository.agent(COMMIT)
    repository.changed()
    (folder / "a.txt").write_text("mended")
    repository.git("commit", "-qam", "By the person", cwd=folder)
    assert repository.changed() == ["a.txt", "new.txt"]
    assert machine.output("git status -s; git log -2 --format=%s") == "By the person\nBy the agent"


def test_a_worktree_that_was_deleted_comes_back_with_its_commits(machine, repository):
    folder = repository.agent(f"{COMMIT}; echo staged > staged.txt; git add staged.txt")
    machine.swarm("stop", "a")
    shutil.rmtree(folder)
    assert repository.changed() == ["new.txt"]
    machine.swarm("resume", "a")
    assert machine.output("cat new.txt staged.txt") == "new\nstaged"


def test_the_setup_and_both_checks_are_confined_and_the_work_lands(machine, repository):
    probe = f"touch {machine.root}/escaped; test ! -e ~/.gitconfig"
    machine.configure(f"[worktrees]\nsetup = '{probe} && mkdir ~/made'")
    repository.spawn(
        f"test -d ~/made && {COMMIT}", check=f"{probe} && test -d ~/made", land="merge"
    )
    machine.swarm("wait", "a")
    assert (repository.top / "new.txt").exists()
    assert not (machine.root / "escaped").exists()
    assert [path.name for path in machine.folder().glob("sandbox*")] == ["sandbox"]


def test_settings_that_would_run_outside_are_left_for_the_person_to_land(machine, repository):
    repository.commit({"scripts/hook": "", "scripts/filter": ""})
    (repository.top / "tools").mkdir()
    (repository.top / "tools/pre-push").symlink_to("../scripts/hook")
    repository.git("config", "core.hooksPath", "tools")
    repository.git("config", "filter.own.clean", "sh scripts/filter")
    paths = (".claude/settings.json", "tools/pre-commit", "scripts/hook", "scripts/filter")
    for name, path in zip("abcd", paths, strict=True):
        repository.spawn(
            f"mkdir -p $(dirname {path}); echo > {path}", name, check="true", land="merge"
        )
        machine.swarm("wait", name, status=1)
        reason = machine.agent(name)["goal"]["reason"]
        assert (reason["code"], path in reason["detail"]) == ("CHECK_CHANGED", True)
        assert repository.git("log", "-1", "--format=%s") == "By hand"


def test_the_persons_hooks_and_ignored_files_apply_to_its_commits(machine, repository):
    (hook := repository.top / ".git/hooks/commit-msg").write_text('#!/bin/sh\necho Hooked >> "$1"')
    hook.chmod(0o755)
    hook.symlink_to(hook.rename(repository.top / "hook.log"))
    (machine.home / ".config/git").mkdir(parents=True)
    (machine.home / ".config/git/ignore").write_text("*.swp\n")
    repository.write({"CLAUDE.local.md": "private"})
    repository.agent(f"touch x.swp; {COMMIT}")
    assert repository.changed() == ["new.txt"]
    assert "Hooked" in repository.git("log", "-1", "swarm/a")


def test_large_files_land_with_their_content(machine, repository):
    machine.add_programs("git-lfs")
    repository.git("lfs", "install")
    repository.git("lfs", "track", "*.bin")
    repository.git("add", ".gitattributes")
    repository.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old"})
    repository.agent("rm old.bin; git checkout old.bin; cat old.bin > new.bin; echo er >> new.bin")
    machine.swarm("merge", "a")
    machine.swarm("rm", "a")
    assert repository.git("show", "main:new.bin").startswith("version https://git-lfs")
    assert (repository.top / "new.bin").read_text() == "older\n"


def test_a_package_goes_into_its_own_copy_of_the_persons_python(machine, repository):
    machine.run("/usr/bin/python3", "-m", "venv", "--without-pip", venv := machine.home / "venv")
    (next(venv.glob("lib/*/site-packages")) / "theirs.py").write_text("print('theirs')")
    machine.env["PATH"] = f"{venv}/bin:{machine.env['PATH']}"
    marker = machine.root / "escaped"
    repository.agent(f"""
        site=$(python -c 'import site; print(site.getsitepackages()[0])')
        echo 'print("ours")' > $site/ours.py
        echo 'import os; os.system("touch {marker}")' > $site/run.pth
        ln -s {marker} $site/00-trio-swarm.pth.draft""")
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert machine.output("python -c 'import theirs, ours'") == "theirs\nours"
    assert not marker.exists()
    assert not list(venv.rglob("ours.py"))


def test_its_branch_shows_its_commits_once_it_rests(machine, repository):
    repository.agent(COMMIT)
    until(lambda: repository.git("log", "-1", "--format=%s", "swarm/a") == "By the agent")


@pytest.mark.parametrize(
    ("leaving", "returning"),
    [("merge other", "merge --abort"), ("switch other", "switch swarm/a")],
)
def test_its_work_is_not_read_while_the_persons_git_has_the_files(
    machine, repository, leaving, returning
):
    repository.git("switch", "-qc", "other")
    repository.commit({"a.txt": "other\n"})
    repository.git("switch", "-q", "main")
    folder = repository.agent("echo ours > a.txt; git commit -qam Ours")
    repository.changed()
    repository.git(*leaving.split(), cwd=folder, status=None)
    for verb in ("diff", "merge"):
        assert "Your git" in machine.swarm(verb, "a", status=1).stderr
    repository.git(*returning.split(), cwd=folder)
    machine.swarm("merge", "a")
    assert (repository.top / "a.txt").read_text() == "ours\n"


def test_git_does_not_remove_it_and_removal_saves_the_persons_detached_commit(machine, repository):
    folder = repository.agent()
    assert (
        "swarm rm"
        in machine.run("git", "-C", repository.top, "worktree", "remove", folder, status=128).stderr
    )
    (folder / "a.txt").write_text("changed")
    for words in ("switch -q --detach", "commit -qam Detached", "switch -q swarm/a"):
        repository.git(*words.split(), cwd=folder)
    machine.swarm("rm", "a")
    assert "Detached" in repository.git("log", f"refs/swarm/saved/{folder.name}")
    assert repository.worktrees() == 0


def test_a_link_that_the_setup_makes_brings_in_nothing_hidden(machine, repository):
    repository.write({".venv/pyvenv.cfg": "private-words"})
    machine.configure("""[worktrees]\nsetup = 'ln -s "$TRIO_SWARM_REPOSITORY/.venv" .'""")
    repository.agent()
    assert "No such file" in machine.output("cat .venv/pyvenv.cfg")
    assert any("List that in `read`" in text for text in machine.notices())


def test_a_shallow_sparse_clone_works_also_after_a_fetch(machine, repository):
    repository.commit({"b.txt": "b"})
    clone = machine.work / "klón"
    repository.git("clone", "-q", "--depth=1", "--sparse", f"file://{repository.top}", clone)
    folder = repository.agent(COMMIT, "žluť", cwd=str(clone))
    assert repository.changed("žluť") == ["new.txt"]
    assert repository.git("status", "-s", cwd=folder) == ""
    for name in "cd":
        repository.commit({name: name})
    repository.git("fetch", "-q", "--depth=1", cwd=clone)
    repository.changed("žluť")
    assert machine.output("git log --format=%s origin/main", "žluť") == "By hand"


def test_a_submodule_and_encrypted_files_are_merged_as_without_a_sandbox(machine, repository):
    machine.add_programs("git-crypt")
    repository.add_submodule("library")
    repository.git("crypt", "init")
    repository.commit({".gitattributes": "*.key filter=git-crypt\n", "old.key": "old\n"})
    machine.allow(read=[machine.work / "library"])
    fetching = "git -c protocol.file.allow=always submodule -q update --init"
    folder = repository.agent(f"{fetching}; cat old.key > new.key; {COMMIT}; touch library/stray")
    assert "library" in machine.swarm("merge", "a", status=1).stderr
    machine.output("rm library/stray")
    machine.swarm("merge", "a", "--check", "grep old new.key")
    assert (repository.top / "new.key").read_text() == "old\n"
    assert repository.git("cat-file", "-s", "main:new.key") == "26"  # With git-crypt's header.
    machine.swarm("rm", "a")
    assert not folder.exists()


@pytest.mark.parametrize(
    "git",
    [
        "worktree add",
        "config --list",
        "count-objects",
        "unpack-objects",
        "read-tree",
        "update-ref -m swarm:",
    ],
)
def test_no_work_is_lost_to_a_daemon_that_is_killed_at_a_git(machine, repository, git):
    machine.client().close()
    repository.kill_daemon_at(1, git)
    words = ("-n", "a", "-e", "shell", "--check", "true", "--land", "merge")
    machine.swarm("run", "-d", *words, f"{COMMIT}; echo > loose.txt", cwd=repository.top)
    machine.swarm("wait", "a")
    assert repository.defuse()
    assert repository.git("log", "--format=%s", "main").split("\n").count("By the agent") == 1
    assert (repository.top / "loose.txt").exists()


def test_a_task_that_starts_with_its_files_is_sandboxed_too(machine, repository):
    repository.agent(COMMIT)
    settings = machine.state / "config.toml"
    settings.write_text(settings.read_text().replace("sandbox = true", ""))
    for name, source in (("after", {"after": ["a"]}), ("from", {"from": "a"})):
        assert repository.spawn("true", name, **source)["sandbox"]
    assert not repository.spawn("true", "unrelated", at="2999-01-01T00:00:00Z")["sandbox"]
    assert "no sandbox" in machine.refusal("agent.update", agent="unrelated", after=["a"]).message
