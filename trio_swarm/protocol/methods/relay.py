"""The parameters and results of the methods about the relay's destinations."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from trio_swarm.protocol.methods.base import Method, Word
from trio_swarm.protocol.records import Relay, RelayKind

Address = Annotated[
    str, Meta(min_length=1, max_length=8192, description="A URL, or a command's command line")
]
CredentialFile = Annotated[Word, Meta(description="A path that begins with / or ~")]


class RelayList(Struct):
    relays: list[Relay]


class AddRelay(Method[Relay]):
    """Add a destination. Without `kind`, the URL decides it."""

    method = "relay.add"
    name: Word
    url: Address
    kind: RelayKind | None = None
    token_file: CredentialFile | None = None
    secret_file: CredentialFile | None = None


class ListRelays(Method[RelayList]):
    """List the destinations, and how each has fared."""

    method = "relay.list"


class UpdateRelay(Method[Relay]):
    """Change, pause or unpause a destination. Null clears a field."""

    method = "relay.update"
    relay: Word
    url: Address | UnsetType = UNSET
    kind: RelayKind | UnsetType | None = UNSET
    token_file: CredentialFile | UnsetType | None = UNSET
    secret_file: CredentialFile | UnsetType | None = UNSET
    paused: bool | UnsetType = UNSET


class RemoveRelay(Method[Relay]):
    """Remove a destination. What it was still owed is not sent."""

    method = "relay.remove"
    relay: Word


class TryRelay(Method[Relay]):
    """Send a test message, and answer once it is acknowledged."""

    method = "relay.test"
    relay: Word
