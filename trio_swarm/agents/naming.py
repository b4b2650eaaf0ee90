"""Names and ids."""

import itertools
import re
import secrets
import unicodedata
from collections.abc import Callable

from trio_swarm.protocol.errors import Code, SwarmError

_NAME = re.compile(r"[A-Za-z0-9._][A-Za-z0-9._-]{0,63}")
_FILLER = {"a", "an", "the", "please", "to", "of", "in", "and"}
_WORDS, _LONGEST = 3, 24


def check_form(name: str) -> None:
    if not _NAME.fullmatch(name):
        rule = "Use up to 64 letters, digits, '.', '_' and '-', and do not begin with '-'."
        raise SwarmError(Code.INVALID_PARAMS, f"{name[:100]!r} cannot be a name. {rule}")


def check_name(name: str, is_taken: Callable[[str], bool]) -> None:
    check_form(name)
    if is_taken(name):
        cure = f"Choose another name, or `swarm send {name} PROMPT` to give it more work."
        raise SwarmError(Code.NAME_TAKEN, f"There is already an agent called {name}. {cure}")


def name_for(task: str, otherwise: str, is_taken: Callable[[str], bool]) -> str:
    stem = _slug(task) or _slug(otherwise) or "agent"
    candidates = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
    return next(name for name in candidates if not is_taken(name))


def id_for(name: str, is_taken: Callable[[str], bool]) -> str:
    """Lower case, since it names a folder and some file systems ignore case."""
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:_LONGEST] or "agent"
    candidates = (f"{stem}-{secrets.token_hex(2)}" for _ in itertools.count())
    return next(found for found in candidates if not is_taken(found))


def is_id(word: str) -> bool:
    """Whether `id_for` could have made it."""
    return re.fullmatch(r"[a-z0-9-]+-[0-9a-f]{4}", word) is not None


def _slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    words = [word for word in re.findall(r"[a-z0-9]+", plain) if word not in _FILLER]
    return "-".join(words[:_WORDS])[:_LONGEST].strip("-")
