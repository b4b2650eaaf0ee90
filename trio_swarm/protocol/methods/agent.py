"""The parameters and results of the methods about agents."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType, field

from trio_swarm.protocol.methods.base import (
    AgentName,
    Amount,
    Argument,
    Count,
    Key,
    Method,
    Moment,
    Word,
)
from trio_swarm.protocol.methods.turn import PlacedTurn
from trio_swarm.protocol.methods.worktree import Kept, Saved
from trio_swarm.protocol.records import Agent, Landing, Permissions, Threading, When

CheckCommand = Annotated[
    str, Meta(max_length=65536, pattern=r"^[^\x00]*$", description="Empty for no check at all")
]
RuleList = Annotated[tuple[str, ...], Meta(max_length=500)]
Fallbacks = Annotated[
    tuple[Word, ...], Meta(max_length=20, description="Each is PROFILE, ENGINE or ENGINE:PROFILE")
]
Dependencies = Annotated[
    tuple[AgentName, ...], Meta(max_length=1000, description="Those that must succeed first")
]
Tries = Annotated[int, Meta(ge=1, le=100)]


class InlineImage(Struct, frozen=True, forbid_unknown_fields=True):
    """The content of an image file. `name` is only for an error's message."""

    data: bytes
    name: Word | None = None


class McpServer(Struct, frozen=True, forbid_unknown_fields=True):
    """An MCP server that the engine is to start, and speak to on its standard input and output."""

    name: Word
    command: Argument
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}


Images = Annotated[
    tuple[str | InlineImage, ...],
    Meta(description="Each is an absolute path on the daemon's machine, or the file's content"),
]
McpServers = Annotated[tuple[McpServer, ...], Meta(max_length=100)]


class AgentList(Struct):
    agents: list[Agent]


class PartialAgentList(Struct):
    agents: list[dict[str, Any]]


class RemovedAgent(Struct, omit_defaults=True):
    id: str
    saved: Saved | None = None
    kept: list[Kept] = []


class Attachment(Struct):
    attachment: str


class SpawnedAgent(Agent, frozen=True, kw_only=True):
    """A new agent, with what whoever started it should be told. Its log has the same."""

    warnings: tuple[str, ...] = ()


class Spawn(Method[SpawnedAgent]):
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
    threading: Threading = "single"
    max_usd: Amount | None = None
    max_tokens: Count | None = None
    request_timeout: Amount | None = None
    worktree: Annotated[bool, Meta(description="Give it a git branch and worktree")] | None = None
    base: Annotated[Word, Meta(description="What the worktree starts from")] | None = None
    scope: Word | None = None
    conversation: Annotated[Word, Meta(description="One begun elsewhere, to take over")] | None = (
        None
    )
    key: Key | None = None
    allow: RuleList | None = None
    deny: RuleList | None = None
    sandbox: Annotated[bool, Meta(description="Run it under bubblewrap")] | None = None
    check: CheckCommand | None = None
    review: Annotated[Word, Meta(description="The engine that must approve the work")] | None = None
    land: Landing | None = None
    tries: Tries | None = None
    timeout: Annotated[Amount, Meta(description="Seconds for the whole task")] | None = None
    protect: tuple[Argument, ...] | None = None
    image: Images = ()
    mcp_servers: McpServers = ()
    from_: AgentName | None = field(default=None, name="from")
    fallback: Fallbacks = ()
    after: Dependencies = ()
    at: Annotated[Moment, Meta(description="It does not start before this")] | None = None


class Project(Struct, frozen=True):
    cwd: str
    is_repository: bool


class SpawnOptions(Struct, kw_only=True):
    projects: list[Project]
    """The folders that agents were started from, the latest first."""
    engines: list[str]
    """Those that are installed. The first is the one that is used unless another is named."""
    sandbox: bool
    """Whether an agent gets one by default."""


class ListSpawnOptions(Method[SpawnOptions]):
    """Say where and with what an agent could be started. `cwd` is offered as a project too."""

    method = "spawn.options"
    cwd: Argument | None = None
    env: dict[str, str] | None = None


class ListAgents(Method[AgentList]):
    """List agents, oldest first: all, or those of one scope and those with none."""

    method = "agent.list"
    scope: Word | None = None
    all: Annotated[bool, Meta(description="Those that are archived too")] = False
    fields: Annotated[tuple[Word, ...], Meta(description="Give only these of each record")] = ()

    def reply_type(self) -> Any:
        return PartialAgentList if self.fields else AgentList


class GetAgent(Method[Agent]):
    """Describe one agent."""

    method = "agent.get"
    agent: AgentName


class RulesInForce(Struct, frozen=True):
    allow: tuple[str, ...]
    deny: tuple[str, ...]


class GetRules(Method[RulesInForce]):
    """List the rules that apply to an agent: its own, then those from the settings."""

    method = "agent.rules"
    agent: AgentName


class Update(Method[Agent]):
    """Change an agent's name, engine, account, permissions, rules, limits, goal or servers."""

    method = "agent.update"
    agent: AgentName
    name: str | None = None
    model: Word | UnsetType | None = UNSET
    permissions: Permissions | None = None
    max_usd: Amount | UnsetType | None = UNSET
    max_tokens: Count | UnsetType | None = UNSET
    request_timeout: Amount | UnsetType | None = UNSET
    allow: RuleList | None = None
    deny: RuleList | None = None
    check: CheckCommand | UnsetType | None = UNSET
    review: Word | UnsetType | None = UNSET
    land: Landing | UnsetType | None = UNSET
    tries: Tries | UnsetType | None = UNSET
    timeout: Amount | UnsetType | None = UNSET
    protect: tuple[Argument, ...] | UnsetType = UNSET
    mcp_servers: McpServers | None = None
    engine: Word | None = None
    profile: Word | UnsetType | None = UNSET
    fallback: Fallbacks | None = None
    after: Dependencies | None = None
    at: Moment | UnsetType | None = UNSET


class Send(Method[PlacedTurn]):
    """Queue a prompt. It is on disk when this answers."""

    method = "agent.send"
    agent: AgentName
    prompt: str
    key: Key | None = None
    shell: Annotated[bool, Meta(description="It is meant for the shell an engine left")] = False
    attachment: Word | None = None
    when: When = "last"
    if_done: Annotated[bool, Meta(description="Only if the turn before it is done")] = False
    image: Images = ()


class Answer(Method[Agent]):
    """Allow or deny an approval, or answer a question."""

    method = "agent.answer"
    agent: AgentName
    allow: bool | None = None
    text: str | None = None
    request: Word | None = None
    always: Annotated[bool | str | RuleList, Meta(description="True, or rules to keep")] = False
    attachment: Word | None = None
    verbatim: bool = False
    choices: Annotated[tuple[str, ...], Meta(description="Options, each as it is spelt")] = ()


class Cancel(Method[Agent]):
    """End the current turn, or the one named, and keep the engine."""

    method = "agent.cancel"
    agent: AgentName
    turn: Word | None = None
    if_queued: Annotated[bool, Meta(description="Refuse if `turn` has started")] = False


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
