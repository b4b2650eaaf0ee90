"""Several machines as one, through real ssh and sshd."""

import json
import subprocess
import sys
import threading

import pytest

from tests.support.examples import examples
from tests.support.fleet import open_fleet
from tests.support.machine import CHECKOUT
from tests.support.model import Model
from tests.support.processes import command_lines
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tests.support.web import WebServer

pytestmark = pytest.mark.slow

HOLD = "echo ran >> runs; echo before; until [ -e go ]; do sleep 0.02; done; echo after"


@pytest.fixture
def box(machine):
    with open_fleet(machine, "box") as fleet:
        fleet.add(fleet.hosts[0])
        yield fleet.hosts[0]


def hear(stream):
    """The lines of a pipe, in a list that grows."""
    lines = []
    threading.Thread(target=lambda: [lines.append(line) for line in stream], daemon=True).start()
    return lines


def has(lines, text):
    return until(lambda: any(text in line for line in lines))


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=90)
    assert process.returncode == status, (stdout, stderr)
    return stdout, stderr


def test_on_three_machines_every_turn_runs_once_and_is_told_truly_through_cut_links(machine):
    with open_fleet(machine, "box", "lab") as fleet:
        box, lab = fleet.hosts
        model = Model(lab)
        model.install("claude")
        lab.login_script()
        for host in fleet.hosts:
            swallow = CHECKOUT / "tests" / "support" / "swallow.py"
            host.install("swallow", f'#!/bin/sh\nexec {sys.executable} -S {swallow} "$@"')
            fleet.add(host, "--swarm", "swallow")

        def cut_after_acceptance(host, mark, *words):
            (host.home / "swallow").write_text(mark)
            command = machine.start("swarm", *words)
            until(lambda: not (host.home / "swallow").exists())
            host.cut()
            return finish(command)[0]

        gated = f"GATE: {lab.home / 'go'}"
        machine.swarm("run", "-d", "-e", "shell", "-n", "a", HOLD)
        started = cut_after_acceptance(box, "runs", "run", "-d", "-eshell", "--host", "box", HOLD)
        (agent,) = box.call("agent.list")["agents"]
        assert started == f"box:{agent['name']}\n"
        machine.swarm("set", started.strip(), "-n", "a")
        running = machine.start("swarm", "--json", "run", "-e", "claude", "-n", "lab:a", gated)
        until(model.prompts)
        sent = cut_after_acceptance(box, "exit 7", "send", "box:a", "echo ran >> runs; exit 7")
        assert sent == "Queued t2 for a.\n"
        assert cut_after_acceptance(lab, "second", "send", "lab:a", "second") == sent

        following = machine.start("swarm", "logs", "-f", "--json", "box:a")
        machine.spawn(name="idle")  # What is said of it shows that the wait has begun.
        waiting = machine.start("swarm", "--json", "wait", "box:a", "lab:a", "a", "idle")
        assert waiting.stderr.readline() == "idle has had no turn.\n"
        events, said = hear(following.stdout), hear(following.stderr)
        has(events, '"text": "before')
        hasty = machine.start("swarm", "wait", "--timeout", "2", "box:a", "idle")
        assert hasty.stderr.readline() == "idle has had no turn.\n"
        lab.cut()
        box.switch_off()
        has(said, "The link to box is down")
        assert hasty.wait(40) == 124
        for folder in (machine.work, box.home, lab.home):
            (folder / "go").touch()
        box.wait("t2")
        box.switch_on()

        turns = json.loads(finish(waiting, 1)[0])["turns"]
        told = sorted((turn.get("host", ""), turn["id"], turn["status"]) for turn in turns)
        assert told == [
            ("", "t1", "done"),
            *[("box", "t1", "done"), ("box", "t2", "failed")],
            *[("lab", "t1", "done"), ("lab", "t2", "done")],
        ]
        truth = machine.turns() + [t | {"host": h.name} for h in fleet.hosts for t in h.turns()]
        assert sorted(turns, key=str) == sorted(truth, key=str)
        assert json.loads(finish(running)[0]) == lab.turns()[0]
        assert box.turns()[0]["result"] == "before\nafter\n"
        assert (box.home / "runs").read_text() == "ran\nran\n"
        assert (machine.work / "runs").read_text() == "ran\n"
        assert [prompt.strip() for prompt in model.prompts()] == [gated, "second"]

        until(lambda: list(map(json.loads, events)) == box.events())
        has(said, "The link to box is back")
        listing = machine.json("ls", "--all-hosts")
        assert [agent["host"] for agent in listing["agents"]] == ["local", "local", "box", "lab"]
        digest = machine.swarm("digest", "--all-hosts").stdout
        assert "Failed\n  box:a t2" in digest
        assert "on local, box, lab: 4 done, 1 failed" in digest
        stopped = machine.json("stop", "idle", "box:a")["agents"]
        assert [agent.get("host") for agent in stopped] == [None, "box"]
        removed = machine.swarm("rm", "a", "box:a", "lab:a").stdout
        assert removed == "Removed a.\nRemoved box:a.\nRemoved lab:a.\n"
        assert following.wait(40) == 0
        until(lambda: not box.bridges() + lab.bridges())
        assert {argv[0][-5:] for argv in command_lines(fleet.ssh_processes()).values()} == {"[mux]"}


