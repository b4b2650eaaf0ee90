"""What a model's error means, for engines that pass on its words and at most its status."""

import re

from trio_swarm.engines.base import usage_limit
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_UNAUTHORISED = re.compile(
    r"\b401\b|unauthori[sz]ed|(invalid|incorrect|missing) (x-)?api.key|invalid_grant"
    r"|api.key (is )?(not v|inv|exp)|authentication (failed|required)|sign in again"
    r"|(token|key) (has been |was )?revoked|invalidated oauth token"
    r"""|(status:?|"code":) ?40[23]\b|credit balance|insufficient (credits?|balance|funds)""",
    re.IGNORECASE,
)
_LIMITED = re.compile(
    r"\b429\b|too many requests|(rate|usage).limit|exceeded your.* quota|quota exceeded"
    r"|exhausted your.* (quota|capacity)",
    re.IGNORECASE,
)
# OpenAI's 429 when the credit is gone. Google has the same words for a quota that comes back.
NO_CREDIT = re.compile(r"insufficient_quota|check your plan and billing", re.IGNORECASE)
FROM_GOOGLE = re.compile(r"google|gemini|RESOURCE_EXHAUSTED", re.IGNORECASE)
# OpenRouter's 403 for one prompt. The next may well pass.
FLAGGED = re.compile(r"requires moderation|input was flagged", re.IGNORECASE)
_ACCOUNT_STATUSES = (401, 402, 403)
"""No login, no credit, and a login that is barred. Every later prompt would get the same."""
_EMPTY_ACCOUNT = re.compile(
    r"credit balance|add credit|insufficient.(credits?|balance|funds|quota)|payment required"
    r"""|check your plan and billing|requires billing|(status:?|"code":) ?402\b""",
    re.IGNORECASE,
)


def is_about_credit(problem: str) -> bool:
    """Whether an account was refused for being empty, and not for its login."""
    return bool(_EMPTY_ACCOUNT.search(problem))


def reason_for(
    problem: str, how_to_log_in: str, status: object = None, *, source: str | None = None
) -> Reason:
    """Tell a missing login and a usage limit, which hold the agent, from any other error.

    `source` names the model's provider, or is empty, for an engine that works with several.
    """
    if FLAGGED.search(problem):
        return Reason(Code.ENGINE_ERROR, problem)
    if (
        source is not None
        and NO_CREDIT.search(problem)
        and not FROM_GOOGLE.search(source + problem)
    ):
        cure = "Add credit to the account. Then send the prompt again."
        return Reason(Code.CREDENTIAL_REQUIRED, f"{problem}\n{cure}")
    # Where the status is known, a number among the words is something else.
    is_known = isinstance(status, int) and 400 <= status < 600
    words = re.sub(r"\d+", "", problem) if is_known else problem
    if status in _ACCOUNT_STATUSES or (status != 429 and _UNAUTHORISED.search(words)):
        cure = f"{how_to_log_in} Then send the prompt again."
        return Reason(Code.CREDENTIAL_REQUIRED, f"{problem}\n{cure}")
    if status == 429 or _LIMITED.search(words):
        return usage_limit(problem)
    return Reason(Code.ENGINE_ERROR, problem)
