"""Agents, and a daemon, that outlive the shell and the login that started them."""

import os
import shutil
import signal
import sys
import time

import pytest
import trio

from tests.support.machine import PINNED
from tests.support.namespaces import system_program
from tests.support.needs import lacks, need
from tests.support.repository import Repository
from tests.support.stored_text import files_holding
from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.system import login_shell

SECRETS = {"AWS_SECRET_ACCESS_KEY": "hush-aws", "NPM_TOKEN": "hush-npm", "GH_TOKEN": "hush-gh"}
# It prints no secret whole, since its output is stored.
SHOW = 'echo "${AWS_SECRET_ACCESS_KEY#hush}:${NPM_TOKEN#hush}:${GH_TOKEN#hush}"'


def holding(folder, text):
    return [path.name for path in files_holding(folder, text)]


def log_in_with(machine, profile):
    """Give the person a login shell. Whatever the system's own files do, PATH stays ours."""
    machine.env["SHELL"] = system_program("bash")
    (machine.home / ".bash_profile").write_text(f"PATH={machine.bin}\n{profile}\n")


def relaunch(machine):
    machine.call("agent.stop", agent="a")
    machine.call("agent.resume", agent="a")


def ssh_login(machine, name):
    """Start a real SSH agent that holds a key of this name. Returns it and its variables."""
    need("ssh-agent")
    env, key = {"SSH_AUTH_SOCK": str(machine.root / f"{name}.sock")}, machine.root / name
    agent = machine.start(system_program("ssh-agent"), "-D", "-a", env["SSH_AUTH_SOCK"])
    agent.stdout.readline()
    machine.run(system_program("ssh-keygen"), "-t", "ed25519", "-N", "", "-C", name, "-f", key)
    machine.run(system_program("ssh-add"), key, env=env)
    return agent, env


def keys_command():
    return f"{system_program('ssh-add')} -l"


@pytest.mark.slow
def test_secrets_outlive_the_daemon_and_a_logout_off_the_disk_and_go_with_rm(machine):
    machine.configure('[environment]\nstore = ["GH_*"]')
    machine.swarm("run", "-e", "shell", "-n", "a", "true", env=SECRETS)
    assert holding(machine.state, "hush-gh") == ["env.json"]
    assert holding(machine.state, "hush-aws") == []
    (kept,) = machine.runtime.glob("*/*")
    assert (kept.stat().st_mode & 0o777, kept.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    machine.swarm("run", "-e", "shell", "-n", "b", "true", env={"B_TOKEN": "hush-b"})
    machine.cut_power()
    machine.swarm("rm", "b")
    assert list(machine.runtime.glob("*/*")) == [kept]
    machine.clear_runtime_folder()
    assert machine.ask(SHOW)["result"] == "-aws:-npm:-gh\n"
    assert machine.notices() == []


@pytest.mark.slow
def test_secrets_go_with_rm_even_if_the_file_that_says_where_they_are_is_damaged(machine):
    machine.swarm("run", "-e", "shell", "-n", "a", "true", env=SECRETS)
    folder = machine.state / "agents" / machine.agent()["id"]
    machine.cut_power()
    (folder / "env.json").write_text("{")
    assert list(machine.runtime.glob("*/*"))
    machine.swarm("rm", "-f", "a")
    assert list(machine.runtime.glob("*/*")) == []


@pytest.mark.slow
def test_after_a_reboot_secrets_come_from_the_login_shell_or_are_named(machine):
    log_in_with(machine, "echo Welcome; export NPM_TOKEN=hush-login OTHER_TOKEN=unasked")
    machine.swarm("run", "-e", "shell", "-n", "a", "true", env=SECRETS)
    machine.reboot()
    assert machine.ask(f"{SHOW}$OTHER_TOKEN")["result"] == ":-login:\n"
    recovered, lost = machine.notices()
    assert "NPM_TOKEN, so the login shell's is used" in recovered
    assert "without AWS_SECRET_ACCESS_KEY, GH_TOKEN," in lost
    assert holding(machine.state, "hush-") == []

    machine.swarm("stop", "a")  # The cure that the notice gives.
    machine.swarm("resume", "--refresh-env", "a", env=SECRETS)
    assert machine.ask(SHOW)["result"] == "-aws:-npm:-gh\n"
    assert (machine.notices(), holding(machine.state, "hush-")) == ([recovered, lost], [])


@pytest.mark.parametrize(
    ("shell", "file", "line"),
    [
        ("bash", ".profile", "case $- in *i*) export A='1\n2';; esac; sleep 600 &"),
        ("zsh", ".zshrc", "export A='1\n2'"),
        ("fish", ".config/fish/config.fish", "status is-login; and set -x A '1\n2'"),
        ("tcsh", ".login", "setenv A '1\\\n2'"),
    ],
)
async def test_each_kind_of_login_shell_is_read(machine, shell, file, line):
    need(shell)
    (machine.home / file).parent.mkdir(parents=True, exist_ok=True)
    (machine.home / file).write_text(f"echo Welcome\n{line}\n")
    (machine.home / ".local/share/fish/generated_completions").mkdir(parents=True)
    env = machine.env | {"SHELL": system_program(shell), "OF_ONE_SHELL": "1"}
    found = await login_shell.LoginShells(str(machine.state)).environment(env)
    assert (found["A"], found["HOME"]) == ("1\n2", str(machine.home))
    assert "OF_ONE_SHELL" not in found


async def test_a_login_shell_that_hangs_is_ended(machine, mock_clock):
    log_in_with(machine, "echo $$ > pid; sleep 600")

    async def ask():
        assert await login_shell.LoginShells(str(machine.state)).environment(machine.env) is None

    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask)
        pid = await trio.to_thread.run_sync(pid_in, machine.home / "pid")
        await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(login_shell.SECONDS)
    assert not is_alive(pid)


