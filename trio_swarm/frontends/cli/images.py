"""Image files as the parameter `image`. Their content is sent, since the daemon may be a host's."""

import binascii
from collections.abc import Sequence

from trio_swarm.client.blocking import Json
from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError, images_too_large


def as_parameter(paths: Sequence[str]) -> Json:
    """Empty for no images, so that a host with an older daemon still takes the call."""
    images, room = [], limits.IMAGE_BYTES
    for path in paths:
        name = path.encode(errors="replace").decode()[-1000:]
        try:
            with open(path, "rb") as file:
                data = file.read(room + 1)
        except OSError as error:
            raise SwarmError(Code.INVALID_PARAMS, f"{name}: {error.strerror}.") from None
        if (room := room - len(data)) < 0:
            raise images_too_large(name)
        images.append({"name": name, "data": binascii.b2a_base64(data, newline=False).decode()})
    return {"image": images} if images else {}
