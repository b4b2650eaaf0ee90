"""Words for a person about a tool call, whichever engine made it.

`approve --always` stores a hash of a request's title and detail. So a change to this wording makes
every agent ask again for what was approved.
"""

import json
from typing import Any

_SUBJECTS = (
    *("command", "file_path", "filePath", "notebook_path", "url", "pattern", "query", "path"),
    "description",
)
_LONGEST = 200


def title(tool: str, arguments: Any) -> str:
    """One line, such as `Bash: make test`. It ends in an ellipsis if it leaves anything out."""
    subject = _subject(arguments)
    if subject is None:
        return str(tool)
    first, _, rest = arguments[subject].strip().partition("\n")
    return f"{tool}: {first[:_LONGEST]}" + (" …" if rest or len(first) > _LONGEST else "")


def detail(arguments: Any) -> str:
    """Show every argument in full, since a person approves the call by this text."""
    if not isinstance(arguments, dict):
        return _show(arguments)
    shown = ((name, _show(value)) for name, value in arguments.items())
    return "\n".join(
        f"{name}:\n  " + text.replace("\n", "\n  ") if "\n" in text else f"{name}: {text}"
        for name, text in shown
    )


def text_of(content: Any) -> str:
    """The text of a string or of a list of content blocks. Other blocks appear by their type."""
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict):
        return str(content.get("text", f"[{content.get('type', 'content')}]"))
    return "" if content is None else str(content)


def _subject(arguments: Any) -> str | None:
    names = _SUBJECTS if isinstance(arguments, dict) else ()
    return next((name for name in names if isinstance(arguments.get(name), str)), None)


def _show(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
