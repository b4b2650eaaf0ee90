"""The public clients.

    from trio_swarm.client import BlockingClient   # Standard library only; plain dicts.
    from trio_swarm.client import open_client      # Trio; typed.

Both raise `SwarmError`, and start the daemon unless told not to.
"""

from typing import TYPE_CHECKING, Any

from trio_swarm.client.blocking import BlockingClient
from trio_swarm.protocol.errors import SwarmError

if TYPE_CHECKING:
    from trio_swarm.client.typed import Client, Subscription, open_client

__all__ = ["BlockingClient", "Client", "Subscription", "SwarmError", "open_client"]


def __getattr__(name: str) -> Any:
    """Import the Trio client at its first use, since that takes longer than most commands."""
    if name not in __all__:
        raise AttributeError(name)
    from trio_swarm.client import typed

    return getattr(typed, name)