def test_a_silent_link_is_replaced_and_a_silent_host_holds_up_no_other(machine):
    with open_fleet(machine, "box", "mute") as fleet:
        box, mute = fleet.hosts
        fleet.add(box)
        mute.switch_off()
        assert "mute is unreachable" in fleet.add(mute).stderr
        mute.switch_on()
        mute.hold_listener()
        machine.spawn(name="here")
        box.spawn(HOLD)
        following = machine.start("swarm", "logs", "-f", "box:a")
        lines = hear(following.stdout)
        has(lines, "before")
        waiting = machine.start("swarm", "wait", "box:a", "here")
        assert waiting.stderr.readline() == "here has had no turn.\n"

        listing = machine.start("swarm", "ls", "--all-hosts")
        rows = hear(listing.stdout)
        has(rows, "here ")
        assert "mute" not in "".join(rows)
        has(rows, "box:a ")
        box.fall_silent()
        (box.work / "go").touch()
        has(rows, "mute is unreachable: no answer in 5 s")
        assert listing.wait(40) == 0

        assert finish(waiting)[0] == "before\nafter\n"
        has(lines, "t1 done")
        assert lines[1:3] == ["before\n", "after\n"]


def test_a_remote_agent_has_that_login_s_environment_and_folders(machine, box):
    box.swarm("daemon", "restart", env={"OF_THE_DAEMON": "1"})
    box.login_script("export OF_THE_LOGIN=1; umask 027; echo Welcome; echo Mind >&2; printf '{'")
    odd = "it's $(touch owned) `touch owned`; é"
    for folder in (odd, "shop"):
        (box.home / folder).mkdir()

    def run(*words):
        here = {"OF_THE_LAPTOP": "1"}
        return machine.swarm("--host", "box", "run", "-e", "shell", *words, env=here).stdout

    script = "pwd; umask; env | grep ^OF_"
    assert run("-n", "a", script, "--") == f"{box.home}\n0027\nOF_THE_LOGIN=1\n"
    assert run("-C", f"~/{odd}", "pwd # '\"$(") == f"{box.home / odd}\n"
    assert run("-C", "shop", "pwd") == run("-C", machine.home / "shop", "pwd")
    assert not list(machine.root.rglob("owned"))

    box.login_script("export OF_THE_LOGIN=2")
    box.call("agent.stop", agent="a")
    refusal = machine.swarm("send", "box:a", "true", status=1).stderr
    assert "`swarm --host box resume a` starts it" in refusal
    machine.swarm("resume", "--refresh-env", "box:a", env={"OF_THE_LAPTOP": "1"})
    assert box.ask("env | grep ^OF_")["result"] == "OF_THE_LOGIN=2\n"
    assert box.logins() == 1
    assert not (machine.state / "daemon.log").exists()

    # By a clock that is an hour behind, t3 would not have ended yet.
    box.ask("false")
    box.ask("echo latest")
    behind = (
        "import sys, time; now = time.time; time.time = lambda: now() - 3600\n"
        "from trio_swarm.frontends.cli.main import main; sys.exit(main())"
    )
    assert machine.run(sys.executable, "-c", behind, "wait", "box:a").stdout == "latest\n"

    both_clients = """if True:
        import trio
        from trio_swarm.client import BlockingClient, open_client
        from trio_swarm.protocol import methods
        async def main():
            async with open_client(host="box") as swarm:
                spawn = methods.Spawn("~", "shell", "env | grep ^OF_", "typed")
                await swarm.call(methods.WaitTurn((await swarm.call(spawn)).id))
        trio.run(main)
        with BlockingClient(host="box") as swarm:
            print(swarm.call("turn.get", agent="typed")["result"], end="")
    """
    assert machine.run(sys.executable, "-c", both_clients).stdout == "OF_THE_LOGIN=2\n"


