"""What OpenCode's record of a model's reply means, headless or in its interface.

Our plug-ins send the records. `plugin.mjs` lists their fields.
"""

from trio_swarm.engines import model_errors
from trio_swarm.engines.base import Json, Report, as_amount, as_object
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, Usage

HOW_TO_LOG_IN = "Log in with `opencode auth login`, or check the key."
# After a reply with no finish reason OpenCode asks again, at once and without end.
MOST_UNFINISHED_REPLIES = 10
UNFINISHED = f"The model began {MOST_UNFINISHED_REPLIES} replies and finished none."
_CUTS = {
    "length": "The reply was cut off at the model's output limit.",
    "tool-calls": "OpenCode stopped after a tool call, before the model had finished.",
    None: "OpenCode ended the turn without a reply from the model.",
}


def count(reply: Json, report: Report) -> None:
    """Report what one call of the model used."""
    tokens = as_object(reply.get("tokens"))
    counts = tokens | as_object(tokens.get("cache"))

    def total(*names: str) -> int:
        return int(sum(as_amount(counts.get(name)) or 0 for name in names))

    given, made, cached = total("input", "write"), total("output", "reasoning"), total("read")
    cost = as_amount(reply.get("cost")) or None  # It is zero for a model of unknown price.
    if given or made or cached or cost:
        report.usage(Usage(given, made, cached or None, cost), model=reply.get("model"))


def note_retry(retry: Json, report: Report) -> None:
    report.notice(f"The model request failed ({retry['message']}). Retry {retry['attempt']}.")


def failure(ending: Json) -> Reason | None:
    """Why a turn is not done, given the `finish` and the `error` of its last reply."""
    error, finish = as_object(ending.get("error")), ending.get("finish")
    if not error:
        finish = None if finish is None else str(finish)
        cut = _CUTS.get(finish, f"The reply was cut short: {finish}.")
        return None if finish == "stop" else Reason(Code.ENGINE_ERROR, cut)
    problem = str(error.get("message") or error.get("name"))
    if error.get("isFromPlugin"):
        return Reason(Code.PROMPT_REFUSED, f"An OpenCode plug-in refused the prompt: {problem}")
    status = 401 if error.get("name") == "ProviderAuthError" else error.get("status")
    return model_errors.reason_for(
        problem, HOW_TO_LOG_IN, status, source=str(error.get("provider"))
    )


def lasting_trouble(retry: Json) -> Reason | None:
    """Why retrying is no use, if the credit is gone. OpenCode retries every 429."""
    problem, provider = str(retry["message"]), str(retry.get("provider"))
    reason = model_errors.reason_for(problem, HOW_TO_LOG_IN, 429, source=provider)
    return reason if reason.code == Code.CREDENTIAL_REQUIRED else None
