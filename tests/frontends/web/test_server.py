"""The process behind `swarm web`: who is let in, and what the socket carries."""

import contextlib
import http.client
import json
import math
import socket
import stat
import struct

import psutil
import pytest
import trio
import trio.testing
from trio_websocket import ConnectionClosed, wrap_client_stream

from tests.support.machine import Machine
from tests.support.namespaces import system_program
from tests.support.needs import need
from tests.support.processes import ask_each
from tests.support.terminal import Terminal
from tests.support.web import WebServer
from trio_swarm.frontends.web import bridge
from trio_swarm.frontends.web.connection import HANDSHAKE_SECONDS, serve_connection
from trio_swarm.frontends.web.hosts import Address, Hosts
from trio_swarm.frontends.web.routes import Routes
from trio_swarm.frontends.web.token_file import TokenFile
from trio_swarm.system.places import Places

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


@pytest.fixture
def machine(root):
    """On this process's own loopback, so that it can connect. It runs no engine but `shell`."""
    with contextlib.closing(Machine(root)) as machine:
        yield machine


@pytest.fixture
def web(machine):
    return WebServer(machine, "--allow-host", "https://swarm.test")


def fetch(web, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", web.port, timeout=40)) as link:
        link.request(method, path, headers=headers)
        response = link.getresponse()
        response.text = response.read().decode()
        return response


@contextlib.asynccontextmanager
async def connect(web):
    bearer = [(b"Authorization", f"Bearer {web.token}".encode())]
    stream = await trio.open_tcp_stream("127.0.0.1", web.port)
    async with stream, trio.open_nursery() as nursery:
        yield await wrap_client_stream(nursery, stream, "localhost", "/rpc", extra_headers=bearer)
        nursery.cancel_scope.cancel()


async def call(link, method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    await link.send_message(json.dumps(request, indent=1))
    return json.loads(await link.get_message())["result"]


async def farewell(link):
    with pytest.raises(ConnectionClosed) as closed:
        pytest.fail(f"It was sent {await link.get_message()}")
    return closed.value.reason.code, closed.value.reason.reason


@pytest.mark.parametrize(
    ("host", "origin", "is_let_in"),
    [
        ("127.0.0.1:7927", "http://127.0.0.1:7927", True),
        ("LOCALHOST:9000", "http://localhost:9000", True),  # A tunnel.
        ("[::1]:7927", None, True),
        ("10.8.0.2:7927", "http://10.8.0.2:7927", True),  # The address it listens on.
        ("laptop.test:7927", "http://laptop.test:7927", True),
        ("proxy.test:8443", "https://proxy.test:8443", True),
        ("127.0.0.1:7927", "https://proxy.test:8443", True),  # A proxy that rewrites Host.
        ("127.0.0.1:7927", "http://proxy.test:8443", False),
        ("127.0.0.1:7927", "https://proxy.test", False),
        ("laptop.test:7927", "http://laptop.test:3000", False),
        ("localhost:7927", "http://localhost:3000", False),
        ("localhost:7927", "http://other.test", False),
        ("localhost:7927", "null", False),
        ("localhost:7927", "", False),
        ("other.test:7927", "http://other.test:7927", False),  # DNS rebinding.
        ("localhost.other.test", None, False),
        ("localhost@other.test", None, False),
        ("10.8.0.3", None, False),
        ("", None, False),
    ],
)
def test_host_and_origin_must_both_be_ours(host, origin, is_let_in):
    hosts = Hosts(map(Address.parse, ("laptop.test", "https://proxy.test:8443/swarm/")))
    assert (hosts.objection(host, origin, "10.8.0.2") is None) == is_let_in


def test_only_the_token_from_our_own_page_opens_the_socket(machine, web):
    def status(**headers):
        return fetch(web, "/rpc", **UPGRADE, **headers).status

    bearer = {"Authorization": f"Bearer {web.token}"}
    offered = {"Sec-WebSocket-Protocol": f"trio-swarm, token.{web.token}"}
    assert status(**bearer) == status(**offered, Origin="https://swarm.test") == 101
    assert web.token not in str(fetch(web, "/rpc", **UPGRADE, **offered).headers)
    for wrong in ("", "Bearer ", "Bearer é", f"Bearer {web.token[:-1]}", f"Basic {web.token}"):
        assert status(Authorization=wrong) == 401
    assert fetch(web, f"/rpc?token={web.token}", **UPGRADE).status == 401
    assert status(**bearer, Origin="http://other.test") == status(**bearer, Host="a.test") == 403
    assert "--allow-host other.test" in fetch(web, "/", Host="other.test").text
    assert fetch(web, "/main.js", Origin="https://not-yet-allowed.test").status == 200

    page = fetch(web, "/")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert page.headers["Referrer-Policy"] == "no-referrer"
    assert (fetch(web, "/", "HEAD").status, fetch(web, "/", "POST").status) == (200, 405)
    assert {fetch(web, path).status for path in ("/../routes.py", "/%2e%2e/", "//")} == {404}

    listening = {
        (process.pid, found.laddr.ip)
        for process, held in ask_each(machine.processes(), psutil.Process.net_connections).items()
        for found in held
        if found.status == psutil.CONN_LISTEN
    }
    assert listening == {(web.process.pid, "127.0.0.1")}
    assert web.links == [f"{at}#token={web.token}" for at in (web.address, "https://swarm.test/")]
    assert stat.S_IMODE((machine.state / "web.json").stat().st_mode) == 0o600


@pytest.mark.slow
async def test_a_bad_handshake_ends_only_its_connection(web):
    def handshake(**changed):
        headers = {"Host": "localhost", "Authorization": f"Bearer {web.token}"} | UPGRADE | changed
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
        return f"GET /rpc HTTP/1.1\r\n{lines}\r\n".encode("latin-1")

    good = handshake()
    openings = [
        b"",
        b"\x16\x03\x01\x02\x00\x01\x00\r\n\r\n",
        good[:-10],
        good.replace(b"HTTP/1.1", b"HTTP/1.0"),
        good.replace(b"GET", b"POST"),
        good.replace(b"/rpc", b"/rpc?\xff"),
        good.replace(b"Authorization:", b"Authorization"),
        good + b"\xff" * 64,
        good + b"\x81\x82\0\0\0\0\xff\xfe",  # Text that is not UTF-8.
        handshake(Host="h\xf4te"),
        handshake(Host=None),
        handshake(Origin="\xff"),
        handshake(Connection=None),
        handshake(Cookie="x" * 200_000),
        handshake(**{"Sec-WebSocket-Key": None}),
        handshake(**{"Sec-WebSocket-Version": "8"}),
        handshake(**{"Sec-WebSocket-Protocol": f"\xff, token.{web.token}"}),
        handshake(**{"Sec-WebSocket-Extensions": "\xff"}),
        handshake(**{"Content-Length": "-1"}),
    ]
    async with connect(web) as bystander:
        for opening in openings:
            for is_reset in (False, True):
                with socket.create_connection(("127.0.0.1", web.port), 40) as raw:
                    misbehave(raw, opening, is_reset)
                assert await call(bystander, "daemon.ping") == {}
    async with connect(web) as newcomer:
        assert await call(newcomer, "daemon.ping") == {}
    said = web.stop()
    assert web.token not in said
    assert "Traceback" not in said


def misbehave(raw, opening, is_reset):
    with contextlib.suppress(ConnectionError):
        raw.sendall(opening)
        if is_reset:
            return raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with contextlib.suppress(OSError):  # It may have hung up already.
            raw.shutdown(socket.SHUT_WR)
        while raw.recv(65536):
            pass
    return None


@pytest.mark.slow
async def test_the_socket_speaks_the_protocol_and_ends_with_the_daemon_or_the_token(machine, web):
    async with connect(web) as link:
        await link.send_message('{"a string": "with a raw\nnewline"}')
        assert json.loads(await link.get_message())["error"]["data"]["code"] == "PARSE_ERROR"
        await link.send_message(b'[{"jsonrpc": "2.0", "id": 7, "method": "daemon.ping"}]')
        assert json.loads(await link.get_message()) == [{"jsonrpc": "2.0", "id": 7, "result": {}}]
        prompt = "echo é # " + "é" * 400_000
        await call(link, "agent.spawn", cwd="/", engine="shell", name="a", prompt=prompt)
        assert (await call(link, "turn.wait", agent="a"))["prompt"] == prompt
        await call(link, "events.subscribe", agent="a", after=0, types=["text"])
        assert json.loads(await link.get_message())["params"]["event"]["text"] == "é\n"
        machine.kill_daemon()
        assert (await farewell(link))[0] == 1012
    async with connect(web) as link:  # It starts a daemon that crashed, not one that was stopped.
        assert await call(link, "daemon.ping") == {}
    machine.swarm("daemon", "stop")
    async with connect(web) as link:
        assert await farewell(link) == (1013, "The daemon was stopped.")

    machine.swarm("daemon", "start")
    async with connect(web) as caller, connect(web) as listener:
        await call(caller, "daemon.ping")
        # Only what a prompt causes, since the new daemon may still be restoring the agent.
        await call(listener, "events.subscribe", types=["turn.queued", "text"])
        new_token = machine.json("web", "--new-token")["token"]
        with pytest.raises(ConnectionClosed):
            await call(caller, "agent.send", agent="a", prompt="echo too late")
        machine.ask("echo unheard")
        assert await farewell(listener) == (1008, "The token was replaced.")
    assert len(machine.turns()) == 2
    assert fetch(web, "/rpc", Authorization=f"Bearer {web.token}").status == 401
    assert fetch(web, "/rpc", Authorization=f"Bearer {new_token}").status == 426


@pytest.mark.slow
def test_the_command_keeps_the_token_out_of_a_log_and_explains_its_refusals(machine):
    assert "no link yet" in machine.swarm("web", "--link", status=1).stderr
    logged = machine.start("swarm", "web", "--port", "0")
    address = logged.stdout.readline().strip()
    link = machine.swarm("web", "--link").stdout.strip()
    assert link.startswith(f"{address}#token=")
    port = address.rstrip("/").rpartition(":")[2]
    assert "another --port" in machine.swarm("web", "--port", port, status=1).stderr
    logged.terminate()
    assert link.partition("=")[2] not in address + "".join(logged.communicate())

    for flag, wrong in (("--port", "70000"), ("--bind", "laptop"), ("--allow-host", "*")):
        assert repr(wrong) in machine.swarm("web", flag, wrong, status=2).stderr
    for stored, said in (('{"format": 1, "token": ""}', "damaged"), ('{"format": 2}', "later")):
        (machine.state / "web.json").write_text(stored)
        assert said in machine.swarm("web", "--port", "0", status=1).stderr
        assert (machine.state / "web.json").read_text() == stored


@pytest.mark.slow
def test_on_a_terminal_the_address_in_the_settings_is_a_qr_code(machine):
    need("zbarimg")
    machine.configure('[web]\naddress = "https://laptop.test/swarm"')
    terminal = Terminal(machine)
    terminal.type("swarm web --port 0")
    terminal.shows("Ctrl-C stops")
    rows = [line for line in terminal.screen().split("\n") if "█" in line]
    squares = [[it not in light for it in row] for row in rows for light in ("█▀", "█▄")]
    dots = "\n".join(
        "".join("1111" if it else "0000" for it in row) for row in squares for _ in "1234"
    )
    (picture := machine.work / "code.pbm").write_text(
        f"P1 {4 * len(rows[0])} {8 * len(rows)}\n{dots}\n"
    )
    read = machine.run(system_program("zbarimg"), "--quiet", "--raw", "--nodbus", picture).stdout
    token = machine.json("web", "--link")["token"]
    assert read == f"https://laptop.test/swarm/#token={token}\n"


def test_the_page_can_be_put_on_a_home_screen_without_the_token(web):
    manifest = json.loads(fetch(web, "/swarm.webmanifest").text)
    assert (manifest["start_url"], manifest["display"]) == (".", "standalone")
    icon = fetch(web, f"/{manifest['icons'][0]['src']}", "HEAD")
    assert (icon.status, icon.headers["Content-Type"]) == (200, "image/png")


async def serve_in_memory(root, nursery, serve_socket):
    """The client's end, the token, and an event that is set when the server has finished."""
    token_file, ended = TokenFile(Places.find(root)), trio.Event()
    ours, theirs = trio.testing.memory_stream_pair()

    async def serve():
        await serve_connection(theirs, "127.0.0.1", Routes(Hosts([]), token_file), serve_socket)
        ended.set()

    nursery.start_soon(serve)
    await trio.testing.wait_all_tasks_blocked()
    return ours, token_file.update().token, ended


async def pass_time(clock, seconds):
    clock.jump(seconds)
    await trio.testing.wait_all_tasks_blocked()


async def ends_after(seconds, clock, ended):
    """The clock moves in steps that a float holds exactly."""
    await pass_time(clock, seconds - (instant := math.ldexp(1, -10)))
    assert not ended.is_set()
    await pass_time(clock, instant)
    assert ended.is_set()


async def test_a_handshake_that_stalls_is_given_up(root, nursery, mock_clock):
    stream, _, ended = await serve_in_memory(root, nursery, None)
    await stream.send_all(b"GET /rpc HTTP/1.1\r\n")
    await ends_after(HANDSHAKE_SECONDS, mock_clock, ended)


async def test_a_quiet_socket_is_kept_for_as_long_as_it_answers_pings(root, nursery, mock_clock):
    stream, token, ended = await serve_in_memory(
        root, nursery, lambda link, _: bridge.keep_alive(link)
    )
    async with trio.open_nursery() as client:
        offered = ["trio-swarm", f"token.{token}"]
        await wrap_client_stream(client, stream, "localhost", "/rpc", subprotocols=offered)
        for _ in range(10):
            await pass_time(mock_clock, bridge.PING_SECONDS)
        client.cancel_scope.cancel()
    await pass_time(mock_clock, bridge.PING_SECONDS)
    await ends_after(bridge.PONG_SECONDS, mock_clock, ended)
