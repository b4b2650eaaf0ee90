"""The methods that an editor calls."""

import os
import re
import tempfile
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import trio
from msgspec import Struct

from trio_swarm import __version__
from trio_swarm.client import SwarmError
from trio_swarm.frontends.acp import options, prompts, session
from trio_swarm.frontends.acp.session import EditorSession
from trio_swarm.frontends.acp.view import Editor
from trio_swarm.frontends.acp.wire import Json, Wire
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.shared.calling import call_daemon
from trio_swarm.frontends.shared.plain_text import one_line
from trio_swarm.protocol import methods, rpc
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Agent

_INTRODUCTION = {
    "protocolVersion": 1,
    "agentInfo": {"name": "trio-swarm", "version": __version__},
    "authMethods": [],
    "agentCapabilities": {
        "loadSession": True,
        "promptCapabilities": {"embeddedContext": True, "image": True},
        # No `close`: that must cancel the running turn, and closing a tab is to cost nothing.
        "sessionCapabilities": {"list": {}, "resume": {}},
    },
}


class Initialize(Struct, rename="camel"):
    client_capabilities: Json | None = None


class Variable(Struct):
    name: str
    value: str


class EditorsServer(Struct):
    """One with no command is reached over HTTP, which we have not offered."""

    name: str
    command: str | None = None
    args: tuple[str, ...] = ()
    env: list[Variable] = []


class NewSession(Struct, rename="camel"):
    cwd: str
    mcp_servers: list[EditorsServer] | None = None


class LoadSession(Struct, rename="camel"):
    session_id: str
    cwd: str | None = None
    mcp_servers: list[EditorsServer] | None = None


class ListSessions(Struct):
    cwd: str | None = None


class PromptSession(Struct, rename="camel"):
    session_id: str
    prompt: list[prompts.Block]


class SetMode(Struct, rename="camel"):
    session_id: str
    mode_id: str


class SetOption(Struct, rename="camel"):
    session_id: str
    config_id: str
    value: str


class CancelSession(Struct, rename="camel"):
    session_id: str


async def serve(spawn: methods.Spawn) -> None:
    """Until the editor leaves. `spawn` is the pattern for new sessions' agents."""
    wire = Wire()
    async with trio.open_nursery() as writing:
        writing.start_soon(wire.write_for_ever)
        async with trio.open_nursery() as views:
            server = Server(Editor(wire, views), spawn)
            async with trio.open_nursery() as calls:
                async for message in wire.calls():
                    await calls.start(server.handle, message)
                server.detach()  # What it asked for before it left is still carried out.
            views.cancel_scope.cancel()
        await wire.flushed()
        writing.cancel_scope.cancel()


