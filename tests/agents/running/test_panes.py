"""Terminals and programs with no signals, in real tmux; and reboots of real interfaces."""

import contextlib
import os
import random
import signal
import sys

import psutil
import pytest

from tests.support.engines import NAMES
from tests.support.machine import CHECKOUT
from tests.support.needs import need
from tests.support.processes import all_arguments, command_lines
from tests.support.terminal import Terminal
from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.agents.running.pane.handle import hook_command

pytestmark = pytest.mark.slow

PROGRAM = """#!/bin/sh
echo "started with $*"
while read -r line; do echo "got <$line>"; done
"""
SETTINGS = """
[restore]
settle = 0.5
[engines.mine]
protocol = "terminal"
command = ["mine", "--new", "{conversation}"]
resume = ["mine", "--resume", "{conversation}"]
"""


@pytest.fixture(autouse=True)
def mine(machine):
    need("tmux")
    machine.install("mine", PROGRAM)
    machine.configure(SETTINGS)


def test_a_pane_and_its_hooks_need_nothing_from_an_installation_that_an_upgrade_removes(machine):
    machine.spawn(engine="mine", terminal=True)
    machine.shows("started with")
    started_by = machine.tmux("list-panes", "-aF", "#{pane_start_command}")
    hook = hook_command(str(machine.folder()))
    for ours in (str(CHECKOUT), sys.prefix):
        assert ours not in started_by + hook
    machine.run(
        "sh",
        "-c",
        hook,
        input='{"said": "so"}',
        env=psutil.Process(machine.agent()["pid"]).environ(),
    )
    assert "said" in (machine.folder() / "pane/signals").read_text()


def test_awkward_folders_arguments_and_prompts_stay_text_and_secrets_stay_out_of_tmux(machine):
    odd = """-it's "#{pane_id}" $(touch no) %H;"""
    (machine.work / odd).mkdir()
    words = ("run", "-e", "mine", "-n", "a.b", f"-C./{odd}", "-", "--", odd, ";")
    assert "t1 done" in machine.swarm(*words, input=odd, env={"SECRET": "hunter2"}).stderr
    agent = machine.agent("a.b")
    machine.shows(f"started with --new {agent['conversation']} {odd} ;", "a.b")
    machine.shows(f"got <{odd}>", "a.b")
    engine = psutil.Process(agent["pid"])
    assert (engine.cwd(), engine.environ()["SECRET"]) == (str(machine.work / odd), "hunter2")
    asked = ("showenv", "-g", ";", "showenv", ";", "lsp", "-aF", "#{pane_start_command}")
    argvs = all_arguments(machine.processes())
    assert "hunter2" not in machine.tmux(*asked, name="a.b") + argvs
    assert list(machine.root.rglob("no")) == []


def test_a_state_folder_with_awkward_characters_holds_terminals_too(machine):
    machine.state = machine.root / """#{x} 'y' "$z";"""
    machine.env["TRIO_SWARM_HOME"] = str(machine.state)
    machine.swarm("term", "-n", "a")
    machine.swarm("send", "--wait", "a", "echo it-$((6 * 7))")
    machine.shows("it-42")
    machine.type("exit")
    machine.reaches(state="stopped")


@pytest.mark.parametrize(
    ("script", "mention"), [(None, "need tmux"), ("echo tmux 2.9a", "too old")]
)
def test_without_a_usable_tmux_the_error_is_clear_and_headless_agents_work(
    machine, script, mention
):
    (machine.bin / "tmux").unlink()
    if script:
        machine.install("tmux", f"#!/bin/sh\n{script}\n")
    assert mention in machine.swarm("term", status=1).stderr
    machine.swarm("run", "-e", "shell", "-n", "a", "true")
    assert machine.swarm("ls", "-q").stdout == "a\n"


def test_the_server_outlives_the_daemon_and_goes_with_the_last_pane(machine):
    machine.swarm("term", "-n", "a")
    machine.ask("setsid sh -c 'trap \"\" HUP; echo $$ > left; exec sleep 300' &")
    left, shell = pid_in(machine.work / "left"), machine.agent()["pid"]
    machine.kill_daemon()
    machine.reaches(state="live", pid=shell)
    machine.swarm("rm", "a")
    assert not is_alive(left)
    until(lambda: machine.agent_processes() == [])


def test_exit_leaves_a_shell_closing_a_pane_stops_and_a_killed_server_restores(machine):
    for name in ("exits", "closed", "restored"):
        machine.spawn(name=name, engine="mine")
        machine.reaches(name, state="live")
    before = machine.agent("restored")
    machine.press("C-d", name="exits")
    machine.tmux("kill-pane", "-t", machine.agent("closed")["pane"], name="closed")
    machine.reaches("exits", engine="shell", state="live", pane="%0")
    machine.reaches("closed", state="stopped")

    os.kill(psutil.Process(before["pid"]).ppid(), signal.SIGKILL)
    until(lambda: machine.agent("restored")["pid"] not in (None, before["pid"]))
    machine.shows(f"started with --resume {before['conversation']}", "restored")
    machine.reaches("exits", engine="shell", state="live")
    assert machine.agent("closed")["state"] == "stopped"