def test_verbs_about_a_machine_act_on_the_host_and_a_stop_there_is_respected(machine, box):
    box.login_script("echo Welcome")
    box.spawn(HOLD)
    added = machine.swarm("job", "add", "n", "--agent", "box:a", "--cron", "@yearly", "true")
    assert "`swarm --host box service install`" in added.stderr
    assert [job["name"] for job in box.call("job.list")["jobs"]] == ["n"]
    assert machine.swarm("ls", "-q", "--host", "box").stdout == "box:a\n"
    ping = '{"jsonrpc":"2.0","id":1,"method":"daemon.info"}\n'
    reply = json.loads(machine.swarm("bridge", "--host", "box", input=ping).stdout)
    assert reply["result"]["pid"] == (pid := box.daemon_pid())

    following = machine.start("swarm", "logs", "-f", "box:a")
    has(hear(following.stdout), "before")
    assert machine.json("--host=box", "daemon", "restart")["pid"] == box.daemon_pid() != pid
    assert "leaving 1 engine" in machine.swarm("daemon", "stop", "--host", "box").stdout
    assert following.wait(40) == 1
    assert "box: The daemon was stopped" in following.stderr.read()
    assert "not running" in machine.swarm("--host", "box", "daemon", "status", status=1).stderr
    assert not (machine.state / "daemon.log").exists()

    machine.swarm("host", "rm", "box")
    until(lambda: not box.fleet.ssh_processes())


def test_merge_relay_and_the_servers_act_on_the_host(machine, box):
    identity = "git config user.name test; git config user.email test@example.invalid"
    box.run("sh", "-ec", f"git init -q; {identity}; git commit -qm first --allow-empty")
    machine.swarm("run", "-w", "-e", "shell", "-C", box.work, "-n", "box:a", "echo new > file")
    check = 'test -z "$OF_THE_LAPTOP" && test -n "$SSH_CONNECTION"'
    machine.swarm("merge", "box:a", "--check", check, env={"OF_THE_LAPTOP": "1"})
    assert (box.work / "file").read_text() == "new\n"

    added = machine.swarm("relay", "add", "r", "--host", "box", "--kind", "command", "cat")
    assert "swarm --host box relay test r" in added.stderr
    assert box.call("relay.list")["relays"][0]["url"] == str(box.bin / "cat")

    editor = machine.start("swarm", "acp", "--host", "box", stdin=subprocess.PIPE)
    for method, params in (("initialize", {"protocolVersion": 1}), ("session/list", {})):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=editor.stdin, flush=True)
        reply = json.loads(editor.stdout.readline())
    assert [session["cwd"] for session in reply["result"]["sessions"]] == [box.agent()["cwd"]]
    box.cut()
    assert editor.wait(40) == 1

    web = WebServer(machine, "--host", "box")
    ask_the_page = f"""if True:
        import trio, trio_websocket
        async def main():
            url = "ws://127.0.0.1:{web.port}/rpc"
            headers = [("Authorization", "Bearer {web.token}")]
            async with trio_websocket.open_websocket_url(url, extra_headers=headers) as socket:
                await socket.send_message('{{"jsonrpc":"2.0","id":1,"method":"agent.list"}}')
                print(await socket.get_message())
        trio.run(main)
    """
    listed = json.loads(machine.run(sys.executable, "-c", ask_the_page).stdout)["result"]
    assert [agent["id"] for agent in listed["agents"]] == [box.agent()["id"]]
    fetch = "import sys, urllib.request as web; print(web.urlopen(sys.argv[1]).read().decode())"
    place = machine.run(sys.executable, "-c", fetch, f"{web.address}place.js").stdout
    assert 'hostName = "box";' in place
    web.stop()
    assert not (machine.state / "daemon.log").exists()


def test_the_manual_s_example_works(machine, box):
    (example,) = examples("docs/hosts.md", "sh")
    (box.home / "shop").mkdir()
    said = machine.run("sh", "-ec", example.replace("me@box.example", "box.test")).stdout
    assert "built\nQueued t2 for build.\ntested\nNAME" in said
    assert "box:build" in said