@pytest.mark.slow
def test_a_new_logins_ssh_agent_reaches_launches_setups_checks_and_relay_commands(machine):
    repository, heard = Repository(machine), machine.root / "heard"
    first, old = ssh_login(machine, "monday")
    gone = machine.root / "tmp" / "of-one-shell"
    gone.mkdir()
    machine.configure(f'[worktrees]\nsetup = "{keys_command()}"')
    machine.swarm("daemon", "start", env=old | {"TMPDIR": str(gone)})
    repository.agent("touch new", env=machine.env | old | {"TMPDIR": str(gone)})
    assert repository.changed() == ["new"]
    first.send_signal(signal.SIGKILL)  # Its socket stays, as after a power cut.
    first.wait()
    until(lambda: machine.agent()["work"])  # Until then, its change is measured in that folder.
    shutil.rmtree(gone)
    relaunch(machine)
    assert machine.ask('echo "$TMPDIR"')["result"] == "\n"
    assert "SSH agent that a was started with has ended" in machine.notices()[-1]

    machine.swarm("ls", env=ssh_login(machine, "tuesday")[1])
    machine.swarm("ls", env=ssh_login(machine, "stranger")[1] | {"HOME": str(machine.work)})
    relaunch(machine)
    assert "tuesday" in machine.ask(keys_command())["result"]
    machine.call("agent.merge", agent="a", check=f"{keys_command()} | grep tuesday")
    assert (repository.top / "new").exists()
    machine.swarm("relay", "add", "c", "--kind", "command", f"sh -c '{keys_command()} > {heard}'")
    machine.swarm("relay", "test", "c")
    until(lambda: "tuesday" in heard.read_text())


def install_with_fnm(machine, version):
    """Lay out a Node version with pi in it as `fnm install` and `npm install -g` would."""
    folder = machine.home / ".local/share/fnm/node-versions" / version / "installation/bin"
    folder.mkdir(parents=True)
    for program in ("node", "pi"):
        (folder / program).symlink_to(PINNED / program)
    machine.run(PINNED / "fnm", "default", version)
    return folder


def test_an_engine_that_fnm_put_on_one_shells_path_is_found_after_a_reboot(machine, model):
    if not (PINNED / "fnm").exists():
        lacks("the pinned fnm (contrib/install-fnm)")
    model.install("pi")
    for program in ("node", "pi"):
        (machine.bin / program).unlink()
    first = install_with_fnm(machine, "v22.1.0")
    (first / "tell").symlink_to(system_program("true"))
    use_fnm = f'eval "$({PINNED / "fnm"} env --shell bash)"'
    machine.run("bash", "-c", f"{use_fnm}; swarm run -e pi -n a one")
    assert list(machine.runtime.glob("fnm_multishells/*/bin/pi"))
    machine.clear_runtime_folder()  # A logout, which the daemon outlives.
    machine.swarm("relay", "add", "c", "--kind", "command", "tell")
    machine.swarm("relay", "test", "c")
    machine.swarm("relay", "rm", "c")
    machine.reboot()
    assert machine.ask("two")["result"] == "ECHO: two"


def test_an_engine_whose_folder_is_gone_for_good_is_looked_for_by_the_login_shell(machine, puppet):
    old, new = machine.home / "v20", machine.home / "v22"
    old.mkdir()
    (machine.bin / "claude").rename(old / "claude")
    log_in_with(machine, f"PATH={new}:$PATH")
    puppet("done()", env=machine.env | {"PATH": f"{old}:{machine.bin}"})
    machine.wait()
    machine.reboot()
    old.rename(new)
    assert machine.ask("done()")["status"] == "done"
    assert any(notice.endswith(f"is used: {new}/claude") for notice in machine.notices())


def test_a_daemon_on_another_host_that_shares_the_home_folder_is_named_at_once(machine):
    if not machine.enter:
        lacks("namespaces (unshare, nsenter and ip)")
    machine.swarm("daemon", "start")
    host, pid = os.uname().nodename, machine.daemon_pid()
    # As over NFS: the same files and locks, but no process and no socket that works.
    rename = f"{sys.executable} -c 'import socket; socket.sethostname(\"second\")'"
    hide = f"{system_program('mount')} --bind {machine.root}/tmp {machine.state}/run"
    unshare = (system_program("unshare"), "--uts", "--pid", "--fork", "--mount-proc")
    for verb in ("ls", "daemon stop", "daemon restart"):
        began = time.monotonic()
        ran = machine.run(*unshare, "sh", "-c", f"{rename} && {hide} && swarm {verb}", status=1)
        assert f"runs on {host}," in ran.stderr
        assert time.monotonic() - began < 20
    assert machine.daemon_pid() == pid
