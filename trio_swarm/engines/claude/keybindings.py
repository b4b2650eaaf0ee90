"""Which keys submit a prompt in Claude Code's interface, given the person's `keybindings.json`.

Many people bind Enter to a new line. The keys are then pressed as the bytes that a terminal would
send, since tmux has no name for some of them and must be given no text of the person's.
"""

from trio_swarm.engines.base import Json, as_object
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_SUBMIT = "chat:submit"
_MODIFIERS = {"shift": 1, "alt": 2, "opt": 2, "option": 2, "meta": 2, "ctrl": 4, "control": 4}
_MODIFIERS |= dict.fromkeys(("cmd", "command", "super", "win"), 8)
_CODES = {"enter": 13, "return": 13, "tab": 9, "space": 32}

_Key = tuple[int, int]
"""A code point, and the sum of its modifiers."""
_ENTER: tuple[_Key, ...] = ((13, 0),)


def submit_keys(path: str, keybindings: Json) -> str | Reason:
    """The arguments of tmux's send-keys, or why there are none."""
    actions: dict[tuple[_Key, ...], object] = {_ENTER: _SUBMIT}
    blocks = keybindings.get("bindings")
    for block in map(as_object, blocks if isinstance(blocks, list) else []):
        bound = as_object(block.get("bindings")) if block.get("context") == "Chat" else {}
        actions |= {keys: action for chord, action in bound.items() if (keys := _parse(chord))}
    keys = next((keys for keys, action in actions.items() if action == _SUBMIT), ())
    if not keys:
        return Reason(
            Code.OPTION_UNSUPPORTED,
            f"The prompt was not typed, because {path} leaves no key that could submit it. Bind "
            f'one, such as "ctrl+enter", to "{_SUBMIT}", or run the agent headless.',
        )
    return "Enter" if keys == _ENTER else "-H " + "".join(map(_sequence, keys)).encode().hex(" ")


def _parse(chord: str) -> tuple[_Key, ...]:
    """Empty for a chord with a key that is not known here."""
    keys = []
    for stroke in chord.lower().split():
        *modifiers, name = stroke.split("+")
        code = ord(name) if len(name) == 1 and name.isascii() else _CODES.get(name)
        if code is None or not set(modifiers) <= set(_MODIFIERS):
            return ()
        keys.append((code, sum({_MODIFIERS[modifier] for modifier in modifiers})))
    return tuple(keys)


def _sequence(key: _Key) -> str:
    """In the form of kitty's keyboard protocol, which can tell Ctrl-Enter from Enter."""
    code, modifiers = key
    return f"\x1b[{code};{modifiers + 1}u" if modifiers else chr(code)
