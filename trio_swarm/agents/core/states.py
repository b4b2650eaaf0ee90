"""An agent's state, and everything that changes it. Pure.

    starting   It is to have an engine, which is not ready yet.
    live       Its engine takes prompts.
    asleep     It has no engine, and the next prompt launches one.
    detached   The daemon was told not to restore it. The next prompt does.
    held       It keeps its queue, and cannot go on for the reason that it gives.
    stopped    A person stopped it. Only a resume starts it again.
    failed     Its engine could not be started. Only a resume tries again.

No other code sets a state. It says what has happened, by giving a cause to `on`. `TABLE` lists the
states in which each cause has an effect, and the states that it can lead to. In any other state
the cause changes nothing, so a caller need not ask what came in between: a launch that fails just
after a stop leaves the agent stopped.

A task that is postponed gets no engine. Whatever would make it `starting` leaves it `asleep`.
"""

from typing import NamedTuple, get_args

from msgspec import Struct

from trio_swarm.agents.core import conversations, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Spec
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, State


class Cause(Struct, frozen=True):
    pass


class Woken(Cause, frozen=True):
    """A prompt came, or a client attached."""


class Postponed(Cause, frozen=True):
    """It is new, and its task must wait for others or for a time."""


class Resumed(Cause, frozen=True):
    """A person resumed it."""


class Launched(Cause, frozen=True):
    """An engine is about to be started."""


class Found(Cause, frozen=True):
    """The pid of its engine has become known, or has changed."""

    pid: int | None


class Ready(Cause, frozen=True):
    """Its engine has begun to take prompts."""


class Ended(Cause, frozen=True):
    """Its engine has ended. Another is launched if there is work for it."""


class Replaced(Cause, frozen=True):
    """Its engine has ended or cannot be trusted, and another is to take its place."""


class CannotLaunch(Cause, frozen=True):
    """No engine could be started, or the engine refused to work."""

    why: Reason
    is_lasting: bool = False
    """Waiting is unlikely to cure it, so it is tried again only for the sake of a queue."""
    is_passing: bool = False
    """Waiting will cure it, so even an agent that has never started keeps its queue."""


class Held(Cause, frozen=True):
    """A person must look at it before its queue goes on."""

    why: Reason


class Limited(Cause, frozen=True):
    """A usage limit or a spend cap keeps its next turn back."""

    why: Reason


class Released(Cause, frozen=True):
    """No limit keeps it back, though it may still lack a place to work in."""

    may_start: bool


class Stopped(Cause, frozen=True):
    """A person stopped it. An engine is ended first."""


class Restored(Cause, frozen=True):
    """A new daemon found it without an engine."""


class Detached(Cause, frozen=True):
    """A new daemon found it without an engine, and was told to restore nothing."""


class Transition(NamedTuple):
    before: tuple[State, ...]
    after: tuple[State, ...]


STATES: tuple[State, ...] = get_args(State)
_WITH_ENGINE: tuple[State, ...] = ("starting", "live", "held")
_GOING_ON: tuple[State, ...] = ("starting", "live", "asleep", "held")

TABLE: dict[type[Cause], Transition] = {
    Woken:        Transition(("asleep", "detached"),              ("starting",)),
    Postponed:    Transition(("starting",),                       ("asleep",)),
    Resumed:      Transition(STATES,                              ("starting",)),
    Launched:     Transition(("starting", "held"),                ("starting",)),
    Found:        Transition(_WITH_ENGINE,                        ()),
    Ready:        Transition(("starting",),                       ("live",)),
    Ended:        Transition(_WITH_ENGINE,                        ("starting", "asleep")),
    Replaced:     Transition(STATES,                              ("starting",)),
    CannotLaunch: Transition(_GOING_ON,                           ("starting", "held", "failed")),
    Held:         Transition(STATES,                              ("held",)),
    Limited:      Transition(_GOING_ON,                           ("held",)),
    Released:     Transition(_GOING_ON,                           ("starting", "live", "asleep")),
    Stopped:      Transition(_GOING_ON,                           ("stopped",)),
    Restored:     Transition((*_GOING_ON, "detached", "failed"),  ("starting", "asleep")),
    Detached:     Transition(_GOING_ON,                           ("detached",)),
}  # fmt: skip

# Even an agent that has never started keeps its queue through these.
_ALWAYS_HELD = (
    *(Code.CWD_NOT_FOUND, Code.CREDENTIAL_REQUIRED, Code.NETWORK_UNAVAILABLE),
    *(Code.SETUP_FAILED, Code.NOT_A_REPOSITORY, Code.SANDBOX_UNAVAILABLE),
)
# No timer tries these again: a limit ends by its own rules, and the others need a person.
_NOT_RETRIED = (
    *(Code.USAGE_LIMIT, Code.SPEND_CAP),
    *(Code.CONVERSATION_LOST, Code.DAMAGED_RECORD, Code.SETUP_FAILED, Code.NOT_A_REPOSITORY),
)


class _Next(NamedTuple):
    state: State
    reason: Reason | None = None
    pid: int | None = None


