"""The brief that tells a model of work that its engine has no history of. Pure.

It has the task, as many of the latest turns as fit, and the change so far. Tool calls are left out,
since the files show what came of them.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from trio_swarm.agents.core.points import Exchange

PATCH_BYTES = 30_000
_ALL_CHARACTERS, _EACH_CHARACTERS = 60_000, 8_000
_LEFT_OUT = Exchange("[Some turns are left out here.]", "", "done")
_OPENING = (
    "You are taking over work that was begun in another conversation. This is a record of it. "
    "Its requests have been made already, so act only on what follows the record."
)


def fitting(first: Exchange | None, newest_first: Iterable[Exchange]) -> list[Exchange]:
    """The task and the latest of the turns after it, oldest first."""
    kept: list[Exchange] = []
    room = _ALL_CHARACTERS
    for exchange in map(_shortened, newest_first):
        if (room := room - len(exchange.prompt) - len(exchange.reply) - 100) < 0:
            kept.append(_LEFT_OUT)
            break
        kept.append(exchange)
    return [*([_shortened(first)] if first else []), *reversed(kept)]


def text(exchanges: Sequence[Exchange], cwd: str, change: str | None) -> str:
    parts = [_OPENING]
    for exchange in exchanges:
        parts.append(f"## The user\n{exchange.prompt}")
        if exchange.reply:
            parts.append(f"## The reply\n{exchange.reply}")
        if exchange.status != "done":
            parts.append(f"[That turn did not come to its end: {exchange.status}.]")
    parts.append(f"## The files\nWork only in {cwd}, where the files are as that work left them.")
    if change is not None:
        parts.append(f"The change so far:\n{change}" if change else "Nothing has been changed yet.")
    body = "\n\n".join(parts).replace("</brief>", "</ brief>")
    return f"<brief>\n{body}\n</brief>"


def _shortened(exchange: Exchange) -> Exchange:
    return replace(exchange, prompt=_ends(exchange.prompt), reply=_ends(exchange.reply))


def _ends(said: str) -> str:
    half = _EACH_CHARACTERS // 2
    is_short = len(said) <= _EACH_CHARACTERS + 100
    return said if is_short else f"{said[:half]}\n[The middle is left out.]\n{said[-half:]}"
