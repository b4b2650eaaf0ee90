"""An alert on a phone, through an ntfy server."""

from urllib.parse import urlsplit

import msgspec

from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code
from trio_swarm.relay.activity import Activity
from trio_swarm.relay.transports.base import DeliveryError, Parcel, Transport
from trio_swarm.relay.transports.posting import get, post

# The apps show a tag as an emoji. An alert with none of these is of a goal that waits for a person.
_TAGS = {
    "blocked": "raised_hand",
    "held": "pause_button",
    "detached": "pause_button",
    "failed": "x",
    "interrupted": "warning",
    "done": "white_check_mark",
}


class _Limits(msgspec.Struct):
    messages: int = 0


class _Stats(msgspec.Struct):
    messages_remaining: int = 0


class _Account(msgspec.Struct):
    limits: _Limits
    stats: _Stats


class Ntfy(Transport):
    async def send(self, parcel: Parcel) -> None:
        """Post it as JSON to the server's root, so that no text has to go in a header."""
        activity = parcel.message.activity
        assert activity is not None
        alert = {
            "topic": urlsplit(self.route.url).path.rstrip("/").rpartition("/")[2],
            "title": f"{activity.name}: {activity.headline}",
            "message": f"{activity.project} on {parcel.message.host}",
            "priority": priority_of(activity),
            "tags": [_TAGS.get(_gravest(activity), _TAGS["blocked"])],
        } | ({"click": parcel.link} if parcel.link else {})
        await post(self._on_server(""), self.route.token, codec.encode(alert), {})

    async def read_allowance(self) -> tuple[int, int] | None:
        """Ask the server for the daily limit of the token's account, or else of our address."""
        try:
            reply = await get(self._on_server("v1/account"), self.route.token)
            account = msgspec.json.decode(reply, type=_Account)
        except (DeliveryError, ValueError, RecursionError):
            return None
        return account.limits.messages, account.stats.messages_remaining

    def _on_server(self, path: str) -> str:
        url = urlsplit(self.route.url)
        root = url.path.rstrip("/").rpartition("/")[0]
        return url._replace(path=f"{root}/{path}").geturl()


def priority_of(activity: Activity) -> int:
    """ntfy's default, 3, is for news. Only an agent that needs a person gets more."""
    if activity.attention is None:
        return 3
    return 5 if activity.request else 4


def _gravest(activity: Activity) -> str:
    if activity.phase == "blocked":
        return activity.phase
    if activity.state in ("held", "failed") or activity.attention == Code.NOT_RESTORED:
        return activity.state
    return activity.earlier_failure.status if activity.earlier_failure else activity.phase
