"""Requests: what an engine asks of a person, and what is answered without one. Pure.

A request is an approval or a question. It is opened once and closed once, in one of five ways:

    denied unasked      a rule denies it, or the agent is a goal's reviewer
    approved unasked    rules allow it, it was approved for `always`, or the agent has `all`
    answered            by a person, with an answer that fits its kind
    denied as overdue   nobody answered within `request_timeout`
    withdrawn           the engine no longer waits for it, or its turn or its process has ended

`rules.py` says what the rules make of an action. This file decides and records.
`recorder.py` then passes each answer to the engine. A request in a pane is only ever withdrawn,
since the person answers the engine's own dialog. Edits that the level `edits` allows seldom become
requests: see `engines/guards.py`.
"""

import hashlib
import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from trio_swarm.agents.core import rule_offers
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.rules import Judge
from trio_swarm.agents.core.stored import Spec
from trio_swarm.engines.base import Answer
from trio_swarm.protocol import codec, events, methods
from trio_swarm.protocol import rules as rule_forms
from trio_swarm.protocol.errors import Code, SwarmError, no_single_request
from trio_swarm.protocol.records import Action, Request, RequestKind

_KEPT_RULE = "rule "
"""In `Ledger.allowed`, it marks a rule that came with an approval."""
_ONLY_REVIEWING = "A reviewer only reads the files in its folder. Decide with what you have."


class Unasked(NamedTuple):
    answer: Answer
    rules: tuple[str, ...] = ()
    """Those that decided it."""


def unasked_answer(change: Change, request: Request) -> Unasked | None:
    """The answer that the person has given in advance, or None if they must be asked."""
    launch = change.launch
    if launch.cancelling or launch.ending:
        return None
    if change.spec.reviews_step is not None:
        return Unasked(Answer(allow=False, text=_ONLY_REVIEWING))
    if request.kind != "approval":
        return None
    ruling = _judge(change).rule_on(request.action)
    if ruling and ruling.outcome == "denied":
        why = f"The user's rule `{ruling.rules[0]}` forbids this. Do not do it in another way."
        return Unasked(Answer(allow=False, text=why), ruling.rules)
    if _fingerprint(request) in change.ledger.allowed:
        return Unasked(Answer(allow=True, always=True))
    if ruling:
        return Unasked(Answer(allow=True), ruling.rules) if ruling.outcome == "allowed" else None
    return Unasked(Answer(allow=True)) if change.spec.permissions == "all" else None


def keep_rules(change: Change, request: Request, texts: tuple[str, ...]) -> None:
    """Add the allow rules that a person gave with an approval. Raises if they do not cover it."""
    added = [rule_forms.parse(text, change.spec.cwd) for text in texts]
    covered = _judge(change).allowing(added).cover(request.action) if request.action else []
    if not covered or any(rule is None for _, rule in covered):
        offer = f" This would: {', '.join(request.rules)}" if request.rules else ""
        wrong = f"That rule would not cover this request, so nothing was allowed.{offer}"
        raise SwarmError(Code.WRONG_ANSWER, wrong)
    new = [text for text in texts if text not in change.spec.allow]
    change.update(allow=(*change.spec.allow, *new))
    change.ledger.allowed += tuple(f"{_KEPT_RULE}{text}" for text in new)


def _judge(change: Change) -> Judge:
    return Judge(change.rules, change.spec.cwd, change.spec.permissions != "ask", os.path.realpath)


def forget_approvals(change: Change) -> None:
    """Take back what was approved for `always`."""
    if kept := change.ledger.allowed:
        given = (text for text in change.spec.allow if f"{_KEPT_RULE}{text}" not in kept)
        change.update(allow=tuple(given))
        change.ledger.allowed, change.needs_sync = (), True
        change.notice("What was approved for always will be asked again.")
        if change.ledger.launch:
            # The engine remembers them too. This has it restarted before its next turn.
            change.revise_launch(permissions=None)


def _fingerprint(request: Request) -> str:
    """What `always` knows a request by. It is stored, so it must come out the same for ever."""
    return hashlib.sha256(codec.encode([request.title, request.detail])).hexdigest()[:32]


def denial_due(spec: Spec, ledger: Ledger, default_timeout: float | None) -> datetime | None:
    """When the oldest open request is to be denied, or None if it may wait for ever."""
    seconds, launch = spec.request_timeout or default_timeout, ledger.launch
    if not (seconds and ledger.requests and launch):
        return None
    if launch.token or launch.ending:  # It is in a pane, or its engine would not get the answer.
        return None
    return ledger.asked_at.get(ledger.requests[0].id, ledger.active_at) + timedelta(seconds=seconds)


def overdue_denial(change: Change, default_timeout: float | None) -> tuple[Request, Answer] | None:
    """The oldest open request and its denial, if it has waited too long."""
    due = denial_due(change.spec, change.ledger, default_timeout)
    if due is None or due > change.now:
        return None
    seconds = change.spec.request_timeout or default_timeout
    why = (
        f"Nobody answered within {seconds:g} s, so this is denied. The user is away: finish "
        "what you can without it, and say what is left undone."
    )
    return change.ledger.requests[0], Answer(allow=False, text=why)


