"""A fast-forward that fails halfway is taken back, but never over an edit of the person's."""

import os

import pytest

from tests.support.namespaces import system_program
from tests.support.needs import need
from tests.support.repository import Repository

pytestmark = pytest.mark.slow

EVERY_KIND = """
echo new > a.txt; echo new > crlf; echo new > z; chmod +x run; mkdir -p n/m; echo new > 'n/m/*'
rm -r src link; ln -s ../elsewhere src; mkdir link; echo new > link/b.txt
"""


def contents(top):
    return {
        path: (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in top.rglob("*")
        if ".git" not in path.parts
    }


def test_a_failing_filter_or_a_locked_branch_leaves_all_but_an_edit_as_it_was(machine):
    files = {".gitattributes": "z filter=last\ncrlf eol=crlf\n", "mine": "old\n"}
    repo = Repository(machine, crlf="old\r\n", run="old\n", z="old\n", **files)
    (machine.work / "elsewhere").mkdir()
    (machine.work / "elsewhere/b.txt").write_text("new\n")
    (repo.top / "link").symlink_to("../elsewhere")
    repo.git("add", "link")
    repo.git("commit", "-qm", "Link")
    (repo.top / "src").chmod(0o750)
    folder = repo.agent(EVERY_KIND)
    repo.write({"mine": "staged\n"})
    repo.git("add", "mine")
    repo.write({"mine": "edited\n"})
    before = repo.picture(folder), contents(machine.work)

    def refusal():
        return machine.refusal("agent.merge", agent="a").message

    (lock := repo.top / ".git/refs/heads/main.lock").touch()
    assert refusal().endswith("your files are as they were.")
    assert (repo.picture(folder), contents(machine.work)) == before
    lock.unlink()

    for key, value in {"clean": "cat", "smudge": "false", "required": "true"}.items():
        repo.git("config", f"filter.last.{key}", value)
    assert "smudge filter last failed" in refusal()
    assert (repo.picture(folder), contents(machine.work)) == before

    repo.git("config", "filter.last.smudge", "printf ne > a.txt; false")
    assert "or an edit of yours:\n  a.txt\nKeep" in refusal()
    assert (repo.top / "a.txt").read_text() == "ne"
    repo.git("checkout", "HEAD", "--", "a.txt")
    assert (repo.picture(folder), contents(machine.work)) == before

    repo.git("config", "filter.last.smudge", "cat")
    machine.call("agent.merge", agent="a")
    assert repo.git("status", "-s") == "MM mine"
    assert not (machine.folder() / "landing").exists()


def test_a_disk_that_fills_up_is_named_and_gets_its_room_back(disk):
    repo, near = Repository(disk), f"{disk.state}/near"
    disk.env["TMPDIR"] = str(disk.state)
    repo.git("clone", "-q", repo.top, near)
    work = "echo new > a.txt; yes | head -c 2500000 > big; echo new > src/b.txt"
    disk.run("sh", "-c", f"cd {near} && swarm run -w -e shell -n a '{work}'")
    said = disk.swarm("merge", "a", status=1).stderr
    assert ("unable to write file big" in said, "files are as they were" in said) == (True, True)
    assert repo.git("status", "-s", cwd=near) == ""


def test_a_file_that_cannot_be_deleted_stops_the_merge(machine):
    repo = Repository(machine)
    if os.geteuid() == 0:
        need("setpriv")
        humbled = (system_program("setpriv"), "--bounding-set", "-dac_override")
        machine.run(*humbled, "swarm", "daemon", "start")
    repo.agent("rm src/b.txt")
    (repo.top / "src").chmod(0o555)
    said = machine.refusal("agent.merge", agent="a").message
    (repo.top / "src").chmod(0o755)
    assert f"\n  {repo.top}/src\n" in said
