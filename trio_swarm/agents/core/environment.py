"""What is kept of the shell that started an agent, and what a later launch makes of it. Pure.

An agent outlives that shell, its login and even the boot. So its variables fall into four kinds.

    ordinary     Stored on disk, and the same at every launch. So are the engine's own
                 credentials and what `environment.store` names, or no queue would outlast a boot.
    secret       Withheld from the disk, and kept in a runtime folder. When a reboot has cleared
                 that, the login shell is asked. A notice says what came back and what did not.
    a PATH       A folder on it is stored with its target, which is used once a link to it is gone.
    of a login   Renewed from a later one: see `system/login_variables.py`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

Environment = Mapping[str, str]

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|CREDENTIAL)(_|\d|$)|._PWD$|_HEADERS$"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|CREDS|CREDENTIALS|SECRETS|COOKIE|JWT)(_|\d|$)"
    r"|((SSH|DB)PASS|(SECRET|ACCESS|PRIVATE)KEY|MNEMONIC)(_|\d|$)|._PW$"
    r"|(^|_)(DSN|WEBHOOK|CONNECTION_STRING)(_|$)|^(BW|OP)_SESSION",
    re.IGNORECASE,
)
# These say where a secret is or how to get it, or only sound like one.
_HARMLESS_NAME = re.compile(
    r"_(FILE|PATH|DIR|SOCK|COMMAND|CMD|HELPER|PROVIDER|TYPE|METHOD|MODE|STORE|PUBLIC_KEY)$"
    r"|^GIT_CONFIG_KEY_|^STARSHIP_SESSION_KEY$|^PASSWORD_STORE_",
    re.IGNORECASE,
)
_HARMLESS_VALUE = re.compile(r"\d{0,3}|true|false|yes|no|on|off|none", re.IGNORECASE)
_SECRET_VALUE = re.compile(
    r"://[^/\s:@]*:[^/\s@]+@|PRIVATE KEY-----|\bpassword=[^\s;&]|\bauthorization: ?\w"
    r"|\b(gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abprs]-|pypi-)[\w-]{20}"
    r"|[;?&](pwd|(account|sharedaccess|api_?)key|(access_|auth_)?token|(client_)?secret)=[^\s;&]"
    r"|\beyJ[\w-]{8,}\.eyJ",
    re.IGNORECASE,
)
# What direnv and mise have changed, encoded, with any secrets that they set. No agent misses it.
_ENCODED_COPIES = ("DIRENV_DIFF", "__MISE_DIFF", "__MISE_SESSION")
_MOST_NAMED = 20


class StoredEnvironment(Struct, frozen=True):
    """What `env.json` holds."""

    variables: dict[str, str]
    withheld: list[str] = []
    """The names of the secrets that are not in `variables`."""
    secrets_file: str | None = None
    links: dict[str, str] = {}
    """Where each folder on a PATH led, if that was elsewhere."""


def looks_secret(name: str, value: str, exists: Callable[[str], bool]) -> bool:
    if name in _ENCODED_COPIES or _SECRET_VALUE.search(value):
        return True
    if not _SECRET_NAME.search(name) or _HARMLESS_NAME.search(name):
        return False
    # A key in base64 may begin with a slash too, so only a file that exists counts as a path.
    return not (_HARMLESS_VALUE.fullmatch(value) or (value.startswith("/") and exists(value)))


def secrets_in(
    env: Environment, may_store: Collection[str], exists: Callable[[str], bool]
) -> dict[str, str]:
    """The variables to keep off the disk. `may_store` has names, in which * stands for any text."""
    return {
        name: value
        for name, value in env.items()
        if looks_secret(name, value, exists)
        and not any(fnmatchcase(name, pattern) for pattern in may_store)
    }


def without_secrets(
    env: Environment, kept: Collection[str], exists: Callable[[str], bool]
) -> dict[str, str]:
    """The environment for a sandbox. `kept` has names, in which * stands for any text."""
    secrets = secrets_in(env, kept, exists)
    rest = {name: value for name, value in env.items() if name not in secrets}
    return assemble(StoredEnvironment(rest, list(secrets)), {}, exists)


def links_in(env: Environment, resolve: Callable[[str], str]) -> dict[str, str]:
    folders = (it for name in env if name.endswith("PATH") for it in env[name].split(":"))
    targets = {folder: resolve(folder) for folder in folders if folder.startswith("/")}
    return {folder: target for folder, target in targets.items() if target != folder.rstrip("/")}


def assemble(
    stored: StoredEnvironment, secrets: Environment, exists: Callable[[str], bool]
) -> dict[str, str]:
    """The environment as it was given, as far as it still can be."""
    env = stored.variables | {name: secrets[name] for name in stored.withheld if name in secrets}
    if gone := {link: target for link, target in stored.links.items() if not exists(link)}:
        for name in (name for name in env if name.endswith("PATH")):
            env[name] = ":".join(gone.get(folder, folder) for folder in env[name].split(":"))
    if any(name.startswith("GIT_CONFIG_") for name in lost(stored, secrets)):
        env.pop("GIT_CONFIG_COUNT", None)  # git refuses to run if one of its settings is missing.
    return env


def lost(stored: StoredEnvironment, secrets: Environment) -> list[str]:
    return [name for name in stored.withheld if name not in (*secrets, *_ENCODED_COPIES)]


def needless_on_disk(secrets: Environment, login: Environment) -> dict[str, str]:
    """Those secrets of an environment that 0.1.0 stored whole which no reboot could lose."""
    return {
        name: value
        for name, value in secrets.items()
        if login.get(name) == value or name in _ENCODED_COPIES
    }


def notice_of_recovered(names: Iterable[str]) -> str:
    return f"A reboot or a logout cleared {_listed(names)}, so the login shell's is used."


def notice_of_lost(names: Iterable[str], agent: str, *, has_asked: bool) -> str:
    why = "the login shell does not set" if has_asked else "no login shell answered for"
    return (
        f"{agent} goes on without {_listed(names)}, which a reboot or a logout cleared and {why}. "
        f"To supply it, run `swarm stop {agent}` and `swarm resume --refresh-env {agent}` in a "
        "shell that has it. To keep it on disk, first name it in `store` under [environment] in "
        "the settings."
    )


def notice_of_login_path(program: str) -> str:
    return f"The engine is no longer on the agent's PATH, so the login shell's is used: {program}"


def notice_of_dead_ssh_agent(agent: str) -> str:
    return (
        f"The SSH agent that {agent} was started with has ended, so git may be refused over SSH. "
        "Run any `swarm` command from a login that has one, and the next launch uses that."
    )


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _MOST_NAMED} more" if len(ordered) > _MOST_NAMED else ""
    return ", ".join(ordered[:_MOST_NAMED]) + more
