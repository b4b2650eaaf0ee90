"""Programs on PATH that lie outside the checkout, and yet run its code.

`npm link`, `pipx install -e`, `uv tool install -e` and a link in `~/bin` all leave one. Each gets a
launcher of the same name that runs the worktree's code, in a folder that goes just before its own.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable

import trio

from trio_swarm.system.paths import is_within
from trio_swarm.worktrees.isolation import python
from trio_swarm.worktrees.isolation.redirection import Redirection, redirected
from trio_swarm.worktrees.isolation.stand_ins import names_in, text_of, write, write_launcher


async def redirect(layers: python.Layers, how: Redirection) -> None:
    for entry in dict.fromkeys(layers.env.get("PATH", "").split(":")):
        is_ours = is_within(entry, layers.checkout) or is_within(entry, layers.folder)
        if not os.path.isabs(entry) or how.relocation.changes(entry) or is_ours:
            continue
        own = f"{layers.folder}/bin-{hashlib.sha256(os.fsencode(entry)).hexdigest()[:8]}"
        names, tools = await trio.to_thread.run_sync(_replace_in, entry, own, layers)
        for prefix, programs in tools.items():
            if layer := await layers.layer_for_tool(prefix):
                for name, program in programs.items():
                    launcher = (f"{own}/{name}", f"{layer}/bin/{program}")
                    await trio.to_thread.run_sync(write_launcher, *launcher)
                names += programs
        if names:
            how.before.setdefault(entry, []).append(own)
            how.remarks.append(
                f"These programs in {entry} run your checkout's code, and here run the "
                f"worktree's: {', '.join(names)}."
            )


def keep_reachable(names: Iterable[str], layers: python.Layers, how: Redirection) -> None:
    """Keep programs on PATH that the agent itself needs, even if only the checkout has them."""
    if "PATH" not in layers.env:
        return
    path, own = layers.env["PATH"], f"{layers.folder}/bin-kept"
    new_path = redirected(layers.env, how)["PATH"]
    for name in names:
        program = shutil.which(name, path=path)
        if program and not shutil.which(name, path=new_path):
            write_launcher(f"{own}/{name}", program)
            if own not in (last := how.after.setdefault(path.rpartition(":")[2], [])):
                last.append(own)


def _replace_in(
    entry: str, own: str, layers: python.Layers
) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Write launchers into `own`. Returns their names, and the links into each Python tool."""
    replaced: list[str] = []
    tools: dict[str, dict[str, str]] = {}
    # Reading every script of the system's would be slow, and none of those names a checkout.
    has_own_scripts = is_within(entry, layers.env.get("HOME", "/nowhere"))
    for name in names_in(entry):
        if os.path.islink(path := f"{entry}/{name}"):
            real = os.path.realpath(path)
            if layers.relocation.changes(real):
                write_launcher(f"{own}/{name}", layers.relocation.path(real))
                replaced.append(name)
            elif python.is_venv(prefix := os.path.dirname(os.path.dirname(real))):
                tools.setdefault(prefix, {})[name] = os.path.basename(real)
        elif has_own_scripts:
            script = text_of(path, b"#!")
            if (new := layers.relocation.file(script)) != script:
                write(f"{own}/{name}", new)
                replaced.append(name)
    return replaced, tools
