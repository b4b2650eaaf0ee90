"""The errors that each method can answer with.

The schema is made from these sets, and the daemon logs a warning for a reply that is outside them.
They are apart from `errors`, which the command line imports at every start.
"""

from trio_swarm.protocol.errors import Code

# TOO_LARGE can replace any reply in a batch, and any OSError becomes one of the last two.
OF_ANY_METHOD = frozenset(
    {Code.INVALID_PARAMS, Code.INTERNAL_ERROR, Code.TOO_LARGE, Code.SYSTEM_ERROR, Code.DISK_FULL}
)

_CHECKING_AUTHORITY = {Code.NOT_PERMITTED}
_READING_A_RECORD = {Code.DAMAGED_RECORD, Code.NEWER_FORMAT}

_FINDING_AN_AGENT = _READING_A_RECORD | {Code.AGENT_NOT_FOUND, Code.AMBIGUOUS_AGENT}
_CHANGING_AN_AGENT = _FINDING_AN_AGENT | {Code.AGENT_ARCHIVED}
_DIRECTING_AN_AGENT = _CHANGING_AN_AGENT | _CHECKING_AUTHORITY
_FINDING_A_TURN = _FINDING_AN_AGENT | {Code.TURN_NOT_FOUND}
_FINDING_A_JOB = _READING_A_RECORD | {Code.JOB_NOT_FOUND, Code.AMBIGUOUS_JOB}
_FINDING_A_RELAY = {Code.RELAY_NOT_FOUND, Code.INVALID_SETTINGS}

# The git of a sandboxed agent's worktree runs in a sandbox too.
_USING_A_WORKTREE = _READING_A_RECORD | {
    Code.NO_WORKTREE,
    Code.NOT_A_REPOSITORY,
    Code.GIT_FAILED,
    Code.SANDBOX_UNAVAILABLE,
}
_USING_A_SNAPSHOT = _USING_A_WORKTREE | {Code.NO_SNAPSHOT, Code.AGENT_BUSY, Code.LOCAL_CHANGES}
_FINDING_A_BASE = _USING_A_WORKTREE | {Code.CWD_NOT_FOUND, Code.BASE_NOT_FOUND}
_REACHING_GITHUB = {
    Code.GITHUB_FAILED,
    Code.RATE_LIMITED,
    Code.NETWORK_UNAVAILABLE,
    Code.CREDENTIAL_REQUIRED,
}

_PLANNING_A_LAUNCH = {
    Code.CWD_NOT_FOUND,
    Code.ENGINE_NOT_FOUND,
    Code.ENGINE_DID_NOT_START,
    Code.OPTION_UNSUPPORTED,
    Code.PROFILE_NOT_FOUND,
    Code.PROFILE_UNSUPPORTED,
    Code.CREDENTIAL_REQUIRED,
    Code.SANDBOX_UNAVAILABLE,
    Code.INVALID_SETTINGS,
}
# OpenCode's history is read by running OpenCode, as the settings define it.
_READING_A_HISTORY = {Code.CONVERSATION_LOST, Code.INVALID_SETTINGS}
_READING_A_TURNS_END = _FINDING_A_TURN | _USING_A_SNAPSHOT | _READING_A_HISTORY
_CREATING_AN_AGENT = (
    _CHECKING_AUTHORITY
    | _FINDING_AN_AGENT
    | _FINDING_A_BASE
    | _USING_A_SNAPSHOT
    | _PLANNING_A_LAUNCH
    | {Code.NAME_TAKEN, Code.CHILD_LIMIT, Code.TMUX_UNAVAILABLE}
)
_CREATING_A_TASK = _CREATING_AN_AGENT | _REACHING_GITHUB
_TAKING_OVER_A_CONVERSATION = {Code.CONVERSATION_IN_USE, Code.CONVERSATION_LOST}

_OFFERING_WORK = (
    _DIRECTING_AN_AGENT
    | _USING_A_SNAPSHOT
    | {Code.BASE_NOT_FOUND, Code.MERGE_CONFLICT, Code.WORK_CHANGED, Code.WORK_INCOMPLETE}
)
_RUNNING_A_CHECK = {Code.CHECK_FAILED, Code.SETUP_FAILED, Code.INVALID_SETTINGS}
_RUNNING_A_TURN = _PLANNING_A_LAUNCH | {
    Code.START_TIMEOUT,
    Code.TMUX_UNAVAILABLE,
    Code.CONVERSATION_IN_USE,
    Code.CONVERSATION_LOST,
    Code.ENGINE_EXITED,
    Code.ENGINE_ERROR,
    Code.PROMPT_REFUSED,
    Code.SCRIPT_FAILED,
    Code.USAGE_LIMIT,
    Code.SPEND_CAP,
    Code.INTERRUPTED,
}
# A method that waits for a landing answers with the goal's reason. The goal may have given the
# agent a turn to mend its work, and then fails as that turn did.
_AWAITING_A_LANDING = (
    _RUNNING_A_CHECK
    | _RUNNING_A_TURN
    | {Code.TIMEOUT, Code.NO_CHANGES, Code.NO_PROGRESS, Code.CHECK_CHANGED}
    | {Code.ANOTHER_ATTEMPT_WON}
)
_PUSHING = {Code.PUSH_REFUSED, Code.BRANCH_MOVED, Code.PULL_REQUEST_CLOSED}

