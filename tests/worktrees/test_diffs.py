"""What `diff` and `show` say of a worktree is true, and they name what they leave out."""

import pytest

from tests.support.repository import Repository

pytestmark = pytest.mark.slow


def test_refused_names_are_named_and_show_neither_reads_a_huge_file_nor_stores_any(machine):
    repo = Repository(machine)
    folder = repo.agent("echo x > 'git~1'; mkdir src/.git; echo x > src/.git/config")
    (folder / "c").write_text("c\n")
    with (folder / "huge").open("wb") as sparse:
        sparse.truncate(2**36)
    objects = repo.git("count-objects")
    said = "2 files, +1 -0, without the lines of 1 too large to count, 2 paths left out\n"
    assert said in machine.swarm("show", "a").stdout
    assert repo.git("count-objects") == objects
    for name in ("c", "huge"):
        (folder / name).unlink()

    assert machine.swarm("diff", "a").stderr.splitlines() == [
        f"{path} has a name that git refuses, and is left out." for path in ("git~1", "src/.git")
    ]
    assert "\n  git~1\n  src/.git\n" in machine.refusal("agent.merge", agent="a").message
    (folder / "git~1").rename(folder / "fine")
    (folder / "src/.git").rename(folder / "src/git")
    assert machine.call("agent.merge", agent="a")["files_changed"] == 2
