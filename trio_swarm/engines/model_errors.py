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
_ACCOUNT_STATUSES = (401, 402, 403)
"""No login, no credit, and a login that is barred. Every later prompt would get the same."""


def reason_for(problem: str, how_to_log_in: str, status: object = None) -> Reason:
    """The first two reasons hold the agent and keep its queue."""
    if status in _ACCOUNT_STATUSES or (status != 429 and _UNAUTHORISED.search(problem)):
        cure = f"{how_to_log_in} Then send the prompt again."
        return Reason(Code.CREDENTIAL_REQUIRED, f"{problem}\n{cure}")
    if status == 429 or _LIMITED.search(problem):
        return usage_limit(problem)
    return Reason(Code.ENGINE_ERROR, problem)
