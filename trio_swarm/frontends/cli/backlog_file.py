"""Reading a backlog. Its keys go through the very parser that reads the flags of `run`."""

import argparse
import bisect
import contextlib
import hashlib
import json
import os
import re
import tomllib
import unicodedata
from datetime import date, time
from typing import Any, NoReturn

from trio_swarm.client.blocking import Json
from trio_swarm.client.route import Route
from trio_swarm.frontends.cli import task_flags
from trio_swarm.frontends.cli.parsing import Args, Parser
from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError, suggestion

_MOST_BYTES = 8 * limits.MIB
_NOT_FLAGS = ("prompt", "args")
# A task's own rules are added to those at the top, since a ban for all must not be lost by a slip.
_ADDED_UP = ("allow", "deny")
_PLACE = re.compile(r"tasks\.(.+?): (.*)", re.DOTALL)

Path = tuple[str, ...]


class _KeyParser(Parser):
    def error(self, message: str) -> NoReturn:
        raise SwarmError(Code.INVALID_PARAMS, re.sub(r"^argument \S+: ", "", message))


class BacklogFile:
    def __init__(self, path: str) -> None:
        self._path = path
        self.scope = _composed(os.path.splitext(os.path.basename(path))[0])
        self._parser = _KeyParser(add_help=False)
        task_flags.add(self._parser)
        flags = self._parser._option_string_actions
        self._actions = {flag[2:]: action for flag, action in flags.items() if flag[1] == "-"}
        try:
            with open(path, "rb") as file:
                data = file.read(_MOST_BYTES + 1)
            if len(data) > _MOST_BYTES:
                raise ValueError(f"A backlog may have {_MOST_BYTES // limits.MIB} MiB")
            self._text = data.decode("utf-8-sig")
            self._top = tomllib.loads(self._text)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise SwarmError(
                Code.INVALID_PARAMS, f"{path}:{line}: This is not UTF-8. Save it as that."
            ) from None
        except (OSError, ValueError, RecursionError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            raise SwarmError(Code.INVALID_PARAMS, f"{path}: {why}.") from None

    def tasks(self, route: Route) -> list[Json]:
        """Return the parameter `tasks` of `backlog.apply`."""
        tables = self._top.get("tasks")
        for_all = self._checked({key: it for key, it in self._top.items() if key != "tasks"}, ())
        if not (isinstance(tables, dict) and tables):
            self._refuse(
                ("tasks",), "A backlog needs tasks, each under a heading such as [tasks.api]."
            )
        self.scope = str(for_all.pop("scope", self.scope))
        return [self._task(route, name, table, for_all) for name, table in tables.items()]

    def located(self, error: SwarmError) -> SwarmError:
        """Add the line to an error of the daemon's that names a task."""
        if found := _PLACE.fullmatch(error.message):
            names = {_composed(name): name for name in self._top["tasks"]}
            name, key = (
                (found[1], []) if found[1] in names else (found[1].rpartition(".")[0], ["after"])
            )
            if name in names:
                return SwarmError(
                    error.code, f"{self._place(('tasks', names[name], *key))} {found[2]}"
                )
        return error

    def _task(self, route: Route, name: str, table: object, for_all: Json) -> Json:
        path = ("tasks", name)
        if not isinstance(table, dict):
            self._refuse(path, f"A task is a table: put [tasks.{name}] above its keys.")
        own = self._checked(table, path)
        if "scope" in own:
            self._refuse((*path, "scope"), "All tasks have one scope, which goes at the top.")
        keys = for_all | own
        keys |= {
            it: [*_listed(for_all[it]), *_listed(own[it])]
            for it in _ADDED_UP
            if it in for_all and it in own
        }
        if not str(keys.get("prompt", "")).strip():
            self._refuse(path, "It has no prompt.")
        words = [word for key, value in keys.items() for word in self._words(key, value)]
        args: Args = self._parser.parse_args(words)
        try:
            params = task_flags.parameters(args)
            params["cwd"] = task_flags.folder(route, args.cwd and os.path.expanduser(args.cwd))
        except SwarmError as error:
            self._refuse(path, error.message)
        params |= {"after": [*map(_composed, args.after)]} if args.after else {}
        params |= {key: keys[key] for key in _NOT_FLAGS if key in keys}
        # As it was written, since a time such as `2h` means another moment at each reading.
        written = _composed(json.dumps(keys, sort_keys=True, default=str, ensure_ascii=False))
        revision = hashlib.sha256(written.encode()).hexdigest()[:16]
        return params | {"name": _composed(name), "scope": self.scope, "revision": revision}

    def _checked(self, table: Json, path: Path) -> Json:
        """Return the table with each key spelt as its flag is, once its value has been tried."""
        found = {}
        for written, value in table.items():
            try:
                if (key := written.replace("_", "-")) in found:
                    raise SwarmError(Code.INVALID_PARAMS, "It is given twice.")
                if words := self._words(key, value):
                    self._parser.parse_args(words)
            except SwarmError as error:
                self._refuse((*path, written), f"{written}: {error.message}")
            found[key] = value
        return found

    def _words(self, key: str, value: object) -> list[str]:
        """Return a key as a command line would have it."""
        action = self._actions.get(key)
        if key in _NOT_FLAGS:
            is_text = isinstance(value, str)
            is_list = isinstance(value, list) and all(isinstance(it, str) for it in value)
            _require(
                is_text if key == "prompt" else is_list,
                "text" if key == "prompt" else "a list of texts",
            )
            return []
        if action is None:
            hint = suggestion(key.lower(), [*self._actions, *_NOT_FLAGS, "tasks"])
            hint = " A task is named in its heading." if key == "name" else hint
            hint = hint or " The keys are the long flags of `swarm run`."
            raise SwarmError(Code.INVALID_PARAMS, f"There is no such key.{hint}")
        if action.nargs == 0:
            _require(isinstance(value, bool), "true or false")
            opposite = key.removeprefix("no-") if key.startswith("no-") else f"no-{key}"
            return [f"--{key}"] if value else [f"--{opposite}"] if opposite in self._actions else []
        takes_several = isinstance(action, argparse._AppendAction)
        items = _listed(value) if takes_several else [value]
        is_plain = all(type(it) in (str, int, float) or isinstance(it, date | time) for it in items)
        _require(is_plain, "text or a list of texts" if takes_several else "text or a number")
        return [f"--{key}={it.isoformat() if isinstance(it, date | time) else it}" for it in items]

    def _refuse(self, path: Path, why: str) -> NoReturn:
        raise SwarmError(Code.INVALID_PARAMS, f"{self._place(path)} {why}")

    def _place(self, path: Path) -> str:
        task = f" task {path[1]}:" if len(path) > 1 else ""
        return f"{self._path}:{line_of(self._text, path)}:{task}"


def line_of(text: str, path: Path) -> int:
    """Find the line that defines a key. tomllib keeps no places, so parts of the text are tried."""
    lines = text.split("\n")

    def is_above(count: int) -> bool:
        for end in range(count, len(lines) + 1):  # A value may go on for several lines.
            with contextlib.suppress(tomllib.TOMLDecodeError):
                return _has(tomllib.loads("\n".join([*lines[:end], ""])), path)
        return False

    if path and not is_above(len(lines)):
        return line_of(text, path[:-1])
    return max(bisect.bisect(range(len(lines) + 1), False, key=is_above), 1)


def _has(table: Any, path: Path) -> bool:
    return not path or (
        isinstance(table, dict) and path[0] in table and _has(table[path[0]], path[1:])
    )


def _require(is_right: bool, form: str) -> None:
    if not is_right:
        raise SwarmError(Code.INVALID_PARAMS, f"It must be {form}.")


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _composed(text: str) -> str:
    """An accent can be saved as part of its letter or after it, and both must be one name."""
    return unicodedata.normalize("NFC", text)
