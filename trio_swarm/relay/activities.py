"""The agents as the relay sees them."""

import contextlib
import copy
from datetime import UTC, datetime

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core import states
from trio_swarm.agents.core.ledger import Ledger, turn_number
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.records import Reason, State
from trio_swarm.relay.activity import Activity, activity_of, is_same, matters_of, may_be_news

_NEVER = datetime.min.replace(tzinfo=UTC)


class Activities:
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self._latest: dict[str, tuple[Activity | None, datetime]] = {}
        """Each agent's last change under this daemon, and its time."""
        self._stirred_at: dict[str, datetime] = {}
        """When it last had an outcome that leaves `active_at` as it was."""
        self._holds: dict[str, Reason] = {}
        """Why each agent is held that is launched again and again."""
        for agent in roster.agents.values():
            self._note_state(agent.id, agent.ledger.state, agent.ledger.reason)

    def read(self, id_: str, since: datetime = _NEVER) -> Activity | None:
        if (agent := self.roster.agents.get(id_)) is None:
            return None
        changed_at = self._latest[id_][1] if id_ in self._latest else agent.ledger.active_at
        return activity_of(agent.spec, self._as_shown(agent), changed_at, since)

    def matters(self, id_: str, activity: Activity | None) -> tuple[str, ...]:
        return matters_of(activity, self.roster.agents[id_].ledger) if activity else ()

    def is_from_job(self, id_: str, activity: Activity) -> bool:
        """Whether a job sent its turn, or the turn that led to it."""
        number = turn_number(activity.turn)
        with contextlib.suppress(OSError, SwarmError):
            while number:
                queued = self.roster.agents[id_].store.queued(number)
                if queued.source.startswith("job:"):
                    return True
                number = turn_number(queued.caused_by or queued.continues)
        return False

    def has_rested_since(self, id_: str, time: datetime) -> bool:
        """Whether its last turn, background work and failed launch all came before that."""
        if (agent := self.roster.agents.get(id_)) is None:
            return True
        return max(agent.ledger.active_at, self._stirred_at.get(id_, _NEVER)) < time

    def is_known(self, id_: str) -> bool:
        """Whether its state is known: its record is not damaged, and has been surveyed."""
        agent = self.roster.agents.get(id_)
        return agent.survey.is_done if agent else id_ not in self.roster.unreadable

    def is_changed_by(self, agent: Agent, logged: list[events.Event]) -> bool:
        if agent.is_removed:
            self._latest.pop(agent.id, None)
            self._stirred_at.pop(agent.id, None)
            self._holds.pop(agent.id, None)
            return True
        if not may_be_news(logged):
            return False
        for event in logged:
            if isinstance(event, events.StateChanged):
                self._note_state(agent.id, event.state, event.reason)
        # The survey's own commit, which is no change, lets it be sent.
        if not agent.survey.is_done:
            return True
        for event in logged:
            has_failed = isinstance(event, events.StateChanged) and event.state == "failed"
            if has_failed or isinstance(event, events.Background):
                self._stirred_at[agent.id] = event.time
        now = self.read(agent.id)
        if agent.id in self._latest and is_same(self._latest[agent.id][0], now):
            return False
        self._latest[agent.id] = (now, logged[-1].time)
        return True

    def _note_state(self, id_: str, state: State, reason: Reason | None) -> None:
        if state == "held" and reason and states.is_retried(reason):
            self._holds[id_] = reason
        elif state != "starting":
            self._holds.pop(id_, None)

    def _as_shown(self, agent: Agent) -> Ledger:
        """Show a held agent as held until a launch has worked, so that each try is no news."""
        ledger, hold = agent.ledger, self._holds.get(agent.id)
        if hold and ledger.state == "starting" and not (ledger.running or ledger.requests):
            ledger = copy.copy(ledger)
            ledger.state, ledger.reason = "held", hold
        return ledger
