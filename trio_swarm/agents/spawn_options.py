"""What a form for a new agent can offer: recent projects, and the engines that are installed."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core.stored import Spec
from trio_swarm.agents.running import launch_plan
from trio_swarm.config import Settings
from trio_swarm.engines import catalog
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.methods.agent import Project
from trio_swarm.system import git

_MOST_PROJECTS = 20


def recent_folders(agents: Iterable[Agent]) -> list[str]:
    """The latest first. An agent's children are left out, since no person chose their folders."""
    specs = sorted((it.spec for it in agents), key=lambda spec: spec.created_at, reverse=True)
    folders = dict.fromkeys(_started_from(spec) for spec in specs if spec.parent is None)
    return list(folders)[:_MOST_PROJECTS]


def _started_from(spec: Spec) -> str:
    if spec.worktree is None:
        return spec.cwd
    return spec.worktree.repository + spec.cwd.removeprefix(spec.worktree.path)


def projects(folders: Iterable[str]) -> list[Project]:
    """Describe those that still exist. It blocks, and a folder may be on a slow mount."""
    return [
        Project(it, _is_in_repository(it)) for it in dict.fromkeys(folders) if os.path.isdir(it)
    ]


def _is_in_repository(folder: str) -> bool:
    return os.path.lexists(f"{git.top_of(folder)}/.git")


def engines(settings: Settings, env: Mapping[str, str]) -> Iterator[str]:
    """In the order in which `launch_plan.default_engine` would take them."""
    names = (settings.defaults.engine, *catalog.BUILT_IN, *settings.engines)
    for name in dict.fromkeys(filter(None, names)):
        with contextlib.suppress(SwarmError):  # `engine.check` says what is wrong with an entry.
            if launch_plan.find_command(catalog.engine_named(name, settings), env, "/"):
                yield name
