"""What the daemon tells the wrapper, as JSON. The wrapper needs this only for its types."""

from typing import TypedDict


class WrapperOrders(TypedDict):
    hosts: list[str]
    forwarded: list[str]
    """The loopback hosts, each with its port, in the order of their listeners."""
    logins: list[list[str]]
    """The arguments of each `LoginCopy`."""
    folder: str
    guarded: dict[str, str | None]
    """The arguments of `GuardedNames`."""
    speaks_json: bool
    """Whether the output is an engine's messages. Otherwise a notice is a line of text."""
    own_traffic: list[str]
    """The hosts that the engine asks for by itself, and does without."""
