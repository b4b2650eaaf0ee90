"""What the tools do."""

import contextlib
import os
import secrets
from datetime import UTC, datetime

import msgspec
import trio

from trio_swarm.client import open_client
from trio_swarm.client.route import Login
from trio_swarm.frontends.mcp import reports, tools
from trio_swarm.frontends.mcp.reports import Json
from trio_swarm.frontends.mcp.rights import Rights, level_of
from trio_swarm.frontends.shared import standing
from trio_swarm.frontends.shared.calling import call_daemon, submit
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Agent, Goal, Permissions, Turn


class Delegation:
    def __init__(self, own_agent: str | None, ceiling: Permissions) -> None:
        """`ceiling` is the level of a caller that is not one of the daemon's agents."""
        self._own_agent, self._ceiling = own_agent, ceiling
        self._reported: dict[str, set[object]] = {}
        """For each agent, the obstacles that the caller was last told of."""
        self._umask = Login.here().umask

    async def spawn(self, asked: tools.SpawnTool) -> Json:
        given: Json = msgspec.structs.asdict(asked) | {"cwd": _folder(asked.cwd)}
        spawn = methods.Spawn(**given, umask=self._umask, key=secrets.token_hex(16))
        spawn.worktree = bool(asked.worktree or asked.review or asked.land)
        rights = await self._rights()
        if rights.level != "all" and rights.agent is None:
            # A check asks nobody, and the settings may name one where the caller does not.
            if asked.check or asked.land:
                rights.check_level("all")
            spawn.check = "" if asked.review or asked.tries else None
        most = "ask" if rights.lacks_edits_in(spawn.cwd) else rights.level
        rights.check_folder(asked.permissions or most, spawn.cwd)
        if rights.agent is None or most != rights.level:  # Otherwise the daemon goes by the parent.
            spawn.permissions = asked.permissions or most
        if rights.agent is None:
            rights.check_level(level_of(asked.engine, asked.permissions or most))
            spawn.env = dict(os.environ)
        return reports.of_agent(await submit(spawn)) | {"turn": "t1"}

    async def send(self, asked: tools.SendTool) -> Json:
        agent, rights = await self._other(asked.agent), await self._rights()
        level = level_of(agent.engine, agent.permissions)
        if rights.agent is None:
            rights.check_level(level)
        if agent.branch is None:  # Edits in a worktree touch only that copy.
            rights.check_folder(level, _folder(agent.cwd))
        turn = await submit(methods.Send(agent.id, asked.prompt, key=secrets.token_hex(16)))
        # No more calls: an error would invite a second send.
        return reports.of_turn(agent, turn) | ({"warnings": turn.warnings} if turn.warnings else {})

    async def wait(self, asked: tools.WaitTool) -> Json:
        agent = await self._other(asked.agent)
        turn = await call_daemon(methods.GetTurn(agent.id, asked.turn))
        with trio.move_on_after(asked.timeout):
            await self._until_news(turn)
        return await self.result(tools.ResultTool(agent.id, turn.id))

    async def result(self, asked: tools.ResultTool) -> Json:
        turn = await call_daemon(methods.GetTurn(asked.agent, asked.turn))
        outcome = await _outcome(turn) if turn.ended_at else None
        agent = await call_daemon(methods.GetAgent(turn.agent))
        is_recent = int(turn.id[1:]) >= int((agent.work_began or turn.id)[1:])
        if agent.goal and is_recent and await _is_covered(turn, agent.goal):
            self._reported[agent.id] = _obstacles(agent)
            latest = await call_daemon(methods.GetTurn(agent.id))
            return reports.of_goal(agent, agent.goal, latest, asked.offset)
        if outcome is None:
            self._reported[agent.id] = _obstacles(agent)
            if turn.ended_at and not turn.continued_by:
                return reports.of_interim(agent, turn)
        return reports.of_turn(agent, outcome or turn, await _unfinished(agent), asked.offset)

    async def list(self, _: tools.ListTool) -> Json:
        agents = (await call_daemon(methods.ListAgents())).agents
        agents = sorted(agents, key=lambda agent: standing.rank(msgspec.to_builtins(agent)))
        return {"you": self._own_agent, "agents": [reports.of_agent(agent) for agent in agents]}

    async def cancel(self, asked: tools.CancelTool) -> Json:
        agent = await self._other(asked.agent)
        (await self._rights()).check_level(level_of(agent.engine, agent.permissions))
        turn = await call_daemon(methods.GetTurn(agent.id, asked.turn or agent.current_turn))
        await call_daemon(methods.Cancel(asked.agent, turn.id))
        return await self.result(tools.ResultTool(agent.id, turn.id))

    async def _until_news(self, turn: Turn) -> None:
        """Not `or_blocked`: told of one request at once each time, a model would never pause."""
        trouble = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._cancel_at_new_obstacle, turn.agent, nursery.cancel_scope)
            try:
                if (await call_daemon(methods.WaitGoal(turn.agent))).goal is None:
                    await call_daemon(methods.WaitTurn(turn.agent, turn.id, background=True))
            except SwarmError as error:
                trouble = error
            nursery.cancel_scope.cancel()
        if trouble:
            raise trouble

    async def _cancel_at_new_obstacle(self, agent: str, waiting: trio.CancelScope) -> None:
        known = self._reported.get(agent, set())
        with contextlib.suppress(SwarmError):  # The wait runs into the same, and tells of it.
            async with (
                open_client() as swarm,
                swarm.subscribe(agent, types=["agent.updated"]) as changes,
            ):
                while _obstacles(await swarm.call_until_answered(methods.GetAgent(agent))) <= known:
                    await anext(changes, None)
                waiting.cancel()

    async def _other(self, name: str) -> Agent:
        agent = await call_daemon(methods.GetAgent(name))
        if agent.id == self._own_agent:
            raise SwarmError(Code.INVALID_PARAMS, f"{agent.name} is you. Name another agent.")
        return agent

    async def _rights(self) -> Rights:
        agents = (await call_daemon(methods.ListAgents())).agents if self._own_agent else ()
        own = next((agent for agent in agents if agent.id == self._own_agent), None)
        if own is None or (own.terminal and own.engine == "shell"):  # A person's own shell.
            return Rights(self._ceiling, _folder("."), None)
        return Rights(level_of(own.engine, own.permissions), _folder(own.cwd), own.name)


