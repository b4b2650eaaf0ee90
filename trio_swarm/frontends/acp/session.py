"""One session: the editor's prompts, from their sending to their outcome."""

import secrets
from dataclasses import dataclass, field

import msgspec
import trio

from trio_swarm.client import SwarmError
from trio_swarm.frontends.acp.markdown import remark
from trio_swarm.frontends.acp.options import SessionOptions
from trio_swarm.frontends.acp.prompts import Content
from trio_swarm.frontends.acp.transcript import ending
from trio_swarm.frontends.acp.view import Editor, EditorView
from trio_swarm.frontends.acp.wire import Json
from trio_swarm.frontends.shared.calling import call_daemon, submit
from trio_swarm.protocol import events, methods
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Agent

_PREFIX = "acp-"
_STOP_REASONS = {"done": "end_turn", "cancelled": "cancelled"}


def new_id() -> str:
    """There is no agent until the first prompt. The id is the `key` with which it is spawned."""
    return _PREFIX + secrets.token_hex(16)


def id_of(agent: Agent) -> str:
    return agent.key if agent.key and agent.key.startswith(_PREFIX) else agent.id


async def find_agent(session: str) -> Agent | None:
    agents = (await call_daemon(methods.ListAgents())).agents
    named = (agent for agent in agents if session in (id_of(agent), agent.id, agent.name))
    return next(named, None)


@dataclass(eq=False)
class _Prompt:
    key: str = field(default_factory=lambda: secrets.token_hex(16))
    turn: str | None = None
    is_cancelled: bool = False
    outcome: events.TurnEnded | SwarmError | None = None
    has_ended: trio.Event = field(default_factory=trio.Event)

    def end(self, outcome: events.TurnEnded | SwarmError) -> None:
        self.outcome = self.outcome or outcome
        self.has_ended.set()


class EditorSession:
    def __init__(
        self, editor: Editor, id_: str, spawn: methods.Spawn, options: SessionOptions
    ) -> None:
        self.options, self.cwd = options, spawn.cwd
        self.servers: tuple[methods.McpServer, ...] | None = None
        """The editor's, until the agent has been given them with the next prompt."""
        self.unused_servers: list[str] = []
        self._editor, self._id, self._spawn = editor, id_, spawn
        self._view: EditorView | None = None
        self._prompts: list[_Prompt] = []
        self._in_order = trio.Lock()

    @property
    def has_begun(self) -> bool:
        return self._view is not None

    async def load(self, agent: Agent, *, replay: bool) -> None:
        async with self._in_order:
            if self._view and self._view.agent.id == agent.id and not replay:
                return
            if self._view:
                self._view.close()
                self._view = None
                self.abandon("The session was loaded again.")
            await self._watch(agent, replay=replay)

    async def choose(self, change: Json) -> None:
        """Set the permissions or the model, of the agent or of the one that is to come."""
        async with self._in_order:
            if self._view is None:
                self._spawn = spawn = msgspec.structs.replace(self._spawn, **change)
                self.options.follow(spawn.permissions or self.options.permissions, spawn.model)
                return
            agent = await call_daemon(methods.Update(self._view.agent.id, **change))
            self._view.show(*self.options.follow(agent.permissions, agent.model))
            if self._view.transcript.running and change.get("permissions") != "all":
                self._view.show(remark("The running turn keeps its old settings."))

    async def prompt(self, content: Content) -> str:
        """Returns the stop reason. No stop reason means failure, so that is an error."""
        self._prompts.append(prompt := _Prompt())
        try:
            async with self._in_order:
                view = await self._submit(prompt, content)
            self._mention_servers(view)
            if prompt.is_cancelled and prompt.turn:
                await view.cancel(prompt.turn)
            await prompt.has_ended.wait()
        finally:
            self._prompts.remove(prompt)
        ended = prompt.outcome
        # ACP wants the word `cancelled` whatever the outcome, so a line has the truth.
        if prompt.is_cancelled:
            if isinstance(ended, SwarmError):
                view.show(remark(ended.message))
            elif ended and ended.status == "done":
                view.show(remark(f"Turn {ended.turn} was done before the cancel reached it."))
            return "cancelled"
        if not isinstance(ended, events.TurnEnded):
            assert ended is not None
            raise ended
        if ended.status in _STOP_REASONS:
            return _STOP_REASONS[ended.status]
        if ended.error is None:
            raise SwarmError(Code.ENGINE_ERROR, ending(ended))
        raise SwarmError(ended.error.code, f"{ending(ended)} {ended.error.detail}")

    async def cancel(self) -> None:
        """The editor's own turns, even queued behind another's. With none, the running one."""
        turns = [prompt.turn for prompt in reversed(self._prompts)]
        for prompt in self._prompts:
            prompt.is_cancelled = True
        if view := self._view:
            for turn in filter(None, turns or [view.transcript.running]):
                await view.cancel(turn)

    def abandon(self, why: str) -> None:
        for prompt in self._prompts:
            prompt.end(SwarmError(Code.CONNECTION_LOST, f"{why} The turn goes on."))

    async def _watch(self, agent: Agent, *, replay: bool) -> None:
        view = EditorView(self._editor, self._id, agent, self._overhear)
        await view.catch_up(replay=replay)
        self._view = view
        view.go_live(agent.last_seq, knows_cards=replay)

    async def _submit(self, prompt: _Prompt, content: Content) -> EditorView:
        # A spawn that got no answer may have been accepted all the same.
        if self._view is None and (agent := await find_agent(self._id)):
            await self._watch(agent, replay=False)
        if self._view is None:
            given = {"image": content.images, "mcp_servers": self.servers or (), "key": self._id}
            spawn = msgspec.structs.replace(self._spawn, prompt=content.text, **given)
            self._view = EditorView(self._editor, self._id, await submit(spawn), self._overhear)
            prompt.turn = "t1"
            self._view.go_live(0)
        else:
            agent = self._view.agent
            if self.servers or (self.servers is not None and agent.mcp_servers):
                await call_daemon(methods.Update(agent.id, mcp_servers=self.servers))
            send = methods.Send(agent.id, content.text, key=prompt.key, image=content.images)
            prompt.turn = (await submit(send)).id
        self.servers = None
        return self._view

    def _overhear(self, event: events.Event) -> None:
        """An event may come before the reply to `agent.send`, so a turn is known by its key."""
        if isinstance(event, events.Updated) and self._view:
            level = event.changes.get("permissions", self.options.permissions)
            model = event.changes.get("model", self.options.model)
            self._view.show(*self.options.follow(level, model))
        for prompt in self._prompts:
            match event:
                case events.TurnQueued() if event.key == prompt.key or event.turn == prompt.turn:
                    assert self._view is not None
                    prompt.turn = event.turn
                    self._view.transcript.typed_here.add(event.turn)
                case events.TurnEnded() if event.turn == prompt.turn:
                    prompt.end(event)
                case events.Removed():
                    prompt.end(SwarmError(Code.AGENT_NOT_FOUND, "The agent was removed."))

    def _mention_servers(self, view: EditorView) -> None:
        if names := self.unused_servers:
            why = "Of the editor's MCP servers, the agent gets only those that are commands."
            view.show(remark(f"{why} Add these to the engine's own settings.", ", ".join(names)))
            self.unused_servers = []
