"""The relay in a real daemon, with real receivers on loopback."""

import base64
import json
import re
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.machine import CHECKOUT
from tests.support.namespaces import system_program
from tests.support.needs import need
from tests.support.ntfy import FREE_PORT, Ntfy
from tests.support.processes import all_arguments
from tests.support.repository import Repository
from tests.support.waiting import is_alive, pid_in, until

pytestmark = pytest.mark.slow

TOKEN = "dummy-relay-token-5d1e"
SECRET = "whsec_" + base64.b64encode(b"a dummy secret of 32 bytes......").decode()
GREET = """import socket, sys
socket.create_connection(("127.0.0.1", sys.argv[1])).sendall(sys.argv[2].encode())"""


@pytest.fixture
def web(machine):
    module = "tests.support.webhook_server"
    server = machine.start(sys.executable, "-m", module, machine.root, cwd=CHECKOUT)
    url, closed = server.stdout.readline().split()

    def posts(path=""):
        found = lines_of(machine.root / "posts.jsonl")
        return [post for post in found if post["path"].startswith(path)]

    return SimpleNamespace(url=url, closed=closed, posts=posts, outage=machine.root / "outage")


@pytest.fixture
def token(machine):
    (machine.work / "token").write_text(TOKEN + "\n")
    return machine.work / "token"


def lines_of(path):
    return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []


def phases(messages):
    return [message["activity"] and message["activity"]["phase"] for message in messages]


def taken(web, path=""):
    return [json.loads(post["body"]) for post in web.posts(path) if post["status"] == 200]


def relays(machine):
    return {relay["name"]: relay for relay in machine.call("relay.list")["relays"]}


def test_a_real_ntfy_server_gets_the_alerts_of_a_real_engine(machine, model):
    ntfy = Ntfy(machine)
    alerts = ntfy.alerts
    model.install("claude")

    machine.configure('[web]\naddress = "https://laptop.test/swarm#token=pasted-by-mistake"')

    machine.swarm("relay", "add", "phone", ntfy.topic, "--kind", "ntfy")
    machine.swarm("relay", "test", "phone")
    project = machine.work / "café\r\nPriority: 1"
    project.mkdir()
    machine.spawn("RUN: touch allowed", engine="claude", cwd=str(project))
    machine.reaches(phase="blocked")
    until(lambda: relays(machine)["phone"]["backlog"] == 0)
    machine.swarm("daemon", "restart")
    machine.swarm("approve", "a")
    machine.wait()
    until(lambda: relays(machine)["phone"]["backlog"] == 0)
    machine.spawn("until [ -e one ]; do sleep 0.02; done; false", name="b")
    machine.send("until [ -e two ]; do sleep 0.02; done", name="b")
    for count, gate in enumerate(("one", "two"), 4):
        (machine.work / gate).touch()
        until(lambda count=count: len(alerts()) == count)
    host, page = machine.call("daemon.info")["host"], "https://laptop.test/swarm/"
    assert alerts(["click"])[:2] == [(page,), (f"{page}#agent={machine.agent()['id']}",)]
    assert alerts() == [
        ("test: The relay works", 3, f"trio-swarm on {host}"),
        ("a: Needs approval", 5, f"{project.name} on {host}"),
        ("a: Done", 3, f"{project.name} on {host}"),
        ("b: Working; an earlier turn failed", 3, f"work on {host}"),
        ("b: Done; an earlier turn failed", 4, f"work on {host}"),
    ]


def test_a_real_ntfy_server_hears_of_goals_that_wait_for_a_person(machine):
    ntfy, repo = Ntfy(machine), Repository(machine)
    machine.swarm("relay", "add", "phone", ntfy.topic, "--kind", "ntfy")
    repo.spawn("false", name="first")
    repo.spawn("true", name="second", after=["first"])
    (repo.top / "a.txt").write_text("by hand\n")
    repo.spawn("echo other > a.txt", name="third", land="merge")
    until(lambda: len(ntfy.alerts()) == 3)
    assert sorted(ntfy.alerts(["title", "priority", "tags"])) == [
        ("first: Failed", 4, ["x"]),
        ("second: Not started: a task before it failed", 4, ["raised_hand"]),
        ("third: Landing: it waits for you", 4, ["raised_hand"]),
    ]


def test_a_signed_final_state_from_an_outage_arrives_after_the_daemon_is_killed(
    machine, web, token
):
    (machine.work / "secret").write_text(SECRET)
    flags = ("--token-file", "token", "--secret-file", "secret")
    machine.swarm("relay", "add", "hook", f"{web.url}/in", *flags)
    web.outage.touch()
    machine.spawn("echo private; exit 3")
    machine.wait()
    until(lambda: any('"failed"' in post["body"] for post in web.posts()))
    machine.kill_daemon()
    web.outage.unlink()
    agent, host = machine.agent(), machine.call("daemon.info")["host"]
    (message,) = until(lambda: taken(web))
    assert re.fullmatch(r"[\d-]{10}T[\d:.]+Z", message["activity"].pop("updated_at"))
    assert message == {
        "host": host,
        "agent": agent["id"],
        "replay": False,
        "activity": {
            "name": "a",
            "project": "work",
            "phase": "failed",
            "headline": "Failed",
            "state": "live",
            "reason": None,
            "attention": agent["attention"]["code"],
            "turn": "t1",
            "request": None,
            "model": None,
        },
    }
    refused, post = web.posts()[-2:]
    assert post["headers"]["authorization"] == f"Bearer {TOKEN}"
    assert post["headers"]["webhook-id"] == refused["headers"]["webhook-id"]
    assert Webhook(SECRET).verify(post["body"], post["headers"])["agent"] == agent["id"]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(post["body"].replace("failed", "done"), post["headers"])