def on(change: Change, cause: Cause) -> None:
    """Add to the commit whatever `cause` does to the agent's state and, with that, to its queue."""
    row, state = TABLE[type(cause)], change.ledger.state
    if state in row.before and (then := _decide(change, cause)):
        assert then.state == state or then.state in row.after, (cause, state, then)
        is_too_early = then.state == "starting" and change.ledger.is_postponed
        change.set_state(*(_Next("asleep") if is_too_early else then))


def takes_prompts(ledger: Ledger) -> bool:
    is_stopping = ledger.launch is not None and ledger.launch.ending == "stop"
    return ledger.state not in ("stopped", "failed") and not is_stopping


def check_takes_prompts(spec: Spec, ledger: Ledger) -> None:
    """Raise for an agent that nothing but a resume will start."""
    if not takes_prompts(ledger):
        how = "failed to start" if ledger.state == "failed" else "is stopped"
        cure = f"`swarm resume {spec.name}` starts it."
        raise SwarmError(Code.AGENT_STOPPED, f"{spec.name} {how}. {cure}")


def is_retried(hold: Reason | None) -> bool:
    """Whether an agent that is held for this reason is launched again after a while."""
    return hold is not None and hold.code not in _NOT_RETRIED


def is_retried_at_start(spec: Spec, ledger: Ledger) -> bool:
    """Whether a new daemon tries this held or failed agent again, since its cause may be gone."""
    code = ledger.reason.code if ledger.reason else None
    if ledger.state == "failed":
        return spec.terminal and code == Code.CREDENTIAL_REQUIRED
    return not ledger.is_rationed and code != Code.DAMAGED_RECORD


def _decide(change: Change, cause: Cause) -> _Next | None:
    """None leaves the state as it is."""
    ledger = change.ledger
    match cause:
        case Woken() if ledger.state == "asleep" and ledger.queue and not change.spec.terminal:
            return None  # It is waiting for a gate, and is released when that opens.
        case Postponed():
            return _Next("asleep")
        case Woken() | Resumed() | Launched() | Replaced():
            return _Next("starting")
        case Found(pid):
            return _Next(ledger.state, ledger.reason, pid)
        case Ready():
            return _Next("live", pid=ledger.pid)
        case Ended():
            return _Next("held", ledger.reason) if ledger.is_rationed else _without_engine(change)
        case CannotLaunch():
            return _cannot_launch(change, cause)
        case Held(why):
            return _Next("held", why)
        case Limited(why):
            return _Next("held", why, ledger.pid) if _is_subject_to_limits(change) else None
        case Released(may_start):
            return _release(change, may_start) if _is_subject_to_limits(change) else None
        case Stopped():
            return _stop(change)
        case Restored():
            return _restore(change)
        case Detached():
            return _Next("detached")
    raise TypeError(cause)


def _without_engine(change: Change) -> _Next:
    """A pane is kept open for its person even when it has no work."""
    return _Next("starting" if change.ledger.queue or change.spec.terminal else "asleep")


def _cannot_launch(change: Change, cause: CannotLaunch) -> _Next:
    ledger, why = change.ledger, cause.why
    if why.code == Code.CONVERSATION_LOST and ledger.conversation is not None:
        if not ledger.has_history:
            conversations.switch(change, None)
            return _Next("starting")
        cure = f"`swarm resume --fresh {change.spec.name}` goes on without it."
        return _Next("held", Reason(why.code, f"{why.detail}\n{cure}"))
    if cause.is_lasting:
        keeps_queue = ledger.was_live and bool(ledger.queue)
    else:
        keeps_queue = ledger.was_live or cause.is_passing or why.code in _ALWAYS_HELD
    if keeps_queue:
        return _Next("held", why)
    turns.end_queued(change, ledger.queue, "failed", why)
    return _Next("failed", why)


def _is_subject_to_limits(change: Change) -> bool:
    """Limits leave alone an engine that is starting or ending, and a hold of another kind."""
    ledger, launch = change.ledger, change.ledger.launch
    if ledger.state == "held":
        return ledger.is_rationed
    return not change.spec.terminal if launch is None else launch.ready and not launch.ending


def _release(change: Change, may_start: bool) -> _Next | None:
    ledger = change.ledger
    if ledger.launch is not None:
        return _Next("live", pid=ledger.pid)
    if ledger.queue or change.spec.terminal:
        return _Next("starting" if may_start or change.spec.terminal else "asleep")
    return _Next("asleep") if ledger.is_rationed else None


def _stop(change: Change) -> _Next | None:
    turns.end_queued(change, change.ledger.queue, "cancelled")
    if change.ledger.launch is None:
        return _Next("stopped")
    change.revise_launch(ending="stop")  # `Stopped` is given again when that launch has ended.
    return None


def _restore(change: Change) -> _Next | None:
    if change.ledger.state not in ("held", "failed"):
        return _without_engine(change)
    return _Next("starting") if is_retried_at_start(change.spec, change.ledger) else None
