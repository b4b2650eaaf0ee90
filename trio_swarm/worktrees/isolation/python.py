"""A private Python environment in place of one that leads to the person's checkout.

An editable install is a few small files in `site-packages` that name the checkout, wherever the
environment itself is. And `pip install -e .` in a worktree would point the person's environment at
that worktree. So such an environment gets a layer: a new, nearly empty virtual environment with

- a line that adds the person's `site-packages` to `sys.path`, for the packages installed there.
  Python does not read the `.pth` files of a folder that is added in this way;
- copies of those `.pth` files and of the editable finders, rewritten to name the worktree;
- a line that hides what was installed from the checkout as a copy: see `installs`;
- copies of the installed scripts, such as `pytest`, that run in the layer.

Whatever is installed afterwards goes into the layer.
"""

import glob
import hashlib
import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.paths import is_within
from trio_swarm.worktrees.isolation import installs
from trio_swarm.worktrees.isolation.redirection import Redirection
from trio_swarm.worktrees.isolation.relocation import Relocation, python_of, with_python
from trio_swarm.worktrees.isolation.stand_ins import names_in, text_of, write

# The first by name, so that the other `.pth` files can import what the person has installed.
_BASE_FILE = "00-trio-swarm.pth"
_NAMING_VARIABLES = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
_SECONDS = 60
_QUESTION = """
import sys
sys.path[:] = filter(None, sys.path)
import json, site, sysconfig
known = site.getsitepackages() + [site.getusersitepackages()]
scripts = [sysconfig.get_path("scripts"), site.getuserbase() + "/bin"]
sites = [folder for folder in sys.path if folder in known]
print("\\n" + json.dumps([sys.executable, sys.prefix, sites, scripts]))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: str
    prefix: str
    sites: list[str]
    """Its `site-packages` folders, in the order in which it searches them."""
    script_folders: list[str]


@dataclass(frozen=True)
class Layers:
    """Makes the layers of one checkout."""

    env: Mapping[str, str]
    checkout: str
    folder: str
    relocation: Relocation
    asked_in: str
    """Where a Python is asked about itself. pyenv and its like choose one by the folder."""

    async def redirect(self, how: Redirection) -> None:
        """Give a layer to each Python that the environment names and that needs one."""
        entries = [entry for entry in self.env.get("PATH", "").split(":") if os.path.isabs(entry)]
        named = [self.env.get(name, "").rstrip("/") for name in _NAMING_VARIABLES]
        folders = dict.fromkeys([*entries, *(f"{top}/bin" for top in named if os.path.isabs(top))])
        for folder in folders:
            # It was the layer of the agent that started this one, and went with that agent.
            if not _python_in(folder) and _base_files(layer := self._place_for(folder)):
                how.relocation = how.relocation.plus({os.path.dirname(folder): layer})
        has_seen_plain = False
        for folder in filter(_python_in, folders):
            prefix = os.path.dirname(folder.rstrip("/"))
            if is_within(os.path.realpath(self.relocation.path(prefix)), self._real_checkout):
                await self._redirect_inner(folder, how)
            elif is_venv(prefix):
                await self._redirect_outer(folder, prefix, how)
            elif not has_seen_plain:
                has_seen_plain = True
                await self._redirect_plain(folder, entries, how)

    async def layer_for_tool(self, prefix: str) -> str | None:
        """Make a layer for an environment of pipx's or uv's, if that has an editable install."""
        sites = glob.glob(f"{glob.escape(prefix)}/lib/*/site-packages")
        if not await trio.to_thread.run_sync(leads_back, sites, self._keeping(prefix)):
            return None
        python = await self._ask(f"{prefix}/bin")
        return await self._make(python) if python else None

    @property
    def _real_checkout(self) -> str:
        return os.path.realpath(self.checkout)

    def _keeping(self, prefix: str) -> Relocation:
        """The relocation for an environment's files, which may rightly name that environment."""
        tops, own = [prefix, os.path.realpath(prefix)], self.relocation.path(prefix)
        has_files = any(not name.startswith(".") for name in names_in(own))
        if own != prefix and has_files and not _python_in(f"{own}/bin"):
            # After `python -m venv .` the project's code is in the same folder.
            tops = [lib for top in tops for lib in glob.glob(f"{glob.escape(top)}/lib*/python*")]
        return self.relocation.plus({top: top for top in tops})

    async def _redirect_inner(self, folder: str, how: Redirection) -> None:
        """For an environment in the checkout. The worktree's own comes first, once there is one."""
        prefix = os.path.dirname(folder.rstrip("/"))
        if _python_in(self.relocation.path(folder)):
            return
        if self.env.get("VIRTUAL_ENV", "").rstrip("/") == prefix:
            # Naming the layer would send `uv pip install` there even after a `uv venv`.
            how.variables["VIRTUAL_ENV"] = None
        if python := await self._ask(folder):
            layer = await self._make(python)
            if os.path.isdir(f"{prefix}/conda-meta"):  # As pixi makes. It has more than Python.
                await trio.to_thread.run_sync(_link_programs, f"{layer}/bin", folder)
            how.after.setdefault(folder, []).append(f"{layer}/bin")
            how.remarks += await self._remarks(python)

    async def _redirect_outer(self, folder: str, prefix: str, how: Redirection) -> None:
        """For a virtual environment elsewhere, which an install in the worktree would change."""
        if is_within(prefix, self.folder) or (python := await self._ask(folder)) is None:
            return
        layer = await self._make(python)
        inner = (f"{prefix}/{name}" for name in names_in(prefix))
        kept = {path: how.relocation.path(path) for path in inner}  # One may be the checkout.
        how.relocation = how.relocation.plus(
            kept | {prefix: layer, f"{prefix}/bin": f"{layer}/bin"}
        )
        how.remarks += await self._remarks(python)

    async def _redirect_plain(self, folder: str, entries: list[str], how: Redirection) -> None:
        """For the Python of the system, of conda or of pyenv, with the user's own packages."""
        if (python := await self._ask(folder)) is None:
            return
        leads = await trio.to_thread.run_sync(leads_back, python.sites, self.relocation)
        if leads or await self._copies(python):
            layer, replaced = await self._make(python), (folder, *python.script_folders)
            first = next((entry for entry in entries if entry in replaced), folder)
            how.before.setdefault(first, []).append(f"{layer}/bin")
            how.remarks += await self._remarks(python)

    async def _ask(self, folder: str) -> Interpreter | None:
        """Ask a Python where its packages are. One that cannot say will not run a test either."""
        try:
            ran = await self._run(_python_in(folder) or "", "-B", "-c", _QUESTION)
            return Interpreter(*json.loads(ran.stdout.splitlines()[-1]))
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def _place_for(self, folder: str) -> str:
        """Return where the layer for the Python in that folder goes."""
        return f"{self.folder}/python-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}"

    async def _make(self, python: Interpreter) -> str:
        layer = self._place_for(os.path.dirname(python.executable))
        if not (_python_in(f"{layer}/bin") and _base_files(layer)):
            ran = await self._run(python.executable, "-I", "-m", "venv", "--without-pip", layer)
            if ran.returncode:
                said = (ran.stdout + ran.stderr).decode(errors="replace").strip()
                cause = f"{python.executable} could not make an environment for the worktree:"
                cure = "Mend it, or take it off your PATH. The worktree must not use it as it is."
                raise SwarmError(Code.SETUP_FAILED, f"{cause}\n{said}\n{cure}")
        await trio.to_thread.run_sync(_fill, layer, python, self._keeping(python.prefix))
        return layer

    async def _run(self, *argv: str) -> subprocess.CompletedProcess[bytes]:
        env = {name: value for name, value in self.env.items() if name != "PYTHONPATH"}
        with trio.move_on_after(_SECONDS):
            return await trio.run_process(
                argv,
                cwd=self.asked_in,
                env=env,
                capture_stdout=True,
                capture_stderr=True,
                check=False,
            )
        slow = f"{argv[0]} did not answer in {_SECONDS} s. Mend it, or take it off your PATH."
        raise SwarmError(Code.SETUP_FAILED, slow)

    async def _copies(self, python: Interpreter) -> list[str]:
        """Name the packages that were installed from another checkout as copies."""
        copies = await trio.to_thread.run_sync(installs.copies_in, python.sites, self.relocation)
        return [copy.name.partition("-")[0] for copy in copies]

    async def _remarks(self, python: Interpreter) -> list[str]:
        return [
            f"Python has the packages of {python.prefix}, with editable ones taken from the "
            "worktree. What is installed from now on is the worktree's own.",
            *(
                f"{name} was installed from your checkout as a copy, which is hidden here. "
                "Install it with `pip install -e`, in your checkout or in the setup."
                for name in await self._copies(python)
            ),
        ]


