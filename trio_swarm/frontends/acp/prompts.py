"""From an editor's content blocks to the text and the images of a prompt. Pure."""

import posixpath
from collections.abc import Callable
from typing import Literal, NamedTuple
from urllib.parse import unquote

from msgspec import Struct

from trio_swarm.frontends.acp.markdown import fenced
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.methods import InlineImage

_ONLY_IMAGES = "Look at what is attached."
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Resource(Struct, rename="camel"):
    uri: str
    text: str | None = None
    blob: bytes | None = None
    mime_type: str | None = None


class Block(Struct):
    type: Literal["text", "resource_link", "resource", "image", "audio"]
    text: str | None = None
    uri: str | None = None
    data: bytes | None = None
    resource: Resource | None = None


class Content(NamedTuple):
    text: str
    images: tuple[InlineImage, ...]


def content_of(blocks: list[Block], save: Callable[[str, bytes], str]) -> Content:
    """A mention stays in its sentence. What the editor embedded follows the whole message.

    `save` is given the name and the content of a file that is neither text nor an image, and
    returns the path of a copy for the engine's tools.
    """
    message, embedded, was_text = "", "", False
    images: list[InlineImage] = []
    for block in blocks:
        match block:
            case Block(type="text", text=str(piece)):
                pass
            case Block(type="image", data=bytes(data)):
                images.append(InlineImage(data))
                continue
            case Block(type="resource_link", uri=str(uri)):
                piece = _place(uri)
            case Block(type="resource", resource=Resource(uri=uri, text=str(content))):
                piece = _place(uri)
                embedded += f"\n\n{piece}:\n{fenced(content)}"
            case Block(type="resource", resource=Resource(uri=uri, blob=bytes(data)) as file):
                piece = _place(uri)
                if file.mime_type in _IMAGE_TYPES:
                    images.append(InlineImage(data, piece[-1000:] or None))
                else:
                    embedded += f"\n\nA copy of {piece} is {save(posixpath.basename(piece), data)}"
            case _:
                cure = "Text, images and files can be sent."
                unusable = f"The prompt's {block.type} block has nothing to pass on. {cure}"
                raise SwarmError(Code.INVALID_PARAMS, unusable)
        if message and piece and not (message[-1].isspace() or piece[0].isspace()):
            message += "\n\n" if was_text and block.type == "text" else " "
        message, was_text = message + piece, block.type == "text"
    text = message + embedded
    return Content(text if text.strip() or not images else _ONLY_IMAGES, tuple(images))


def _place(uri: str) -> str:
    """An engine's tools take a path. A fragment, such as a range of lines, is kept."""
    for prefix in ("file:///", "file://localhost/"):
        if uri.startswith(prefix):
            return "/" + unquote(uri.removeprefix(prefix))
    return uri
