"""The images of an agent's prompts: checking them, and keeping a copy of each.

A copy is named by its content, so a prompt that is repeated under its key adds nothing. It is on
disk before the prompt that names it.
"""

import base64
import contextlib
import hashlib
import os
import re
import stat
from collections.abc import Callable, Mapping, Sequence

from trio_swarm.engines import images
from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError, images_too_large
from trio_swarm.protocol.methods import InlineImage
from trio_swarm.system import files

# The formats that every vendor's models take, each with how it begins and what shows its end.
_FORMATS: dict[str, tuple[bytes, Callable[[bytes], bool]]] = {
    "png": (rb"\x89PNG\r\n\x1a\n....IHDR", lambda data: b"IEND\xaeB`\x82" in data),
    "jpeg": (rb"\xff\xd8\xff", lambda data: data.rfind(b"\xff\xd9") > data.find(b"\xff\xda") > 0),
    "gif": (rb"GIF8[79]a", lambda data: data.rstrip(b"\0\r\n").endswith(b";")),
    "webp": (rb"RIFF....WEBP", lambda data: int.from_bytes(data[4:8], "little") + 8 <= len(data)),
}


class ImageFiles:
    def __init__(self, folder: str) -> None:
        self._folder = f"{folder}/images"

    def path(self, name: str) -> str:
        return f"{self._folder}/{name}"

    def keep(self, contents: Mapping[str, bytes]) -> None:
        if not contents:
            return
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._folder, 0o700)
        files.sync(os.path.dirname(self._folder))
        for name, data in contents.items():
            files.replace(self.path(name), data)

    def fill_in(self, frame: str) -> str:
        return images.fill_in(frame, self._in_base64)

    def _in_base64(self, name: str) -> str:
        try:
            return base64.b64encode(files.read(self.path(name))).decode()
        except FileNotFoundError:  # It was there when the frame was made. The engine objects.
            return ""


def checked(given: Sequence[str | InlineImage]) -> dict[str, bytes]:
    """Read a prompt's images. Returns each one's content, by the name that its copy is to have."""
    if len(given) > limits.IMAGES:
        raise SwarmError(Code.TOO_LARGE, f"A prompt may have {limits.IMAGES} images.")
    contents, size = {}, 0
    for number, image in enumerate(given, 1):
        if isinstance(image, str):
            label, data = image[:1000], _read(image)
        else:
            label, data = image.name or f"Image {number}", image.data
        if (size := size + len(data)) > limits.IMAGE_BYTES:
            raise images_too_large(label)
        contents[f"{hashlib.sha256(data).hexdigest()[:32]}.{_format_of(data, label)}"] = data
    return contents


def _read(path: str) -> bytes:
    if not os.path.isabs(path) or "\0" in path:
        relative = f"An image's path must be absolute, not {path[:200]!r}."
        raise SwarmError(Code.INVALID_PARAMS, relative)
    try:
        # Not blocking, since a pipe with no writer would never be opened.
        with files.opened(path, os.O_RDONLY | os.O_NONBLOCK) as file:
            is_file = stat.S_ISREG(os.fstat(file).st_mode)
            return os.read(file, limits.IMAGE_BYTES + 1) if is_file else b""
    except OSError as error:
        raise SwarmError(Code.INVALID_PARAMS, f"{path[:1000]}: {error.strerror}.") from None


def _format_of(data: bytes, label: str) -> str:
    for name, (start, is_whole) in _FORMATS.items():
        if re.match(start, data, re.DOTALL):
            if not is_whole(data):
                cut = f"{label} is only the start of a {name.upper()} image."
                raise SwarmError(Code.INVALID_PARAMS, cut)
            return name
    raise SwarmError(Code.INVALID_PARAMS, f"{label} is not a PNG, JPEG, GIF or WebP image.")
