"""How a dialogue puts an image into a frame. Pure.

Frames are stored in the log, so one holds only a reference: an object in the place of a string.
The content replaces it as the frame is handed to the keeper. No text can pose as a reference, since
the quotes inside a JSON string are escaped.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

_REFERENCE = re.compile(r'\{"trio_swarm_image_(data|url)":"([0-9a-f]{32}\.[a-z]+)"\}')


class Image(NamedTuple):
    name: str
    """That of its file, which ends with its format."""

    @property
    def media_type(self) -> str:
        return f"image/{self.name.rpartition('.')[2]}"

    @property
    def data(self) -> dict[str, str]:
        """Stands for the content in base64."""
        return {"trio_swarm_image_data": self.name}

    @property
    def url(self) -> dict[str, str]:
        """Stands for the content as a `data:` address."""
        return {"trio_swarm_image_url": self.name}

    @property
    def block(self) -> dict[str, object]:
        """The form that ACP and pi share."""
        return {"type": "image", "mimeType": self.media_type, "data": self.data}


def fill_in(frame: str, base64_of: Callable[[str], str]) -> str:
    def content(found: re.Match[str]) -> str:
        start = f"data:{Image(found[2]).media_type};base64," if found[1] == "url" else ""
        return f'"{start}{base64_of(found[2])}"'

    return _REFERENCE.sub(content, frame)
