"""The environment for a worktree, from the person's and from what the survey found. Pure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from trio_swarm.worktrees.isolation.relocation import Relocation

# These say where the person's logins and conversations are. No worktree has a copy of those.
_OF_THE_PERSON = re.compile(
    r"HOME|XDG_\w+_HOME|SSH_AUTH_SOCK|GNUPGHOME|TRIO_SWARM_\w+"
    r"|CLAUDE_CONFIG_DIR|CODEX_HOME|GEMINI_CLI_HOME|PI_CODING_AGENT_DIR"
)
# With these, direnv's hook in a pane would put back the PATH that the person had before.
_DIRENV_STATE = ("DIRENV_DIR", "DIRENV_FILE", "DIRENV_DIFF", "DIRENV_WATCHES")
_KEPT_BY_SHELLS = ("PWD", "OLDPWD", "_", *_DIRENV_STATE)


@dataclass
class Redirection:
    relocation: Relocation
    """For the paths in every variable."""
    before: dict[str, list[str]] = field(default_factory=dict)
    """Folders to put before an entry of the person's PATH."""
    after: dict[str, list[str]] = field(default_factory=dict)
    variables: dict[str, str | None] = field(default_factory=dict)
    """Variables to set outright, or with None to drop."""
    remarks: list[str] = field(default_factory=list)
    """What the person should be told, beside which variables were changed."""


def redirected(env: Mapping[str, str], how: Redirection) -> dict[str, str]:
    """Return `env` with nothing in it that leads to another checkout."""
    result: dict[str, str | None] = {
        name: value if _OF_THE_PERSON.fullmatch(name) else how.relocation.text(value)
        for name, value in env.items()
    }
    if "PATH" in env:
        result["PATH"] = ":".join(
            folder
            for entry in env["PATH"].split(":")
            for folder in (
                *how.before.get(entry, ()),
                how.relocation.text(entry),
                *how.after.get(entry, ()),
            )
        )
    result |= dict.fromkeys(_DIRENV_STATE) | how.variables
    return {name: value for name, value in result.items() if value is not None}


def changed_names(env: Mapping[str, str], how: Redirection) -> list[str]:
    """List the variables that `redirected` changes or drops, of those that a person cares about."""
    new = redirected(env, how)
    return sorted(
        name for name in env if new.get(name) != env[name] and name not in _KEPT_BY_SHELLS
    )
