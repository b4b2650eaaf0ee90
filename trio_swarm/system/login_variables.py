"""Which variables belong to one login or one shell, and what takes their place. Pure.

Such a variable names a socket or a file that goes at logout, such as that of an SSH agent. An
environment that is kept for days outlives it, and is then given the value of a later login. Every
command imports this, so it stays light.
"""

import re
from collections.abc import Callable, Mapping, Sequence

Environment = Mapping[str, str]

# Each names a path. Those beside it make sense only with it, and are replaced together with it.
_WITH_COMPANIONS = {
    "SSH_AUTH_SOCK": ("SSH_AGENT_PID",),
    "XDG_RUNTIME_DIR": (),
    "DBUS_SESSION_BUS_ADDRESS": (),
    "XAUTHORITY": ("DISPLAY",),
    "WAYLAND_DISPLAY": (),
    "SWAYSOCK": (),
    "I3SOCK": (),
    "KRB5CCNAME": (),
    "VSCODE_IPC_HOOK_CLI": (),
    "VSCODE_GIT_IPC_HANDLE": (
        *("GIT_ASKPASS", "VSCODE_GIT_ASKPASS_NODE", "VSCODE_GIT_ASKPASS_MAIN"),
        "VSCODE_GIT_ASKPASS_EXTRA_ARGS",
    ),
}
NAMES = tuple(name for first, rest in _WITH_COMPANIONS.items() for name in (first, *rest))
# Another shell's value would be as wrong as a dead one, and programs do well without any.
_OF_ONE_SHELL = ("TMPDIR", "TMP", "TEMP", "TEMPDIR", "GPG_TTY", "SSH_TTY")


def of_login(env: Environment) -> dict[str, str]:
    return {name: env[name] for name in NAMES if name in env}


def has_ended(name: str, env: Environment, is_alive: Callable[[str], bool]) -> bool:
    """Whether the variable names a path that has gone. Of other values that cannot be told."""
    path = env.get(name, "")
    if name == "DBUS_SESSION_BUS_ADDRESS":
        path = path.removeprefix("unix:path=").partition(",")[0]
    elif name == "KRB5CCNAME":
        path = re.sub("^(FILE|DIR):", "", path)
    elif name == "WAYLAND_DISPLAY" and path[:1] not in ("", "/") and "XDG_RUNTIME_DIR" in env:
        path = f"{env['XDG_RUNTIME_DIR']}/{path}"
    return path.startswith("/") and not is_alive(path)


def renewed(
    env: Environment,
    read_logins: Callable[[], Sequence[Environment]],
    is_alive: Callable[[str], bool],
) -> dict[str, str]:
    """Return `env` with what has ended replaced from the first login in which it has not.

    With no such login the value stays, since a keyring's socket comes back at the same path.
    """
    result = dict(env)
    for name in _OF_ONE_SHELL:
        if has_ended(name, env, is_alive):
            del result[name]
    ended = [name for name in _WITH_COMPANIONS if has_ended(name, env, is_alive)]
    logins = read_logins() if ended else ()
    for name in ended:
        living = (it for it in logins if it.get(name) and not has_ended(name, it, is_alive))
        if login := next(living, None):
            group = (name, *_WITH_COMPANIONS[name])
            result = {other: value for other, value in result.items() if other not in group}
            result |= {other: login[other] for other in group if other in login}
    return result


def with_link_targets(path: str, resolve: Callable[[str], str]) -> str:
    """Return a PATH in which each link is followed by the folder that it leads to.

    A version manager such as fnm gives each shell a link of its own, which a reboot removes.
    """
    entries: list[str] = []
    for entry in (given := path.split(":")):
        target = resolve(entry) if entry.startswith("/") else entry
        entries += [entry] if target in given or target in entries else [entry, target]
    return ":".join(entries)
