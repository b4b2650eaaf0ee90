"""Twenty tasks on three real engines end with the same main, whatever happens to the daemon."""

import json
import time

import pytest

from tests.support.waiting import until

ENGINES = ("claude", "codex", "pi")
DIAMOND = {"left": ["root"], "right": ["root"], "join": ["left", "right"]}
# Each pair edits one file, from the same commit, so the later of each conflicts.
CLASHING = {"a1": "one", "a2": "one", "b1": "two", "b2": "two"}
NAMES = ["root", *DIAMOND, *CLASHING, "hopeless", "blocked", *(f"plain{n}" for n in range(10))]
# It goes by the files alone, so it does the right thing after a turn that was cut at any point.
WORK = """#!/bin/sh
name=${TRIO_SWARM_AGENT%-*}
put() { cat > "$TMPDIR/$name.draft" && mv "$TMPDIR/$name.draft" "$1"; }
edit() { { grep -v '^[<=>]' $1; echo $name; } | sort -u | put $1; }
case $name in
    a?) edit one;;
    b?) edit two;;
    left|right) cat root | put $name;;
    join) cat left right | put $name;;
    *) echo $name | put $name;;
esac
"""
# By how many tasks have come as far as their check.
CRASHES = {1: "kill", 5: "kill", 9: "reboot", 14: "kill"}
EXPECTED = {
    **{name: name for name in NAMES if name.startswith("plain")},
    "root": "root",
    "left": "root",
    "right": "root",
    "join": "root\nroot",
    "one": "a1\na2\nstart",
    "two": "b1\nb2\nstart",
}


def backlog(machine):
    text = 'check = "! test -e hopeless"\nland = "merge"\npermissions = "all"\ntries = 10\n'
    for number, name in enumerate(sorted(NAMES, key=lambda it: it not in CLASHING)):
        after = json.dumps((DIAMOND | {"blocked": ["hopeless"]}).get(name, []))
        text += f'[tasks.{name}]\nengine = "{ENGINES[number % 3]}"\nafter = {after}\n'
        text += f'prompt = """Do the task {name}.\nALWAYS RUN: {machine.bin}/work"""\n'
    return text


@pytest.mark.timeout(500)
@pytest.mark.parametrize("has_crashes", [False, True])
def test_a_night_ends_with_the_same_main(machine, model, repo, apply, has_crashes):
    def goals():
        return {it["name"]: it["goal"] for it in machine.call("agent.list")["agents"]}

    def wait_for(count, *stages):
        def have_come():
            time.sleep(0.2)  # A listing every moment would take the engines' time.
            return sum(goal["stage"] in stages for goal in goals().values()) >= count

        until(have_come, 200)

    for engine in ENGINES:
        model.install(engine)
    machine.install("work", WORK)
    machine.configure("[limits]\nmax_working = 4\n")
    repo.commit({"one": "start\n", "two": "start\n"})
    apply(backlog(machine), "-d")
    for checked, crash in CRASHES.items() if has_crashes else ():
        wait_for(checked, "checking", "landing", "landed")
        machine.reboot() if crash == "reboot" else machine.kill_daemon()
    wait_for(len(NAMES) - 1, "landed", "failed")
    apply(backlog(machine), status=1)

    unlanded = {name: it["reason"] for name, it in goals().items() if it["stage"] != "landed"}
    codes = {name: reason["code"] for name, reason in unlanded.items()}
    assert codes == {"hopeless": "NO_PROGRESS", "blocked": "DEPENDENCY_FAILED"}, "".join(
        machine.swarm("logs", name).stdout for name in unlanded
    )
    files = set(repo.git("ls-tree", "--name-only", "main").split()) - {".gitignore", "a.txt", "src"}
    assert {name: repo.git("show", f"main:{name}") for name in files} == EXPECTED
    assert repo.git("status", "--porcelain") == ""
    mended = [
        name for name in CLASHING if any(it["source"] == "merge" for it in machine.turns(name))
    ]
    assert sorted(CLASHING[name] for name in mended) == ["one", "two"]
    subjects = repo.git("log", "--no-merges", "--format=%s").split("\n")
    assert sorted(it for it in subjects if it.startswith("Do")) == sorted(
        f"Do the task {name}" for name in NAMES if name not in unlanded
    )
