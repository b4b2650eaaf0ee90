"""What Codex's errors mean."""

from trio_swarm.engines.base import as_object, usage_limit
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason


def refusal(problem: str) -> Code:
    if "no rollout found" in problem or "invalid session id" in problem:
        return Code.CONVERSATION_LOST
    return Code.CONVERSATION_IN_USE if "active writer" in problem else Code.ENGINE_DID_NOT_START


def failure(error: object, resets_at: int | None) -> Reason:
    problem, cause = message_of(error), as_object(error).get("codexErrorInfo")
    statuses = [as_object(facts).get("httpStatusCode") for facts in as_object(cause).values()]
    if cause == "unauthorized" or 401 in statuses:
        cure = "Log in with `codex login`, or check the key, then send the prompt again."
        return Reason(Code.CREDENTIAL_REQUIRED, f"{problem}\n{cure}")
    is_limit = str(cause).endswith("LimitExceeded") or 429 in statuses
    return usage_limit(problem, resets_at) if is_limit else Reason(Code.ENGINE_ERROR, problem)


def message_of(error: object) -> str:
    parts = (as_object(error).get("message") or error, as_object(error).get("additionalDetails"))
    return "\n".join(str(part) for part in parts if part)


def reset_of(limits: object) -> int | None:
    """When the last of the windows that are used up begins anew."""
    windows = (as_object(as_object(limits).get(name)) for name in ("primary", "secondary"))
    full = (window for window in windows if window.get("usedPercent", 0) >= 100)
    return max((int(window["resetsAt"]) for window in full if window.get("resetsAt")), default=None)
