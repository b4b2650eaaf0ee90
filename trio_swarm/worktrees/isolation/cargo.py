"""A build folder of its own for a worktree, where cargo would share one among checkouts.

cargo knows a package by its path within the workspace, and tells by file times whether it is fresh.
So in a shared folder it takes the person's build for the worktree's, and the other way round.
"""

import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from trio_swarm.system.paths import is_within
from trio_swarm.worktrees.isolation.redirection import Redirection
from trio_swarm.worktrees.isolation.stand_ins import text_of

# For each setting under [build], the variables that outrank it, the strongest first.
_VARIABLES = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}


def redirect(env: Mapping[str, str], checkout: str, folder: str, how: Redirection) -> None:
    for setting, names in _VARIABLES.items():
        given = [how.relocation.text(env[name]) for name in names if env.get(name)]
        chosen = next(iter(given or _configured(setting, env, checkout)), None)
        if chosen is None or "{workspace-" in chosen:  # That makes one for each workspace.
            continue
        place = os.path.realpath(os.path.join(checkout, chosen))
        if not is_within(place, os.path.realpath(checkout)):
            how.variables[names[0]] = f"{folder}/cargo-{setting}"
            how.remarks.append(f"cargo builds in a folder of the worktree's own, not in {chosen}.")


def _configured(setting: str, env: Mapping[str, str], checkout: str) -> Iterator[str]:
    """Yield the values that cargo's files give the setting, the strongest first."""
    homes = [f"{top}/.cargo" for top in (checkout, *PurePath(checkout).parents)]
    homes.append(env.get("CARGO_HOME") or f"{env.get('HOME', '')}/.cargo")
    for home in homes:
        try:
            text = text_of(f"{home}/config") or text_of(f"{home}/config.toml")
            value = tomllib.loads(text)["build"][setting]
            yield os.path.join(os.path.dirname(home), value)
        except (ValueError, LookupError, TypeError):
            continue
