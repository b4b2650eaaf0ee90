"""What the rules say of an action. Pure, but for the function that follows links.

    any part of it matches a deny rule          denied
    some part might, once it runs               asked, whatever the level
    every part of it matches an allow rule      allowed
    otherwise                                   the level decides

The two sides lean opposite ways. An allow rule covers only what is spelled as it is. A deny rule
also finds its command by another path, behind `env` or `sudo`, and inside `sh -c`.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from trio_swarm.agents.core import shell_parts
from trio_swarm.agents.core.shell_parts import FILE_NAMES, OUTPUT, SPACE, UNKNOWN
from trio_swarm.engines import guards
from trio_swarm.protocol.records import Action
from trio_swarm.protocol.rules import Rule, tool_pattern

_NOT_YET_KNOWN = re.compile(f"[{FILE_NAMES}{OUTPUT}{UNKNOWN}]")
_ASSIGNMENT = re.compile(r"\w+\+?=")
_MOVING = {"cd", "pushd", "popd", "eval", "source"}
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
# Each runs a command that is named among its arguments.
_WRAPPERS = (
    *("env", "sudo", "doas", "command", "builtin", "exec", "nohup", "nice", "ionice", "time"),
    *("timeout", "xargs", "stdbuf", "setsid", "watch", "find", "flock", "npx", "uv", "uvx"),
    *("coproc", "caffeinate", "strace", "busybox", "python -m", "python3 -m", "poetry run"),
    *("pipenv run", "conda run", "bundle exec", "npm exec", "pnpm exec", "yarn exec"),
)
_GIT_OPTIONS_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_MOST_WRAPPED, _DEEPEST = 30, 3
_MOST_FOLLOWED = 300
"""Of a command with unknown parts, the characters after these count as unknown too."""


class Ruling(NamedTuple):
    outcome: Literal["allowed", "denied", "unsure"]
    rules: tuple[str, ...]


@dataclass(frozen=True)
class Rules:
    allow: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()

    def for_engine(self, *, in_pane: bool) -> tuple[str, ...]:
        """List those that a launch depends on. Headless, the daemon alone applies an allow rule."""
        allowed = (f"+{rule.text}" for rule in self.allow if in_pane)
        return (*(f"-{rule.text}" for rule in self.deny), *allowed)


@dataclass(frozen=True)
class Judge:
    rules: Rules
    folder: str
    """The agent's own."""
    may_edit: bool
    """Whether its level lets it edit there."""
    real_path: Callable[[str], str]

    def rule_on(self, action: Action | None) -> Ruling | None:
        """None leaves it to the agent's level."""
        unsure = None
        for rule in self.rules.deny:
            if (is_denied := self._denies(rule, action)) is None:
                unsure = unsure or Ruling("unsure", (rule.text,))
            elif is_denied:
                return Ruling("denied", (rule.text,))
        if unsure or action is None or not (self.rules.allow or self.rules.deny):
            return unsure
        used = [rule for _, rule in self.cover(action)]
        if not used or None in used:
            return None
        return Ruling("allowed", tuple(dict.fromkeys(filter(None, used))))

    def cover(self, action: Action) -> list[tuple[list[str] | str | None, str | None]]:
        """Pair each command or path of the action with the rule that allows it, if one does.

        That is "" for an edit which the level allows. None is a part that no rule could cover.
        """
        if action.kind == "edit":
            return [(path, self._allows_edit(path)) for path in action.paths]
        if action.kind != "command":
            names = (it.text for it in self._allow_rules("tool") if _is_tool(it, action.tool))
            return [(None, next(names, None))]
        parts = shell_parts.split(action.command or "")
        if not (parts.is_parsed and parts.is_plain):
            return [(None, None)]
        paths = list(self._written(parts, action.cwd))
        return [
            *((words, self._allows_command(words)) for words in parts.commands),
            *((path, self._allows_edit(path) if path else None) for path in paths),
        ]

    def allowing(self, more: Sequence[Rule]) -> "Judge":
        return replace(self, rules=replace(self.rules, allow=(*self.rules.allow, *more)))

    def _allow_rules(self, kind: str) -> Iterator[Rule]:
        return (rule for rule in self.rules.allow if rule.kind == kind)

    def _allows_command(self, words: list[str]) -> str | None:
        program = next((word for word in words if not _ASSIGNMENT.match(word)), "")
        if _NOT_YET_KNOWN.search(program) or any(UNKNOWN in word for word in words):
            return None
        return next((it.text for it in self._allow_rules("command") if _covers(it, words)), None)

    def _allows_edit(self, path: str) -> str | None:
        if ".." in path.split("/"):  # After a link, programs disagree on where that leads.
            return None
        real = self.real_path(path)
        for rule in self._allow_rules("edit"):
            # A name that decides what runs is covered only by a rule that has it.
            named = [*rule.words[0].split("/"), *self.real_path(rule.folder).split("/")]
            steps = {*path.split("/"), *real.split("/")}.difference(named)
            if guards.is_free_to_edit(steps) and self._has_path(rule, real):
                return rule.text
        return "" if self.may_edit and guards.may_edit(path, self.folder, self.real_path) else None

    def _denies(self, rule: Rule, action: Action | None) -> bool | None:
        """None means that it cannot be told."""
        if action is None:
            return None
        if rule.kind == "tool":
            is_nameless = action.tool is None and action.kind in ("tool", "fetch")
            return None if is_nameless else _is_tool(rule, action.tool)
        if action.kind == "command":
            return self._denies_script(rule, action.command or "", action.cwd, _DEEPEST)
        is_edit = action.kind == rule.kind == "edit"
        return is_edit and any(self._denies_edit(rule, path) for path in action.paths)

    def _denies_script(self, rule: Rule, script: str, cwd: str | None, depth: int) -> bool | None:
        parts = shell_parts.split(script)
        answers: list[bool | None] = [False if parts.is_parsed and depth else None]
        if rule.kind == "edit":
            written = self._written(parts, cwd)
            answers += [None if it is None else self._denies_edit(rule, it) for it in written]
        cwd = None if _moves(parts) else cwd
        for words in (form for command in parts.commands for form in _forms_of(command)):
            for spelling in _spellings(rule) if rule.kind == "command" else ():
                is_possible = _may_match(spelling, words)
                answers.append(_matches(spelling, words) or (None if is_possible else False))
            if not depth or (inner := _script_in(words)) is None:
                continue
            if re.search(f"[{OUTPUT}{UNKNOWN}]", inner):
                answers.append(None)
            else:
                inner = inner.replace(SPACE, " ").replace(FILE_NAMES, "*")
                answers.append(self._denies_script(rule, inner, cwd, depth - 1))
        return True if True in answers else None if None in answers else False

    def _denies_edit(self, rule: Rule, path: str) -> bool:
        forms = (posixpath.normpath(path), self.real_path(path))
        return any(self._has_path(rule, form, fold=str.casefold) for form in forms)

    def _written(self, parts: shell_parts.ScriptParts, cwd: str | None) -> Iterator[str | None]:
        """Yield each file that a script writes, or None for one that is only known as it runs."""
        cwd = None if _moves(parts) else cwd
        for target in parts.writes:
            is_lost = cwd is None and not target.startswith("/")
            is_known = not (is_lost or target.startswith("~") or _NOT_YET_KNOWN.search(target))
            yield posixpath.join(cwd or "/", target) if is_known else None

    def _has_path(self, rule: Rule, path: str, fold: Callable[[str], str] = str) -> bool:
        pattern = rule.words[0]
        if pattern.startswith("/"):
            fixed, star, rest = pattern.partition("*")
            top, _, name = fixed.rpartition("/")
            patterns = (pattern, f"{self.real_path(top or '/').rstrip('/')}/{name}{star}{rest}")
            return any(_glob_covers(fold(it), fold(path.lstrip("/"))) for it in patterns)
        tops = (f"{top.rstrip('/')}/" for top in (rule.folder, self.real_path(rule.folder)))
        inside = [path.removeprefix(top) for top in tops if path.startswith(top)]
        return any(_glob_covers(fold(pattern), fold(it)) for it in inside)


