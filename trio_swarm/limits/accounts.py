"""Which agents share an account, and whether that account is at its usage limit.

When one agent runs into a usage limit, the others on its account are held too, rather than each
failing a turn. Engines do not name their accounts. So two agents count as sharing one if they have
the same engine, profile and provider, and the same variables that lead to a login.
"""

from collections.abc import Hashable
from datetime import datetime

from trio_swarm.agents import Agent
from trio_swarm.agents.core.stored import UsageLimit
from trio_swarm.config import SettingsFile
from trio_swarm.engines import catalog
from trio_swarm.protocol.errors import SwarmError

# Where engines keep their logins.
_HOMES = (
    "HOME",
    "XDG_DATA_HOME",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "PI_CODING_AGENT_DIR",
    "GEMINI_CLI_HOME",
)


class Accounts:
    def __init__(self, settings: SettingsFile) -> None:
        self._settings = settings
        self._limited: set[Agent] = set()
        self._logins: dict[Agent, int] = {}

    def note(self, agent: Agent) -> None:
        self._logins.pop(agent, None)  # Its environment may have been refreshed.
        if agent.ledger.limit and not agent.is_removed:
            self._limited.add(agent)
        else:
            self._limited.discard(agent)

    def limits_in_force(self, now: datetime) -> set[UsageLimit]:
        limits = filter(None, (agent.ledger.limit for agent in self._limited))
        return {limit for limit in limits if limit.until > now}

    def limit_on(self, agent: Agent, now: datetime) -> UsageLimit | None:
        """The latest reset that its account waits for. One that an engine gave beats a guess."""
        limits = (peer.ledger.limit for peer in self.limited_peers(agent, now))
        return max(filter(None, limits), key=lambda it: (not it.is_guess, it.until), default=None)

    def limited_peers(self, agent: Agent, now: datetime) -> list[Agent]:
        """The agents on its account, itself included, whose usage limit is still in force."""
        return [
            other
            for other in self._limited
            if other.ledger.limit
            and other.ledger.limit.until > now
            and _service(other) == _service(agent)
            and self._login(other) == self._login(agent)
        ]

    def _login(self, agent: Agent) -> int:
        if agent not in self._logins:
            try:
                engine = catalog.engine_named(agent.spec.engine, self._settings.current())
                env = agent.store.env()
                login = hash(tuple(env.get(name) for name in (*_HOMES, *engine.credentials)))
            except (SwarmError, OSError):  # Its launch says what is wrong.
                return hash(agent)
            self._logins[agent] = login
        return self._logins[agent]


def _service(agent: Agent) -> Hashable:
    spec = agent.spec
    engine = agent.ledger.present_engine(spec)
    return engine, spec.profile, spec.provider or (spec.model or "").rpartition("/")[0]
