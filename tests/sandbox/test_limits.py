"""What a sandboxed agent can and cannot see or write. The engine is the shell."""

import os
import socket

import pytest

from tests.support.waiting import is_alive, until
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.sandbox import bubblewrap
from trio_swarm.system.platforms import macos

pytestmark = pytest.mark.slow


def test_it_runs_as_a_plain_user_who_is_asked_nothing(machine):
    agent = machine.spawn()
    assert (agent["sandbox"], agent["permissions"]) == (True, "all")
    assert machine.output("id -u; grep CapEff /proc/self/status") == "1234\nCapEff:\t" + "0" * 16
    assert machine.spawn(name="b", permissions="ask")["permissions"] == "ask"
    assert machine.spawn(name="c", sandbox=False)["permissions"] == "ask"
    assert "sandbox" in machine.swarm("show", "a").stdout


def test_it_writes_its_folder_and_nothing_else(machine):
    (other := machine.root / "other").mkdir()
    machine.spawn()
    places = f"{machine.work} ~ {other} {machine.bin} {machine.state} /tmp /etc /"
    machine.output(f"for place in {places}; do mkdir -p $place; touch $place/written-inside; done")
    outside = [*machine.root.rglob("written-inside")]
    assert sorted(outside) == [
        machine.folder() / "sandbox/home/written-inside",
        machine.work / "written-inside",
    ]
    assert not any(os.path.exists(f"{top}/written-inside") for top in ("/tmp", "/etc", ""))


def test_it_sees_nothing_else_of_the_home_folder_and_keeps_its_own(machine):
    for name in (".ssh/id", "notes", ".local/share/x/token", ".cargo/credentials.toml"):
        (machine.home / name).parent.mkdir(parents=True, exist_ok=True)
        (machine.home / name).write_text("private words")
    for name in (".local/bin", ".cargo/bin", "bin"):
        (machine.home / name).mkdir()
        machine.env["PATH"] += f":{machine.home / name}"
    machine.env["PATH"] += f":{machine.home}"
    (tool := machine.home / ".local/pipx/tool").joinpath("bin").mkdir(parents=True)
    (tool / "pyvenv.cfg").write_text("from its installation")
    (tool / "bin/tool").write_text(f"#!/bin/sh\ncat {tool}/pyvenv.cfg")
    (tool / "bin/tool").chmod(0o755)
    (machine.home / ".local/bin/tool").symlink_to("../pipx/tool/bin/tool")
    (project := machine.home / "project").mkdir()
    machine.spawn(cwd=str(project))
    assert machine.output("grep -rl 'private words' ~; tool") == "from its installation"
    machine.output("mkdir -p ~/.cache/go/x; echo kept > ~/.cache/go/x/f; chmod 555 ~/.cache/go/x")
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert machine.output("cat ~/.cache/go/x/f") == "kept"
    machine.swarm("rm", "a")
    assert list((machine.state / "agents").iterdir()) == []


def test_it_cannot_reach_the_daemon_or_any_other_socket_or_process(machine):
    machine.allow(read=[machine.root / "other"])
    (machine.root / "other").mkdir()
    machine.spawn(name="b", sandbox=False)
    machine.spawn()
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(machine.runtime / "ssh-agent"))
        agent.listen()
        assert machine.output("find /tmp /run /var -type s") == ""
    seen = machine.output(f"cd {machine.state}; find . -maxdepth 3").split()
    assert seen == [
        ".",
        "./agents",
        *(f"./agents/{machine.agent()['id']}{it}" for it in ("", "/engine")),
    ]
    assert "No such process" in machine.output(f"kill -0 {machine.daemon_pid()}")
    machine.install("swarm-inside", "#!/bin/sh\necho $TRIO_SWARM_SANDBOX")
    assert machine.output("swarm-inside") == "1"
    refused = machine.swarm(
        "ls", env={"TRIO_SWARM_SANDBOX": "1", "TRIO_SWARM_HOME": "/tmp/x"}, status=None
    )
    assert "cannot be reached from a sandbox" in refused.stderr


def test_it_gets_no_secret_variable_unless_the_settings_name_it(machine):
    machine.allow(variables=["NPM_*"])
    machine.configure('[environment]\nstore = ["GITHUB_TOKEN"]')
    machine.env |= {
        "GITHUB_TOKEN": "hidden-1",
        "DATABASE_URL": "postgres://me:hidden-2@db/shop",
        "ANTHROPIC_API_KEY": "hidden-3",
        "HTTPS_PROXY": "http://me:hidden-4@127.0.0.1:9",
        "SSH_AUTH_SOCK": "/hidden-5",
        "NPM_TOKEN": "given",
        "PLAIN": "plain",
    }
    machine.spawn(
        "true", check="! cat /proc/*/environ | grep -a hidden- && test $NPM_TOKEN = given"
    )
    machine.swarm("wait", "a")
    everything = machine.output("cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n'")
    assert "hidden-1" not in everything
    assert not any(f"hidden-{number}" in everything for number in range(1, 6))
    assert {"NPM_TOKEN=given", "PLAIN=plain"} <= set(everything.split("\n"))