def find_answerable(change: Change, wanted: str | None, *, is_retiring: bool) -> Request:
    """The open request with that id, or the only one. Raises if a client cannot answer it."""
    name, requests = change.spec.name, change.ledger.requests
    matches = [request for request in requests if wanted in (None, request.id)]
    if len(matches) != 1:
        raise no_single_request(name, wanted, [(request.id, request.title) for request in requests])
    if change.launch.token is not None:
        raise SwarmError(Code.WRONG_ANSWER, f"Answer in its terminal: swarm attach {name}")
    if change.launch.ending or is_retiring:
        gone = f"The engine that asked {matches[0].id} is ending, and would not get the answer."
        raise SwarmError(Code.REQUEST_NOT_FOUND, gone)
    return matches[0]


def fitting_answer(request: Request, asked: methods.Answer, name: str) -> Answer:
    """Turn a client's words into an answer to this request. Raises if they are for another kind."""
    if asked.allow is False:
        return Answer(allow=False, text=asked.text)
    if request.kind == "approval":
        if asked.allow is None:
            cure = f"Use `swarm approve {name}` or `swarm deny {name} WHY`."
            raise SwarmError(Code.WRONG_ANSWER, f"{name} wants approval, not an answer. {cure}")
        return Answer(allow=True, always=asked.always is True)
    if asked.choices:
        return _with_choices(request, asked.choices, (asked.text or "").strip())
    if not (asked.text or "").strip():
        cure = f"Use `swarm answer {name} TEXT`."
        raise SwarmError(Code.WRONG_ANSWER, f"{name} asks a question: {request.title}\n{cure}")
    if asked.verbatim:
        return Answer(allow=True, text=asked.text)
    choices = {str(number): option for number, option in enumerate(request.options, 1)}
    choices |= {option: option for option in request.options}
    text = asked.text or ""
    listed = [word.strip() for word in text.split(",")]
    if request.multiple and text not in choices and all(word in choices for word in listed):
        return _with_choices(request, [choices[word] for word in listed], "")
    return Answer(allow=True, text=choices.get(text, text))


def _with_choices(request: Request, choices: Sequence[str], own_words: str) -> Answer:
    if unknown := [choice for choice in choices if choice not in request.options]:
        offered = f"It offers: {', '.join(request.options) or 'none'}."
        raise SwarmError(Code.WRONG_ANSWER, f"{unknown[0][:100]!r} is not an option. {offered}")
    chosen = tuple(dict.fromkeys(filter(None, (*choices, own_words))))
    if len(chosen) > 1 and not request.multiple:
        raise SwarmError(Code.WRONG_ANSWER, "This question takes only one answer.")
    return Answer(allow=True, text=", ".join(chosen), choices=chosen)


def open_request(
    change: Change,
    ref: str,
    kind: RequestKind,
    title: str,
    detail: str,
    options: Sequence[str] = (),
    *,
    secret: bool = False,
    multiple: bool = False,
    action: Action | None = None,
) -> None:
    """Record a new request. `ref` is the engine's own name for it."""
    withdraw(change, ref)  # An answer to an earlier one of that name would go to this one.
    id_ = f"r{change.ledger.asked + 1}"
    is_answerable = change.launch.token is None
    offers = rule_offers.offered(_judge(change), action) if is_answerable and action else ()
    request = Request(id_, kind, title, detail, tuple(options), secret, action, offers, multiple)
    change.add(events.RequestOpened(*change.head(change.running_turn), request=request))
    change.revise_launch(refs=change.launch.refs | {request.id: ref})
    if is_answerable and kind == "approval":
        _explain_doubt(change, request)


def _explain_doubt(change: Change, request: Request) -> None:
    """Whoever gave `all` would not know why they are asked."""
    if change.spec.permissions != "all" or unasked_answer(change, request):
        return
    if ruling := _judge(change).rule_on(request.action):
        doubt = f"it cannot be told whether the rule `{ruling.rules[0]}` denies it"
        change.notice(f"{request.id} is asked even at `all`, since {doubt}.")


def close_with_answer(
    change: Change,
    request: Request,
    given: Answer,
    *,
    timed_out: bool = False,
    rules: tuple[str, ...] = (),
) -> str:
    """Record the answer, and remember an `always`. Returns the engine's name for the request."""
    outcome: events.Closure = "allowed" if request.kind == "approval" else "answered"
    logged = None if request.secret and given.allow else given.text
    if given.allow and rules:
        logged = f"by the rule{'s' if rules[1:] else ''} {', '.join(f'`{it}`' for it in rules)}"
    ref = _close(change, request.id, outcome if given.allow else "denied", logged, timed_out, rules)
    if given.always and _fingerprint(request) not in change.ledger.allowed:
        change.ledger.allowed += (_fingerprint(request),)
    return ref


def withdraw(change: Change, ref: str) -> None:
    """Close the request that the engine knows by that name, if one is open."""
    for request, known in change.launch.refs.items():
        if known == ref:
            _close(change, request, "withdrawn")


def withdraw_all(change: Change) -> None:
    for request in change.ledger.requests:
        _close(change, request.id, "withdrawn")


def withdraw_at_end_of_turn(change: Change) -> None:
    if not change.ledger.background:  # A background subagent may still be waiting for its answer.
        withdraw_all(change)


def _close(
    change: Change,
    request: str,
    outcome: events.Closure,
    text: str | None = None,
    timed_out: bool = False,
    rules: tuple[str, ...] = (),
) -> str:
    refs = dict(change.launch.refs)
    ref = refs.pop(request)
    change.revise_launch(refs=refs)
    head = change.head(change.running_turn)
    change.add(
        events.RequestClosed(
            *head, request=request, outcome=outcome, text=text, timed_out=timed_out, rules=rules
        )
    )
    return ref
