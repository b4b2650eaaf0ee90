"""One struct of parameters for each method. `Method[R]` names its result."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Generic, TypeVar, get_args

from msgspec import UNSET, Meta, Struct, UnsetType

from trio_swarm.protocol import limits
from trio_swarm.protocol.events import Event
from trio_swarm.protocol.records import (
    Agent,
    EngineCheck,
    Permissions,
    Problem,
    RestoreSummary,
    Turn,
)

Result = TypeVar("Result")

Word = Annotated[str, Meta(min_length=1, max_length=1024)]
AgentName = Annotated[Word, Meta(description="A name, an id, or a unique prefix of either")]
Key = Annotated[Word, Meta(description="Makes the call safe to repeat while the agent exists")]
Seq = Annotated[int, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1)]


class Method(Struct, Generic[Result], forbid_unknown_fields=True, omit_defaults=True):
    method: ClassVar[str]

    @classmethod
    def result_type(cls) -> Any:
        return get_args(vars(cls)["__orig_bases__"][0])[0]


class Nothing(Struct):
    """An empty result."""


class DaemonInfo(Struct):
    pid: int
    version: str
    protocol: int
    host: str
    socket: str
    log: str
    problems: list[Problem]
    restore: RestoreSummary


class EngineChecks(Struct):
    engines: list[EngineCheck]


class AgentList(Struct):
    agents: list[Agent]


class RemovedAgent(Struct):
    id: str


class Attachment(Struct):
    attachment: str


class TurnPage(Struct):
    turns: list[Turn]
    more: bool


class EventPage(Struct):
    events: list[Event]
    more: bool


class Subscribed(Struct):
    subscription: str
    agents: list[Agent]


class Ping(Method[Nothing]):
    """Check that the daemon answers."""

    method = "daemon.ping"


class Info(Method[DaemonInfo]):
    """Describe the daemon, what is wrong, and what it restored."""

    method = "daemon.info"


class StopDaemon(Method[Nothing]):
    """End the daemon. Engines run on, unless `agents` is true."""

    method = "daemon.stop"
    agents: bool = False
    restart: Annotated[bool, Meta(description="Let waiting clients start the next one")] = False


class Discover(Method[dict[str, Any]]):
    """Return this document."""

    method = "rpc.discover"


class CheckEngines(Method[EngineChecks]):
    """Start each engine in `env` with no prompt, and end it again."""

    method = "engine.check"
    env: dict[str, str] | None = None


class Spawn(Method[Agent]):
    """Store a new agent and start its engine."""

    method = "agent.spawn"
    cwd: str
    engine: Word | None = None
    prompt: str | None = None
    name: str | None = None
    env: dict[str, str] | None = None
    umask: Annotated[int, Meta(ge=0, le=0o777)] | None = None
    args: tuple[str, ...] = ()
    model: Word | None = None
    provider: Word | None = None
    profile: Word | None = None
    permissions: Permissions | None = None
    terminal: bool = False
    scope: Word | None = None
    conversation: Annotated[Word, Meta(description="One begun elsewhere, to take over")] | None = (
        None
    )
    key: Key | None = None


class ListAgents(Method[AgentList]):
    """List agents, oldest first: all, or those of one scope and those with none."""

    method = "agent.list"
    scope: Word | None = None


class GetAgent(Method[Agent]):
    """Describe one agent."""

    method = "agent.get"
    agent: AgentName


class Update(Method[Agent]):
    """Change an agent's name, model or permissions. A null model is the engine's default."""

    method = "agent.update"
    agent: AgentName
    name: str | None = None
    model: Word | UnsetType | None = UNSET
    permissions: Permissions | None = None


class Send(Method[Turn]):
    """Queue a prompt. It is on disk when this answers."""

    method = "agent.send"
    agent: AgentName
    prompt: str
    key: Key | None = None
    shell: Annotated[bool, Meta(description="It is meant for the shell an engine left")] = False
    attachment: Word | None = None


class Answer(Method[Agent]):
    """Allow or deny an approval, or answer a question."""

    method = "agent.answer"
    agent: AgentName
    allow: bool | None = None
    text: str | None = None
    request: Word | None = None
    always: bool = False
    attachment: Word | None = None


class Cancel(Method[Agent]):
    """End the current turn and keep the engine."""

    method = "agent.cancel"
    agent: AgentName


class Stop(Method[Agent]):
    """Cancel every unfinished turn and end the engine with all that it started."""

    method = "agent.stop"
    agent: AgentName


class Resume(Method[Agent]):
    """Start the engine again, in its conversation unless `fresh`. `env` replaces the stored one."""

    method = "agent.resume"
    agent: AgentName
    fresh: bool = False
    previous: Annotated[bool, Meta(description="Go back to the conversation it left")] = False
    terminal: Annotated[bool, Meta(description="Move into a pane, or out of one")] | None = None
    env: dict[str, str] | None = None


class Remove(Method[RemovedAgent]):
    """End an agent's processes and delete its state."""

    method = "agent.remove"
    agent: AgentName
    force: bool = False


class Attach(Method[Attachment]):
    """Wake the agent, and keep it awake while this connection holds the attachment."""

    method = "agent.attach"
    agent: AgentName


class Detach(Method[Attachment]):
    """Release an attachment."""

    method = "agent.detach"
    agent: AgentName
    attachment: Word


class ListTurns(Method[TurnPage]):
    """Read a page of turns, oldest first: all, or those that had not ended by a time."""

    method = "turn.list"
    agent: AgentName
    after: Word | None = None
    limit: Count = limits.PAGE_COUNT
    unfinished_at: Annotated[datetime, Meta(tz=True)] | None = None


class GetTurn(Method[Turn]):
    """Describe one turn, by default the latest."""

    method = "turn.get"
    agent: AgentName
    turn: Word | None = None


class WaitTurn(Method[Turn]):
    """Wait until a turn, by default the latest, has ended."""

    method = "turn.wait"
    agent: AgentName
    turn: Word | None = None
    timeout: Annotated[float, Meta(ge=0)] | None = None
    or_blocked: bool = False


class ReadEvents(Method[EventPage]):
    """Read a page of events, oldest first. With `before` alone, the page ends there."""

    method = "events.read"
    agent: AgentName
    after: Seq | None = None
    before: Seq | None = None
    limit: Count = limits.PAGE_COUNT


class Subscribe(Method[Subscribed]):
    """Receive `event` notifications, of all agents from now or of one from `after`."""

    method = "events.subscribe"
    agent: AgentName | None = None
    after: Seq | None = None
    types: tuple[str, ...] | None = None


class Unsubscribe(Method[Nothing]):
    """End a subscription of this connection."""

    method = "events.unsubscribe"
    subscription: Word


METHODS: dict[str, type[Method[Any]]] = {kind.method: kind for kind in Method.__subclasses__()}
