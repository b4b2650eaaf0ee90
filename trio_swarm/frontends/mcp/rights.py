"""What a caller may have other agents do, where the daemon does not see to that. Pure."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import get_args

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Permissions

_NARROWEST_FIRST = get_args(Permissions)


def level_of(engine: str | None, permissions: Permissions) -> Permissions:
    return "all" if engine == "shell" else permissions  # A shell never asks.


@dataclass(frozen=True)
class Rights:
    level: Permissions
    folder: str
    agent: str | None
    """The caller's name, if it is one of the daemon's agents."""

    def check_level(self, level: Permissions) -> None:
        if _NARROWEST_FIRST.index(level) > _NARROWEST_FIRST.index(self.level):
            wider = f"That agent acts at the level `{level}`, and yours is `{self.level}`."
            raise self._refusal(wider, level)

    def check_folder(self, level: Permissions, folder: str) -> None:
        if level == "edits" and self.lacks_edits_in(folder):
            wider = f"That agent may edit {folder} without asking, and you may not."
            raise self._refusal(wider, "all")

    def lacks_edits_in(self, folder: str) -> bool:
        """`edits` holds in one's own folder, and not in such parts of it as `.git` or `.claude`."""
        if self.level != "edits":
            return False
        if not (path := PurePath(folder)).is_relative_to(self.folder):
            return True
        return any(part.startswith(".") for part in path.relative_to(self.folder).parts)

    def _refusal(self, why: str, needed: Permissions) -> SwarmError:
        verb = f"set {self.agent}" if self.agent else "mcp"
        cure = f"The user can raise your level with `swarm {verb} --permissions {needed}`."
        return SwarmError(Code.NOT_PERMITTED, f"{why} {cure}")
