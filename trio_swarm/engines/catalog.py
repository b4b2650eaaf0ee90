"""The engines there are."""

import dataclasses

from trio_swarm.config import Settings
from trio_swarm.engines import claude, codex, pi, shell
from trio_swarm.engines.base import Engine
from trio_swarm.protocol.errors import Code, SwarmError, suggestion

# In the order in which one is chosen when none is named.
CODING = (claude.ENGINE, codex.ENGINE, pi.ENGINE)
BUILT_IN = {engine.name: engine for engine in (*CODING, shell.ENGINE)}
DIALOGUES = {engine.dialogue.protocol: engine.dialogue for engine in BUILT_IN.values()}


def engine_named(name: str, settings: Settings) -> Engine:
    if name not in BUILT_IN:
        known = list(BUILT_IN)
        hint = suggestion(name, known) or f" There are: {', '.join(known)}."
        raise SwarmError(Code.ENGINE_NOT_FOUND, f"There is no engine {name!r}.{hint}")
    if override := settings.engines.get(name):
        return dataclasses.replace(BUILT_IN[name], command=override.command, fallback=())
    return BUILT_IN[name]
