"""Nothing in a worktree leads to the person's checkout, with real package managers."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.repository import Repository
from trio_swarm.worktrees.isolation.relocation import Relocation

slow = pytest.mark.slow

PYTHON_PROJECT = {
    "pyproject.toml": """
[project]
name = "shop"
version = "1"
scripts = { shop = "shop:main" }
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
""",
    "src/shop/__init__.py": "def main():\n    print(__file__)\n",
    ".gitignore": ".venv\n__pycache__\nuv.lock\n",
}
BREAK = "echo 'def (' >> src/shop/__init__.py"


def merge(repo, env, check, status):
    return repo.machine.swarm("merge", "--check", check, "a", env=env, status=status)


def files_of(top):
    kept = (path for path in top.rglob("*") if not {".git", "__pycache__"} & set(path.parts))
    return {path: path.lstat().st_mtime_ns for path in kept if not path.is_dir()}


@pytest.fixture
def python_repo(machine):
    machine.add_programs("uv")
    (machine.bin / "python3").symlink_to(os.path.realpath(sys.executable))
    machine.env |= {"UV_OFFLINE": "1", "UV_PYTHON_DOWNLOADS": "never"}
    return Repository(machine, **PYTHON_PROJECT)


def activated(repo, venv):
    """The environment of a shell in which `venv`, with an editable install, is active."""
    machine = repo.machine
    machine.run("uv", "venv", "--allow-existing", venv)
    env = machine.env | {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{machine.bin}"}
    machine.run("uv", "pip", "install", "-e", ".", env=env, cwd=repo.top)
    return env


@slow
@pytest.mark.parametrize("place", ["my shop/.venv", "elsewhere"])
def test_an_editable_install_gives_the_worktrees_code_to_agent_setup_and_check(
    machine, python_repo, place
):
    repo, env = python_repo, activated(python_repo, machine.work / place)
    machine.configure('[worktrees]\nsetup = "shop"')
    before = files_of(machine.work)
    folder = repo.agent("shop; python -c 'import shop; shop.main()'", env=env)
    own = f"{folder}/src/shop/__init__.py"
    assert machine.text().split("\n")[:2] == [own, own]
    assert own in machine.notices()
    assert any("PATH" in notice for notice in machine.notices())

    assert machine.ask(f"{BREAK}; shop")["status"] == "failed"
    machine.configure("")
    assert machine.ask("true")["status"] == "done"
    for check in ("python -c 'import shop'", "shop"):
        refusal = machine.refusal("agent.merge", agent="a", check=check, env=env)
        assert (refusal.code, "SyntaxError" in refusal.message) == ("CHECK_FAILED", True)
    assert files_of(machine.work) == before

    machine.ask("git checkout src; echo '# Mended.' >> src/shop/__init__.py")
    merge(repo, env, "shop | grep -F .check/src", 0)


@slow
@pytest.mark.parametrize("place", ["my shop/.venv", "elsewhere"])
@pytest.mark.parametrize("script", ["uv pip install -e .; shop", "uv run --active shop"])
def test_installing_in_a_worktree_leaves_the_persons_environment_alone(
    machine, python_repo, place, script
):
    repo, env = python_repo, activated(python_repo, machine.work / place)
    before = files_of(machine.work)
    folder = repo.agent(script, env=env)
    assert f"{folder}/src/shop/__init__.py" in machine.text()
    assert files_of(machine.work) == before


@slow
@pytest.mark.parametrize("place", ["my shop", "."])
def test_an_environment_that_was_made_around_the_code_does_not_lead_to_it(
    machine, python_repo, place
):
    repo, env = python_repo, activated(python_repo, machine.work / place)
    folder = repo.agent('shop; echo "$DATA"', env=env | {"DATA": f"{repo.top}/src"})
    assert machine.text().splitlines() == [f"{folder}/src/shop/__init__.py", f"{folder}/src"]


@slow
def test_a_conda_environment_in_the_checkout_keeps_its_other_programs(machine):
    repo = Repository(machine)
    prefix = repo.top / ".pixi/envs/default"
    repo.write({f"{prefix}/conda-meta/history": "", f"{prefix}/bin/cmake": "#!/bin/sh\necho ok"})
    (prefix / "bin/cmake").chmod(0o755)
    (prefix / "bin/python3").symlink_to(os.path.realpath(sys.executable))
    repo.agent("cmake", env=machine.env | {"PATH": f"{prefix}/bin:{machine.bin}"})
    assert machine.text() == "ok\n"


@slow
@pytest.mark.parametrize("module", ["shop", "acme.shop"])
def test_a_copy_that_was_installed_from_the_checkout_is_never_imported(
    machine, python_repo, module
):
    repo, file = python_repo, f"src/{module.replace('.', '/')}/__init__.py"
    naming = f'[tool.uv.build-backend]\nmodule-name = "{module}"\n'
    repo.commit({"pyproject.toml": PYTHON_PROJECT["pyproject.toml"] + naming, file: "\n"})
    env = activated(repo, repo.top / ".venv")
    machine.run("uv", "pip", "install", "--reinstall", ".", env=env, cwd=repo.top)
    (site,) = repo.top.glob(".venv/lib/*/site-packages")
    (neighbour := site / f"{module.replace('.', '/')}_neighbour.py").touch()
    show = f"python -c 'import {module}_neighbour as it, {module}; print(it.__file__)'"
    repo.agent(f"echo 'def (' >> {file}", env=env)
    assert any("shop was installed from your checkout" in said for said in machine.notices())
    check = {"agent": "a", "check": show, "env": env}
    assert f"No module named '{module}'" in machine.refusal("agent.merge", **check).message

    machine.configure('[worktrees]\nsetup = "uv pip install -e ."')
    assert "SyntaxError" in machine.refusal("agent.merge", **check).message
    assert machine.ask(f"git checkout -q src; uv pip install -qe .; {show}")["result"] == (
        f"{neighbour}\n"
    )


@slow
def test_an_editable_install_by_the_setup_outranks_a_release_that_the_person_has(
    machine, python_repo
):
    repo, env = python_repo, activated(python_repo, machine.work / "elsewhere")
    machine.run("uv", "build", "--wheel", "-o", machine.work / "wheels", cwd=repo.top)
    machine.run("uv", "pip", "install", *machine.work.glob("wheels/*.whl"), env=env)
    machine.configure('[worktrees]\nsetup = "uv pip install -e ."')
    folder = repo.agent("shop", env=env)
    assert machine.text().strip() == f"{folder}/src/shop/__init__.py"


@slow
def test_a_child_keeps_its_python_when_its_parent_is_removed(machine, python_repo):
    env = activated(python_repo, python_repo.top / ".venv")
    python_repo.write({".venv/bin/tool": "#!/bin/sh\n"})
    (python_repo.top / ".venv/bin/tool").chmod(0o755)
    python_repo.agent("swarm run -w -n b -e shell true", env=env)
    machine.swarm("stop", "b")
    machine.swarm("rm", "a")
    machine.swarm("resume", "b")
    own = f"{machine.agent('b')['cwd']}/src/shop/__init__.py\n"
    assert machine.ask("tool && shop", "b")["result"] == own


@slow
def test_a_tool_that_was_installed_editable_runs_the_worktrees_code(machine, python_repo):
    env = machine.env | {"PATH": f"{machine.home}/.local/bin:{machine.bin}"}
    install = ("uv", "tool", "install", "-e", ".")
    machine.run(*install, env=env, cwd=python_repo.top)
    folder = python_repo.agent("shop", env=env)
    assert machine.text().strip() == f"{folder}/src/shop/__init__.py"


WORKSPACE = {
    "package.json": json.dumps({"name": "shop", "dependencies": {"prices": "workspace:*"}}),
    "pnpm-workspace.yaml": "packages: [prices]\n",
    "prices/package.json": json.dumps({"name": "prices", "version": "1.0.0", "bin": "index.js"}),
    "prices/index.js": "#!/usr/bin/env node\nconsole.log(__filename);\n",
    ".gitignore": "node_modules/\npnpm-lock.yaml\n",
}


@slow
@pytest.mark.parametrize("way", ["installed", "linked", "included"])
def test_a_pnpm_workspace_resolves_to_the_worktrees_packages(machine, way):
    machine.add_programs("node", "pnpm")
    repo = Repository(machine, **WORKSPACE)
    machine.run("pnpm", "install", "--offline", cwd=repo.top)
    repo.git("commit", "-qam", "Made executable", "--allow-empty")
    setups = {
        "installed": "pnpm install --offline",
        "linked": 'ln -s "$TRIO_SWARM_REPOSITORY/node_modules" .',
        "included": "",
    }
    machine.configure(f"[worktrees]\nsetup = '{setups[way]}'")
    if way == "included":
        repo.commit({".worktreeinclude": "node_modules\n"})
    env = machine.env | {"PATH": f"{repo.top}/node_modules/.bin:{machine.bin}"}
    folder = repo.agent("""node -e 'require("prices")'; prices""", env=env)
    assert machine.text().split("\n")[:2] == [f"{folder}/prices/index.js"] * 2
    assert repo.changed() == []
    machine.ask("echo 'function (' >> prices/index.js")
    assert "SyntaxError" in merge(repo, env, """node -e 'require("prices")'""", 1).stderr


@slow
@pytest.mark.parametrize("named_in", ["variable", "settings"])
def test_cargo_does_not_share_a_build_folder_with_the_person(machine, named_in):
    machine.add_programs("cargo", "rustc")
    manifest = '[package]\nname = "shop"\nversion = "1.0.0"\n'
    files = {"Cargo.toml": manifest, "src/lib.rs": "", ".gitignore": "Cargo.lock\n"}
    repo, shared, env = Repository(machine, **files), machine.work / "target", dict(machine.env)
    if named_in == "variable":
        env["CARGO_TARGET_DIR"] = str(shared)
    else:
        (machine.home / ".cargo").mkdir()
        (machine.home / ".cargo/config.toml").write_text(f'[build]\ntarget-dir = "{shared}"')
    repo.agent("echo 'fn (' > src/lib.rs", env=env)
    machine.run("cargo", "check", env=env, cwd=repo.top)  # Newer than the agent's file.
    before = files_of(shared)
    assert machine.ask("cargo check")["status"] == "failed"
    machine.ask("true")
    assert "could not compile" in merge(repo, env, "cargo check", 1).stderr
    assert files_of(shared) == before


@slow
def test_what_direnv_exported_points_at_the_worktree(machine):
    machine.add_programs("direnv")
    envrc = 'PATH_add bin\nexport PYTHONPATH="$PWD/src:/opt/lib" FLAGS="-I$PWD/include -x"\n'
    repo = Repository(machine, **{".envrc": envrc, "bin/which-copy": '#!/bin/sh\necho "$0"\n'})
    (repo.top / "bin/which-copy").chmod(0o755)
    repo.git("commit", "-qam", "Made executable")
    machine.run("direnv", "allow", cwd=repo.top)
    script = 'which-copy; echo "$PYTHONPATH"; echo "$FLAGS"; env | grep -c "my shop" || true'
    run = ("swarm", "run", "-w", "-n", "a", "-e", "shell", script)
    said = machine.run("direnv", "exec", ".", *run, cwd=repo.top).stdout.splitlines()
    top = machine.agent()["cwd"]
    assert said == [f"{top}/bin/which-copy", f"{top}/src:/opt/lib", f"-I{top}/include -x", "0"]
    moved = "The agent's variables lead to its worktree where yours lead to your checkout"
    assert f"{moved}: FLAGS, PATH, PYTHONPATH." in machine.notices()


def test_links_and_scripts_on_the_path_and_other_spellings_lead_to_the_worktree(machine):
    repo = Repository(machine, tool='#!/bin/sh\necho "$0"\n')
    (repo.top / "tool").chmod(0o755)
    repo.git("commit", "-qam", "Made executable")
    (own := machine.home / "bin").mkdir()
    (own / "linked").symlink_to(repo.top / "tool")
    (own / "wrapped").write_text(f'#!/bin/sh\nexec "{repo.top}/tool"\n')
    (own / "wrapped").chmod(0o755)
    (machine.home / "shortcut").symlink_to(repo.top)
    env = {"PATH": f"{own}:{machine.bin}", "DATA": f"{machine.home}/shortcut/src"}
    folder = repo.agent('linked; wrapped; echo "$DATA"', env=machine.env | env)
    assert machine.text().splitlines() == [f"{folder}/tool", f"{folder}/tool", f"{folder}/src"]

    # Another agent that is started in that worktree keeps out of the checkout too.
    machine.spawn("linked", name="b", cwd=str(folder), env=machine.env | env)
    assert Path(machine.wait(name="b")["result"].strip()) == folder / "tool"


@pytest.mark.parametrize(
    ("text", "moved"),
    [
        ("/p/shop:/p/shop/bin:/p/shop2:/other/p/shop", "/w:/w/bin:/p/shop2:/other/p/shop"),
        ("-I/p/shop/include --root=/p/shop", "-I/w/include --root=/w"),
        ("sqlite:////p/shop/db file:///p/shop/x", "sqlite:////w/db file:///w/x"),
        ("/p/shop/.git/hooks /p/shop.old", "/p/shop/.git/hooks /p/shop.old"),
    ],
)
def test_only_whole_paths_into_the_checkout_are_moved(text, moved):
    assert Relocation({"/p/shop": "/w", "/p/shop/.git": "/p/shop/.git"}).text(text) == moved
