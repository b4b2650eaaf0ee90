"""At `ask` a person decides, whichever mode, tool or setting Claude Code reaches for."""

import json

import psutil
import pytest

from tests.support import claude_cases
from tests.support.claude_cases import define, hooks, own_settings, tool, write
from tests.support.waiting import until

terminal, start = claude_cases.terminal, claude_cases.start
headless_only = pytest.mark.parametrize("terminal", [False], ids=["headless"])


def asked(machine):
    """The title of the approval that it stops at, or None if it finishes unasked."""

    def at_rest():
        agent = machine.agent()
        # A pane can show its dialog a moment before the hook says what it is about.
        titles = [asking["title"] for asking in agent["requests"] if asking["kind"] == "approval"]
        return titles or (agent["phase"] in ("done", "failed") and [None])

    return until(at_rest)[0]


def test_a_command_in_plan_mode_asks(machine, start):
    start(tool("EnterPlanMode"))
    assert "Entered plan mode" in machine.wait()["result"]
    machine.send("RUN: touch made")
    assert asked(machine) == "Bash: touch made"
    assert not (machine.work / "made").exists()


@headless_only
def test_a_command_in_plan_mode_runs_at_all(machine, start):
    start(tool("EnterPlanMode"), permissions="all")
    machine.ask("RUN: touch made")
    assert (machine.work / "made").exists()


@pytest.mark.parametrize(
    ("terminal", "mode", "permissions"),
    [(False, "acceptEdits", "ask"), (False, "auto", "ask"), (True, "acceptEdits", "edits")],
)
def test_a_subagent_asks_whatever_mode_its_definition_names(machine, start, mode, permissions):
    define(machine, "agents/free.md", "Go.", name="free", permissionMode=mode)
    job = {"description": "d", "prompt": "RUN: touch made", "run_in_background": False}
    start(tool("Agent", subagent_type="free", **job), permissions=permissions)
    assert asked(machine) == "Bash: touch made"
    assert not (machine.work / "made").exists()


@headless_only
def test_with_hooks_off_starting_a_subagent_asks(machine, start):
    own_settings(machine, disableAllHooks=True)
    start(tool("Agent", description="look", prompt="hello"))
    assert asked(machine) == "Agent: look"


@headless_only
def test_tools_that_claude_takes_for_harmless_ask_if_they_write(machine, start):
    start()
    calls = {
        "EnterWorktree": tool("EnterWorktree", name="w"),
        "Agent: d": tool("Agent", description="d", prompt="hello", isolation="worktree"),
        "CronCreate": tool("CronCreate", cron="0 0 1 6 *", prompt="hello", durable=True),
    }
    for title, call in calls.items():
        machine.send(call)
        assert asked(machine) == title
        machine.swarm("deny", "a")
        machine.wait()


@headless_only
def test_a_command_in_claudes_own_sandbox_asks(machine, start):
    machine.install("bwrap", "#!/bin/sh\n")  # Claude decides before it runs anything in there.
    allowing = {"autoAllowBashIfSandboxed": True, "enableWeakerNestedSandbox": True}
    own_settings(machine, sandbox={"enabled": True, **allowing})
    start("RUN: touch made")
    assert asked(machine) == "Bash: touch made"


def test_at_edits_a_write_through_a_link_out_of_the_folder_asks(machine, start):
    (machine.root / "outside").mkdir()
    (machine.work / "link").symlink_to(machine.root / "outside")
    start(tool("Write", file_path=f"{machine.work}/inside", content="x"), permissions="edits")
    assert asked(machine) is None
    machine.send(tool("Write", file_path=f"{machine.work}/link/new", content="x"))
    assert asked(machine).startswith("Write")
    assert list((machine.root / "outside").iterdir()) == []


@pytest.mark.parametrize(("terminal", "is_file"), [(False, False), (False, True), (True, True)])
def test_the_persons_settings_are_merged_with_ours(machine, start, is_file):
    folder = machine.work / "conf [1]" if is_file else machine.work
    theirs = {
        "env": {"THEIRS": "private-value"},
        "hooks": hooks(PreToolUse='echo "$THEIRS" > ~/hooked'),
        "permissions": {"allow": ["Edit(/free)"]},
        "useAutoModeDuringPlan": True,
    }
    write(folder / "theirs.json", json.dumps(theirs))
    args = ["--settings", "conf [1]/theirs.json" if is_file else json.dumps(theirs)]
    start(tool("Write", file_path=f"{folder}/free", content="x"), args=args)
    assert asked(machine) is None
    assert (folder / "free").exists()
    assert (machine.home / "hooked").read_text() == "private-value\n"
    assert "private-value" not in str(psutil.Process(machine.agent()["pid"]).cmdline())
    machine.ask(tool("EnterPlanMode"))
    machine.send("RUN: touch made")
    assert asked(machine) == "Bash: touch made"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--settings", "absent.json"], "absent.json cannot be read"),
        (["--settings={oops"], "is not a JSON object"),
        (["--permission-mode=acceptEdits"], "no room for --permission-mode acceptEdits at `ask`"),
        (["--dangerously-skip-permissions"], "use --permissions all"),
    ],
)
def test_arguments_that_cannot_be_honoured_are_refused_at_once(machine, puppet, words, complaint):
    assert complaint in machine.swarm("run", "done()", "--", *words, status=1).stderr
    assert machine.call("agent.list")["agents"] == []
