"""The stable names of what can go wrong, shared by errors, reasons and failed turns."""

from collections.abc import Iterable
from enum import StrEnum

from trio_swarm.protocol import limits


class Code(StrEnum):
    PARSE_ERROR = "PARSE_ERROR"
    INVALID_REQUEST = "INVALID_REQUEST"
    METHOD_NOT_FOUND = "METHOD_NOT_FOUND"
    INVALID_PARAMS = "INVALID_PARAMS"
    INTERNAL_ERROR = "INTERNAL_ERROR"
    TOO_LARGE = "TOO_LARGE"
    TIMEOUT = "TIMEOUT"
    DISK_FULL = "DISK_FULL"
    SYSTEM_ERROR = "SYSTEM_ERROR"
    INVALID_SETTINGS = "INVALID_SETTINGS"
    DAMAGED_RECORD = "DAMAGED_RECORD"
    NEWER_FORMAT = "NEWER_FORMAT"

    AGENT_NOT_FOUND = "AGENT_NOT_FOUND"
    AMBIGUOUS_AGENT = "AMBIGUOUS_AGENT"
    NAME_TAKEN = "NAME_TAKEN"
    ALREADY_RUNNING = "ALREADY_RUNNING"
    AGENT_STOPPED = "AGENT_STOPPED"
    AGENT_BUSY = "AGENT_BUSY"
    AGENT_ARCHIVED = "AGENT_ARCHIVED"
    TURN_NOT_FOUND = "TURN_NOT_FOUND"
    TURN_STARTED = "TURN_STARTED"
    REQUEST_NOT_FOUND = "REQUEST_NOT_FOUND"
    AMBIGUOUS_REQUEST = "AMBIGUOUS_REQUEST"
    WRONG_ANSWER = "WRONG_ANSWER"
    ATTACHMENT_NOT_ACTIVE = "ATTACHMENT_NOT_ACTIVE"
    CONVERSATION_IN_USE = "CONVERSATION_IN_USE"
    SUBSCRIPTION_NOT_FOUND = "SUBSCRIPTION_NOT_FOUND"
    NOT_PERMITTED = "NOT_PERMITTED"
    CHILD_LIMIT = "CHILD_LIMIT"

    JOB_NOT_FOUND = "JOB_NOT_FOUND"
    AMBIGUOUS_JOB = "AMBIGUOUS_JOB"
    INVALID_SCHEDULE = "INVALID_SCHEDULE"
    STILL_RUNNING = "STILL_RUNNING"
    SLOT_MISSED = "SLOT_MISSED"

    RELAY_NOT_FOUND = "RELAY_NOT_FOUND"
    RELAY_PAUSED = "RELAY_PAUSED"
    RELAY_FAILED = "RELAY_FAILED"

    ENGINE_NOT_FOUND = "ENGINE_NOT_FOUND"
    ENGINE_DID_NOT_START = "ENGINE_DID_NOT_START"
    START_TIMEOUT = "START_TIMEOUT"
    OPTION_UNSUPPORTED = "OPTION_UNSUPPORTED"
    PROFILE_NOT_FOUND = "PROFILE_NOT_FOUND"
    PROFILE_UNSUPPORTED = "PROFILE_UNSUPPORTED"
    CREDENTIAL_REQUIRED = "CREDENTIAL_REQUIRED"
    CWD_NOT_FOUND = "CWD_NOT_FOUND"
    CONVERSATION_LOST = "CONVERSATION_LOST"
    KEEPER_UNREACHABLE = "KEEPER_UNREACHABLE"
    TMUX_UNAVAILABLE = "TMUX_UNAVAILABLE"
    SANDBOX_UNAVAILABLE = "SANDBOX_UNAVAILABLE"
    NETWORK_UNAVAILABLE = "NETWORK_UNAVAILABLE"
    NOT_RESTORED = "NOT_RESTORED"

    ENGINE_EXITED = "ENGINE_EXITED"
    ENGINE_ERROR = "ENGINE_ERROR"
    PROMPT_REFUSED = "PROMPT_REFUSED"
    SCRIPT_FAILED = "SCRIPT_FAILED"
    USAGE_LIMIT = "USAGE_LIMIT"
    SPEND_CAP = "SPEND_CAP"
    INTERRUPTED = "INTERRUPTED"
    NEEDS_APPROVAL = "NEEDS_APPROVAL"
    NEEDS_ANSWER = "NEEDS_ANSWER"

    NOT_A_REPOSITORY = "NOT_A_REPOSITORY"
    BASE_NOT_FOUND = "BASE_NOT_FOUND"
    NO_WORKTREE = "NO_WORKTREE"
    NO_SNAPSHOT = "NO_SNAPSHOT"
    GIT_FAILED = "GIT_FAILED"
    SETUP_FAILED = "SETUP_FAILED"
    MERGE_CONFLICT = "MERGE_CONFLICT"
    CHECK_FAILED = "CHECK_FAILED"
    LOCAL_CHANGES = "LOCAL_CHANGES"
    WORK_INCOMPLETE = "WORK_INCOMPLETE"
    WORK_CHANGED = "WORK_CHANGED"

    NO_CHANGES = "NO_CHANGES"
    NO_PROGRESS = "NO_PROGRESS"
    REVIEW_REJECTED = "REVIEW_REJECTED"
    CHECK_CHANGED = "CHECK_CHANGED"
    DEPENDENCY_FAILED = "DEPENDENCY_FAILED"
    ANOTHER_ATTEMPT_WON = "ANOTHER_ATTEMPT_WON"

    GITHUB_FAILED = "GITHUB_FAILED"
    RATE_LIMITED = "RATE_LIMITED"
    PUSH_REFUSED = "PUSH_REFUSED"
    BRANCH_MOVED = "BRANCH_MOVED"
    PULL_REQUEST_CLOSED = "PULL_REQUEST_CLOSED"

    # Raised by the clients themselves.
    DAEMON_NOT_RUNNING = "DAEMON_NOT_RUNNING"
    DAEMON_DID_NOT_START = "DAEMON_DID_NOT_START"
    DAEMON_NOT_ANSWERING = "DAEMON_NOT_ANSWERING"
    CONNECTION_LOST = "CONNECTION_LOST"
    HOST_NOT_FOUND = "HOST_NOT_FOUND"
    HOST_UNREACHABLE = "HOST_UNREACHABLE"
    HOST_REFUSED = "HOST_REFUSED"
    HOST_INCOMPATIBLE = "HOST_INCOMPATIBLE"
    POOL_UNREACHABLE = "POOL_UNREACHABLE"
    NOT_PUSHED = "NOT_PUSHED"


