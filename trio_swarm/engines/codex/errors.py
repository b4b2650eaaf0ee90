"""What Codex's errors mean."""

from trio_swarm.engines import model_errors
from trio_swarm.engines.base import as_object, usage_limit
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_HOW_TO_LOG_IN = "Log in with `codex login`, or check the key and its billing."


def refusal(problem: str) -> Code:
    if "no rollout found" in problem or "invalid session id" in problem:
        return Code.CONVERSATION_LOST
    return Code.CONVERSATION_IN_USE if "active writer" in problem else Code.ENGINE_DID_NOT_START


def failure(error: object, resets_at: int | None) -> Reason:
    problem, cause = message_of(error), as_object(error).get("codexErrorInfo")
    statuses = [as_object(facts).get("httpStatusCode") for facts in as_object(cause).values()]
    if str(cause).endswith("LimitExceeded") or 429 in statuses:
        return usage_limit(problem, resets_at)
    status = 401 if cause == "unauthorized" else next(iter(statuses), None)
    return model_errors.reason_for(problem, _HOW_TO_LOG_IN, status)


def failure_in_words(problem: str) -> Reason:
    return model_errors.reason_for(problem, _HOW_TO_LOG_IN)


def stopped_by_hook(words: str | None, *, was_asked: bool) -> Reason:
    """Why a turn failed that Codex calls complete. `was_asked` is whether the model took part."""
    ending = f": {words}" if words else "."
    if was_asked:
        return Reason(Code.ENGINE_ERROR, f"A hook stopped the turn{ending}")
    return Reason(Code.PROMPT_REFUSED, f"A hook refused the prompt{ending}")


def message_of(error: object) -> str:
    parts = (as_object(error).get("message") or error, as_object(error).get("additionalDetails"))
    return "\n".join(str(part) for part in parts if part)


def reset_of(limits: object) -> int | None:
    """When the last of the windows that are used up begins anew."""
    windows = (as_object(as_object(limits).get(name)) for name in ("primary", "secondary"))
    full = (window for window in windows if window.get("usedPercent", 0) >= 100)
    return max((int(window["resetsAt"]) for window in full if window.get("resetsAt")), default=None)