def is_venv(prefix: str) -> bool:
    return os.path.isfile(f"{prefix}/pyvenv.cfg")


def leads_back(sites: list[str], relocation: Relocation) -> bool:
    """Whether anything installed in those `site-packages` folders names another checkout."""
    for site in sites:
        for name in names_in(site):
            path = f"{site}/{name}"
            if os.path.islink(path) and relocation.changes(os.path.realpath(path)):
                return True
            if _rewritten(site, name, relocation) != _rewritten(site, name, Relocation({})):
                return True
    return False


def _python_in(folder: str) -> str | None:
    programs = (f"{folder.rstrip('/')}/{name}" for name in ("python3", "python"))
    return next((program for program in programs if os.access(program, os.X_OK)), None)


def _base_files(layer: str) -> list[str]:
    return glob.glob(f"{glob.escape(layer)}/lib/*/site-packages/{_BASE_FILE}")


def _fill(layer: str, python: Interpreter, relocation: Relocation) -> None:
    """Add what the layer lacks. What it has may have been installed there since, and stays."""
    own = glob.glob(f"{glob.escape(layer)}/lib/*/site-packages")[0]
    bases = []
    for site in python.sites:
        # The environment may itself be a layer, if an agent in a worktree started this one.
        lines = text_of(f"{site}/{_BASE_FILE}").splitlines()
        bases += [site, *filter(os.path.isabs, lines)]
        for name in names_in(site):
            if name != _BASE_FILE and not os.path.lexists(f"{own}/{name}"):
                _carry_over(site, name, own, relocation)
    _add_scripts(f"{layer}/bin", python)
    copies = [*installs.copies_in(bases, relocation), *installs.replaced_in(bases, own)]
    hiding = installs.hiding_line(copies)
    write(f"{own}/{_BASE_FILE}", "".join(f"{base}\n" for base in bases) + hiding)


