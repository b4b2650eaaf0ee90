"""The long-lived tasks of the daemon, each under a cancel scope of its own.

A part catches the errors that it can recover from. One that escapes is a bug that could leave the
daemon half alive, so it ends the daemon, which costs no agent anything.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVarTuple

import trio

_Arguments = TypeVarTuple("_Arguments")


class Parts:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._scopes: dict[str, trio.CancelScope] = {}

    def start(
        self, name: str, run: Callable[[*_Arguments], Awaitable[object]], *arguments: *_Arguments
    ) -> None:
        scope = self._scopes[name] = trio.CancelScope()

        async def run_in_scope() -> None:
            with scope:
                await run(*arguments)

        self._nursery.start_soon(run_in_scope, name=name)

    async def start_and_wait(self, name: str, run: Callable[..., Awaitable[object]]) -> None:
        """For a part that says through its `task_status` when others can rely on it."""
        scope = self._scopes[name] = trio.CancelScope()

        async def run_in_scope(task_status: trio.TaskStatus[None]) -> None:
            with scope:
                await run(task_status=task_status)

        await self._nursery.start(run_in_scope, name=name)

    def cancel_all(self) -> None:
        for scope in self._scopes.values():
            scope.cancel()