class Server:
    def __init__(self, editor: Editor, spawn: methods.Spawn) -> None:
        self._editor, self._spawn = editor, spawn
        self._sessions: dict[str, EditorSession] = {}
        self._methods: dict[str, tuple[type, Callable[[Any], Awaitable[Json]]]] = {
            "initialize": (Initialize, self._initialize),
            "session/new": (NewSession, self._new),
            "session/list": (ListSessions, self._list),
            "session/load": (LoadSession, lambda asked: self._load(asked, replay=True)),
            "session/resume": (LoadSession, lambda asked: self._load(asked, replay=False)),
            "session/prompt": (PromptSession, self._prompt),
            "session/cancel": (CancelSession, self._cancel),
            "session/set_mode": (SetMode, self._set_mode),
            "session/set_config_option": (SetOption, self._set_option),
        }

    async def handle(self, message: Json, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()  # The next call waits for our first pause: a cancel finds its prompt.
        wire, method = self._editor.wire, message["method"]
        try:
            result = await self._call(method, message.get("params") or {})
        except SwarmError as error:
            if "id" in message:
                wire.refuse(rpc.id_of(message), error)
            elif error.code != Code.METHOD_NOT_FOUND:
                output.complain(error.message)
        else:
            if "id" in message:
                wire.reply(rpc.id_of(message), result)

    def detach(self) -> None:
        for known in self._sessions.values():
            known.abandon("The editor has left.")

    async def _call(self, method: str, params: Any) -> Json:
        if method not in self._methods:
            raise SwarmError(Code.METHOD_NOT_FOUND, f"There is no method {method[:100]!r}.")
        kind, act = self._methods[method]
        try:
            asked: Any = msgspec.convert(params, kind)
        except msgspec.ValidationError as error:
            raise SwarmError(Code.INVALID_PARAMS, f"{method}: {str(error)[:300]}") from None
        try:
            return await act(asked)
        except SwarmError:
            raise
        except Exception as error:  # The other sessions carry on.
            bug = f"trio-swarm failed on {method}: {error!r}"
            raise SwarmError(Code.INTERNAL_ERROR, bug) from None

    async def _initialize(self, asked: Initialize) -> Json:
        match asked.client_capabilities:
            case {"elicitation": {"form": dict()}}:
                self._editor.has_forms = True
        return _INTRODUCTION

    async def _new(self, asked: NewSession) -> Json:
        if not (os.path.isabs(asked.cwd) and os.path.isdir(asked.cwd)):
            raise _not_a_folder(asked.cwd)
        id_, offered = session.new_id(), await self._options_for(self._spawn)
        opened = self._open(id_, os.path.realpath(asked.cwd), asked.mcp_servers, offered)
        return {"sessionId": id_} | opened.options.describe()

    async def _options_for(self, agent: methods.Spawn | Agent) -> options.SessionOptions:
        account = (agent.engine, agent.profile, agent.provider, agent.model)
        found = await call_daemon(methods.ListOptions(*account, env=self._spawn.env))
        level = agent.permissions or found.permissions
        return options.SessionOptions(level, agent.model, found.models)

    async def _list(self, asked: ListSessions) -> Json:
        if asked.cwd is not None and ("\0" in asked.cwd or not os.path.isabs(asked.cwd)):
            raise _not_a_folder(asked.cwd)
        agents = (await call_daemon(methods.ListAgents(self._spawn.scope))).agents
        folder = asked.cwd and os.path.realpath(asked.cwd)
        sessions = [
            {
                "sessionId": session.id_of(agent),
                "cwd": asked.cwd or agent.cwd,  # An editor knows its folder by that spelling.
                "title": one_line(": ".join(filter(None, (agent.name, agent.task)))),
                "updatedAt": agent.active_at,
            }
            for agent in sorted(agents, key=lambda agent: agent.active_at, reverse=True)
            if not agent.terminal and folder in (None, os.path.realpath(agent.cwd))
        ]
        return {"sessions": sessions}

    async def _load(self, asked: LoadSession, *, replay: bool) -> Json:
        if agent := await session.find_agent(asked.session_id):
            _check_folder(asked.cwd, agent.cwd)
            offered = await self._options_for(agent)
            opened = self._open(asked.session_id, agent.cwd, asked.mcp_servers, offered)
            await opened.load(agent, replay=replay)
        elif (known := self._sessions.get(asked.session_id)) and not known.has_begun:
            _check_folder(asked.cwd, known.cwd)
            opened = self._open(asked.session_id, known.cwd, asked.mcp_servers, known.options)
        else:
            why = "It was removed, or never had a prompt. Start a new one."
            missing = f"There is no session {asked.session_id[:100]!r}. {why}"
            raise SwarmError(Code.AGENT_NOT_FOUND, missing)
        return opened.options.describe()

    async def _prompt(self, asked: PromptSession) -> Json:
        known = self._session(asked.session_id)
        return {"stopReason": await known.prompt(prompts.content_of(asked.prompt, _save_copy))}

    async def _cancel(self, asked: CancelSession) -> Json:
        await self._session(asked.session_id).cancel()
        return {}

    async def _set_mode(self, asked: SetMode) -> Json:
        await self._session(asked.session_id).choose(options.change_for("mode", asked.mode_id))
        return {}

    async def _set_option(self, asked: SetOption) -> Json:
        known = self._session(asked.session_id)
        await known.choose(options.change_for(asked.config_id, asked.value))
        return {"configOptions": known.options.as_options()}

    def _open(
        self,
        id_: str,
        cwd: str,
        servers: list[EditorsServer] | None,
        offered: options.SessionOptions,
    ) -> EditorSession:
        if id_ not in self._sessions:
            spawn = msgspec.structs.replace(self._spawn, cwd=cwd)
            self._sessions[id_] = EditorSession(self._editor, id_, spawn, offered)
        opened = self._sessions[id_]
        opened.options = offered
        opened.unused_servers = [server.name for server in servers or () if not server.command]
        opened.servers = tuple(
            methods.McpServer(it.name, it.command, it.args, {v.name: v.value for v in it.env})
            for it in servers or ()
            if it.command
        )
        return opened

    def _session(self, id_: str) -> EditorSession:
        if id_ not in self._sessions:
            closed = f"The session {id_[:100]!r} is not open. Load or resume it first."
            raise SwarmError(Code.AGENT_NOT_FOUND, closed)
        return self._sessions[id_]


def _check_folder(asked: str | None, actual: str) -> None:
    """An editor in another project would show that one's files for what the agent does here."""
    if asked is None:
        return
    if "\0" in asked or not os.path.isabs(asked):
        raise _not_a_folder(asked)
    if os.path.realpath(asked) != os.path.realpath(actual):
        elsewhere = f"That session works in {actual}, not in {asked[:200]}. Open it from there."
        raise SwarmError(Code.INVALID_PARAMS, elsewhere)


def _save_copy(name: str, data: bytes) -> str:
    """It is left in the temporary folder, since the turn may outlast this process."""
    plain = re.sub(r"[^\w.-]", "_", name)[-60:]
    with tempfile.NamedTemporaryFile(prefix="swarm-", suffix=f"-{plain}", delete=False) as copy:
        copy.write(data)
    return copy.name


def _not_a_folder(cwd: str) -> SwarmError:
    unusable = f"cwd must be the absolute path of a folder, not {cwd[:200]!r}."
    return SwarmError(Code.INVALID_PARAMS, unusable)