_OWN: dict[str, set[Code]] = {
    "daemon.ping": set(),
    "daemon.info": set(),
    "daemon.check": set(),
    "daemon.stop": _CHECKING_AUTHORITY,
    "rpc.discover": set(),
    "engine.check": set(),
    "engine.options": set(),
    "spawn.options": set(),
    "agent.spawn": _CREATING_A_TASK | _TAKING_OVER_A_CONVERSATION,
    "backlog.apply": _CREATING_A_TASK | _TAKING_OVER_A_CONVERSATION,
    "agent.list": set(),
    "agent.get": _FINDING_AN_AGENT,
    "agent.rules": _FINDING_AN_AGENT,
    "agent.memory": _FINDING_AN_AGENT,
    "agent.update": _DIRECTING_AN_AGENT
    | _PLANNING_A_LAUNCH
    | _FINDING_A_BASE
    | _REACHING_GITHUB
    | {Code.NAME_TAKEN, Code.AGENT_BUSY},
    "agent.send": _DIRECTING_AN_AGENT
    | {Code.AGENT_STOPPED, Code.ATTACHMENT_NOT_ACTIVE, Code.ENGINE_EXITED, Code.OPTION_UNSUPPORTED},
    "agent.answer": _DIRECTING_AN_AGENT
    | {Code.REQUEST_NOT_FOUND, Code.AMBIGUOUS_REQUEST, Code.WRONG_ANSWER}
    | {Code.ATTACHMENT_NOT_ACTIVE},
    "agent.cancel": _CHANGING_AN_AGENT | {Code.TURN_NOT_FOUND, Code.TURN_STARTED, Code.TIMEOUT},
    "agent.stop": _CHANGING_AN_AGENT | {Code.TIMEOUT},
    "agent.resume": _DIRECTING_AN_AGENT
    | _PLANNING_A_LAUNCH
    | {Code.ALREADY_RUNNING, Code.AGENT_BUSY, Code.CONVERSATION_LOST}
    | {Code.TMUX_UNAVAILABLE, Code.SPEND_CAP},
    "agent.remove": _FINDING_AN_AGENT | {Code.AGENT_BUSY},
    "agent.archive": _FINDING_AN_AGENT | {Code.AGENT_BUSY},
    "archive.prune": _CHECKING_AUTHORITY,
    "agent.attach": _CHANGING_AN_AGENT | {Code.AGENT_STOPPED, Code.ATTACHMENT_NOT_ACTIVE},
    "agent.detach": _CHANGING_AN_AGENT | {Code.ATTACHMENT_NOT_ACTIVE},
    "agent.diff": _FINDING_A_TURN | _USING_A_SNAPSHOT | {Code.TIMEOUT},
    "agent.merge": _OFFERING_WORK | _AWAITING_A_LANDING,
    "agent.pr": _OFFERING_WORK
    | _AWAITING_A_LANDING
    | _REACHING_GITHUB
    | _PUSHING
    | {Code.REVIEW_REJECTED},
    "agent.retry": _DIRECTING_AN_AGENT
    | {Code.AGENT_STOPPED, Code.DEPENDENCY_FAILED, Code.WORK_INCOMPLETE},
    "goal.covers": _FINDING_A_TURN,
    "goal.wait": _FINDING_AN_AGENT | {Code.TIMEOUT},
    "agent.undo": _DIRECTING_AN_AGENT | _READING_A_TURNS_END | {Code.OPTION_UNSUPPORTED},
    "agent.fork": _CREATING_AN_AGENT | _READING_A_TURNS_END,
    "repository.describe": _CHECKING_AUTHORITY | _FINDING_AN_AGENT | _FINDING_A_BASE,
    "repository.find": _CHECKING_AUTHORITY | {Code.NOT_A_REPOSITORY, Code.GIT_FAILED},
    "parcel.make": _CHECKING_AUTHORITY | _READING_A_TURNS_END | _FINDING_A_BASE,
    "parcel.read": _CHECKING_AUTHORITY,
    "parcel.write": _CHECKING_AUTHORITY,
    "turn.list": _FINDING_A_TURN,
    "turn.get": _FINDING_A_TURN,
    "turn.wait": _FINDING_A_TURN | {Code.TIMEOUT},
    "turn.move": _DIRECTING_AN_AGENT | {Code.TURN_NOT_FOUND, Code.TURN_STARTED},
    "thread.list": _FINDING_A_TURN,
    "events.read": _FINDING_AN_AGENT,
    "events.subscribe": _FINDING_AN_AGENT,
    "events.unsubscribe": {Code.SUBSCRIPTION_NOT_FOUND},
    "events.search": _FINDING_AN_AGENT,
    "digest.read": set(),
    "job.add": _CREATING_A_TASK | {Code.INVALID_SCHEDULE},
    "job.list": set(),
    "job.update": _CHECKING_AUTHORITY
    | _FINDING_A_JOB
    | _FINDING_AN_AGENT
    | {Code.NAME_TAKEN, Code.INVALID_SCHEDULE},
    # It takes only a whole name, so it is never ambiguous.
    "job.remove": _CHECKING_AUTHORITY | _READING_A_RECORD | {Code.JOB_NOT_FOUND},
    "job.run": _CHECKING_AUTHORITY | _FINDING_A_JOB,
    "job.history": _FINDING_A_JOB,
    "job.next": {Code.INVALID_SCHEDULE},
    "relay.add": _CHECKING_AUTHORITY | {Code.NAME_TAKEN, Code.INVALID_SETTINGS},
    "relay.list": {Code.INVALID_SETTINGS},
    "relay.update": _CHECKING_AUTHORITY | _FINDING_A_RELAY,
    "relay.remove": _CHECKING_AUTHORITY | _FINDING_A_RELAY,
    "relay.test": _FINDING_A_RELAY
    | {Code.RELAY_PAUSED, Code.RELAY_FAILED, Code.CREDENTIAL_REQUIRED}
    | {Code.TIMEOUT, Code.NEWER_FORMAT},
}

BY_METHOD: dict[str, frozenset[Code]] = {name: OF_ANY_METHOD | own for name, own in _OWN.items()}
