"""`path` and `diff`, and what other verbs say of a worktree."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import IO

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.shared import wording
from trio_swarm.frontends.shared.plain_text import plain
from trio_swarm.protocol.errors import SwarmError

_STYLES = {"+": output.GREEN, "-": output.RED, "@": output.CYAN}
_BAR = 30


def add_verbs(verbs: Verbs) -> None:
    verbs.add_for_agent("path", path, "print the folder that an agent works in", "path login")

    parser = verbs.add_for_agent(
        "diff", diff, "show all that an agent changed in its worktree", "diff --stat login"
    )
    parser.add_argument("--stat", action="store_true", help="only the files and their sizes")
    parser.add_argument("--turn", metavar="TURN", help="only what that turn changed")
    parser.add_argument(
        "other", metavar="OTHER", nargs="?", help="from AGENT's files to this one's"
    )
    parser.set_defaults(agent_fields=["other"], last_word="other")


def path(args: Args) -> None:
    with BlockingClient() as client:
        folder = client.call_until_answered("agent.get", agent=args.agent)["cwd"]
    if args.json:
        output.print_json({"path": folder})
    elif output.is_terminal(sys.stdout):
        output.say(folder)
    else:  # A script needs it exactly as it is.
        sys.stdout.buffer.write(os.fsencode(folder) + b"\n")


def diff(args: Args) -> None:
    with BlockingClient() as client:
        agent = client.call_until_answered("agent.get", agent=args.agent)
        which = {name: given for name in ("turn", "other") if (given := getattr(args, name))}
        pages = [
            client.call_until_answered("agent.diff", agent=agent["id"], stat=args.stat, **which)
        ]
        while after := pages[-1]["next"]:
            pages.append(client.call_until_answered("agent.diff", agent=agent["id"], after=after))
    changes, patch = pages[0], b"".join(map(_bytes_of, pages))
    if args.json:
        return output.print_json(changes if len(pages) == 1 else _as_one_page(changes, patch))
    notes = wording.omissions(changes)
    if not changes["files_changed"]:
        if not notes:
            output.hint(_no_changes(agent["name"], args))
    elif args.stat:
        _page(_stat_lines(changes))
    elif sys.stdout.isatty():
        _page(_patch_lines(patch.decode(errors="replace")))
    else:
        sys.stdout.buffer.write(patch)
    for note in notes:
        output.aside(note, output.YELLOW)
    return None


def _no_changes(name: str, args: Args) -> str:
    if args.other:
        return f"{name} and {args.other} have the same files."
    return (
        f"{args.turn} of {name} changed no file."
        if args.turn
        else f"{name} has no changes that its base lacks."
    )


def outcome(name: str, merged: Json) -> str:
    into = merged["into"]
    if commit := merged["commit"]:
        return f"Merged {name} into {into} as {commit[:10]}: {wording.change_size(merged)}."
    return f"Nothing to merge: {into} has all that git sees in the worktree of {name}."


def size_for(client: BlockingClient, agent: Json) -> str | None:
    """For a summary, which a broken worktree must not spoil."""
    if not agent.get("branch"):
        return None
    try:
        return wording.change_size(
            client.call_until_answered("agent.diff", agent=agent["id"], quick=True)
        )
    except SwarmError as error:
        return f"unknown: {error}"


def removal(name: str, removed: Json, done: str = "Removed") -> str:
    lines = [f"{done} {name}."]
    if saved := removed.get("saved"):
        lines += [f"Its unmerged work is saved as {saved['ref']}. To bring it back:"]
        lines += [f"  {saved['command']}"]
    for kept in removed.get("kept", ()):
        lines += [f"Kept {kept['path']}", wording.indented(kept["detail"])]
    return "\n".join(lines)


def _bytes_of(page: Json) -> bytes:
    import binascii

    if page["patch_bytes"]:
        return binascii.a2b_base64(page["patch_bytes"])
    return str(page["patch"] or "").encode()


def _as_one_page(changes: Json, patch: bytes) -> Json:
    import base64

    text = patch.decode(errors="replace")
    exact = None if text.encode() == patch else base64.b64encode(patch).decode()
    return changes | {"patch": text, "patch_bytes": exact, "next": None}


def _patch_lines(patch: str) -> Iterator[str]:
    in_header = False
    for line in plain(patch).removesuffix("\n").split("\n"):
        in_header = line.startswith("diff ") or (in_header and not line.startswith("@@"))
        yield output.paint(line, output.BOLD if in_header else _STYLES.get(line[:1]), sys.stdout)


def _stat_lines(changes: Json) -> Iterator[str]:
    files = changes["files"]
    paths = [" => ".join(filter(None, (file["old_path"], file["path"]))) for file in files]
    paths = [plain(path).replace("\n", "\\n") for path in paths]
    counts = [(file["insertions"] or 0, file["deletions"] or 0) for file in files]
    width, most = min(max(map(len, paths)), 60), max(_BAR, *map(sum, counts))
    for file, path, lines in zip(files, paths, counts, strict=True):
        bar = "".join(
            output.paint(sign * -(-count * _BAR // most), _STYLES[sign], sys.stdout)
            for sign, count in zip("+-", lines, strict=True)
        )
        amount = "binary" if file["insertions"] is None else f"{sum(lines):>{len(str(most))}} {bar}"
        yield f"{path:<{width}} | {amount}".rstrip()
    if unlisted := changes["files_changed"] - len(files):
        yield f"and {unlisted} more"
    yield wording.change_size(changes)


def _page(lines: Iterator[str]) -> None:
    with _pager() as stream:
        stream.writelines(f"{line}\n" for line in lines)


@contextlib.contextmanager
def _pager() -> Iterator[IO[str]]:
    import shutil
    import signal
    import subprocess

    command = os.environ.get("GIT_PAGER", os.environ.get("PAGER", shutil.which("less") and "less"))
    if not (command and output.is_terminal(sys.stdout)):
        yield sys.stdout
        return
    env = {"LESS": "FRX", "LV": "-c", **os.environ}
    if command == "less":  # Whatever LESS says, it must let the colours through.
        command = "less -R"
    pager = subprocess.Popen(
        command, shell=True, stdin=subprocess.PIPE, env=env, text=True, errors="replace"
    )
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the pager's now.
    assert pager.stdin is not None
    with contextlib.suppress(BrokenPipeError), pager.stdin:
        yield pager.stdin
    pager.wait()
