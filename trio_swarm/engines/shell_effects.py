"""Which queued scripts may depend on one whose folder and variables did not carry over. Pure.

The script's text is all that is left to go by. Quotes are not parsed, so a `cd` in a string or in
a subshell counts too: that errs towards not running a script.
"""

import re
from collections.abc import Iterable

_FOLDER_COMMANDS = ("cd", "pushd", "popd")
_VARIABLE_COMMANDS = ("export", "unset", "declare", "typeset", "source", r"\.", "eval")
_COMMAND_START = r"(?:^|[;&|({)]|\b(?:if|then|else|elif|do|while|until|builtin|command) )[ \t]*"
_COMMAND = rf"(?:{'|'.join(_FOLDER_COMMANDS + _VARIABLE_COMMANDS)})(?![^\s;&|])[^;&|\n]*"
# It changes a variable that is already exported, and those are by custom in capitals.
_ASSIGNMENT = r"""[A-Z_][A-Z0-9_]*\+?=(?:"[^"\n]*"|'[^'\n]*'|[^\s;&|"'])*(?=[ \t]*(?:[;&|]|$))"""
_EFFECT = re.compile(rf"{_COMMAND_START}({_COMMAND}|{_ASSIGNMENT})", re.MULTILINE)
_OWN_FOLDER = re.compile(r"""\s*cd[ \t]+(?:--[ \t]+)?["']?(?:[/~]|\$HOME\b)""")
# They are stored, and a script can have megabytes. Its commands are at the ends, around any data.
_MOST_EFFECTS, _EFFECT_CHARACTERS, _END_CHARACTERS = 32, 200, 32 * 1024


def effects_of(script: str) -> tuple[str, ...]:
    """The script's commands that may change the folder or the exported variables."""
    if len(script) > 2 * _END_CHARACTERS:
        script = f"{script[:_END_CHARACTERS]}\n{script[-_END_CHARACTERS:]}"
    found = (command.strip()[:_EFFECT_CHARACTERS] for command in _EFFECT.findall(script))
    return tuple(dict.fromkeys(found))[:_MOST_EFFECTS]


def dependents(queue: Iterable[str], effects: Iterable[str]) -> int:
    """How many scripts at the front of the queue may rely on `effects`, or on one another's."""
    lost, count = set(effects), 0
    for script in queue:
        own = set(effects_of(script))
        folders = {effect for effect in lost if effect.startswith(_FOLDER_COMMANDS)}
        if lost - folders <= own and (not folders or _OWN_FOLDER.match(script)):
            break  # It sets for itself all that was lost, and so for those behind it.
        lost, count = lost | own, count + 1
    return count
