"""The conformance suite again, with each real engine in a sandbox."""

import shutil

import pytest

from tests.real_engines import test_conformance as usual
from tests.support.engines import NAMES

globals().update({name: it for name, it in vars(usual).items() if name.startswith("test_")})


@pytest.fixture(params=NAMES)
def engine(request, machine, model):
    machine.allow(read=["~/key"])  # One test has the engine print it.
    engine = model.install(request.param)
    if engine.name == "opencode":
        engine.forget = lambda machine: shutil.rmtree(next(machine.state.glob("agents/*/sandbox")))
    return engine


@pytest.fixture
def spawn(machine, engine):
    def spawn(prompt=None, permissions="ask", **params):
        agent = machine.spawn(prompt, engine=engine.name, permissions=permissions, **params)
        assert agent["sandbox"]
        return agent

    return spawn


def test_a_conversation_is_taken_over_without_its_history_being_replayed(machine, engine, spawn):
    """From outside the sandbox. OpenCode's are in a database that cannot be shared."""
    machine.spawn("remember kiwi", engine=engine.name, sandbox=False)
    conversation = machine.wait()["conversation"]
    machine.swarm("rm", "a")
    words = ("run", "-n", "b", "-e", engine.name, "--conversation", conversation, "RECALL")
    if engine.name == "opencode":
        assert "into a sandbox" in machine.swarm(*words, status=1).stderr
    else:
        assert machine.swarm(*words).stdout == "RECALL: remember kiwi\n"
        assert machine.agent("b")["sandbox"]


def test_a_profiles_config_folder_holds_its_conversations(machine, model, engine, spawn):
    if engine.name != "opencode":
        return usual.test_a_profiles_config_folder_holds_its_conversations(
            machine, model, engine, spawn
        )
    spawn("remember kiwi")
    assert machine.wait()["status"] == "done"
    assert not engine.has_stored(machine, "remember kiwi")
    return None
