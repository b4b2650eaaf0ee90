"""At `edits`, a write is judged by where it really lands."""

import json
import os
from types import SimpleNamespace

import pytest

from tests.support.needs import need
from trio_swarm.engines import guards, scripts

FREE = ["a", "new/deep/b", "..c", "inner/d"]
ASKED = [
    *("door/out", "door/new/out", "link", "dangling", "door/../x", "../home/out"),
    *("plain/config", ".GIT/config", ".pi/settings.json", "shared/settings.json"),
]


@pytest.fixture
def links(machine):
    home, work = machine.home, machine.work
    (home / "kept").write_text("kept")
    for folder in (".git", "shared", "source"):
        (work / folder).mkdir()
    outward = {"door": home, "@shared": home, "link": home / "kept", "dangling": home / "out"}
    for link, target in (outward | {"plain": ".git", ".pi": "shared", "inner": "source"}).items():
        (work / link).symlink_to(target)
    (machine.root / "alias").symlink_to(work)


def cases(machine):
    folders = [str(machine.work), str(machine.root / "alias")]
    return [
        (f"{spelling}/{name}", folder, name in FREE)
        for folder in folders
        for spelling in folders
        for name in FREE + ASKED
    ]


def test_the_daemon_judges_the_real_path(machine, links):
    for path, folder, is_free in cases(machine):
        assert guards.may_edit(path, folder, os.path.realpath) == is_free, (path, folder)


def test_the_extensions_judge_as_the_daemon_does(machine, model, links):
    model.install("pi")  # For its Node.
    asked = json.dumps(cases(machine))
    for name, text in scripts.files(SimpleNamespace(deny=()), "", {}).items():
        (machine.root / name).write_text(text)
    script = f"""
        import {{ mayEdit }} from "./guards.mjs";
        console.log(JSON.stringify({asked}.map(([p, f]) => [p, f, mayEdit(p, f)])));
    """
    judged = machine.run("node", "--input-type=module", input=script, cwd=machine.root).stdout
    assert json.loads(judged) == json.loads(asked)


@pytest.mark.parametrize("terminal", [False, True], ids=["headless", "terminal"])
@pytest.mark.parametrize("name", ["opencode", "pi"])
def test_a_write_through_a_link_that_leads_out_asks(machine, model, links, name, terminal):
    engine = model.install(name)
    if terminal:
        need("tmux")
        engine.accept_dialogs(machine)
    (machine.work / ".pi").unlink()  # pi would ask whether to trust the folder.
    machine.spawn(
        engine.write_file("inner/free"), engine=name, terminal=terminal, permissions="edits"
    )
    assert machine.wait()["status"] == "done"
    assert (machine.work / "source" / "free").exists()
    machine.send(engine.write_file("@shared/out"))
    assert machine.reaches(phase="blocked")["requests"][0]["kind"] == "approval"
    assert not (machine.home / "out").exists()


def test_pi_asks_about_an_edit_that_it_would_respell_into_a_link(machine, model, links):
    model.install("pi")
    (machine.work / "it\u2019s").symlink_to(machine.home / "kept")
    edit = {"path": "it's", "edits": [{"oldText": "kept", "newText": "changed"}]}
    machine.spawn(f"TOOL: edit {json.dumps(edit)}", engine="pi", permissions="edits")
    machine.reaches(phase="blocked")
    machine.swarm("approve", "a")
    machine.wait()
    assert (machine.home / "kept").read_text() == "changed"
