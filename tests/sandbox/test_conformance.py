"""The conformance suite again, with each real engine in a sandbox.

By default only the tests of what a sandbox changes for each engine run on each. The others take
one of the engines that start quickly. `EVERY_ENGINE=1` runs all on all five.
"""

import shutil

import pytest

from tests.real_engines import test_conformance as usual
from tests.real_engines import test_conformance_mid_turn as mid_turn
from tests.support.engines import NAMES
from tests.support.sampling import EVERY_ENGINE

globals().update({name: it for name, it in vars(usual).items() if name.startswith("test_")})


ABOUT_EACH_ENGINE = ("sleeping", "taken_over", "profiles", "stop_leaves", "from_outside")
QUICK_TO_START = ("claude", "codex", "pi")


def pytest_generate_tests(metafunc):
    name = metafunc.function.__name__
    is_for_all = EVERY_ENGINE or any(word in name for word in ABOUT_EACH_ENGINE)
    is_for_all = is_for_all or name not in vars(usual)
    in_turn = None if is_for_all else QUICK_TO_START[sorted(vars(usual)).index(name) % 3]
    metafunc.parametrize("engine", NAMES if is_for_all else [in_turn], indirect=True)


@pytest.fixture
def engine(request, machine, model):
    machine.allow(read=["~/key"])  # One test has the engine print it.
    engine = model.install(request.param)
    if engine.name == "codex":  # This user has no login shell, so it would take the one on PATH.
        (machine.bin / "bash").unlink()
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


def test_images_and_a_steer_get_in_from_outside(machine, model, engine):
    mid_turn.test_images_reach_the_model_and_stay_out_of_the_log(machine, model, engine)
    assert machine.agent()["sandbox"]


def test_an_undone_turn_is_forgotten_in_there_too(machine, model, engine, spawn):
    """OpenCode's history is in a database that only the sandbox may open, so it gets a brief."""
    spawn("MARK-one")
    machine.ask("MARK-two")
    memory = machine.call("agent.undo", agent="a")["memory"]
    assert memory == ("brief" if engine.name == "opencode" else "history")
    assert machine.ask("MARK-three")["status"] == "done"
    assert model.requests()[-1]["marks"] == ["one", "three"]


def test_a_profiles_config_folder_holds_its_conversations(machine, model, engine, spawn):
    if engine.name != "opencode":
        return usual.test_a_profiles_config_folder_holds_its_conversations(
            machine, model, engine, spawn
        )
    spawn("remember kiwi")
    assert machine.wait()["status"] == "done"
    assert not engine.has_stored(machine, "remember kiwi")
    return None
