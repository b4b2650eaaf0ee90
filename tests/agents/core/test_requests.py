from datetime import timedelta

import pytest
from msgspec.structs import replace

from tests.agents.core.drafts import NOW, READY, draft
from trio_swarm.agents.core import requests
from trio_swarm.agents.core.requests import Unasked
from trio_swarm.engines.base import Answer
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.records import Action


def ask(change, detail="command: make", kind="approval", ref="ref", **more):
    requests.open_request(change, ref, kind, "Bash: make", detail, **more)
    return change.ledger.requests[-1]


@pytest.mark.parametrize(
    ("permissions", "kind", "launch", "is_approved"),
    [
        ("all", "approval", {}, True),
        ("edits", "approval", {}, False),
        ("all", "question", {}, False),
        ("all", "approval", {"cancelling": True}, False),
        ("all", "approval", {"ending": "stop"}, False),
    ],
)
def test_all_approves_unasked_unless_the_work_is_being_ended(
    permissions, kind, launch, is_approved
):
    change = draft(spec={"permissions": permissions}, launch=replace(READY, **launch))
    given = requests.unasked_answer(change, ask(change, kind=kind))
    assert given == (Unasked(Answer(allow=True)) if is_approved else None)


def test_always_covers_the_same_title_and_detail_until_it_is_forgotten():
    change, always = draft(launch=READY), Answer(allow=True, always=True)
    requests.close_with_answer(change, ask(change), always)
    assert change.ledger.allowed == (
        "3c121fe881a23819d50ceacfda3994b6",
    )  # As release 0.1.0 stored it.
    again = ask(change, action=Action("command", "Bash", "make"))
    assert requests.unasked_answer(change, again) == Unasked(always)
    assert requests.unasked_answer(change, ask(change, "command: make\ntimeout: 1")) is None
    requests.forget_approvals(change)
    assert requests.unasked_answer(change, ask(change)) is None


def test_the_oldest_request_is_denied_at_the_agents_own_deadline_but_never_in_a_pane():
    change = draft(spec={"request_timeout": 5}, launch=READY)
    first, _ = ask(change), ask(change, ref="later")
    assert requests.denial_due(change.spec, change.ledger, 60) == NOW + timedelta(seconds=5)
    assert requests.overdue_denial(change, 60) is None
    change.now += timedelta(seconds=5)
    request, given = requests.overdue_denial(change, 60)
    assert (request, given.allow) == (first, False)
    change.revise_launch(token="pane")
    assert requests.overdue_denial(change, 60) is None


def test_a_question_that_takes_several_options_gets_each_as_it_is_spelt():
    change, options = draft(launch=READY), ["red, dark", "2", "blue"]
    several = replace(ask(change, kind="question", options=options), multiple=True)

    def fitted(request=several, **given):
        return requests.fitting_answer(request, methods.Answer("a", **given), "a")

    chosen = ("red, dark", "blue")
    assert fitted(choices=chosen) == Answer(True, "red, dark, blue", choices=chosen)
    assert fitted(text="1, blue") == fitted(choices=chosen)
    assert fitted(choices=("2",), text=" green ").choices == ("2", "green")
    assert fitted(text="1, 3", verbatim=True).text == "1, 3"
    assert fitted(text="1, or none").text == "1, or none"
    for request, choices in ((several, ("3",)), (replace(several, multiple=False), chosen)):
        with pytest.raises(SwarmError) as refusal:
            fitted(request, choices=choices)
        assert refusal.value.code == "WRONG_ANSWER"


def test_an_answer_must_fit_its_request():
    change = draft(launch=READY)
    approval, question = ask(change), ask(change, kind="question", ref="q", options=["red", "1"])

    def fitted(request, **given):
        return requests.fitting_answer(request, methods.Answer("a", **given), "a")

    texts = [fitted(question, text=text).text for text in ("1", "2", "3")]
    assert texts == ["1", "1", "3"]  # An option's own words beat a number.
    assert fitted(question, text="2", verbatim=True).text == "2"
    assert fitted(approval, allow=False, text="no") == Answer(allow=False, text="no")
    for request, given in ((approval, {"text": "yes"}), (question, {"allow": True})):
        with pytest.raises(SwarmError) as refusal:
            fitted(request, **given)
        assert refusal.value.code == "WRONG_ANSWER"
