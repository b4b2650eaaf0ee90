"""Whom the tools work for: one of the daemon's agents, or a program that a person started."""

import os
from collections.abc import Mapping

from trio_swarm.system import inspection, markers, places

_PLACES = (places.HOME, places.STATE, places.CONFIG)


def find_own_agent() -> str | None:
    """Also points this process at that agent's daemon, unless it was pointed at one.

    Codex starts its servers with few of its variables, so the engine's own are looked at.
    """
    engine = os.environ if markers.AGENT in os.environ else _engine_environment()
    if not any(name in os.environ for name in _PLACES):
        os.environ.update({name: engine[name] for name in _PLACES if name in engine})
    return engine.get(markers.AGENT)


def _engine_environment() -> Mapping[str, str]:
    environments = (ancestor.env for ancestor in inspection.lineage(os.getppid()))
    return next((env for env in environments if markers.AGENT in env), {})
