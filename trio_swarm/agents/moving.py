"""From a client's `engine`, `profile` and `fallback` to a move, refusing what could not launch."""

import math
from collections.abc import Mapping, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core import moves, states
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.points import EngineChoice, Fallback
from trio_swarm.agents.core.stored import Spec
from trio_swarm.agents.running import launch_environment, launch_plan
from trio_swarm.config import Settings
from trio_swarm.engines import catalog
from trio_swarm.engines.base import unsupported
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError, suggestion

_MENDED_BY_A_MOVE = (
    *(Code.CREDENTIAL_REQUIRED, Code.PROFILE_NOT_FOUND, Code.PROFILE_UNSUPPORTED),
    *(Code.ENGINE_NOT_FOUND, Code.ENGINE_DID_NOT_START, Code.CONVERSATION_LOST),
)


def apply(change: Change, agent: Agent, asked: methods.Update, settings: Settings) -> None:
    """Add to the commit the move and the fallbacks that were asked for, if any were."""
    if asked.engine is None and asked.profile is UNSET and asked.fallback is None:
        return
    env, was = agent.store.env(), moves.choice_of(change.spec)
    given = {
        name: new for name in ("profile", "model") if (new := getattr(asked, name)) is not UNSET
    }
    to = replace(moves.on_engine(was, asked.engine), **given)
    if is_move := moves.label(to) != moves.label(was):
        if change.is_plain_terminal:
            raise moves.shell_cannot_move()
        _check(change.spec, to, env, settings)
        moves.move(change, to)
    if asked.fallback is not None:
        listed = fallbacks(change.spec, asked.fallback, env, settings)
        change.spec = replace(change.spec, fallback=listed)
        change.revise_handover(fallbacks_used=0)
    # Another engine's key is now the agent's own, which has to outlast a reboot.
    secrets = launch_environment.secrets_in(change.spec, change.ledger, env, settings)
    agent.store.environment.store_all_but(secrets)
    hold = change.ledger.reason if change.ledger.state == "held" else None
    if is_move and hold and hold.code in _MENDED_BY_A_MOVE:
        states.on(change, states.Resumed())
        agent.setbacks, agent.launch_at = 0, -math.inf


def fallbacks(
    spec: Spec, targets: Sequence[str], env: Mapping[str, str], settings: Settings
) -> tuple[Fallback, ...]:
    """Resolve each PROFILE, ENGINE or ENGINE:PROFILE. A profile is for the spec's own engine."""
    own, found = moves.choice_of(spec), []
    for target in dict.fromkeys(targets):
        engine, _, profile = target.partition(":")
        if target in settings.profiles:
            engine, profile = spec.engine, target
        elif engine not in catalog.BUILT_IN | settings.engines:
            hint = suggestion(engine, [*settings.profiles, *catalog.BUILT_IN, *settings.engines])
            neither = f"The fallback {engine[:100]!r} is neither a profile nor an engine.{hint}"
            raise SwarmError(Code.PROFILE_NOT_FOUND, neither)
        choice = replace(moves.on_engine(own, engine), profile=profile or None)
        _check(spec, choice, env, settings)
        found.append(Fallback(target, choice))
    return tuple(found)


def _check(spec: Spec, to: EngineChoice, env: Mapping[str, str], settings: Settings) -> None:
    if "shell" in (spec.engine, to.engine):
        raise moves.shell_cannot_move()
    if spec.terminal and to.engine != spec.engine:
        cure = f"`swarm resume --headless {spec.name}` moves it out of there first."
        raise unsupported(to.engine, "way to be given a brief in a terminal", cure)
    launch_plan.check(moves.with_choice(spec, to), None, env, settings)