def test_bad_destinations_delay_nothing_show_in_ls_and_give_no_secret_away(machine, web, token):
    for name in ("stall", "401", "307", "429", "garbage", "good"):
        url = f"{web.url}/{name}?key=dummy-query-key"
        machine.call("relay.add", name=name, url=url, token_file=str(token))
    machine.call("relay.add", name="down", url=web.closed)
    machine.call("relay.add", name="not-tls", url=web.url.replace("http", "wss"))
    hang = f"sh -c 'sleep 300 & echo $! >> {machine.work}/pid; wait'"
    machine.call("relay.add", name="hangs", url=hang, kind="command")
    blab = "sh -c 'echo no $TRIO_SWARM_RELAY_TOKEN >&2; exit 4'"
    machine.call("relay.add", name="exits", url=blab, kind="command", token_file=str(token))
    machine.spawn("sleep 300")
    until(lambda: phases(taken(web, "/good")) == ["working"])
    grandchild = pid_in(machine.work / "pid")
    assert TOKEN not in all_arguments(machine.agent_processes())

    until(lambda: sum(relay["status"] == "failing" for relay in relays(machine).values()) == 9)
    until(lambda: not is_alive(grandchild))
    listing = machine.swarm("relay", "ls").stdout
    assert re.search(r"^good +webhook +ok +0 +\S+ ago +never +http\S+/good\?\.\.\.$", listing, re.M)
    assert re.search(r"^401 +webhook +failing +1 +never +\S+ ago", listing, re.M)
    assert dict(re.findall(r"^(\S+), \S+ ago: (.*)", listing, re.M)) == {
        "stall": "It did not answer in full within 10 s.",
        "401": "It answered 401 Unauthorized. Check the token.",
        "307": "It answered 307 Temporary Redirect. A redirect is never followed. "
        "Give the URL that it leads to.",
        "429": "It answered 429 Too Many Requests. It asked for a pause of 120 s.",
        "garbage": "It cannot be reached: the connection ended, or the answer made no sense.",
        "down": "It cannot be reached: connection refused.",
        "not-tls": relays(machine)["not-tls"]["last_error"]["detail"],
        "hangs": "It did not answer in full within 10 s.",
        "exits": "It exited with status 4. no [token]",
    }
    assert (len(web.posts("/429")), web.posts("/elsewhere")) == (1, [])
    assert len(web.posts("/401")) > 1
    failed = machine.swarm("relay", "test", "401", status=1).stderr
    assert "401 Unauthorized" in failed
    stored = [path.read_text() for path in (machine.state / "relays").rglob("*.json")]
    said = [(machine.state / "daemon.log").read_text(), machine.call("daemon.info"), listing]
    assert not re.search(f"{TOKEN}|dummy-query-key", str([said, stored, relays(machine), failed]))


def test_the_receiver_in_contrib_outlives_bad_handshakes_and_is_caught_up_when_it_returns(
    machine, token
):
    heard = machine.root / "heard.jsonl"

    def start_receiver(port):
        script = CHECKOUT / "contrib" / "relay-receiver.py"
        with heard.open("w") as out:
            process = machine.start(
                sys.executable, script, "--port", port, "--token-file", token, stdout=out
            )
        return process, process.stderr.readline().split()[-1]

    receiver, url = start_receiver(0)
    port = url.rpartition(":")[2]
    upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    odd_host = f"GET / HTTP/1.1\r\nHost: é\r\nSec-WebSocket-Key: a\r\n{upgrade}\r\n"
    for greeting in ("", "nonsense\r\n\r\n", odd_host):
        machine.run(sys.executable, "-c", GREET, port, greeting)
    machine.swarm("relay", "add", "screen", url)
    assert "401" in machine.swarm("relay", "test", "screen", status=1).stderr
    machine.swarm("relay", "edit", "screen", "--token-file", token)
    machine.spawn("sleep 300")
    until(lambda: phases(lines_of(heard)) == ["working"])
    until(lambda: relays(machine)["screen"]["backlog"] == 0)
    receiver.kill()
    receiver.wait()
    start_receiver(port)
    (again,) = until(lambda: lines_of(heard))
    assert (again["replay"], again["activity"]["phase"]) == (True, "working")


