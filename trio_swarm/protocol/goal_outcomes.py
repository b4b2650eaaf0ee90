"""When the outcome of an agent's goal is also that of one of its prompts. Pure."""

from collections.abc import Mapping
from typing import Any


def speaks_for(outcome: str | None, turn: Mapping[str, Any]) -> bool:
    """`turn` is the prompt's Turn or its `turn.ended` event.

    A goal can be met by later prompts alone. So its success does not cover a prompt that never ran,
    failed or ran out of time. It does cover one that was picked up again, or corrected by a person.
    """
    if outcome != "done" or turn["status"] == "interrupted" or turn.get("continued_by"):
        return True
    return turn["started_at"] is not None and turn["error"] is None
