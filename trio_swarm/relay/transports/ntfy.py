"""An alert on a phone, through an ntfy server."""

from urllib.parse import urlsplit

from trio_swarm.protocol import codec
from trio_swarm.relay.activity import Activity
from trio_swarm.relay.transports.base import Parcel, Transport
from trio_swarm.relay.transports.posting import post

# A priority from 1 to 5, and a tag that the apps show as an emoji.
_STYLES = {
    "blocked": (5, "raised_hand"),
    "held": (4, "pause_button"),
    "failed": (4, "x"),
    "interrupted": (4, "warning"),
    "done": (3, "white_check_mark"),
}


class Ntfy(Transport):
    async def send(self, parcel: Parcel) -> None:
        """As JSON to the server's root, where no text has to go in a header."""
        activity = parcel.message.activity
        assert activity is not None
        priority, tag = _STYLES[_gravest(activity)]
        url = urlsplit(self.route.url)
        root, _, topic = url.path.rstrip("/").rpartition("/")
        alert = {
            "topic": topic,
            "title": f"{activity.name}: {activity.headline}",
            "message": f"{activity.project} on {parcel.message.host}",
            "priority": priority,
            "tags": [tag],
        }
        await post(
            url._replace(path=f"{root}/").geturl(), self.route.token, codec.encode(alert), {}
        )


def _gravest(activity: Activity) -> str:
    if activity.phase == "blocked":
        return activity.phase
    if activity.state in ("held", "failed"):
        return activity.state
    return activity.earlier_failure.status if activity.earlier_failure else activity.phase
