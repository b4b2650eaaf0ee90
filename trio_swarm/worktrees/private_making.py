"""Making a checkout's private repository, before anything has run in the checkout.

It gets those of the person's git settings that decide how files are stored and who commits. The
others stay outside: they may hold a token, or need a key that the sandbox does not have.
"""

import os
import re
import shutil
from pathlib import Path

import trio

from trio_swarm.system import files
from trio_swarm.system.git import Git
from trio_swarm.worktrees import mirroring
from trio_swarm.worktrees.isolation.stand_ins import text_of
from trio_swarm.worktrees.private_repository import LOCK_REASON, PrivateRepository, Record

_COPIED_SETTING = re.compile(
    r"(user|author|committer)\.(name|email)|extensions\.objectformat|init\.defaultbranch"
    r"|core\.(autocrlf|eol|filemode|symlinks|ignorecase|commentchar|hookspath|sparsecheckout\w*)"
    r"|(filter|merge|rebase)\..*|index\.sparse|(remote|submodule)\..*\.(url|fetch|active)"
)
_LOGIN_IN_URL = re.compile(r"(?<=^https://)[^/]*@|(?<=^http://)[^/]*@")
_OF_THE_CHECKOUT = ("index", "sharedindex.*", "info/sparse-checkout", "git-crypt/keys/*")
_OF_THE_REPOSITORY = ("shallow", "info/exclude", "info/attributes")
# The person's own lists: each setting, and the file's usual name.
_LISTS = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}


async def make(private: PrivateRepository, git: Git, common: str) -> None:
    """`git` is in the checkout, outside any sandbox. `common` is the person's git folder."""
    fields = await git.fields("config", "--list", "-z", "--show-scope")
    entries = (
        it for scope, it in zip(fields[::2], fields[1::2], strict=True) if scope != "command"
    )
    theirs = [
        (it.partition("\n")[0], it.partition("\n")[2] if "\n" in it else "true") for it in entries
    ]
    head = await git.text("rev-parse", "HEAD")
    branch = (await git.run("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))).text
    refs = await mirroring.refs_of(git)
    counted = (await git.text("count-objects", "-v")).split("\n")
    shown = [f"{common}/{name}" for name in ("objects", "hooks", "lfs/objects")]
    shown += [it.removeprefix("alternate: ") for it in counted if it.startswith("alternate: ")]
    shown += [str(hook) for hook in Path(common, "hooks").glob("*") if hook.is_symlink()]
    home = git.env.get("HOME", "")

    def expanded(path: str) -> str:
        return home + path[1:] if path.startswith("~/") else path

    for key, value in theirs:
        if key.startswith("filter.") or key == "core.hookspath":
            word = value if key == "core.hookspath" else value.partition(" ")[0].strip("\"'")
            shown += [expanded(word)] if os.path.isabs(expanded(word)) else []

    def write() -> None:
        shutil.rmtree(private.top, ignore_errors=True)
        for name in ("git/objects/info", "git/refs", "scratch"):
            os.makedirs(f"{private.top}/{name}")
        for source, patterns in ((private.linked, _OF_THE_CHECKOUT), (common, _OF_THE_REPOSITORY)):
            for path in (it for pattern in patterns for it in Path(source).glob(pattern)):
                copy = Path(private.path, path.relative_to(source))
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, copy)
        os.symlink(f"{common}/hooks", f"{private.path}/hooks")
        usual = f"{git.env.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git"
        texts = {
            name: text_of(expanded(dict(theirs).get(key, f"{usual}/{name}")))
            for key, name in _LISTS.items()
        }
        texts["config"] = texts["git/config"] = _settings(private, theirs)
        texts["gitfile"] = f"gitdir: {private.path}\n"
        texts["git/HEAD"] = f"ref: {branch}\n" if branch else f"{head}\n"
        texts["git/objects/info/alternates"] = f"{common}/objects\n"
        texts["git/packed-refs"] = "".join(f"{at} {ref}\n" for ref, at in refs.items())
        for name, text in texts.items():
            Path(private.top, name).write_bytes(os.fsencode(text))
        for folder, _, names in os.walk(private.top):
            for name in (*names, ""):
                if not os.path.islink(f"{folder}/{name}"):
                    files.sync(f"{folder}/{name}")

    await trio.to_thread.run_sync(write)
    await mirroring.close_submodules(git)
    await private.write_record(Record(head, refs, tuple(dict.fromkeys(shown))))
    if not os.path.exists(lock := f"{private.linked}/locked"):
        await trio.to_thread.run_sync(files.replace, lock, LOCK_REASON)


def _settings(private: PrivateRepository, theirs: list[tuple[str, str]]) -> str:
    kept = [
        (key, _LOGIN_IN_URL.sub("", it)) for key, it in theirs if _COPIED_SETTING.fullmatch(key)
    ]
    own = [(key, f"{private.top}/{name}") for key, name in _LISTS.items()]
    own += [("core.repositoryformatversion", "1"), ("core.bare", "false"), ("gc.auto", "0")]
    lines = []
    for key, value in (*kept, *own):
        section, _, rest = key.partition(".")
        inner, _, name = rest.rpartition(".")
        lines.append(f"[{section} {_quoted(inner)}]" if inner else f"[{section}]")
        lines.append(f"\t{name} = {_quoted(value)}")
    return "\n".join([*lines, ""])


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'