def test_the_desktop_recipe_in_the_manual_shows_alerts_only(machine, puppet):
    manual = (CHECKOUT / "docs" / "relay.md").read_text()
    (recipe,) = re.findall(r"```sh\n(swarm relay add desk.*?)```", manual, re.DOTALL)
    shown, messages = machine.root / "shown", machine.root / "messages.jsonl"
    machine.install("notify-send", f'#!/bin/sh\necho "$*" >> {shown}\n')
    machine.run("sh", "-c", recipe)
    (machine.work / "keep it").write_text(f"#!/bin/sh\ncat >> {messages}\n")
    (machine.work / "keep it").chmod(0o755)
    machine.swarm("relay", "add", "log", shlex.quote("./keep it"), "--kind", "command")
    puppet("ask('x', 'rm -r private')")
    machine.reaches(phase="blocked")
    until(lambda: all(relay["backlog"] == 0 for relay in relays(machine).values()))
    assert shown.read_text() == "-- swarm a: Needs approval\n"
    assert phases(lines_of(messages))[-1] == "blocked"


def test_an_agent_that_must_ask_cannot_change_destinations(machine, puppet):
    machine.call("relay.add", name="mine", url="true", kind="command")
    before = (machine.state / "relays.toml").read_text()
    verbs = "swarm relay add x true --kind command; swarm relay pause mine; swarm relay rm mine"
    puppet(f"say(os.popen('({verbs}) 2>&1').read()); done()")
    assert machine.wait()["result"].count("cannot change the relay's destinations") == 3
    assert (machine.state / "relays.toml").read_text() == before


def test_the_verbs_keep_a_persons_file_and_subscribers_informed(machine):
    machine.state.mkdir()
    mine = machine.home / "dotfiles.toml"
    original = '# Mine.\n[relays.old]\nurl = "true"  # Harmless.\nkind = "command"\n'
    mine.write_text(original)
    (machine.state / "relays.toml").symlink_to(mine)
    with machine.client() as client:
        (old,) = client.call("events.subscribe")["relays"]
        assert old == relays(machine)["old"]
        added = machine.swarm(
            "relay", "add", "new", "true", "--kind", "command", "--token-file", "t"
        )
        assert f"{machine.work}/t cannot be read" in added.stderr
        assert machine.json("relay", "edit", "new", "--token-file", "")["status"] == "ok"
        assert machine.json("relay", "pause", "old")["status"] == "paused"
        assert machine.json("relay", "resume", "old") == old
        assert machine.json("relay", "test", "new")["last_success_at"] is not None
        machine.swarm("relay", "rm", "new")
        heard = [client.next_event(40)]
        while heard[-1]["type"] != "relay.removed":
            heard.append(client.next_event(40))
    assert [event["relay"]["status"] for event in heard[:4]] == ["failing", "ok", "paused", "ok"]
    assert mine.read_text().strip() == original.strip()
    assert machine.refusal("relay.add", name="OLD", url="http://x").code == "NAME_TAKEN"
    assert "Did you mean old?" in machine.refusal("relay.test", relay="olds").message
    mine.write_text("[relays.old\n")
    assert "relays.toml: " in machine.swarm("relay", "ls", status=1).stderr
    assert machine.refusal("relay.remove", relay="old").code == "INVALID_SETTINGS"
    assert mine.read_text() == "[relays.old\n"


def test_a_daemon_loads_no_network_library_until_needed_and_sleeps_once_it_has_sent(machine, web):
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    with (imports := machine.root / "imports").open("w") as log:
        daemon = machine.start(sys.executable, "-m", "trio_swarm.daemon", env=env, stderr=log)
    until(lambda: "listening" in imports.read_text())
    machine.spawn("sleep 300")
    machine.reaches(phase="working")
    assert relays(machine) == {}
    assert not re.search(r"httpx|h11|wsproto|tomlkit", imports.read_text())
    assert not (machine.state / "relays").exists()
    machine.call("relay.add", name="hook", url=web.url)
    until(lambda: taken(web))
    assert "httpx2" in imports.read_text()
    process = psutil.Process(daemon.pid)

    def is_still_for_a_while():
        before = process.num_ctx_switches()
        psutil.wait_procs([process], timeout=1.5)
        return before == process.num_ctx_switches()

    until(is_still_for_a_while)
    assert process.net_connections("inet") == []


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_webhook_goes_through_a_real_socks_proxy(machine, web, scheme):
    need("microsocks")
    port = machine.run(sys.executable, "-c", FREE_PORT).stdout.strip()
    login = ("-u", "me", "-P", "hush")
    proxy = machine.start(system_program("microsocks"), "-i", "127.0.0.1", "-p", port, *login)
    until(lambda: f":{int(port):04X} " in Path(f"/proc/{proxy.pid}/net/tcp").read_text())
    machine.swarm("daemon", "start", env={"ALL_PROXY": f"{scheme}://me:hush@127.0.0.1:{port}"})
    # Loopback, by a name that does not go past the proxy.
    machine.swarm("relay", "add", "hook", web.url.replace("127.0.0.1", "127.1"))
    machine.swarm("relay", "test", "hook")
    assert len(taken(web)) == 1
    assert "connected to 127.1" in proxy.stderr.readline()

    machine.swarm("relay", "add", "closed", web.closed.replace("127.0.0.1", "127.1"))
    refusal = machine.refusal("relay.test", relay="closed").message
    assert "proxy" in refusal
    assert "hush" not in refusal
