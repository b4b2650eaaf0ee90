"""Editors render messages as Markdown. Text that is not ours goes inside a fence."""

import re

from trio_swarm.frontends.acp.wire import Json
from trio_swarm.frontends.shared.plain_text import plain


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence, text.removesuffix("\n"), fence])


def verbatim(text: str) -> Json:
    """A tool call's content, shown as it is."""
    return {"type": "content", "content": {"type": "text", "text": fenced(plain(text))}}


def chunk(kind: str, text: str) -> Json:
    return {"sessionUpdate": f"{kind}_chunk", "content": {"type": "text", "text": text}}


def remark(headline: str, detail: str | None = None) -> Json:
    """Our own words, set apart from the model's. Version 1 has no other place for them."""
    said = f"**swarm:** {headline}" + (f"\n{fenced(plain(detail))}" if detail else "")
    return chunk("agent_message", "\n\n> " + said.replace("\n", "\n> ") + "\n\n")
