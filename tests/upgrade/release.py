"""Release 0.1.0, installed from this repository's history, and the upgrade from it."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import trio

from tests.support.machine import CHECKOUT
from tests.support.needs import lacks

COMMIT = "b158312"


def build_wheel(folder):
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", COMMIT], capture_output=True)
    if archive.returncode:
        lacks(f"the repository's history back to {COMMIT} (git fetch --unshallow)")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run(build, cwd=folder, check=True, capture_output=True)
    return next(Path(folder).glob("dist/*.whl"))


class Installation:
    """The machine's `swarm`, in a virtual environment that borrows the tests' libraries."""

    def __init__(self, machine, wheel):
        self._wheel, self._prefix = wheel, machine.root / "venv"
        venv.create(self._prefix, symlinks=True)
        self._packages = Path(sysconfig.get_path("purelib", "venv", {"base": self._prefix}))
        python = self._prefix / "bin" / "python"
        pip = [sys.executable, "-m", "pip", "--isolated", "--python", python, "install"]
        subprocess.run([*pip, "--no-deps", "--no-index", wheel], check=True, capture_output=True)
        (self._packages / "libraries.pth").write_text(str(Path(trio.__file__).parents[1]))
        (machine.bin / "swarm").unlink()
        (machine.bin / "swarm").symlink_to(self._prefix / "bin" / "swarm")

    def upgrade(self):
        """Replace the release's files with the checkout's, in place, as pip does."""
        shutil.rmtree(self._packages / "trio_swarm")
        shutil.copytree(CHECKOUT / "trio_swarm", self._packages / "trio_swarm")

    def downgrade(self):
        shutil.rmtree(self._packages / "trio_swarm")
        shutil.unpack_archive(self._wheel, self._packages, "zip")