async def _outcome(turn: Turn) -> Turn | None:
    """The turn that says how this one's task went, or None while work that it began goes on."""
    try:
        return await call_daemon(methods.WaitTurn(turn.agent, turn.id, 0, background=True))
    except SwarmError as error:
        if error.code != Code.TIMEOUT:
            raise
        return None


async def _is_covered(turn: Turn, goal: Goal) -> bool:
    if goal.outcome != "done":
        return True
    return (await call_daemon(methods.GoalCovers(turn.agent, turn.id))).own_ending is None


async def _unfinished(agent: Agent) -> list[Turn]:
    """The running turn, and then the queued ones in the order in which they will run."""
    page = await call_daemon(methods.ListTurns(agent.id, unfinished_at=datetime.now(UTC)))
    turns = (turn for turn in page.turns if turn.ended_at is None)
    return sorted(turns, key=lambda turn: turn.position or 0)


def _obstacles(agent: Agent) -> set[object]:
    """What a person is needed for. `attention` names only the oldest of several requests."""
    return {*(agent.requests or [agent.attention])} if agent.attention else set()


def _folder(path: str) -> str:
    try:
        return os.path.realpath(os.path.expanduser(path))
    except (OSError, ValueError) as error:
        raise SwarmError(Code.CWD_NOT_FOUND, f"{path[:200]!r} cannot be used: {error}.") from None
