"""The built-in engines, and how a name or an entry in the settings becomes an `Engine`."""

import dataclasses

from trio_swarm.config import Settings
from trio_swarm.engines import shell
from trio_swarm.engines.acp import headless as acp
from trio_swarm.engines.base import Engine, unsupported
from trio_swarm.engines.claude import headless as claude
from trio_swarm.engines.claude.tui import ClaudeTui
from trio_swarm.engines.codex import headless as codex
from trio_swarm.engines.codex.tui import CodexTui
from trio_swarm.engines.gemini import headless as gemini
from trio_swarm.engines.gemini.tui import GeminiTui
from trio_swarm.engines.opencode import headless as opencode
from trio_swarm.engines.opencode.tui import OpenCodeTui
from trio_swarm.engines.pi import headless as pi
from trio_swarm.engines.pi.tui import PiTui
from trio_swarm.engines.plain import PlainShell, Program
from trio_swarm.engines.tui_base import Tui
from trio_swarm.protocol.errors import Code, SwarmError, suggestion

# In the order in which one is chosen when none is named.
CODING = (claude.ENGINE, codex.ENGINE, pi.ENGINE, opencode.ENGINE, gemini.ENGINE)
TESTED_VERSIONS = {
    "claude": "2.1.358",
    "codex": "0.177.3",
    "pi": "1.11.0",
    "opencode": "1.19.5",
    "gemini": "0.72.0",
}
BUILT_IN = {engine.name: engine for engine in (*CODING, shell.ENGINE)}
DIALOGUES = {
    engine.dialogue.protocol: engine.dialogue for engine in BUILT_IN.values() if engine.dialogue
}
DIALOGUES[acp.Acp.protocol] = acp.Acp
_TUIS: tuple[type[Tui], ...] = (
    ClaudeTui,
    CodexTui,
    PiTui,
    OpenCodeTui,
    GeminiTui,
    PlainShell,
    Program,
)
TUIS = {tui.name: tui for tui in _TUIS}


def tui_of(engine: Engine) -> type[Tui]:
    if engine.dialogue is None:
        return Program
    if engine.name not in BUILT_IN:
        raise unsupported(engine.name, "terminal interface", "Run it headless.")
    return TUIS[engine.name]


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
        cure = f'Add protocol = "acp" or "terminal".{suggestion(name, list(BUILT_IN))}'
        missing = f"{key} is missing, and no built-in engine has that name. {cure}"
        raise SwarmError(Code.INVALID_SETTINGS, missing)
    if entry.protocol == "terminal":
        return Engine(
            name=name,
            command=entry.command,
            resume=entry.resume or (),
            install=f"check engines.{name}.command in the settings",
            dialogue=None,
            invoke=Program.invoke,
        )
    return acp.engine(name, entry.command)
