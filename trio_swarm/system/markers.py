"""Environment variables that say whom a process belongs to.

Tools start their own sessions and outlive their parents, but they inherit the environment.
"""

from collections.abc import Mapping

# For engines and their hooks: the agent's id.
AGENT = "TRIO_SWARM_AGENT"
# On an engine and all it starts: the agent's folder, which no other daemon's agent shares.
OWNER = "TRIO_SWARM_OWNER"
# On the daemon and on keepers. An engine may have started them, but they are not its to end.
SERVICE = "TRIO_SWARM_SERVICE"


def unmarked(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in (AGENT, OWNER, SERVICE)}
