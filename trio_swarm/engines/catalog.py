"""The engines there are."""

import dataclasses

from trio_swarm.config import Settings
from trio_swarm.engines import acp, claude, codex, gemini, opencode, pi, shell
from trio_swarm.engines.base import Engine
from trio_swarm.protocol.errors import Code, SwarmError, suggestion

# In the order in which one is chosen when none is named.
CODING = (claude.ENGINE, codex.ENGINE, pi.ENGINE, opencode.ENGINE, gemini.ENGINE)
BUILT_IN = {engine.name: engine for engine in (*CODING, shell.ENGINE)}
DIALOGUES = {engine.dialogue.protocol: engine.dialogue for engine in BUILT_IN.values()}
DIALOGUES[acp.Acp.protocol] = acp.Acp


def engine_named(name: str, settings: Settings) -> Engine:
    entry, built_in = settings.engines.get(name), BUILT_IN.get(name)
    if entry is None:
        if built_in:
            return built_in
        known = list(BUILT_IN | settings.engines)
        hint = suggestion(name, known) or f" There are: {', '.join(known)}."
        raise SwarmError(Code.ENGINE_NOT_FOUND, f"There is no engine {name!r}.{hint}")
    key = f"config.toml: engines.{name}.protocol"
    if built_in:
        if entry.protocol:
            cure = "Remove it, or give your engine another name."
            raise SwarmError(Code.INVALID_SETTINGS, f"{key} is set on a built-in engine. {cure}")
        return dataclasses.replace(built_in, command=entry.command, fallback=())
    if entry.protocol is None:
        cure = f'For an ACP agent, add protocol = "acp".{suggestion(name, list(BUILT_IN))}'
        missing = f"{key} is missing, and no built-in engine has that name. {cure}"
        raise SwarmError(Code.INVALID_SETTINGS, missing)
    return acp.engine(name, entry.command)