def _glob_covers(pattern: str, path: str) -> bool:
    """Brackets may be a set of characters, or part of a name such as `app/[id]`."""
    return any(guards.glob_covers(it, path) for it in {pattern, pattern.replace("[", "[[]")})


def _moves(parts: shell_parts.ScriptParts) -> bool:
    return any(_MOVING.intersection(words) for words in parts.commands)


def _is_tool(rule: Rule, name: str | None) -> bool:
    return name is not None and re.match(str(tool_pattern([rule])), name) is not None


def _patterns(rule: Rule) -> list[str]:
    """A last `*` may also stand for no argument at all."""
    words = [word.replace(" ", SPACE) for word in rule.words]
    return [" ".join(words), *([" ".join(words[:-1])] if words[-1] == "*" and words[1:] else [])]


def _matches(rule: Rule, words: Sequence[str]) -> bool:
    return any(fnmatchcase(" ".join(words), _with_only_stars(it)) for it in _patterns(rule))


def _covers(rule: Rule, words: Sequence[str]) -> bool:
    """Match word by word, so that `rm build/*` covers neither `rm build/a ~` nor `rm build/..`."""
    patterns = [word.replace(" ", SPACE) for word in rule.words]
    if patterns[-1] != "*" and patterns[-1].endswith("*") and not re.search("[/=]", patterns[-1]):
        patterns.append("*")  # People write `git diff*` for `git diff *`.
    places = {0}
    for pattern in patterns:
        if pattern == "*":
            places = set(range(min(places, default=len(words) + 1), len(words) + 1))
        else:
            places = {at + 1 for at in places if _covers_word(pattern, words, at)}
    return len(words) in places and _matches(rule, words)