def test_a_program_that_exits_at_once_fails_with_its_last_lines(machine):
    machine.install("mine", "#!/bin/sh\necho no licence; exit 2\n")
    assert "no licence" in machine.swarm("run", "-e", "mine", "-n", "a", "task", status=1).stderr
    assert machine.agent()["reason"]["code"] == "ENGINE_DID_NOT_START"
    until(lambda: machine.agent_processes() == [])


def test_a_key_that_an_engine_prints_is_not_logged(machine):
    machine.install("claude", "#!/bin/sh\necho bad key $TRIO_SWARM_GATEWAY_KEY; exit 2\n")
    (machine.home / "key").write_text("dummy-gateway-key")
    machine.configure('[profiles.team]\nkey_file = "~/key"')
    machine.spawn(engine="claude", terminal=True, profile="team")
    assert "bad key [redacted]" in machine.reaches(state="failed")["reason"]["detail"]


def test_attach_enters_the_pane_from_inside_another_tmux_and_leaves_it_running(machine):
    terminal = Terminal(machine)
    terminal.type("swarm term -n a; echo back-$?")
    terminal.shows("detaches")
    terminal.type("echo in-$TRIO_SWARM_AGENT")
    terminal.shows("in-a-")
    terminal.press("C-\\")
    terminal.shows("back-0")
    machine.swarm("run", "-d", "-e", "mine", "-n", "b")
    machine.tmux("rename-session", "-t", machine.agent()["pane"], "renamed")
    terminal.type("swarm attach a")
    terminal.shows("in-a-")
    terminal.type("swarm attach b")
    terminal.shows("started with --new")
    terminal.press("C-z")
    terminal.type("still here")
    terminal.shows("got <still here>")
    assert "^Z" not in terminal.screen()


def test_a_dialog_at_start_is_blocked_and_nothing_is_typed_into_it(machine, model):
    model.install("claude")
    (machine.home / ".claude.json").write_text('{"hasCompletedOnboarding": true}')
    machine.spawn("task", engine="claude", terminal=True)
    agent = machine.reaches(state="starting", phase="blocked")
    assert "trust" in agent["requests"][0]["detail"]
    assert machine.statuses() == ["queued"]


def shut_down(machine, seed):
    """SIGTERM to everything in some order, then SIGKILL for what is left, as init does."""
    running = command_lines(machine.processes())
    processes = [process for process, argv in running.items() if "tests.standin" not in argv]
    random.Random(seed).shuffle(processes)
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
    psutil.wait_procs(processes, timeout=4)
    machine.cut_power()


@pytest.mark.timeout(400)
@pytest.mark.parametrize("how", ["SIGKILL", "SIGTERM"])
def test_real_interfaces_come_back_after_a_reboot(machine, model, how):
    engines = {name: model.install(name) for name in NAMES[:2]}
    settings = "[restore]\nsettle = 2\n"
    for profile, name in (*zip(engines, engines, strict=True), ("keyless", "claude")):
        (machine.home / profile).mkdir()
        (machine.home / profile / "key").write_text(f"key-of-{profile}")
        engines[name].accept_dialogs(machine, machine.home / profile)
        url = f"{model.url}{engines[name].GATEWAY_PATH}"
        settings += f'[profiles.{profile}]\nbase_url = "{url}"\nkey_file = "~/{profile}/key"\n'
        settings += f'config_dir = "~/{profile}"\n'
    machine.configure(settings)
    engines["claude"].accept_dialogs(machine)
    agents = {name: (name, name) for name in engines}
    agents |= {"keyless": ("claude", "keyless"), "forgotten": ("claude", None)}
    for name, (engine, profile) in agents.items():
        chosen = engines[engine].OTHER_MODEL[0]
        machine.spawn(f"I am {name}", name, engine, terminal=True, profile=profile, model=chosen)
        assert machine.wait(name=name)["result"] == f"ECHO: I am {name}"
        until(lambda e=engines[engine], n=name: e.has_stored(machine, f"ECHO: I am {n}"))
    before = {name: machine.agent(name) for name in agents}

    machine.cut_power() if how == "SIGKILL" else shut_down(machine, seed=1)
    (machine.home / "keyless" / "key").unlink()
    engines["claude"].forget(machine)
    until(lambda: machine.call("daemon.info")["restore"]["done"], seconds=120)

    for name in engines:
        assert machine.ask("RECALL", name)["result"] == f"RECALL: I am {name}"
        assert model.requests()[-1]["keys"] == [f"key-of-{name}"]
        after, same = machine.agent(name), ("id", "engine", "cwd", "profile", "conversation")
        assert [after[field] for field in same] == [before[name][field] for field in same]
        assert psutil.Process(after["pid"]).cwd() == str(machine.work)
    (notice,) = machine.notices("forgotten")
    assert "started fresh" in notice
    assert machine.ask("RECALL", "forgotten")["result"].strip() == "RECALL:"
    machine.reaches("keyless", state="failed", pid=None)
    assert len(machine.tmux("list-panes", "-a", name="claude").splitlines()) == len(agents) - 1
    status = machine.swarm("daemon", "status").stdout
    assert f"restore  {len(agents) - 1} restored, 1 skipped, 0 failed" in status
