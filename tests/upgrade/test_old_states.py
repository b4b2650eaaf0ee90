"""What a release has stored opens whole in every later one. `support/write_state.py` adds one."""

import json
import shutil

import pytest

from tests.support.machine import CHECKOUT
from tests.support.write_state import as_clients_see_it


def assert_covers(now, then, where=""):
    """Records may gain fields."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_covers(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for at, value in enumerate(then):
            assert_covers(now[at], value, f"{where}[{at}]")
    else:
        assert now == then, where


@pytest.mark.parametrize(
    "kept", sorted((CHECKOUT / "tests" / "states").iterdir()), ids=lambda p: p.name
)
def test_a_state_folder_of_an_earlier_release_opens_whole_and_works(machine, kept):
    shutil.copytree(kept / "state", machine.state)
    then = json.loads((kept / "seen.json").read_text())
    machine.reaches("cut", state="asleep", phase="interrupted")
    now = as_clients_see_it(machine)
    assert machine.call("daemon.info")["problems"] == []
    assert (machine.text("cut"), now["turns"]["cut"][0]["status"]) == ("half", "interrupted")
    del then["agents"]["cut"], then["turns"]["cut"]
    for name, events in then["events"].items():  # A new daemon adds that it has surveyed them.
        del now["events"][name][len(events) :]
        then["agents"].get(name, {}).pop("last_seq", None)
    then["relays"] = [
        {key: it[key] for key in ("name", "kind", "url", "paused")} for it in then["relays"]
    ]
    assert_covers(now, then)

    refusal = machine.refusal("agent.undo", agent="script")
    assert (refusal.code, "of script is from before" in refusal.message) == ("NO_SNAPSHOT", True)
    assert machine.ask("echo $KEPT $TEAM", "script")["result"] == "yes 1\n"
    assert machine.spawn(key="k")["name"] == "script"
    assert (
        machine.wait(machine.call("job.run", job="nightly")["turn"], "script")["status"] == "done"
    )
