"""Why a turn of Claude Code's failed, in the same words headless and in a pane.

Claude calls many of these a success, so each is looked for by its own sign.
"""

import re

from trio_swarm.engines.base import Json, as_object, usage_limit
from trio_swarm.engines.model_errors import FLAGGED
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_LOG_IN = "Log in by running `claude`, or check the key"
# By Claude's name for the cause. Every later prompt would fail in the same way.
_ACCOUNT_CURES = {
    "authentication_failed": _LOG_IN,
    "oauth_org_not_allowed": "Log in to an organisation that allows Claude Code",
    "account_on_hold": "Have the hold on the account lifted",
    "verification_required": "Verify the account",
    "billing_error": "Add credit to the account",
    "cloud_credential_error": "Renew the cloud provider's credentials",
}
# For an error of which only Claude's words are passed on, as a forked skill's is.
_CAUSES_BY_WORDS = {
    "/login": "authentication_failed",
    "Failed to authenticate": "authentication_failed",
    "Credit balance is too low": "billing_error",
}
_CUT_BY = {
    "max_tokens": "reached the output limit",
    "model_context_window_exceeded": "reached the end of the context window",
    "refusal": "was stopped by a safety filter",
    "None": "closed with no finish reason",
}
_FAILED_COMMANDS = ("failed", "unknown", "disabled", "unavailable_headless")
_COMMAND_TAG = re.compile(r"</?local-command-std(out|err)>")


def of_model(
    problem: str, cause: object, status: object = None, rejection: Json | None = None
) -> Reason:
    """Name a model's error. `rejection` is Claude's last word on the limits, if a refusal."""
    if FLAGGED.search(problem):  # Claude takes every 403 for a failed login.
        return Reason(Code.ENGINE_ERROR, problem)
    guesses = (guess for words, guess in _CAUSES_BY_WORDS.items() if words in problem)
    cure = _ACCOUNT_CURES.get(str(cause)) or _ACCOUNT_CURES.get(next(guesses, ""))
    if (cure or status == 401) and not (status == 429 and rejection):
        advice = f"{cure or _LOG_IN}, then send the prompt again."
        return Reason(Code.CREDENTIAL_REQUIRED, f"{problem}\n{advice}")
    # Paid extra usage goes on past a rejection, so that does not explain another status.
    if status == 429 or (status is None and (rejection or cause == "rate_limit")):
        return usage_limit(problem, (rejection or {}).get("resetsAt"))
    return Reason(Code.ENGINE_ERROR, problem)


def of_reply(stop_reason: object) -> Reason | None:
    if how := _CUT_BY.get(str(stop_reason)):
        return Reason(Code.ENGINE_ERROR, f"The model's reply {how}.")
    return None


def of_command(output: str, outcome: object) -> Reason | None:
    """Judge a /command that Claude ran by itself. `output` is still in its tags."""
    outcome = as_object(outcome)
    has_failed = outcome.get("kind") in _FAILED_COMMANDS
    if not (has_failed or output.startswith("<local-command-stderr>")):
        return None
    # A skill's inline command runs first, and if it fails the model never gets the skill.
    code = Code.PROMPT_REFUSED if outcome.get("shell_line_end") else Code.ENGINE_ERROR
    return Reason(code, untagged(output) or "The command failed.")


def untagged(output: str) -> str:
    return _COMMAND_TAG.sub("", output).strip()


def hooks_words(notice: object, reason: object) -> str:
    """What a hook said, without the prompt that Claude's notice also quotes."""
    words = reason or str(notice or "").partition("\n\nOriginal prompt:")[0]
    return str(words).strip() or "It gave no reason."


def of_refusal(words: str) -> Reason:
    return Reason(Code.PROMPT_REFUSED, f"A hook kept the prompt from the model: {words}")


def of_stopping_hook(words: str) -> Reason:
    return Reason(Code.ENGINE_ERROR, f"A hook stopped the turn: {words}")


def of_overridden_hook(notice: object) -> Reason | None:
    """Recognise that Claude ended a turn although a Stop hook refused, as it does after nine."""
    if "blocked the turn from ending" not in str(notice):
        return None
    return Reason(Code.ENGINE_ERROR, "Claude Code gave up: a Stop hook kept refusing the work.")


def fallback_notice(refused_by: object, taken_by: object) -> str:
    return f"{refused_by} refused the request, so Claude Code switched to {taken_by}."
