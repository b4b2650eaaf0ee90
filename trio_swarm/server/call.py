"""What a handler is given, and how one is registered.

`Services` are the daemon's parts, which all clients share. A `Call` adds what belongs to one
request of one connection. Every method runs through its `Handler`, which is the one place where an
agent's authority to call it is checked.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

import trio

from trio_swarm.agents import Agent, Attachments, Roster
from trio_swarm.agents.authority import Authority, OnlyWithAll, any_agent
from trio_swarm.agents.engine_check import ModelLists
from trio_swarm.goals import waiting
from trio_swarm.jobs.runner import Runner
from trio_swarm.limits.enforcer import Enforcer
from trio_swarm.protocol.errors import state_folder_gone
from trio_swarm.protocol.methods import Method
from trio_swarm.protocol.records import Problem, RestoreSummary
from trio_swarm.relay.workers import Workers
from trio_swarm.server.broadcast import Broadcast
from trio_swarm.server.subscriptions import Subscriptions

# The command that started the daemon usually wants an agent that is being surveyed just then.
SURVEY_SECONDS = 2
# A listing is worth a moment's delay to show what the survey finds, and no more.
_LISTING_SECONDS = 0.5


@dataclass
class Services:
    roster: Roster
    enforcer: Enforcer
    jobs: Runner
    relay: Workers
    broadcast: Broadcast
    is_folder_gone: Callable[[], bool] = lambda: False
    restore: RestoreSummary = field(default_factory=RestoreSummary)
    stop_requested: trio.Event = field(default_factory=trio.Event)
    checking_engines: trio.Lock = field(default_factory=trio.Lock)
    model_lists: ModelLists = field(default_factory=ModelLists)
    expects_successor: bool = False

    def stop(self) -> None:
        self.roster.context.closing.set()
        self.stop_requested.set()

    def check_folder(self) -> None:
        """Refuse a request, and stop, if the state folder is no longer this daemon's."""
        if self.is_folder_gone():
            self.stop()
            raise state_folder_gone(self.roster.context.places.state)

    def problems(self) -> list[Problem]:
        settings, problems = self.roster.context.settings, self.roster.problems()
        settings.current()
        if error := settings.error:
            problems.insert(0, Problem(error.code, f"{error} The last good settings still apply."))
        return problems + self.jobs.problems() + self.relay.problems()


@dataclass
class Call:
    services: Services
    attachments: Attachments
    subscriptions: Subscriptions
    step_aside: Callable[[], None]
    """Lets the connection's next request begin. Call it before a long wait."""
    after_reply: list[Callable[[], None]]
    """Called once the reply has been put in the outbox."""
    wait_for_room: Callable[[], Awaitable[None]]
    """Returns when the client has read enough for a large reply to be made."""
    caller: Callable[[], Agent | None]
    """The agent that the client runs under, if it does."""

    @property
    def roster(self) -> Roster:
        return self.services.roster

    async def agent(self, word: str, *, whole: bool = False, archived: bool = False) -> Agent:
        """Find an agent, and give the survey a moment to reach it.

        With `whole` a prefix is refused, which is for methods that cannot be taken back.
        Without `archived`, an archived agent is.
        """
        if self.roster.leaving(word):
            self.step_aside()
        if found := await self.roster.find_archived(word):
            if not archived:
                found.check_not_archived()
            return found
        agent = self.roster.find(word, whole=whole)
        if not agent.survey.is_done:
            with trio.move_on_after(SURVEY_SECONDS):
                await agent.wait_until(lambda: agent.survey.is_done)
        await waiting.catch_up(self.roster, agent)
        return agent

    async def agents(self, scope: str | None, *, archived: bool = False) -> list[Agent]:
        """List every agent or, given a scope, its agents and those that have no scope."""
        agents = self.roster.agents
        if not self.services.restore.done:
            with trio.move_on_after(_LISTING_SECONDS):
                for agent in list(agents.values()):
                    while not (agent.survey.is_done or agent.is_removed or agent.trouble):
                        await agent.next_news().wait()
        await self.services.enforcer.catch_up(_LISTING_SECONDS)
        found = [*(await self.roster.archive.agents() if archived else ()), *agents.values()]
        return found if scope is None else [it for it in found if it.spec.scope in (None, scope)]


_Function = Callable[[Call, Any], Awaitable[Any]]
_F = TypeVar("_F", bound=_Function)


@dataclass(frozen=True)
class Handler:
    """The function that carries a method out, and what an agent needs in order to call it."""

    function: _Function
    authority: Authority

    async def __call__(self, call: Call, asked: Method[Any]) -> Any:
        # Finding the caller means reading its process, which most calls can do without.
        if self.authority is not any_agent and (caller := call.caller()):
            if target := getattr(asked, "agent", None):
                # The survey may yet find that its pane holds a shell.
                await call.agent(target, archived=isinstance(self.authority, OnlyWithAll))
            self.authority(caller, asked, call.roster)
        return await self.function(call, asked)


HANDLERS: dict[type[Method[Any]], Handler] = {}


def handler(*, authority: Authority) -> Callable[[_F], _F]:
    """Register a function for the method that is the type of its parameter `asked`.

    `authority` has no default, so that no method is open to agents by oversight.
    """

    def register(function: _F) -> _F:
        hints = get_type_hints(function)
        assert hints["return"] == hints["asked"].result_type(), function
        HANDLERS[hints["asked"]] = Handler(function, authority)
        return function

    return register
