"""Hiding from an agent's git what it was only given, so that `git add -A` does not commit it.

Copies of the person's untracked files may be private, and a link that the setup made names a path
on this machine. git has no list of ignored files for one worktree alone, so the agent's environment
names a setting that applies only there.
"""

import os
import re

from trio_swarm.worktrees.isolation.stand_ins import text_of, write
from trio_swarm.worktrees.worktree import AgentWorktree

_VARIABLE = "GIT_CONFIG_PARAMETERS"  # Some engines drop GIT_CONFIG_KEY_0 as if it were a secret.


async def variables(worktree: AgentWorktree, git_dir: str) -> dict[str, str]:
    """Write the list into the worktree's git folder, and return the variables that apply it."""
    record, top, env = worktree.record, worktree.spec.path, worktree.env
    links = [path for path in record.from_setup if os.path.islink(f"{top}/{path}")]
    paths = [path for path in (*record.copied, *links) if "\n" not in path]
    if not paths or "\n" in git_dir:
        return {}
    asked = ("config", "--type=path", "core.excludesFile")
    usual = f"{env.get('XDG_CONFIG_HOME') or env.get('HOME', '') + '/.config'}/git/ignore"
    theirs = (await worktree.repository.run(*asked, ok=None)).text or usual
    patterns = "".join(f"/{_as_pattern(path)}\n" for path in paths)
    write(listed := f"{git_dir}/given-files", f"{text_of(theirs)}\n{patterns}")
    value = re.sub(r'["\\]', r"\\\g<0>", listed)
    write(settings := f"{git_dir}/given-files.config", f'[core]\nexcludesFile = "{value}"\n')
    used = private.path if (private := worktree.private_repository()) else git_dir
    own = f"{_quoted(f'includeIf.gitdir:{_as_pattern(used)}.path')}={_quoted(settings)}"
    return {_VARIABLE: f"{env.get(_VARIABLE, '')} {own}".lstrip()}


def _as_pattern(path: str) -> str:
    return re.sub(r"[][*?\\]| $", r"\\\g<0>", path)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"
