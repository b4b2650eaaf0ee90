"""Names and ids."""

import itertools
import re
import secrets
import unicodedata
from collections.abc import Callable

from trio_swarm.protocol.errors import Code, SwarmError

_MOST_CHARACTERS = 64
_FILLER = {"a", "an", "the", "please", "to", "of", "in", "and", "from", "for", "on", "with"}
_WORDS, _WIDEST, _LONGEST_ID = 3, 28, 24


def check_form(name: str) -> None:
    has_form = all(character in "._-" or _is_in_word(character) for character in name)
    if not (has_form and 0 < len(name) <= _MOST_CHARACTERS and name[0] != "-"):
        rule = "Use up to 64 letters, digits, '.', '_' and '-', and do not begin with '-'."
        raise SwarmError(Code.INVALID_PARAMS, f"{name[:100]!r} cannot be a name. {rule}")


def check_name(name: str, is_taken: Callable[[str], bool]) -> None:
    check_form(name)
    if is_taken(name):
        cure = f"Choose another name, or `swarm send {name} PROMPT` to give it more work."
        raise SwarmError(Code.NAME_TAKEN, f"There is already an agent called {name}. {cure}")


def name_for(
    task: str, otherwise: str, is_taken: Callable[[str], bool], task_of: Callable[[str], str]
) -> str:
    """Name an agent by its task's first words, and by a number in it, such as a ticket's.

    If another task has given the same name, the name ends with the first word that differs.
    """
    words = _words(task) or _words(otherwise) or ["agent"]
    numbered = next((word for word in words if any(map(str.isdecimal, word))), None)
    stem = _joined(words[:_WORDS])
    if numbered and numbered not in stem.split("-"):
        before = words[: words.index(numbered)]
        label = before[-1:] if len(before) >= _WORDS else []  # Such as "ticket".
        end = "-".join([*label, numbered])
        stem = _joined(before[: _WORDS - 1], last=end if _width(end) <= _WIDEST // 2 else numbered)
    if (others := _words(task_of(stem))) and (different := _first_difference(words, others)):
        stem = _joined([word for word in words[: _WORDS - 1] if word != different], last=different)
    return free_name(stem, is_taken)


def free_name(stem: str, is_taken: Callable[[str], bool]) -> str:
    candidates = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
    return next(name for name in candidates if not is_taken(name))


def id_for(name: str, is_taken: Callable[[str], bool]) -> str:
    """Lower case, since it names a folder and some file systems ignore case."""
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:_LONGEST_ID] or "agent"
    candidates = (f"{stem}-{secrets.token_hex(2)}" for _ in itertools.count())
    return next(found for found in candidates if not is_taken(found))


def is_id(word: str) -> bool:
    """Whether `id_for` could have made it."""
    return re.fullmatch(r"[a-z0-9-]+-[0-9a-f]{4}", word) is not None


def _words(text: str) -> list[str]:
    """Split it in any script. A word in Latin letters loses its accents, to be easy to type."""
    runs = itertools.groupby(unicodedata.normalize("NFKC", text).lower(), _is_in_word)
    words: list[str] = []
    for word in ("".join(run) for is_word, run in runs if is_word):
        bare = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word)))
        # Chinese and Japanese put no space before a number.
        words += [bare] if bare.isascii() else re.split(r"([0-9]+)", word)
    return [word for word in words if word and word not in _FILLER]


def _is_in_word(character: str) -> bool:
    """Whether it is a letter, a digit or a mark, which many scripts write their vowels with."""
    return character.isalnum() or unicodedata.category(character) in ("Mn", "Mc")


def _first_difference(words: list[str], others: list[str]) -> str:
    for word, other in itertools.zip_longest(words, others, fillvalue=""):
        if word != other:
            # Where a whole sentence is one word, only its differing end will fit.
            is_sentence = _width(word) > _WIDEST // 2 and not word.isascii()
            same = next(at for at in itertools.count() if word[at : at + 1] != other[at : at + 1])
            return word[same:] if is_sentence else word
    return ""


def _joined(words: list[str], last: str = "") -> str:
    """Make a name that fits a column, and keeps its `last` word."""
    end = _cut(last, _WIDEST // 2).strip("-")
    room = _WIDEST - _width(end) - (1 if end else 0)
    return "-".join(filter(None, [_cut("-".join(words), room).strip("-"), end]))


def _cut(text: str, width: int) -> str:
    while _width(text) > width:
        text = text[:-1]
    return text


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
