"""JSON-RPC on the socket, as nc would speak it."""

import json
import socket
from unittest.mock import Mock

import psutil
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from tests.support.machine import Machine
from tests.support.waiting import until
from trio_swarm.protocol.framing import LineSplitter
from trio_swarm.system import sockets


def request(method, id=1, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode()


def exchange(machine, *lines, end=b"\n"):
    """Write, half-close, and read to the end."""
    with machine.socket() as raw, raw.makefile("rb") as replies:
        raw.sendall(b"\n".join(lines) + end)
        raw.shutdown(socket.SHUT_WR)
        return [json.loads(reply) for reply in replies]


PING, PONG = request("daemon.ping", "last"), {"jsonrpc": "2.0", "id": "last", "result": {}}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, network):
    machine = Machine(tmp_path_factory.mktemp("wire"), network)
    yield machine
    machine.close()


BAD_LINES = {
    "malformed": (b'{"jsonrpc":', -32700, None, "not valid JSON"),
    "not UTF-8": (b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', -32700, None, "UTF-8"),
    "NaN": (b'["\\ud800", NaN]', -32700, None, "NaN"),
    "not an object": (b"42", -32600, None, "object"),
    "no version": (b'{"id":1,"method":"daemon.ping"}', -32600, 1, "jsonrpc"),
    "bad id": (b'{"jsonrpc":"2.0","id":true,"method":"daemon.ping"}', -32600, None, '"id"'),
    "stray member": (b'{"jsonrpc":"2.0","id":1,"method":"x","agent":"a"}', -32600, 1, "params"),
    "empty batch": (b"[]", -32600, None, "batch"),
    "long batch": (b"[" + b"1," * 256 + b"1]", -32600, None, "256"),
    "long line": (b'"' + b"x" * 2**24 + b'"', -32600, None, "16 MiB"),
    "201 deep": (b"[" * 201 + b"]" * 201, -32600, None, "200"),
    "very deep": (b"[" * 10**6, -32600, None, "200"),
    "unknown method": (request("agent.lst"), -32601, 1, "Did you mean agent.list?"),
    "misspelt": (request("agent.get", agnet="a"), -32602, 1, "'agnet'. Did you mean agent?"),
    "missing": (request("agent.get"), -32602, 1, "`agent`"),
    "wrong type": (request("turn.wait", agent="a", timeout="1"), -32602, 1, "timeout"),
    "by position": (
        b'{"jsonrpc":"2.0","id":1,"method":"agent.get","params":[1]}',
        -32602,
        1,
        "name",
    ),
    "odd env": (request("agent.spawn", cwd="/", env="\ud800"), -32602, 1, "agent.spawn"),
    "cursor for all": (request("events.subscribe", after=1), -32602, 1, "`after` needs `agent`"),
    "unknown type": (request("events.subscribe", types=["txt"]), -32602, 1, "Did you mean text?"),
    "no such agent": (request("agent.get", agent="\ud800"), -32000, 1, "no agent"),
}


@pytest.mark.parametrize("case", BAD_LINES)
def test_a_bad_line_gets_its_error_and_the_connection_carries_on(shared, case):
    line, number, id_, mention = BAD_LINES[case]
    refusal, pong = exchange(shared, line, PING)
    assert (refusal["error"]["code"], refusal["id"], pong) == (number, id_, PONG)
    assert mention in refusal["error"]["message"]
    assert refusal["error"]["data"]["code"].isupper()


def test_a_byte_order_mark_crlf_blank_lines_and_no_final_newline_are_accepted(shared):
    lines = b"\xef\xbb\xbf" + PING + b"\r", b"", b" \r", PING
    assert exchange(shared, *lines, end=b"") == [PONG, PONG]


def test_a_line_of_exactly_the_limit_is_accepted(shared):
    assert exchange(shared, PING.ljust(2**24)) == [PONG]


def test_batches_and_notifications_follow_the_specification(shared):
    silent, failing = b'{"jsonrpc":"2.0","method":"daemon.ping"}', b'{"jsonrpc":"2.0","method":"x"}'
    assert exchange(shared, silent, failing, b"[%s,%s]" % (silent, failing)) == []
    ((pong, invalid),) = exchange(shared, b"[%s,%s,1]" % (PING, silent))
    assert (pong, invalid["error"]["code"]) == (PONG, -32600)


def test_requests_take_effect_in_order_and_a_slow_one_holds_up_no_other(machine):
    script = "until [ -e go ]; do sleep 0.02; done"
    with machine.socket() as raw, raw.makefile("rb") as replies:
        lines = [
            request("agent.spawn", 1, cwd=str(machine.work), engine="shell", name="a"),
            request("agent.send", 2, agent="a", prompt=script),
            request("turn.wait", 3, agent="a"),
            request("turn.wait", 4, agent="a", timeout=0),
        ]
        raw.sendall(b"\n".join(lines) + b"\n")
        raw.shutdown(socket.SHUT_WR)
        early = [json.loads(replies.readline()) for _ in range(3)]
        assert [reply["id"] for reply in early] == [1, 2, 4]
        assert early[2]["error"]["data"]["code"] == "TIMEOUT"
        (machine.work / "go").touch()
        assert json.loads(replies.read())["result"]["status"] == "done"


@pytest.mark.slow
def test_running_a_job_whose_agent_does_not_answer_holds_up_no_other_request(machine):
    machine.spawn("sleep 300")
    machine.reaches(phase="working")
    machine.call("job.add", name="j", agent="a", cron="@yearly", prompt="true")
    keeper = psutil.Process(machine.keeper_pid())
    machine.kill_daemon()
    keeper.suspend()
    with machine.socket() as raw, raw.makefile("rb") as replies:
        raw.sendall(request("job.run", job="j") + b"\n" + PING + b"\n")
        assert json.loads(replies.readline()) == PONG


def test_a_subscription_outlasts_a_half_close_and_ends_with_the_hang_up(machine):
    machine.spawn()
    machine.reaches(state="live")
    with machine.client() as client:
        daemon = psutil.Process(client.call("daemon.info")["pid"])
        unconnected = min(client.call("daemon.ping") or daemon.num_fds() for _ in range(20)) - 1
    with machine.socket() as raw, raw.makefile("rb") as lines:
        raw.sendall(request("events.subscribe", types=["text"]) + b"\n")
        raw.shutdown(socket.SHUT_WR)
        subscription = json.loads(lines.readline())["result"]["subscription"]
        machine.send("echo later")
        params = json.loads(lines.readline())["params"]
        assert (params["subscription"], params["event"]["text"]) == (subscription, "later\n")
        assert daemon.num_fds() > unconnected
    until(lambda: daemon.num_fds() <= unconnected)


def test_a_subscription_alone_keeps_a_true_picture(machine, puppet):
    machine.spawn("true", name="earlier")
    with machine.client() as client:
        picture = {agent["id"]: agent for agent in client.call("events.subscribe")["agents"]}

        def check():
            with machine.client() as other:
                truth = {agent["id"]: agent for agent in other.call("agent.list")["agents"]}
            while event := client.next_event(0):
                record = picture.setdefault(event["agent"], {"last_seq": 0})
                assert event["seq"] == record["last_seq"] + 1
                record |= event.get("changes", {}) | {"last_seq": event["seq"]}
                if event["type"] == "agent.removed":
                    del picture[event["agent"]]
            return picture == truth

        puppet("ask('1', 'ls'); hear(); done()")
        machine.reaches(phase="blocked")
        until(check)
        for words in (("approve", "a"), ("set", "a", "-n", "b"), ("stop", "b"), ("rm", "earlier")):
            machine.swarm(*words)
            until(check)


def test_unsubscribing_ends_the_events(machine):
    machine.spawn()
    with machine.client() as client:
        name = client.call("events.subscribe", agent="a", types=["text"])["subscription"]
        client.call("events.unsubscribe", subscription=name)
        machine.ask("echo unheard")
        client.call("daemon.ping")
        assert client.next_event(0) is None


@pytest.mark.slow
def test_a_client_that_stops_reading_is_dropped_and_resumes_from_its_last_seq(machine):
    machine.spawn()
    with machine.socket() as raw, raw.makefile("rb") as lines:
        raw.sendall(request("events.subscribe", agent="a", after=0) + b"\n")
        lines.readline()
        assert machine.ask("seq 3000000")["status"] == "done"
        heard = [json.loads(line)["params"]["event"] for line in lines if line.endswith(b"\n")]
    last = machine.agent()["last_seq"]
    assert heard[-1]["seq"] < last
    with machine.client() as client:
        client.call("events.subscribe", agent="a", after=heard[-1]["seq"])
        while heard[-1]["seq"] < last:
            heard.append(client.next_event())
    assert [event["seq"] for event in heard] == list(range(1, last + 1))
    text = "".join(event["text"] for event in heard if event["type"] == "text")
    assert text == "".join(f"{number}\n" for number in range(1, 3000001))


def test_history_is_paged_by_count_and_by_bytes_in_both_directions(machine):
    machine.spawn("head -c 6000000 /dev/zero | tr '\\0' x")
    for _ in range(4):
        machine.ask("head -c 1100000 /dev/zero | tr '\\0' y")

    def seqs(**params):
        page = machine.call("events.read", agent="a", **params)
        return [event["seq"] for event in page["events"]], page["more"]

    assert seqs(limit=3) == ([1, 2, 3], True)
    assert seqs(after=4, before=8) == ([5, 6, 7], False)
    assert seqs(before=10, limit=2) == ([8, 9], True)
    assert seqs(after=10**30) == ([], False)
    page = machine.call("events.read", agent="a")
    assert page["more"]
    assert 3 * 2**20 < len(json.dumps(page, separators=(",", ":"))) < 4.01 * 2**20
    (replies,) = exchange(machine, b"[%s]" % b",".join([request("events.read", agent="a")] * 6))
    assert ["error" in reply for reply in replies] == [False] * 4 + [True] * 2
    first = machine.call("turn.list", agent="a")
    rest = machine.call("turn.list", agent="a", after="t3", limit=5)
    assert [(len(page["turns"]), page["more"]) for page in (first, rest)] == [(3, True), (2, False)]


@given(st.lists(st.binary(max_size=8).map(lambda data: data.replace(b"\0", b"\n"))))
def test_lines_are_the_same_however_the_stream_is_cut(chunks):
    splitter = LineSplitter(5)
    lines = [line for chunk in chunks for line in splitter.feed(chunk)]
    *whole, rest = b"".join(chunks).split(b"\n")
    assert lines == [line if len(line) <= 5 else None for line in whole]
    assert splitter.unfinished == len(rest)


async def test_a_hang_up_is_noticed_with_no_descriptor_to_spare(monkeypatch, autojump_clock):
    ours, theirs = trio.socket.socketpair()
    monkeypatch.setattr("select.epoll", Mock(side_effect=OSError(24, "Too many open files")))
    with ours, theirs:
        with trio.move_on_after(60) as while_open:
            await sockets.wait_for_hangup(trio.SocketStream(ours))
        theirs.close()
        with trio.fail_after(6):
            await sockets.wait_for_hangup(trio.SocketStream(ours))
    assert while_open.cancelled_caught


def test_a_listing_gives_only_the_fields_that_are_named_and_keeps_them_fresh(machine):
    machine.spawn()
    fields = ["name", "permissions", "name"]
    for permissions in ("edits", "all"):
        machine.call("agent.update", agent="a", permissions=permissions)
        listed = machine.call("agent.list", fields=fields)["agents"]
        assert listed == [{"name": "a", "permissions": permissions}]
    assert machine.call("agent.list")["agents"][0].keys() == machine.agent().keys()
    assert "Did you mean" in machine.refusal("agent.list", fields=["nmae"]).message
