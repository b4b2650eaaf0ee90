"""Environment variables that say whom a process belongs to.

Tools start their own sessions and outlive their parents, but they inherit the environment. So a
marker is how `stop` finds an agent's processes, and how the daemon knows which agent is calling.
"""

from collections.abc import Mapping

# For engines and their hooks: the agent's id.
AGENT = "TRIO_SWARM_AGENT"
# On an engine and all it starts: the agent's folder, which no other daemon's agent shares.
OWNER = "TRIO_SWARM_OWNER"
# On the daemon and what serves it, such as keepers and tmux. An engine may have started them, but
# they are not its to end.
SERVICE = "TRIO_SWARM_SERVICE"
# In one of our panes: what tmux would have put in TMUX.
TMUX = "TRIO_SWARM_TMUX"
# The names of the variables that hold a profile's key, with commas between.
SECRETS = "TRIO_SWARM_SECRETS"
# In a sandbox, where no daemon can be reached.
SANDBOX = "TRIO_SWARM_SANDBOX"
# Not a variable, but the last argument of the daemon's child that holds off idle sleep.
KEEP_AWAKE = "trio-swarm-keep-awake"


def unmarked(env: Mapping[str, str]) -> dict[str, str]:
    """`env` without the markers and the keys that an agent was given for itself alone."""
    own = (AGENT, OWNER, SERVICE, TMUX, SECRETS, *env.get(SECRETS, "").split(","))
    return {name: value for name, value in env.items() if name not in own}