def _covers_word(pattern: str, words: Sequence[str], at: int) -> bool:
    if at == len(words) or "*" not in pattern:
        return at < len(words) and words[at] == pattern
    word = words[at]
    # As the first word, `pytest_a=1` is no program, and any could follow it.
    is_assignment = _ASSIGNMENT.match(word) and all(map(_ASSIGNMENT.match, words[:at]))
    if OUTPUT in word or (is_assignment and not _ASSIGNMENT.match(pattern)):
        return False
    climbs = word.split("/").count("..") > pattern.split("/").count("..")
    return not climbs and fnmatchcase(word, _with_only_stars(pattern))


def _with_only_stars(pattern: str) -> str:
    return re.sub(r"[\[?]", r"[\g<0>]", pattern)


def _may_match(rule: Rule, words: Sequence[str]) -> bool:
    """Whether the words could come to match, by following all places in the pattern at once."""
    text = re.sub(f" ?[{OUTPUT}{UNKNOWN}] ?", UNKNOWN, " ".join(words))
    for pattern in _patterns(rule) if _NOT_YET_KNOWN.search(text) else ():
        places = _past_stars(pattern, {0})
        for character in text[:_MOST_FOLLOWED] + UNKNOWN * (len(text) > _MOST_FOLLOWED):
            if not (places := _past_stars(pattern, _advanced(pattern, places, character))):
                break
        if len(pattern) in places:
            return True
    return False


def _advanced(pattern: str, places: set[int], character: str) -> set[int]:
    if character == UNKNOWN:
        return set(range(min(places, default=len(pattern) + 1), len(pattern) + 1))
    if character == FILE_NAMES:  # It stands for a part of one word.
        ends = ((at, f"{pattern} ".index(" ", at)) for at in places)
        return {later for at, end in ends for later in range(at, end + 1)}
    staying = {at for at in places if pattern[at : at + 1] == "*"}
    return staying | {at + 1 for at in places if pattern[at : at + 1] == character}


def _past_stars(pattern: str, places: set[int]) -> set[int]:
    return places | {len(pattern) - len(pattern[at:].lstrip("*")) for at in places}


def _spellings(rule: Rule) -> Iterator[Rule]:
    """A rule that names its program by one path also denies it by any other."""
    yield rule
    name = posixpath.basename(rule.words[0])
    if name != rule.words[0] and name and "*" not in name:
        yield rule._replace(words=(name, *rule.words[1:]))


def _is_wrapped(words: list[str]) -> bool:
    program = posixpath.basename(words[0]) if words else ""
    return program in _WRAPPERS or " ".join((program, *words[1:2])) in _WRAPPERS


def _forms_of(words: list[str]) -> Iterator[list[str]]:
    """Yield the command as it is, and in each plainer form that it may amount to."""
    yield words
    while words and _ASSIGNMENT.match(words[0]):
        words = words[1:]
    for start in range(min(len(words), _MOST_WRAPPED) if _is_wrapped(words) else len(words[:1])):
        program, arguments = posixpath.basename(words[start]), words[start + 1 :]
        if start and _ASSIGNMENT.match(words[start]):
            continue
        yield words[start:]
        yield [program, *arguments]
        file = _operands(arguments) if program in _SHELLS else []
        if file and SPACE not in file[0] and not _NOT_YET_KNOWN.search(posixpath.basename(file[0])):
            yield [posixpath.basename(file[0]), *arguments[arguments.index(file[0]) + 1 :]]
        while program == "git" and arguments and arguments[0].startswith("-"):
            arguments = arguments[2 if arguments[0] in _GIT_OPTIONS_WITH_A_VALUE else 1 :]
            yield [program, *arguments]


def _script_in(words: list[str]) -> str | None:
    """Return the script that a command has a shell run. A file's is not looked into."""
    if words[:1] in (["eval"], ["trap"]):
        return " ".join(words[1:]) if words[0] == "eval" else "".join(words[1:2])
    if words[:1] == ["watch"]:
        return "\n".join(word for word in words[1:] if SPACE in word) or None
    if not words or words[0] not in _SHELLS:
        return None
    plain = _operands(words[1:])
    if any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in words):
        return "\n".join(plain)
    is_piped = not plain or "-s" in words or plain[0] in ("/dev/stdin", OUTPUT)
    return UNKNOWN if is_piped else None


def _operands(arguments: list[str]) -> list[str]:
    """Leave out a shell's options, with the name that follows `-o`."""
    return [
        word
        for before, word in zip(("", *arguments), arguments, strict=False)
        if not (word.startswith("-") or re.fullmatch(r"-[a-z]*o", before))
    ]
