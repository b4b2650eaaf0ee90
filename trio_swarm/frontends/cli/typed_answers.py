"""How a request is put to a person at a prompt, and what the words that they type mean."""

from trio_swarm.client.blocking import Json

_CHOICES: dict[str, Json] = {
    "yes": {"allow": True},
    "always": {"allow": True, "always": True},
    "no": {"allow": False},
}
_CHOICES |= {word[0]: choice for word, choice in _CHOICES.items()}


def question_for(request: Json) -> str:
    is_approval = request["kind"] == "approval"
    return "  Allow? y(es), a(lways), n(o) [why]: " if is_approval else "  Answer: "


def meaning(request: Json, line: str) -> Json | None:
    """The parameters for `agent.answer`, or None if it must be asked again."""
    if request["kind"] != "approval":
        return {"text": line} if line else None
    given = _approval(line)
    return (
        given | {"always": request.get("rules") or True} if given and "always" in given else given
    )


def _approval(line: str) -> Json | None:
    """Words after a yes would be a condition that the engine never sees, so it is asked again."""
    word, _, why = line.partition(" ")
    choice = _CHOICES.get(word.lower().rstrip(",."))
    if choice and why.strip():
        return None if choice["allow"] else choice | {"text": why.strip()}
    return choice
