"""An ACP agent that wants `authenticate`, leaves a call open, or ends a turn with nothing."""

import json

import pytest

from tests.real_engines.test_acp import DONE, OK, Scripted, call, error, say
from tests.support.waiting import until

pytestmark = pytest.mark.slow

SESSION = [{"result": {"sessionId": "session-1"}}]


@pytest.fixture
def agent(machine):
    return Scripted(machine)


def offering(*methods, **abilities):
    greeting = {"protocolVersion": 1, "authMethods": methods, "agentCapabilities": abilities}
    return {"initialize": [{"result": greeting}]}


def logins(agent):
    return [params["methodId"] for params in agent.heard("params") if "methodId" in params]


def test_it_is_logged_in_before_each_session_by_the_first_method_that_works(machine, agent):
    methods = [{"id": "setup", "type": "terminal"}, {"id": "browser"}, {"id": "api-key"}]
    locked = {name: [error(-32000)] for name in ("session/new", "session/load")}
    opened = {"session/new": SESSION, "session/load": OK}
    locked |= {"authenticate": [error(-32603)], "authenticate browser": [{"now": opened}, *OK]}
    agent.spawn(offering(*methods, loadSession=True) | locked, prompt=json.dumps([say("in"), DONE]))
    assert machine.reaches(phase="done")["conversation"] == "session-1"
    assert logins(agent) == ["api-key", "browser"]
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert agent.ask(say("again"), DONE)["result"] == "again"
    assert agent.heard("method").count("session/load") == 2


def test_one_that_is_logged_in_is_not_asked_to_log_in(machine, agent):
    agent.spawn(offering({"id": "browser"}))
    machine.reaches(state="live")
    assert logins(agent) == []


@pytest.mark.parametrize(
    ("steps", "words"),
    [([error(-32603, "No key is set")], "No key is set"), (OK, "Who?"), ([], "did not finish")],
    ids=["fails", "does not help", "waits for a person"],
)
def test_a_login_that_does_not_work_holds_the_prompt(machine, agent, steps, words):
    if not steps:
        agent.configure("[lifecycle]\nstart_timeout = 2")
    locked = {"session/new": [error(-32000, "Who?")], "authenticate": steps}
    agent.spawn(offering({"id": "browser"}) | locked, prompt=json.dumps([say("in"), DONE]))
    reason = until(lambda: (now := machine.agent())["state"] == "held" and now["reason"])
    assert (reason["code"], words in reason["detail"]) == ("CREDENTIAL_REQUIRED", True)
    assert machine.statuses() == ["queued"]
    assert logins(agent)[0] == "browser"


def test_the_reply_is_the_result_however_late_its_call_is_closed(machine, agent):
    agent.spawn()
    running, closing = call(status="in_progress"), call("tool_call_update", status="completed")
    for steps, result in [
        ([say("First"), running, say("The "), say("answer")], "The answer"),
        ([call(status="pending"), say("The answer")], "The answer"),
        ([running, say("The answer"), closing], "The answer"),
        ([running, say("Wait"), closing, say("The answer")], "The answer"),
        ([say("First"), running, closing], None),
    ]:
        turn = agent.ask(*steps, DONE)
        assert (turn["status"], turn["result"]) == ("done", result)
    ended = [(event["turn"], event["ok"]) for event in machine.events(type="tool.ended")]
    assert ended == [("t1", False), ("t2", False), ("t3", True), ("t4", True), ("t5", True)]


def test_a_turn_with_no_sign_of_the_model_is_not_done(agent):
    agent.spawn()
    for tokens, status in [(0, "failed"), (100, "done")]:
        end = {"stopReason": "end_turn", "usage": {"inputTokens": tokens, "outputTokens": 0}}
        assert agent.ask({"result": end})["status"] == status


def test_usage_names_the_model_that_the_agent_has_chosen(machine, agent):
    option = {"id": "llm", "category": "model", "currentValue": "large"}
    agent.spawn({"session/new": [{"result": {"sessionId": "s", "configOptions": [option]}}]})
    agent.ask({"result": {"stopReason": "end_turn", "usage": {"inputTokens": 1}}})
    assert [event["model"] for event in machine.events(type="usage")] == ["large"]
