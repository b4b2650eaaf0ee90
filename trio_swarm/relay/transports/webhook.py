"""The message as a POST, signed as https://www.standardwebhooks.com lays down."""

import base64
import hmac

from trio_swarm.protocol import codec
from trio_swarm.relay.transports.base import Parcel, Transport
from trio_swarm.relay.transports.posting import post
from trio_swarm.system import clock


class Webhook(Transport):
    async def send(self, parcel: Parcel) -> None:
        body, now = codec.encode(parcel.message), str(int(clock.now().timestamp()))
        headers = {"webhook-id": parcel.id, "webhook-timestamp": now}
        if self.route.secret:
            digest = hmac.digest(self.route.secret, f"{parcel.id}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
        await post(self.route.url, self.route.token, body, headers)