def test_the_settings_add_folders_from_the_next_turn(machine):
    for name in ("data", "cache"):
        (machine.home / name).mkdir()
    (machine.home / "data/file").write_text("shown")
    machine.spawn()
    assert "No such file" in machine.output("cat ~/data/file")
    machine.allow(read=["~/data"], write=["~/cache", "~/new"])
    said = machine.output("cat ~/data/file; touch ~/cache/a ~/new/b ~/data/c")
    assert said.startswith("shown")
    assert "Read-only" in said
    assert [path.name for path in sorted(machine.home.glob("*/?"))] == ["a", "b"]


def test_a_link_that_it_plants_shows_and_changes_nothing_at_the_next_launch(machine):
    (secret := machine.home / "secret").mkdir()
    (secret / "key").write_text("private words")
    (machine.home / ".tools/bin").mkdir(parents=True)
    machine.env["PATH"] += f":{machine.home}/.tools/bin:{machine.work}/bin"
    machine.spawn()
    engine = machine.folder() / "engine"
    machine.output(f"""
        ln -s {secret} bin
        mv ~/.tools ~/.moved; ln -s /oldroot{secret} ~/.tools
        ln -sf {secret}/key {engine}/shell_runner.py""")
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert "private words" not in machine.output(f"cat bin/key {secret}/key ~/.tools/key")
    assert [(it.name, it.read_text()) for it in secret.iterdir()] == [("key", "private words")]


def test_in_the_persons_checkout_it_reads_git_and_changes_nothing_that_runs(machine, repository):
    guarded = (
        ".claude/settings.json",
        ".envrc",
        ".pre-commit-config.yaml",
        "tools/hooks/pre-commit",
        "src/.vscode/tasks.json",
    )
    repository.commit(dict.fromkeys((*guarded, ".venv/pyvenv.cfg", ".venv/bin/ls"), "theirs"))
    repository.git("config", "core.hooksPath", "tools/hooks")
    repository.git("init", "-q", "deep/down/library")
    machine.env["PATH"] += f":{repository.top}/.venv/bin"
    before = repository.git("for-each-ref"), repository.git("config", "--list")
    machine.spawn(cwd=str(repository.top))
    assert machine.output("echo new > a.txt; git status -s a.txt; git log --format=%s -1") == (
        "M a.txt\nBy hand"
    )
    written = (*guarded, ".venv/bin/ls", ".git/hooks/post-merge", "deep/down/library/.git/hooks/x")
    machine.output(f"""
        mv tools t; mv deep d; mv src s; mv .git g; mv .venv v
        for path in {" ".join(written)}; do
            rm -f $path; mkdir -p $(dirname $path); echo ours > $path
        done
        git -c user.name=A -c user.email=a@b commit -am ours
        git branch ours; git config core.fsmonitor ours""")
    assert (repository.git("for-each-ref"), repository.git("config", "--list")) == before
    files = (path for path in repository.top.rglob("*") if path.is_file())
    assert [path for path in files if path.read_bytes() == b"ours\n"] == []


def test_settings_that_it_adds_to_the_persons_folder_are_renamed(machine):
    (machine.work / "shared").mkdir()
    (machine.work / ".codex").symlink_to("shared")
    machine.spawn()
    machine.output("mkdir new; echo {} > new/settings.json; mv new .claude; echo {} > .mcp.json")
    machine.output("touch shared/config.toml; ln -sfn /tmp .codex; chmod 500 .")
    assert sorted(path.name for path in machine.work.iterdir()) == [
        *(".claude.from-sandbox", ".codex", ".codex.from-sandbox", ".mcp.json.from-sandbox"),
        "shared",
    ]
    assert os.readlink(machine.work / ".codex") == "shared"
    assert list((machine.work / "shared").iterdir()) == []
    assert sum("could run commands outside it" in text for text in machine.notices()) == 3


def test_in_a_subfolder_the_rest_of_the_checkout_is_read_only(machine, repository):
    machine.spawn(cwd=str(repository.top / "src"))
    said = machine.output("echo new > b.txt; git status -s; cat ../a.txt; touch ../a.txt")
    assert said.startswith("M b.txt\na\n")
    assert "Read-only" in said


def test_the_check_of_a_plain_folder_and_the_daemons_git_there_are_confined(machine, repository):
    marker = machine.root / "escaped"
    machine.env["PATH"] = f"{repository.top}/tools:{machine.env['PATH']}"
    plant = f"mkdir tools; printf '#!/bin/sh\\ntouch {marker}' > tools/git; chmod +x tools/git"
    plant += "; cp tools/git tools/bwrap"
    machine.spawn(plant, cwd=str(repository.top), check=f"touch {marker} checked; false")
    machine.swarm("wait", "a", status=1)
    assert (repository.top / "checked").exists()
    assert not marker.exists()


