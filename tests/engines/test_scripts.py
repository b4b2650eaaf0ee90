"""The JavaScript that launches copy into an agent's folder."""

import json
import posixpath
import re
import subprocess
import sys
import zipfile

import pytest

import trio_swarm
from tests.support.machine import CHECKOUT
from tests.support.waiting import until
from trio_swarm.engines import catalog
from trio_swarm.engines.base import Setup
from trio_swarm.system import builds

ODD = '/a "b" `${c}` \\ #?'


@pytest.mark.parametrize("launchers", [catalog.BUILT_IN, catalog.TUIS], ids=["headless", "pane"])
@pytest.mark.parametrize("name", ["pi", "opencode", "gemini"])
def test_a_launch_has_every_file_that_it_imports_and_its_values_only_as_data(name, launchers):
    places = dict.fromkeys(("cwd", "folder", "hook", "signals"), ODD)
    setup = Setup(command=[name], args=[], env={}, permissions="ask", **places)
    files = launchers[name].invoke(setup).files
    code = {path: text for path, text in files.items() if not path.endswith(".json")}
    imported = {
        posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        for path, text in code.items()
        for target in re.findall(r'from "(\.[^"]+)"', text)
    }
    assert "setup.mjs" in imported <= set(files)
    sources = (CHECKOUT / "trio_swarm" / "engines").rglob("*.mjs")
    assert set(code.values()) <= {path.read_text() for path in sources}
    assert ".git" in json.loads(files["setup.json"])["guarded"]


def test_a_changed_script_makes_a_newer_build(tmp_path, monkeypatch):
    monkeypatch.setattr(trio_swarm, "__file__", str(tmp_path / "__init__.py"))
    (tmp_path / "__init__.py").touch()
    before = builds.installed()
    until(lambda: (tmp_path / "gate.mjs").touch() or builds.installed().supersedes(before), 5)


@pytest.mark.slow
def test_the_wheel_has_every_script(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {CHECKOUT / name for name in wheel.namelist() if name.endswith("js")}
    assert shipped == set((CHECKOUT / "trio_swarm").rglob("*js")) != set()
