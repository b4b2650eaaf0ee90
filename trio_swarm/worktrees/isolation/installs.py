"""The packages that were installed from the person's checkout as copies, and how to hide them.

`pip install .` leaves the person's code in `site-packages`. A test in a worktree would import that
copy, even after `pip install -e .` there, since an editable install is looked at last. The same
goes for a release of the project that the person has installed.
"""

import csv
import glob
import json
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from urllib.parse import unquote

from trio_swarm.worktrees.isolation.relocation import Relocation
from trio_swarm.worktrees.isolation.stand_ins import text_of

# This runs in the person's Python, which may be much older than ours.
_HIDING = """
import sys
from importlib import machinery

class Finder(machinery.FileFinder):
    def find_spec(self, name, target=None):
        if name.rpartition(".")[2] not in HIDDEN[self.path]:
            return super().find_spec(name, target)

def hook(folder):
    if folder not in HIDDEN:
        raise ImportError(folder)
    return Finder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )

sys.path_hooks.insert(0, hook)
for folder in HIDDEN:
    sys.path_importer_cache.pop(folder, None)
"""


def copies_in(sites: Iterable[str], relocation: Relocation) -> list[PurePath]:
    """List the `.dist-info` folders of what was built from another checkout, and not editable."""
    copies = []
    for site in sites:
        for path in glob.glob("*.dist-info/direct_url.json", root_dir=site):
            try:
                source = json.loads(text_of(f"{site}/{path}"))
                folder = unquote(source["url"]).removeprefix("file://")
                if not source["dir_info"].get("editable") and relocation.changes(folder):
                    copies.append(PurePath(site, path).parent)
            except (ValueError, LookupError, TypeError, AttributeError):
                continue
    return copies


def replaced_in(sites: Iterable[str], own: str) -> list[PurePath]:
    """List the `.dist-info` folders of the packages that `own` has another install of."""
    names = {name.partition("-")[0].lower() for name in glob.glob("*.dist-info", root_dir=own)}
    return [
        PurePath(site, name)
        for site in sites
        for name in glob.glob("*.dist-info", root_dir=site)
        if name.partition("-")[0].lower() in names
    ]


def hiding_line(copies: Iterable[PurePath]) -> str:
    """Return a line for a `.pth` file that keeps those copies from being imported, or ""."""
    hidden: dict[str, set[str]] = {}
    for copy in copies:
        for module in _modules_of(copy):
            hidden.setdefault(str(module.parent), set()).add(module.name.partition(".")[0])
    return f"import sys; exec({_HIDING!a}, {{'HIDDEN': {hidden!a}}})\n" if hidden else ""


def _modules_of(copy: PurePath) -> Iterator[PurePath]:
    """Yield its outermost packages and modules. A namespace is not one, since others share it."""
    rows = csv.reader(text_of(f"{copy}/RECORD").splitlines())
    files = {PurePath(row[0]) for row in rows if row and row[0].endswith((".py", ".so"))}
    for file in files:
        packages = (top for top in file.parents[-2::-1] if top / "__init__.py" in files)
        yield copy.parent / next(packages, file)