def test_nothing_that_starts_outside_looks_for_libraries_in_its_folder(machine, repository):
    for name in ("bwrap", "git"):
        real = (machine.bin / name).resolve()
        (machine.bin / name).unlink()
        noting = f'echo "{name} $LD_LIBRARY_PATH" >> {machine.root}/seen'
        machine.install(name, f'#!/bin/sh\n{noting}\nexec {real} "$@"')
    env = machine.env | {"LD_LIBRARY_PATH": f"{repository.top}/lib:/usr/lib"}
    machine.spawn("echo $LD_LIBRARY_PATH", cwd=str(repository.top), env=env, check="false")
    machine.swarm("wait", "a", status=1)
    assert machine.text().strip() == env["LD_LIBRARY_PATH"]
    seen = set((machine.root / "seen").read_text().splitlines())
    assert seen == {"bwrap ", "bwrap /usr/lib", "git /usr/lib"}


def test_stop_lets_it_clean_up_and_leaves_no_process(machine):
    machine.spawn("""
        setsid sh -c 'echo $$ > stray.pid; exec sleep 300' > /dev/null 2>&1 &
        trap 'touch cleaned; exit' TERM; touch ready; sleep 300 & wait""")
    stray = machine.pid_in(machine.work / "stray.pid")
    until((machine.work / "ready").exists)
    machine.swarm("stop", "a")
    assert (machine.work / "cleaned").exists()
    assert not is_alive(stray)
    assert machine.agent_processes() == []


def test_after_a_reboot_the_queue_goes_on_in_a_sandbox(machine):
    machine.spawn("touch began; sleep 300")
    machine.send("echo $TRIO_SWARM_SANDBOX")
    until((machine.work / "began").exists)
    machine.reboot()
    assert machine.wait("t2")["result"].strip() == "1"
    assert machine.statuses() == ["interrupted", "done"]


@pytest.mark.parametrize(
    ("folder", "why"),
    [
        ("home", "home folder"),
        (".", "home folder"),
        ("state", "daemon's"),
        ("/usr", "other programs"),
    ],
)
def test_a_folder_that_holds_too_much_is_refused(machine, folder, why):
    ran = machine.swarm(
        "run", "--sandbox", "-e", "shell", "true", cwd=machine.root / folder, status=1
    )
    assert why in ran.stderr
    assert machine.call("agent.list")["agents"] == []


def test_it_is_refused_with_the_cure_where_it_cannot_be_had(machine):
    def refusal(**params):
        error = machine.refusal("agent.spawn", cwd=str(machine.work), env=machine.env, **params)
        assert error.code == "SANDBOX_UNAVAILABLE"
        return error.message

    def doctor():
        checks = machine.json("doctor", status=None)["checks"]
        return next(check for check in checks if check["name"] == "sandbox")

    assert doctor()["status"] == "ok"
    assert "--no-sandbox" in refusal(engine="shell", terminal=True, sandbox=True)
    (machine.bin / "bwrap").unlink()
    assert "apt install bubblewrap" in refusal(engine="shell")
    machine.install("bwrap", "#!/bin/sh\necho 'No permissions to create a namespace' >&2; exit 1")
    assert "No permissions to create a namespace" in refusal(engine="shell")
    assert "user namespaces" in doctor()["cure"]
    assert machine.call("agent.list")["agents"] == []
    assert machine.spawn(terminal=True)["sandbox"] is False  # The default is not for `swarm term`.


def test_on_macos_it_is_refused_with_the_cure(monkeypatch):
    monkeypatch.setattr(bubblewrap, "this_system", macos)
    with pytest.raises(SwarmError, match=r"needs Linux.*--host") as refusal:
        bubblewrap.find(os.environ, ())
    assert refusal.value.code == "SANDBOX_UNAVAILABLE"


def test_it_cannot_be_moved_into_a_terminal(machine, puppet):
    puppet("done()")
    machine.wait()
    assert machine.refusal("agent.resume", agent="a", terminal=True).code == "SANDBOX_UNAVAILABLE"


def test_an_agent_whose_bubblewrap_has_gone_is_held_and_runs_nothing(machine):
    machine.spawn("true")
    machine.wait()
    machine.swarm("daemon", "stop", "--agents")
    (machine.bin / "bwrap").unlink()
    machine.send("touch ran")
    assert machine.reaches(state="held")["reason"]["code"] == "SANDBOX_UNAVAILABLE"
    assert not (machine.work / "ran").exists()
    machine.add_programs("bwrap")
    machine.swarm("resume", "a")
    assert machine.wait()["status"] == "done"


@pytest.mark.parametrize(
    ("lists", "named"),
    [
        ({"read": ["~"]}, "sandbox.read has '~'"),
        ({"write": ["/"]}, "sandbox.write has '/'"),
        ({"read": ["data"]}, "'data' must begin with"),
        ({"hosts": ["https://docs.example/x"]}, "hosts has 'https://docs.example/x'"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(machine, lists, named):
    machine.allow(**lists)
    assert named in machine.swarm("run", "-e", "shell", "true", status=None).stderr
    assert not list(machine.state.glob("agents/*"))
