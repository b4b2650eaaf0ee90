"""Each vendor's status and body for a revoked login, no credit, and a quota that is used up."""


def _anthropic(status, kind, message):
    return status, {"type": "error", "error": {"type": kind, "message": message}}


def _openai(status, kind, code, message):
    return status, {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _google(status, kind, message):
    return status, {"error": {"code": status, "message": message, "status": kind}}


# A gateway's refusal of one prompt, as OpenRouter words it. The account is fine.
_FLAGGED = 'model requires moderation on Provider. Your input was flagged for "violence".'

ANTHROPIC = {
    "flagged": _anthropic(403, "permission_error", _FLAGGED),
    "revoked": _anthropic(
        403, "permission_error", "OAuth token has been revoked. Please obtain a new token."
    ),
    "credit": _anthropic(
        400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."
    ),
    "quota": _anthropic(
        429, "rate_limit_error", "This request would exceed your account's rate limit."
    ),
}
OPENAI = {
    "flagged": (403, {"error": {"code": 403, "message": _FLAGGED}}),
    "revoked": _openai(
        401, "invalid_request_error", "token_revoked", "Encountered invalidated oauth token."
    ),
    "credit": _openai(
        429,
        "insufficient_quota",
        "insufficient_quota",
        "You exceeded your current quota, please check your plan and billing details.",
    ),
    "quota": _openai(429, "usage_limit_reached", None, "The usage limit has been reached"),
}
GOOGLE = {
    "revoked": _google(
        403, "PERMISSION_DENIED", "Your API key was reported as leaked. Please use another API key."
    ),
    "credit": _google(403, "PERMISSION_DENIED", "This API method requires billing to be enabled."),
    "quota": _google(
        429,
        "RESOURCE_EXHAUSTED",
        "You exceeded your current quota, please check your plan and billing details.",
    ),
}
