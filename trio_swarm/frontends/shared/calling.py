"""Calls from a frontend that lives for hours, while daemons come and go."""

from typing import TypeVar

from trio_swarm.client import SwarmError, open_client
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.methods import Method

_R = TypeVar("_R")
NO_ANSWER = (Code.CONNECTION_LOST, Code.DAEMON_NOT_RUNNING, Code.DAEMON_DID_NOT_START)


async def call_daemon(method: Method[_R]) -> _R:
    """Starts the daemon if there is none, as a verb does. The method must be safe to repeat."""
    async with open_client() as swarm:
        return await swarm.call_until_answered(method)


async def submit(method: Method[_R]) -> _R:
    """For a prompt, with its `key`."""
    async with open_client() as swarm:
        try:
            return await swarm.call_until_answered(method)
        except SwarmError as error:
            if error.code not in NO_ANSWER:
                raise
            unsure = "The prompt may have been accepted first: check with `swarm ls`."
            raise SwarmError(error.code, f"{error.message} {unsure}") from None
