"""What an error boundary says about an exception that it caught and will try again after."""

import logging

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.tmux import NoAnswerError

logger = logging.getLogger(__name__)


def diagnose(error: Exception, path: str, log: str, last: SwarmError | None) -> SwarmError:
    """Name the cause of a failure of work on `path`, and log it unless the `last` was the same."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError):
        cause = files.explain(error, path)
    elif isinstance(error, NoAnswerError):
        cause = SwarmError(Code.TMUX_UNAVAILABLE, f"{error} It is being asked again.")
    elif isinstance(error, SwarmError):
        cause = error
    else:
        cause = SwarmError(Code.INTERNAL_ERROR, f"{error!r}. See {log}.")
    if last is None or last.code != cause.code:
        is_bug = cause.code == Code.INTERNAL_ERROR
        logger.error("%s: %s", path, cause, exc_info=error if is_bug else None)
    return cause
