"""The conformance of undo, fork and moves, on each real engine, by what the model received."""

import json
import sys
import time
from pathlib import Path

import pytest

from tests.support.engines import NAMES
from tests.support.machine import CHECKOUT
from tests.support.repository import Repository


def marks(model):
    """Every marked word anywhere in the latest request."""
    return model.requests()[-1]["marks"]


def last_request(model):
    return json.dumps(model.requests()[-1]["messages"])


def add_profiles(machine, **profiles):
    text = ""
    for name, url in profiles.items():
        (machine.home / f"{name}.key").write_text(f"key-of-{name}")
        text += f'[profiles.{name}]\nbase_url = "{url}"\nkey_file = "~/{name}.key"\n'
        text += f'config_dir = "~/{name}"\n'
        (machine.home / name).mkdir()
    machine.configure(text)


@pytest.mark.parametrize("name", NAMES)
def test_an_undone_turn_is_forgotten_and_a_fork_knows_only_the_turns_before_it(
    machine, model, name
):
    engine, repo = model.install(name), Repository(machine)
    source = Path(
        repo.spawn("RUN: pwd | tee one # MARK-one", engine=name, permissions="all")["cwd"]
    )
    first = machine.wait()
    assert machine.ask("RUN: touch two # MARK-two")["status"] == "done"

    assert machine.json("undo", "a")["memory"] == "history"
    machine.kill_daemon()
    third = machine.ask("RUN: touch three # MARK-three")
    assert marks(model) == ["one", "three"]
    assert "<brief>" not in last_request(model)
    assert third["usage"] == first["usage"]  # The copied turns are not paid for again.
    assert repo.changed() == ["one", "three"]

    forked = machine.json("fork", "-d", "--turn", "t2", "a", "RUN: pwd > where # MARK-four")
    assert (forked["memory"], machine.wait(name="a-fork")["status"]) == ("history", "done")
    assert marks(model) == ["four", "one", "two"]
    assert repo.changed("a-fork") == ["one", "two", "where"]
    assert Path(forked["cwd"], "where").read_text() == forked["cwd"] + "\n"
    assert repo.changed() == ["one", "three"]
    assert str(source) not in last_request(model)
    assert forked["cwd"] in last_request(model)

    machine.call("agent.stop", agent="a")
    machine.call("agent.stop", agent="a-fork")
    engine.forget(machine)
    before = repo.picture(source)
    refusal = machine.refusal("agent.fork", agent="a")
    assert (refusal.code, "history of a" in refusal.message) == ("CONVERSATION_LOST", True)
    assert (repo.picture(source), len(machine.call("agent.list")["agents"])) == (before, 2)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.either_acp_engine
def test_a_move_to_another_account_takes_the_history_along(machine, model, name):
    engine = model.install(name)
    add_profiles(machine, second=model.url + engine.GATEWAY_PATH)
    machine.spawn("MARK-one", engine=name, model=engine.OTHER_MODEL[0], permissions="all")
    machine.wait()
    machine.swarm("set", "a", "--profile", "second")
    assert machine.ask("MARK-two")["status"] == "done"
    assert (marks(model), model.requests()[-1]["keys"]) == (["one", "two"], ["key-of-second"])
    assert "<brief>" not in last_request(model)


def test_another_engine_gets_a_brief_once_and_so_does_a_fork_of_that(machine, model):
    for name in ("claude", "pi"):
        model.install(name)
    repo = Repository(machine)
    repo.spawn("RUN: echo MARK-$((6*7)) > answer # MARK-task", engine="claude", permissions="all")
    machine.wait()
    machine.ask(f"Look at {(source := machine.agent()['cwd'])}/answer")
    machine.ask("MARK-regret")
    machine.swarm("undo", "a")
    machine.swarm("archive", "a")

    said = machine.swarm("fork", "a", "-n", "b", "-e", "pi", "MARK-go")
    assert "gets a brief" in said.stderr
    assert marks(model) == ["42", "go", "task"]  # The first is only in the change.
    assert machine.turns("b")[0]["prompt"] == "MARK-go"
    machine.ask("MARK-on", "b")
    assert last_request(model).count("<brief>") == 1

    machine.call("agent.undo", agent="b", to="t1", brief=True)
    assert machine.json("set", "b", "-e", "claude")["engine"] == "claude"
    assert machine.ask("MARK-last", "b")["status"] == "done"
    assert marks(model) == ["42", "go", "last", "task"]
    assert machine.agent("b")["task"] == machine.agent("a")["task"]
    assert source not in last_request(model)

    for prompt in ("/clear", "MARK-anew"):
        machine.ask(prompt, "b")
    machine.swarm("set", "b", "-e", "pi")
    machine.ask("MARK-end", "b")
    assert marks(model) == ["42", "anew", "end"]


def test_a_usage_limit_carries_on_under_a_second_profile_and_then_on_codex(machine, model):
    for name in ("claude", "codex"):
        model.install(name)
    urls = {}
    for account in ("first", "second"):
        program = CHECKOUT / "tests/support/quota.py"
        gateway = machine.start(sys.executable, program, model.url, machine.root / account)
        urls[account] = gateway.stdout.readline().strip()
    add_profiles(machine, **urls)
    repo, until = Repository(machine), str(int(time.time()) + 3600)
    words = ("--profile", "first", "--fallback", "second", "--fallback", "codex", "--check", "true")
    machine.swarm("run", "-w", "-e", "claude", "-n", "a", *words, "MARK-one", cwd=repo.top)

    (machine.root / "first").write_text(until)
    assert (
        "Moved from claude:first to claude:second"
        in machine.swarm("send", "--wait", "a", "MARK-two").stderr
    )
    assert (marks(model), model.requests()[-1]["keys"]) == (["one", "two"], ["key-of-second"])
    assert "<brief>" not in last_request(model)

    (machine.root / "second").write_text(until)
    machine.send("MARK-three")
    machine.send("MARK-four")
    machine.kill_daemon()
    machine.swarm("wait", "a")
    assert (marks(model), model.requests()[-1]["path"]) == (
        ["four", "one", "three", "two"],
        "/v1/responses",
    )
    agent = machine.agent()
    assert (agent["engine"], agent["profile"], agent["goal"]["stage"]) == ("codex", None, "passed")
    assert agent["fallback"] == ["second", "codex"]
    digest = machine.swarm("digest").stdout
    assert "from claude:first to claude:second" in digest
    assert "from claude:second to codex" in digest


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_an_empty_account_is_left_for_a_fallback_and_a_revoked_login_is_not(machine, model, name):
    model.install(name), model.install("pi")
    machine.spawn("FAIL: revoked", engine=name, fallback=["pi"])
    assert machine.wait()["error"]["code"] == "CREDENTIAL_REQUIRED"
    assert machine.agent()["engine"] == name
    machine.send("FAIL: credit")
    machine.reaches(engine="pi")
    assert machine.turns()[1]["continued_by"] == "t3"


def test_a_turn_that_was_typed_into_a_terminal_is_undone_there(machine, model):
    model.install("claude").accept_dialogs(machine)
    machine.spawn(engine="claude", terminal=True)
    machine.reaches(state="live")
    for number, word in enumerate(("one", "two"), 1):
        machine.type(f"MARK-{word}")
        machine.reaches(turn=f"t{number}", phase="done")
    assert "no file was touched" in machine.swarm("undo", "a").stdout
    assert machine.ask("MARK-three")["status"] == "done"
    assert marks(model) == ["one", "three"]
