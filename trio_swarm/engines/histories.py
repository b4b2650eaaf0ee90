"""How engines record a conversation, and how a copy of one is made for another folder. Pure.

Claude Code, Codex, pi and Gemini CLI each add JSON lines to one file. So the conversation as it was
at some moment is the start of that file, and a copy of that under a new id is a conversation of its
own. One mechanism thereby serves an undo, a fork, another profile and another machine, and the
original is never written to. The engines' own fork commands reach neither of the last two.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from trio_swarm.engines.base import Json, Setup, as_object
from trio_swarm.engines.codex.needs import provider_in_use

_ID_KEYS = ("id", "sessionId", "session_id", "sessionID", "thread_id")
_PROVIDER_KEYS = ("model_provider", "model_provider_id")
# A vendor refuses these if a byte of them has changed.
_SIGNED = ("thinking", "signature", "thinkingSignature", "thoughtSignature", "encrypted_content")


@dataclass(frozen=True, kw_only=True)
class HistoryFile:
    pattern: Callable[[str], str]
    """Finds a conversation's file in the engine's folder, given its id."""
    name: Callable[[str, datetime], str]
    """For a new one, in the folder that `Needs` has for conversations."""
    is_of_same_turn: Callable[[Json], bool] = lambda record: False
    """For an engine that may say that a turn has ended before it has written all of it."""
    is_left_out: Callable[[Json], bool] = lambda record: False
    of_account: Callable[[Setup], Json] = lambda setup: {}
    """The values that must be the new account's, by their keys."""


def _goes_on_claudes_turn(record: Json) -> bool:
    if record.get("type") == "user":
        return "toolUseResult" in record
    return record.get("type") != "system" or record.get("subtype") == "stop_hook_summary"


def _goes_on_codexs_turn(record: Json) -> bool:
    return as_object(record.get("payload")).get("type") != "task_started"


FILES = {
    "claude": HistoryFile(
        pattern=lambda id_: f"projects/*/{id_}.jsonl",
        name=lambda id_, now: f"{id_}.jsonl",
        is_of_same_turn=_goes_on_claudes_turn,
        # These quote the next prompt before its turn has begun.
        is_left_out=lambda record: record.get("type") in ("queue-operation", "last-prompt"),
    ),
    "codex": HistoryFile(
        pattern=lambda id_: f"sessions/*/*/*/rollout-*{id_}*.jsonl",
        name=lambda id_, now: f"{now:%Y/%m/%d}/rollout-{now:%Y-%m-%dT%H-%M-%S}-{id_}.jsonl",
        is_of_same_turn=_goes_on_codexs_turn,
        # It resumes only with the provider that it began with.
        of_account=lambda setup: dict.fromkeys(_PROVIDER_KEYS, provider_in_use(setup)),
    ),
    "pi": HistoryFile(
        pattern=lambda id_: f"sessions/*/*_{id_}.jsonl",
        name=lambda id_, now: f"{now:%Y-%m-%dT%H-%M-%S}-000Z_{id_}.jsonl",
    ),
    "gemini": HistoryFile(
        pattern=lambda id_: f"tmp/*/chats/session-*-{id_[:8]}.jsonl",
        name=lambda id_, now: f"session-{now:%Y-%m-%dT%H-%M}-{id_[:8]}.jsonl",
    ),
}


def stands_alone(first_line: bytes) -> bool:
    """False for a file of Codex's that only goes on from another, as after its own fork."""
    return not as_object(_parsed(first_line).get("payload")).get("history_base")


def rest_of_turn(engine: str, lines: Iterable[bytes]) -> Iterator[bytes]:
    """Of the lines that follow a bookmark, those that still belong before it."""
    for line in lines:
        if not (line.endswith(b"\n") and FILES[engine].is_of_same_turn(_parsed(line))):
            return
        yield line


def names(history: bytes, conversation: str) -> bool:
    """Whether it is the record of that conversation, and not some other file."""
    keys = "|".join(_ID_KEYS)
    return bool(re.search(rf'"({keys})": ?"{re.escape(conversation)}"'.encode(), history))


def copy_of_lines(engine: str, history: bytes, rename: "Renaming") -> bytes:
    records = (_parsed(line) for line in history.split(b"\n"))
    kept = (it for it in records if it and not FILES[engine].is_left_out(it))
    return "".join(f"{json.dumps(rename(it), separators=(',', ':'))}\n" for it in kept).encode()


class Renaming:
    """Gives a record new ids, and makes the paths in it lead into the new folder.

    A model reuses the absolute paths that it finds in its history. Left as they were, they would
    have a fork change its source's files.
    """

    def __init__(
        self,
        old_top: str,
        home: str,
        new_top: str,
        ids: Json | None = None,
        values: Json | None = None,
    ) -> None:
        self._ids, self._values = ids or {}, values or {}
        self._paths = (
            _spellings(old_top, home, new_top) if old_top not in ("", "/", new_top) else {}
        )
        self._pattern = re.compile(rf"({'|'.join(map(re.escape, self._paths))})(?![\w-]|\.\w)")

    def __call__(self, value: Any, key: str = "") -> Any:
        if isinstance(value, str) and key in self._values:
            return self._values[key]
        if isinstance(value, str):
            is_id = key in _ID_KEYS or key.endswith("ID")
            return self._ids.get(value, value) if is_id else self.in_text(value)
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, dict):
            return {
                self.in_text(name): item if name in _SIGNED else self(item, name)
                for name, item in value.items()
            }
        return value

    def in_text(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._paths[found[1]], text) if self._paths else text


def _spellings(old: str, home: str, new: str) -> dict[str, str]:
    """Each way in which a command may name the old folder, with what takes its place."""
    names = [old]
    if home and old.startswith(f"{home}/"):
        names += [start + old.removeprefix(home) for start in ("~", "$HOME", "${HOME}")]
    escaped = {name.replace(" ", "\\ "): new.replace(" ", "\\ ") for name in names}
    return escaped | dict.fromkeys(names, new)


def _parsed(line: bytes) -> Json:
    """With the standard library, which unlike our own codec keeps half a surrogate pair."""
    try:
        return as_object(json.loads(line))
    except (ValueError, RecursionError):  # The engines skip a line that a crash has torn, too.
        return {}