def test_a_login_that_cannot_work_is_told_with_its_cure(machine, box):
    def refusal():
        return machine.swarm("ls", "--host", "box", status=1).stderr

    newer = (
        "import sys, trio_swarm.protocol as ours; ours.VERSION = 2\n"
        "from trio_swarm.frontends.cli.main import main; sys.exit(main())"
    )
    said = machine.run(sys.executable, "-c", newer, "ls", "--host", "box", status=1).stderr
    assert "speaks protocol 1" in said
    assert "then run `swarm --host box daemon restart`" in said
    machine.run(sys.executable, "-c", newer, "--host", "box", "daemon", "status")

    (box.bin / "swarm").rename(box.home / "swarm")
    assert "`swarm host add box box.test --swarm PATH`" in refusal()
    assert "answers on" in box.fleet.add(box, "--swarm", "~/swarm").stderr
    box.login_script("echo Closed for repairs >&2; exit 3")
    assert "ended before swarm had started: Closed for repairs." in refusal()

    box.cut()
    (box.home / ".ssh" / "authorized_keys").write_text("")
    assert "`ssh-copy-id box.test`" in refusal()
    known = box.fleet.ssh / "known_hosts"
    known.write_text(forged := f"[127.0.0.1]:{box.port} {box.fleet.key}")
    assert "host key of box has changed" in refusal()
    assert known.read_text() == forged
    known.write_text("")
    assert "Run `ssh box.test` once" in refusal()
    assert known.read_text() == ""
    (machine.bin / "ssh").unlink()
    assert "Install OpenSSH" in refusal()


def test_a_hosts_complaint_is_shown_though_it_overtakes_the_bridges_reply(machine, box):
    box.swarm("daemon", "stop")
    real = (box.bin / "swarm").readlink()
    held_back = 'read blank; read -r greeting; echo "$greeting"; rest=$(cat); echo "$rest"'
    box.install("swarm", f'#!/bin/bash\nset -o pipefail\n{real} "$@" | {{ {held_back}; }}\n')
    said = machine.swarm("--host", "box", "daemon", "status", status=1).stderr
    assert said.count("not running") == 1


def test_a_login_script_that_leaves_a_process_or_never_ends_hangs_nothing(machine, box):
    box.login_script("sleep 600 &")  # sshd keeps the channel open for as long as this lives.
    box.spawn(HOLD)
    following = machine.start("swarm", "logs", "-f", "box:a")
    has(lines := hear(following.stdout), "before")
    restarted = machine.swarm("--host", "box", "daemon", "restart")
    assert "trio-swarm login" not in restarted.stderr
    (box.work / "go").touch()
    has(lines, "t1 done")
    assert lines[1:3] == ["before\n", "after\n"]

    box.login_script("sleep 600 & echo Closed >&2; exit 3")
    assert "had started: Closed." in machine.swarm("ls", "--host", "box", status=1).stderr

    box.login_script("exec bash")
    with_a_person = """if True:
        import sys
        from trio_swarm.client.ssh import remote_bridge
        from trio_swarm.frontends.cli import host_choice, main
        remote_bridge._GREETING_SECONDS, host_choice._has_person = 0.5, lambda: True
        sys.exit(main.main())
    """
    said = machine.run(sys.executable, "-c", with_a_person, "ls", "--host", "box", status=1).stderr
    assert "box let you in, but" in said
    assert "start no other shell" in said


def test_shells_that_are_not_posix_give_their_login_s_environment(machine, box):
    (box.home / ".config" / "fish").mkdir(parents=True)
    for shell, script, line in (
        ("tcsh", ".login", "setenv {} {}\n"),
        ("fish", ".config/fish/config.fish", "status is-login; and set -x {} {}\n"),
    ):
        env = box.env | {"OF_THE_LOGIN": shell}
        (box.home / script).write_text("".join(line.format(*pair) for pair in env.items()))
        box.change_shell(shell)
        ran = machine.swarm("run", "--host", "box", "-e", "shell", "echo $OF_THE_LOGIN")
        assert ran.stdout == f"{shell}\n"


def test_on_a_terminal_ssh_may_ask_and_a_pane_and_the_dashboard_outlive_a_cut(machine, box):
    box.cut()
    (box.fleet.ssh / "known_hosts").write_text("")
    terminal = Terminal(machine)
    terminal.type("swarm ls --all-hosts; echo status $?")
    terminal.shows(r"does not trust the host key of box(?s:.*)status 0")
    terminal.type("clear; swarm term -n box:a; echo status $?")
    terminal.shows("continue connecting")
    terminal.type("yes")

    def viewers():
        has_pane = box.call("agent.list")["agents"] and box.agent()["pane"]
        return has_pane and box.tmux("list-clients", "-F", "#{client_pid}").split()

    first = until(viewers)
    terminal.type("echo $USER-$((6 * 7))")
    terminal.shows("box-42")
    box.cut()
    until(lambda: viewers() and viewers()[0] not in first)
    terminal.type("echo again-$((6 * 7))")
    box.shows("again-42")
    box.tmux("detach-client", "-s", box.agent()["pane"])
    terminal.shows("status 0")

    machine.spawn(name="here")
    terminal.type("clear; swarm top --all-hosts")
    terminal.shows(r"box:a(?s:.*)here|here(?s:.*)box:a")
    box.cut()
    box.spawn(name="later")
    terminal.shows("box:later")
