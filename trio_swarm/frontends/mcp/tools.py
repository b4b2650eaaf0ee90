"""The tools and their arguments, in the words that the model reads. None answers a request."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from trio_swarm.protocol.records import Landing, Permissions

AgentName = Annotated[str, Meta(description="Its name or id")]
TurnId = Annotated[str | None, Meta(description="Such as t2. Default: the latest")]


class Tool(Struct, forbid_unknown_fields=True):
    is_read_only: ClassVar[bool] = False


class SpawnTool(Tool):
    """Start another coding agent on a task, and return at once. `wait` gets the outcome."""

    prompt: Annotated[str, Meta(description="The whole task. It sees nothing that you have seen")]
    engine: Annotated[
        str | None, Meta(description="claude, codex, pi, opencode, gemini, or one of the user's")
    ] = None
    name: Annotated[str | None, Meta(description="Default: made from the prompt")] = None
    cwd: Annotated[str, Meta(description="The folder to work in. Default: yours")] = "."
    worktree: Annotated[
        bool, Meta(description="Give it a git branch and a copy of the last commit to work in")
    ] = False
    model: str | None = None
    permissions: Annotated[
        Permissions | None,
        Meta(description="What needs no approval. Default: your own level, which is the most"),
    ] = None
    check: Annotated[
        str | None, Meta(description="A command that must pass. A failure goes back to the agent")
    ] = None
    review: Annotated[str | None, Meta(description="An engine that must approve the change")] = None
    land: Annotated[
        Landing | None, Meta(description="Merge the change once it has passed, or open a PR")
    ] = None
    tries: Annotated[int | None, Meta(description="For check, review and merge. Default: 5")] = None
    timeout: Annotated[float | None, Meta(description="Seconds for the whole task")] = None


class SendTool(Tool):
    """Queue another prompt in an agent's conversation, and return at once."""

    agent: AgentName
    prompt: str


class WaitTool(Tool):
    """Wait until a turn ends, newly needs a person, or the time is up. Only the status `done`
    means success. While it is `queued`, `working` or `blocked` the work goes on: wait again."""

    is_read_only = True
    agent: AgentName
    turn: TurnId = None
    # Codex gives up on a tool after 60 s.
    timeout: Annotated[float, Meta(ge=0, description="Seconds")] = 50


class ResultTool(Tool):
    """Read a turn's status and final reply, without waiting."""

    is_read_only = True
    agent: AgentName
    turn: TurnId = None
    offset: Annotated[int, Meta(ge=0, description="Where to read on in a long reply")] = 0


class ListTool(Tool):
    """List all agents. Those that you started have your id as their `parent`."""

    is_read_only = True


class CancelTool(Tool):
    """End a running or queued turn. The agent stays, and can be sent another prompt."""

    agent: AgentName
    turn: Annotated[str | None, Meta(description="Default: the running one, or the next")] = None


TOOLS = {
    tool.__name__.removesuffix("Tool").lower(): tool
    for tool in (SpawnTool, SendTool, WaitTool, ResultTool, ListTool, CancelTool)
}
