"""One struct of parameters for each method, in a module per noun. `Method[R]` names its result."""

# ruff: noqa: F403
from typing import Any

from trio_swarm.protocol.methods.agent import *
from trio_swarm.protocol.methods.backlog import *
from trio_swarm.protocol.methods.base import Method as Method
from trio_swarm.protocol.methods.base import Nothing as Nothing
from trio_swarm.protocol.methods.daemon import *
from trio_swarm.protocol.methods.events import *
from trio_swarm.protocol.methods.goal import *
from trio_swarm.protocol.methods.job import *
from trio_swarm.protocol.methods.memory import *
from trio_swarm.protocol.methods.relay import *
from trio_swarm.protocol.methods.report import *
from trio_swarm.protocol.methods.timeline import *
from trio_swarm.protocol.methods.turn import *
from trio_swarm.protocol.methods.worktree import *

METHODS: dict[str, type[Method[Any]]] = {kind.method: kind for kind in Method.__subclasses__()}
