"""What the tools do."""

import os
import secrets
from typing import get_args

import msgspec
import trio

from trio_swarm.frontends.calling import call_daemon, submit
from trio_swarm.frontends.mcp import reports, tools
from trio_swarm.frontends.mcp.reports import Json
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Agent, Permissions

_LEVELS = get_args(Permissions)


class Delegation:
    def __init__(self, own_agent: str | None, ceiling: Permissions) -> None:
        """`ceiling` is the level of a caller that is not one of the daemon's agents."""
        self._own_agent, self._ceiling = own_agent, ceiling
        self._reported: set[tuple[str, str]] = set()

    async def spawn(self, asked: tools.Spawn) -> Json:
        given: Json = msgspec.structs.asdict(asked) | {"cwd": _folder(asked.cwd)}
        spawn = methods.Spawn(**given, key=secrets.token_hex(16))
        if await self._own() is None:  # Otherwise the daemon goes by the parent.
            spawn.env, spawn.permissions = dict(os.environ), asked.permissions or self._ceiling
            self._check_level(_level(asked.engine, spawn.permissions), None)
        return reports.of_agent(await submit(spawn)) | {"turn": "t1"}

    async def send(self, asked: tools.Send) -> Json:
        agent = await self._directed(asked.agent)
        turn = await submit(methods.Send(agent.id, asked.prompt, key=secrets.token_hex(16)))
        return reports.of_turn(agent, turn)

    async def wait(self, asked: tools.Wait) -> Json:
        agent = await self._other(asked.agent)
        turn = await call_daemon(methods.GetTurn(agent.id, asked.turn))
        # Told of the same request at once each time, a model would ask again without pause.
        is_known = bool(_obstacles(agent)) and _obstacles(agent) <= self._reported
        with trio.move_on_after(asked.timeout):
            await call_daemon(methods.WaitTurn(agent.id, turn.id, or_blocked=not is_known))
        return await self.result(tools.Result(agent.id, turn.id))

    async def result(self, asked: tools.Result) -> Json:
        turn = await call_daemon(methods.GetTurn(asked.agent, asked.turn))
        agent = await call_daemon(methods.GetAgent(turn.agent))
        self._reported |= _obstacles(agent)
        return reports.of_turn(agent, turn, asked.offset)

    async def list(self, _: tools.List) -> Json:
        agents = (await call_daemon(methods.ListAgents())).agents
        return {"you": self._own_agent, "agents": [reports.of_agent(agent) for agent in agents]}

    async def cancel(self, asked: tools.Cancel) -> Json:
        agent = await self._directed(asked.agent)
        turn = await call_daemon(methods.GetTurn(agent.id, asked.turn))
        await call_daemon(methods.Cancel(agent.id, turn.id))
        return await self.result(tools.Result(agent.id, turn.id))

    async def _other(self, name: str) -> Agent:
        agent = await call_daemon(methods.GetAgent(name))
        if agent.id == self._own_agent:
            raise SwarmError(Code.INVALID_PARAMS, f"{agent.name} is you. Name another agent.")
        return agent

    async def _directed(self, name: str) -> Agent:
        """Giving orders to an agent with wider permissions would be a way to borrow them."""
        agent = await self._other(name)
        self._check_level(_level(agent.engine, agent.permissions), await self._own())
        return agent

    async def _own(self) -> Agent | None:
        agents = (await call_daemon(methods.ListAgents())).agents if self._own_agent else ()
        own = next((agent for agent in agents if agent.id == self._own_agent), None)
        is_a_persons_shell = own and own.terminal and own.engine == "shell"
        return None if is_a_persons_shell else own

    def _check_level(self, level: Permissions, own: Agent | None) -> None:
        most = _level(own.engine, own.permissions) if own else self._ceiling
        if _LEVELS.index(level) > _LEVELS.index(most):
            wider = f"That agent acts at the level `{level}`, and yours is `{most}`."
            verb = f"set {own.name}" if own else "mcp"
            cure = f"The user can raise yours with `swarm {verb} --permissions {level}`."
            raise SwarmError(Code.NOT_PERMITTED, f"{wider} {cure}")


def _level(engine: str | None, permissions: Permissions) -> Permissions:
    return "all" if engine == "shell" else permissions  # A shell never asks.


def _obstacles(agent: Agent) -> set[tuple[str, str]]:
    held = ["held"] if agent.state == "held" else []
    return {(agent.id, what) for what in (*held, *(request.id for request in agent.requests))}


def _folder(path: str) -> str:
    try:
        return os.path.realpath(os.path.expanduser(path))
    except (OSError, ValueError) as error:
        raise SwarmError(Code.CWD_NOT_FOUND, f"{path[:200]!r} cannot be used: {error}.") from None
