"""From an editor's content blocks to the text of a prompt. Pure."""

from typing import Literal
from urllib.parse import unquote

from msgspec import Struct

from trio_swarm.frontends.acp.markdown import fenced
from trio_swarm.protocol.errors import Code, SwarmError


class Resource(Struct):
    uri: str
    text: str | None = None


class Block(Struct):
    type: Literal["text", "resource_link", "resource", "image", "audio"]
    text: str | None = None
    uri: str | None = None
    resource: Resource | None = None


def text_of(blocks: list[Block]) -> str:
    """A mention stays in its sentence. What the editor embedded follows the whole message."""
    message, embedded, was_text = "", "", False
    for block in blocks:
        match block:
            case Block(type="text", text=str(piece)):
                pass
            case Block(type="resource_link", uri=str(uri)):
                piece = _place(uri)
            case Block(type="resource", resource=Resource(uri=uri, text=str(content))):
                piece = _place(uri)
                embedded += f"\n\n{piece}:\n{fenced(content)}"
            case _:
                cure = "Only text can be sent: save it in a file, and mention that."
                unusable = f"The prompt's {block.type} block has no text. {cure}"
                raise SwarmError(Code.INVALID_PARAMS, unusable)
        if message and piece and not (message[-1].isspace() or piece[0].isspace()):
            message += "\n\n" if was_text and block.type == "text" else " "
        message, was_text = message + piece, block.type == "text"
    return message + embedded


def _place(uri: str) -> str:
    """An engine's tools take a path. A fragment, such as a range of lines, is kept."""
    for prefix in ("file:///", "file://localhost/"):
        if uri.startswith(prefix):
            return "/" + unquote(uri.removeprefix(prefix))
    return uri
