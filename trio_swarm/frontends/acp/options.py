"""An agent's permission level and model, as an editor's modes and options. Pure."""

from dataclasses import dataclass

from trio_swarm.frontends.acp.wire import Json
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import ModelChoice, Permissions

_LEVELS = {
    "ask": ("Ask", "Ask before each command and each edit"),
    "edits": ("Edits", "Edit the files in this folder without asking"),
    "all": ("All", "Do everything without asking"),
}
_DEFAULT = "default"


@dataclass
class SessionOptions:
    permissions: Permissions
    model: str | None
    models: list[ModelChoice]

    def describe(self) -> Json:
        """Both of ACP's forms. An editor that knows options ignores the modes."""
        modes = [{"id": id_, "name": it[0], "description": it[1]} for id_, it in _LEVELS.items()]
        return {
            "modes": {"currentModeId": self.permissions, "availableModes": modes},
            "configOptions": self.as_options(),
        }

    def as_options(self) -> list[Json]:
        levels = [
            {"value": id_, "name": it[0], "description": it[1]} for id_, it in _LEVELS.items()
        ]
        names = {_DEFAULT: "The engine's default"} | {it.id: it.name for it in self.models}
        names.setdefault(current := self.model or _DEFAULT, current)
        models = [{"value": id_, "name": name} for id_, name in names.items()]
        return [
            _select("mode", "Permissions", self.permissions, levels),
            _select("model", "Model", current, models),
        ]

    def follow(self, permissions: Permissions, model: str | None) -> list[Json]:
        """Take the agent's values. Returns the updates that tell the editor of a difference."""
        if (permissions, model) == (self.permissions, self.model):
            return []
        updates: list[Json] = []
        if permissions != self.permissions:
            updates.append({"sessionUpdate": "current_mode_update", "currentModeId": permissions})
        self.permissions, self.model = permissions, model
        return [
            *updates,
            {"sessionUpdate": "config_option_update", "configOptions": self.as_options()},
        ]


def change_for(option: str, value: str) -> Json:
    """The parameters that a choice stands for, in `agent.spawn` and `agent.update` alike."""
    if option == "mode" and value in _LEVELS:
        return {"permissions": value}
    if option == "model" and value:
        return {"model": None if value == _DEFAULT else value}
    unknown = f"The option {option[:100]!r} has no value {value[:100]!r}."
    raise SwarmError(Code.INVALID_PARAMS, unknown)


def _select(id_: str, name: str, current: str, choices: list[Json]) -> Json:
    named = {"id": id_, "category": id_, "name": name, "type": "select"}
    return named | {"currentValue": current, "options": choices}