def _carry_over(site: str, name: str, own: str, relocation: Relocation) -> None:
    if os.path.islink(path := f"{site}/{name}") and relocation.changes(os.path.realpath(path)):
        os.symlink(relocation.path(os.path.realpath(path)), f"{own}/{name}")
        return
    text = _rewritten(site, name, relocation)
    # A `-nspkg.pth` looks for its package beside itself, and Python 3 does without it.
    is_needed = name.endswith(".pth") and not name.endswith("-nspkg.pth")
    if text and (is_needed or text != text_of(path)):
        write(f"{own}/{name}", text)


def _rewritten(site: str, name: str, relocation: Relocation) -> str:
    """Return what a file that could hold an editable install should say in the layer."""
    if name.endswith(".pth"):
        lines = text_of(f"{site}/{name}").splitlines()
        return "".join(f"{_rewritten_line(site, line, relocation)}\n" for line in lines)
    is_finder = name.endswith(".py") and (name.startswith("_") or "editable" in name)
    return relocation.text(text_of(f"{site}/{name}")) if is_finder else ""


def _rewritten_line(site: str, line: str, relocation: Relocation) -> str:
    if not line.strip() or line.startswith(("#", "import ", "import\t")):
        return relocation.text(line)
    return relocation.path(os.path.realpath(os.path.join(site, line.rstrip())))


def _add_scripts(own: str, python: Interpreter) -> None:
    """A virtual environment's programs all come along. Of others', only this Python's scripts."""
    home, is_whole = os.path.dirname(python.executable), is_venv(python.prefix)
    for folder in [home] if is_whole else [*reversed(python.script_folders), home]:
        for name in names_in(folder):
            if os.path.lexists(copy := f"{own}/{name}"):
                continue
            script = text_of(f"{folder}/{name}", b"#!")
            named = python_of(script)
            if named and (is_whole or os.path.dirname(named) == home):
                write(copy, with_python(script, f"{own}/python"))
    if is_whole:
        _link_programs(own, home)


def _link_programs(own: str, folder: str) -> None:
    for name in names_in(folder):
        if not os.path.lexists(f"{own}/{name}") and os.access(f"{folder}/{name}", os.X_OK):
            program = f"{folder}/{name}"
            # A link is passed by, since one in another agent's layer goes with that agent.
            target = os.readlink(program) if os.path.islink(program) else name
            os.symlink(os.path.join(folder, target), f"{own}/{name}")