_JSON_RPC_CODES: dict[str, int] = {
    Code.PARSE_ERROR: -32700,
    Code.INVALID_REQUEST: -32600,
    Code.TOO_LARGE: -32600,
    Code.METHOD_NOT_FOUND: -32601,
    Code.INVALID_PARAMS: -32602,
    Code.INTERNAL_ERROR: -32603,
}
_APPLICATION_ERROR = -32000
_NAMED_FILES = 50


class SwarmError(Exception):
    """A refusal. `code` is for programs; `message` names the cause and the cure."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = str(code)
        self.message = message

    def __str__(self) -> str:
        return self.message

    def to_json(self) -> dict[str, object]:
        return {"code": number_of(self.code), "message": self.message, "data": {"code": self.code}}


def number_of(code: str) -> int:
    """The JSON-RPC number that a reply with this name has. Most names share one."""
    return _JSON_RPC_CODES.get(code, _APPLICATION_ERROR)


def line_too_long() -> SwarmError:
    most = f"A request may have {limits.CLIENT_LINE // limits.MIB} MiB."
    return SwarmError(Code.TOO_LARGE, f"{most} Put long text in a file and name that instead.")


def images_too_large(name: str) -> SwarmError:
    most = f"The images of one prompt may have {limits.IMAGE_BYTES // limits.MIB} MiB together"
    return SwarmError(Code.TOO_LARGE, f"{most}, and {name} takes them over that. Shrink it.")


def state_folder_gone(folder: str) -> SwarmError:
    gone = f"The state folder {folder} was moved or deleted, so its daemon has ended."
    cure = "If it was moved, move it back or set TRIO_SWARM_HOME to where it is now."
    return SwarmError(Code.SYSTEM_ERROR, f"{gone} {cure}")


def no_single_request(name: str, wanted: str | None, open_: list[tuple[str, str]]) -> SwarmError:
    """The error for an answer that fits no request or several. `open_` has ids and titles."""
    listing = "".join(f"\n  {request}  {title}" for request, title in open_)
    if wanted is not None:
        now = f" It now asks:{listing}" if open_ else ""
        return SwarmError(Code.REQUEST_NOT_FOUND, f"Request {wanted} of {name} is not open.{now}")
    if not open_:
        return SwarmError(Code.REQUEST_NOT_FOUND, f"{name} is not waiting for an answer.")
    several = f"{name} has {len(open_)} open requests. Choose one with --request:{listing}"
    return SwarmError(Code.AMBIGUOUS_REQUEST, several)


def suggestion(word: str, known: list[str] | dict[str, str]) -> str:
    """A sentence, with its leading space, that offers the nearest known word. Empty if none is.

    A dict maps each word to what is offered for it.
    """
    from difflib import get_close_matches  # Only a failing command pays for this import.

    longer = [other for other in known if len(word) > 2 and other.startswith(word)]
    for nearest in get_close_matches(word[:100], known, n=1) or longer:
        return f" Did you mean {known[nearest] if isinstance(known, dict) else nearest}?"
    return ""


def listing(paths: Iterable[str]) -> str:
    """Name some files at the end of a message, a line each."""
    paths = sorted(set(paths))
    more = [f"and {len(paths) - _NAMED_FILES} more"] if len(paths) > _NAMED_FILES else []
    return "".join(f"\n  {path}" for path in [*paths[:_NAMED_FILES], *more])
