"""What each method lets an agent do."""

from types import SimpleNamespace

import pytest

from tests.agents.core.drafts import draft
from trio_swarm.agents import authority
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.server.handlers import HANDLERS

CHANGES_JOBS = authority.OnlyWithAll("add or change a job")
CHANGES_DESTINATIONS = authority.OnlyWithAll("change the relay's destinations")
LOOKING = """
    agent.diff agent.get agent.list agent.memory daemon.check daemon.info daemon.ping digest.read
    agent.rules engine.check engine.options spawn.options
    events.read events.search events.subscribe events.unsubscribe job.history job.list job.next
    relay.list relay.test rpc.discover thread.list turn.get turn.list turn.wait goal.wait
    agent.attach agent.detach goal.covers
"""
ENDING_WORK = "agent.cancel agent.remove agent.stop agent.archive"
FORKING = "agent.fork repository.describe repository.find parcel.make parcel.read parcel.write"
FORKS = authority.OnlyWithAll("fork an agent, which passes on that one's permissions")
AUTHORITIES = {
    **dict.fromkeys(f"{LOOKING} {ENDING_WORK}".split(), authority.any_agent),
    **dict.fromkeys(FORKING.split(), FORKS),
    "agent.undo": authority.to_undo,
    "archive.prune": authority.OnlyWithAll("delete archives and saved files"),
    "agent.spawn": authority.to_spawn,
    "agent.update": authority.to_update,
    "agent.send": authority.to_give_work,
    "turn.move": authority.to_give_work,
    "agent.resume": authority.to_give_work,
    "agent.answer": authority.to_answer,
    "agent.merge": authority.to_merge,
    "agent.pr": authority.to_propose,
    "backlog.apply": authority.OnlyWithAll("start several tasks at once"),
    "agent.retry": authority.to_retry,
    "daemon.stop": authority.to_stop_daemon,
    "job.add": CHANGES_JOBS,
    "job.update": CHANGES_JOBS,
    "job.remove": CHANGES_JOBS,
    "job.run": authority.OnlyWithAll("run a job"),
    "relay.add": CHANGES_DESTINATIONS,
    "relay.update": CHANGES_DESTINATIONS,
    "relay.remove": CHANGES_DESTINATIONS,
}
OTHERS = {
    "asks": {"cwd": "/w"},
    "asks-elsewhere": {"cwd": "/other"},
    "edits": {"cwd": "/w/src", "permissions": "edits"},
    "edits-elsewhere": {"cwd": "/other", "permissions": "edits"},
    "free": {"cwd": "/w", "permissions": "all"},
    "tests": {"cwd": "/w", "allow": ("pytest *",)},
    "script": {"cwd": "/w", "engine": "shell"},
}
ROSTER = SimpleNamespace(find=lambda name: draft(spec=OTHERS[name]))


def test_every_method_has_the_authority_that_is_listed_here():
    declared = {name: HANDLERS[kind].authority for name, kind in methods.METHODS.items()}
    assert declared == AUTHORITIES


def may(asked, **caller):
    try:
        HANDLERS[type(asked)].authority(draft(spec={"cwd": "/w"} | caller), asked, ROSTER)
    except SwarmError as error:
        refusal = error
    else:
        return True
    assert refusal.code == "NOT_PERMITTED"
    return False


@pytest.mark.parametrize(
    ("needed", "asked"),
    [
        ("ask", methods.Spawn("/w")),
        ("edits", methods.Spawn("/w", permissions="edits")),
        ("all", methods.Spawn("/w", args=("--flag",))),
        ("ask", methods.Send("asks-elsewhere", "go")),
        ("edits", methods.Send("edits", "go")),
        ("all", methods.Send("edits-elsewhere", "go")),
        ("all", methods.Send("script", "true")),
        ("ask", methods.Resume("asks")),
        ("all", methods.Resume("free", env={"PATH": "/w"})),
        ("ask", methods.Answer("free", allow=False)),
        ("ask", methods.Answer("asks", text="blue")),
        ("all", methods.Answer("free", text="run this instead")),
        ("all", methods.Answer("edits-elsewhere", allow=False, text="edit that instead")),
        ("all", methods.Answer("asks", allow=True)),
        ("ask", methods.Update("free", permissions="ask")),
        ("edits", methods.Update("asks", permissions="edits")),
        ("all", methods.Update("asks-elsewhere", permissions="edits")),
        ("all", methods.Update("asks", max_usd=None)),
        ("ask", methods.Merge("asks")),
        ("all", methods.Merge("asks", check="make")),
        ("ask", methods.StopDaemon(restart=True)),
        ("all", methods.StopDaemon()),
        ("all", methods.RunJob("nightly")),
        ("all", methods.RemoveJob("nightly")),
    ],
    ids=lambda value: getattr(value, "method", value),
)
def test_a_call_needs_these_permissions_and_a_script_may_make_any(needed, asked):
    levels = ["ask", "edits", "all"]
    assert [level for level in levels if may(asked, permissions=level)] == levels[
        levels.index(needed) :
    ]
    assert may(asked, engine="shell")


def test_no_agent_gets_round_its_rules_through_another_or_changes_them():
    assert may(methods.Send("tests", "go"), allow=("pytest *", "ls"))
    assert not may(methods.Send("tests", "go"), allow=("ls",))
    assert not may(methods.Send("asks", "go"), permissions="all", deny=("git push *",))
    assert not may(methods.Update("asks", allow=("ls",)))
    assert not may(methods.Update("asks", deny=()), permissions="all", deny=("git push *",))
