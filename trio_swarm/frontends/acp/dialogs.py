"""A request as something to ask the editor, and its reply as an answer to that request. Pure."""

from dataclasses import dataclass
from typing import Any

from trio_swarm.frontends.acp.cards import Cards
from trio_swarm.frontends.acp.wire import Json
from trio_swarm.frontends.shared.plain_text import plain
from trio_swarm.protocol.records import Request

_APPROVALS: dict[str, tuple[str, Json]] = {
    "allow_once": ("Allow", {"allow": True}),
    "allow_always": ("Always allow", {"allow": True, "always": True}),
    "reject_once": ("Deny", {"allow": False}),
}
_DECLINE = {"allow": False}


@dataclass(frozen=True)
class EditorDialog:
    method: str
    params: Json
    choices: dict[str, Json]
    """The parameters of `agent.answer` for each button."""

    def answer(self, reply: Any) -> Json | None:
        """None unless the person chose. A dialog that was dismissed neither allows nor denies."""
        match reply:
            case {"outcome": {"outcome": "selected", "optionId": str(chosen)}}:
                return self.choices.get(chosen)
            case {"action": "accept", "content": {"text": str(text)}} if text.strip():
                return {"text": text, "verbatim": True}
            case {"action": "accept", "content": {"choice": str(text)}}:
                return {"text": text}
            case {"action": "decline"}:
                return _DECLINE
        return None


def dialog_for(request: Request, cards: Cards, elsewhere: str, *, has_forms: bool) -> EditorDialog:
    """`elsewhere` is the command that answers it."""
    if request.kind == "approval":
        buttons = {kind: (kind, name, given) for kind, (name, given) in _APPROVALS.items()}
        return _buttons(cards.for_asking(request, request.detail), buttons)
    if has_forms:
        return _form(request)
    buttons = {
        f"option-{number}": ("allow_once", plain(option), {"text": option})
        for number, option in enumerate(request.options, 1)
    }
    buttons["decline"] = ("reject_once", "Decline", _DECLINE)
    particulars = f"{request.detail}\n\nTo answer in your own words: {elsewhere}".strip()
    return _buttons(cards.for_asking(request, particulars), buttons)


def _buttons(card: Json, buttons: dict[str, tuple[str, str, Json]]) -> EditorDialog:
    options = [
        {"optionId": id_, "kind": kind, "name": name} for id_, (kind, name, _) in buttons.items()
    ]
    choices = {id_: given for id_, (_, _, given) in buttons.items()}
    return EditorDialog(
        "session/request_permission", {"toolCall": card, "options": options}, choices
    )


def _form(request: Request) -> EditorDialog:
    schema: Json = {"properties": {"text": {"type": "string", "title": "Answer"}}}
    if request.options:
        schema["properties"] = {
            "choice": {"type": "string", "title": "Answer", "enum": request.options},
            "text": {"type": "string", "title": "Or in your own words"},
        }
    else:
        schema["required"] = ["text"]
    message = plain(f"{request.title}\n\n{request.detail}".strip())
    params = {"mode": "form", "message": message, "requestedSchema": {"type": "object"} | schema}
    return EditorDialog("elicitation/create", params, {})
