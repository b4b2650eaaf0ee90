"""An MCP server's request for input, as questions for a person. Pure.

The server sends a form of simple fields. A person gets one question for each, and one whose answer
does not fit its field is asked again. A request with no fields only wants a yes.
"""

import math
from collections.abc import Sequence
from typing import Any

from trio_swarm.engines.base import Answer, Json, Report, as_object

_SKIP = "(leave it out)"
_TRUTHS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_AGREE, _DECLINE = "Accept", "Decline"


def form_for(server: object, message: object, schema: object, url: object = None) -> Json:
    """The state of one request, for `ask` and `take`."""
    fields, required = (as_object(schema).get(name) for name in ("properties", "required"))
    return {
        "title": f"{server}: {message}",
        "url": url,
        "fields": {name: as_object(field) for name, field in as_object(fields).items()},
        "required": required if isinstance(required, list) else [],
        "content": {},
    }


def ask(ref: str, form: Json, report: Report, objection: str = "") -> None:
    if not form["fields"]:
        opening = f"It wants you to open {form['url']}" if form["url"] else ""
        title = " ".join(filter(None, (form["title"], opening, objection)))
        report.ask(ref, "question", title, "", [_AGREE, _DECLINE])
        return
    name, field = next(iter(form["fields"].items()))
    options = ["yes", "no"] if field.get("type") == "boolean" else [*_choices(field)]
    options += [] if name in form["required"] else [_SKIP]
    multiple = field.get("type") == "array"
    several = "Separate several with commas." if multiple and not _choices(field) else ""
    about = " ".join(filter(None, (objection, str(field.get("description") or ""), several)))
    title = f"{form['title']} ({field.get('title') or name})"
    report.ask(ref, "question", f"{title} {about}".strip(), "", options, multiple=multiple)


def take(ref: str, form: Json, answer: Answer, report: Report) -> Json | None:
    """Returns the result for the server, or None if another question has been asked."""
    text = (answer.text or "").strip()
    if not answer.allow or (not form["fields"] and text == _DECLINE):
        return {"action": "decline"}
    if not form["fields"]:
        if text != _AGREE:
            ask(ref, form, report, "Choose one of these.")
            return None
        return {"action": "accept"} | ({} if form["url"] else {"content": {}})
    name, field = next(iter(form["fields"].items()))
    if text != _SKIP or name in form["required"]:
        try:
            form["content"][name] = _value(field, text, answer.choices)
        except ValueError as error:
            ask(ref, form, report, f"{text[:100]!r} is not {error}.")
            return None
    del form["fields"][name]
    if form["fields"]:
        ask(ref, form, report)
        return None
    return {"action": "accept", "content": form["content"]}


def _choices(field: Json) -> dict[str, Any]:
    """The values that a field allows, by what a person sees of each."""
    field = as_object(field.get("items")) or field
    if titled := field.get("oneOf") or field.get("anyOf"):
        return {str(it.get("title") or it["const"]): it["const"] for it in titled}
    values = field.get("enum") or []
    return dict(zip(map(str, field.get("enumNames") or values), values, strict=False))


def _value(field: Json, text: str, chosen: Sequence[str] = ()) -> object:
    """Raises ValueError with what the field wants."""
    kind, choices = field.get("type"), _choices(field)
    if kind == "array":
        items = chosen or ([text] if text in choices else text.split(","))
        return [_value(as_object(field.get("items")), item.strip()) for item in items]
    if kind == "boolean":
        choices, text = _TRUTHS, text.lower()
    if choices:
        if text not in choices and text not in choices.values():
            raise ValueError("one of the choices")
        return choices.get(text, text)
    return _number(field, text) if kind in ("integer", "number") else text


def _number(field: Json, text: str) -> float:
    is_whole = field["type"] == "integer"
    try:
        number = int(text) if is_whole else float(text)
    except ValueError:
        number = math.nan
    if not abs(number) < 2**53:
        raise ValueError("a whole number" if is_whole else "a number")
    least, most = field.get("minimum", -math.inf), field.get("maximum", math.inf)
    if not least <= number <= most:
        raise ValueError(f"at least {least}" if number < least else f"at most {most}")
    return number
