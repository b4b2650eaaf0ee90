"""The socket's framing and every method, on a simulated daemon."""

import json

import msgspec
import pytest
from hypothesis import strategies as st
from msgspec import inspect

from tests.support.fuzz import daemon, fuzz, pieces
from tests.support.fuzz.daemon import code_of, request
from trio_swarm.agents.storage.opening import open_agent
from trio_swarm.agents.storage.store import Store
from trio_swarm.protocol.methods import METHODS

pytestmark = pytest.mark.slow

ODD_TEXTS = [
    *("", " ", "\0", "a\0", "\ud83d", "\udcff", "\n", "'", "\\", "²", "İ", "-x", "=", "%s{0}"),
    *(".", "..", "~", "~\0", "~nobody-at-all/", "/\0", "x" * 300, "/" + "x" * 1000, "x" * 5000),
    *("t0", "t²", "t" + "9" * 1000, "9" * 5000, "1:", "http://[", "http://127.0.0.1:99999"),
]
ODD_INTEGERS = [0, 1, 2, 511, 1000, 2**31, 2**63 - 1, 2**63, 2**64, 10**400]
ODD_FLOATS = [0, 5e-324, 0.5, 1e9, 1e308]
ODD_TIMES = [
    *("0001-01-01T00:00:00+23:59", "0001-01-01T00:00:00Z", "1971-01-01T00:00:00+23:59"),
    *("2027-01-05T09:00:00Z", "9899-12-31T23:59:59Z", "9999-12-31T23:59:59.999999-23:59"),
]
# By parameter, so that most requests get past the first check.
FITTING = {
    "agent": ["busy", "idle"],
    "job": ["nightly"],
    "relay": ["hook"],
    "name": ["other", "idle"],
    "cwd": ["/"],
    "engine": ["shell"],
    "cron": ["@daily", "* * * * *", "0 0 29 2 *", "0 0 31 2 *"],
    "tz": ["UTC", "Pacific/Kiritimati", "Europe"],
    "url": ["http://127.0.0.1:9/", "ws://127.0.0.1:9/", "/bin/true"],
    "token_file": ["~/token"],
    "secret_file": ["~/token"],
    "turn": ["t1", "t2"],
    "after": ["t1"],
    "subscription": ["s1"],
    "types": ["text"],
}
SCENE = [
    ("agent.send", {"agent": "busy", "prompt": "Never ends"}),
    ("agent.send", {"agent": "idle", "prompt": "Ends"}),
    ("job.add", {"name": "nightly", "agent": "idle", "cron": "@daily", "prompt": "x", "tz": "UTC"}),
    ("relay.add", {"name": "hook", "url": "http://127.0.0.1:9/"}),
]
# What reads back all that the requests have left.
AFTERWARDS = [
    *((name, {}) for name in ("agent.list", "job.list", "digest.read", "daemon.info")),
    ("daemon.stop", {"agents": True}),
]


def values(kind, name):
    match kind:
        case inspect.UnionType():
            return st.one_of([values(option, name) for option in kind.types if option != NONE])
        case inspect.Metadata():
            return values(kind.type, name)
        case inspect.StrType():
            fitting = FITTING.get(name, ["word"])
            return st.sampled_from(fitting * (2 * len(ODD_TEXTS) // len(fitting)) + ODD_TEXTS)
        case inspect.VarTupleType():
            return st.lists(values(kind.item_type, name), max_size=2)
        case inspect.DictType():
            names = values(kind.key_type, name) | st.sampled_from(["PATH", "HOME", "SHELL"])
            return st.dictionaries(names, st.sampled_from(ODD_TEXTS), max_size=2)
        case inspect.StructType():
            return st.fixed_dictionaries({it.name: values(it.type, it.name) for it in kind.fields})
        case inspect.LiteralType():
            return st.sampled_from(kind.values)
    return st.sampled_from(SCALARS[type(kind)])


def calls_to(method):
    fields = inspect.type_info(METHODS[method]).fields
    required = {field.name: values(field.type, field.name) for field in fields if field.required}
    if method in ("agent.spawn", "engine.options"):
        required["engine"] = st.just("shell")
    # Few at a time, or one of them would always be refused.
    optional = [
        st.tuples(st.just(field.name), values(field.type, field.name) | st.none())
        for field in fields
    ]
    more = st.lists(st.one_of(optional), max_size=4) if fields else st.just([])
    return st.builds(lambda a, b: (method, a | dict(b)), st.fixed_dictionaries(required), more)


NONE = inspect.NoneType()
SCALARS = {
    inspect.IntType: ODD_INTEGERS,
    inspect.FloatType: ODD_FLOATS,
    inspect.DateTimeType: ODD_TIMES,
    inspect.BytesType: ["", "%", "R0lGODlhOw=="],
    inspect.BoolType: [False, True],
}
CALLS = {method: calls_to(method) for method in METHODS}


@pytest.fixture(autouse=True)
def sealed(monkeypatch, root):
    daemon.seal(monkeypatch, root)


@fuzz(30, calls=st.lists(st.sampled_from(list(CALLS)).flatmap(CALLS.get), min_size=15, max_size=25))
def test_every_request_gets_one_reply_and_leaves_records_that_can_be_loaded(root, calls):
    async def scenario(running):
        sim = running.sim
        for name in ("idle", "busy"):
            await sim.spawn(name=name)
        running.keepers[sim.agent.id].finishes_turns = False
        assert not any(map(code_of, await running.call(*SCENE)))

        sent = [*calls, *AFTERWARDS]
        lines = [request(number, *call) + b"\n" for number, call in enumerate(sent)]
        unanswered = dict(enumerate(sent))
        for reply in await running.exchange(lines, pause=15):
            method, _ = unanswered.pop(reply["id"])
            assert "INTERNAL_ERROR" not in json.dumps(reply) or method == "rpc.discover"
            if not code_of(reply):
                msgspec.json.decode(json.dumps(reply["result"]), type=METHODS[method].result_type())
        for method, params in unanswered.values():
            assert method == "turn.wait" and params.get("timeout") in (None, 1e9, 1e308)
        for agent in sim.roster.agents.values():
            assert open_agent(Store(agent.store.folder)) == (agent.spec, agent.ledger)
        for id_, entry in sim.jobs.registry.entries.items():
            assert sim.jobs.registry.store.read(id_) == entry.record

    daemon.run(scenario, root)


PING = request(7, "daemon.ping", {})
SCRAPS = [
    *(b"\\ud83d", b"\xff", b"\xed\xa0\x80", b"\0", b"\r", b"\xef\xbb\xbf", b"1e999", b"9" * 5000),
    *(b"NaN", b"[" * 3000, b'"env":', b'"id":', b'"env":{"\\udcff":"\\udcff"},', b",", b"null"),
]
JUNK = st.sampled_from(SCRAPS) | st.binary(max_size=3).map(lambda x: x.replace(b"\n", b""))


def spliced(line, splices):
    for at, length, junk in splices:
        line = line[:at] + junk + line[at + length :]
    return line


LINES = st.builds(
    spliced,
    st.sampled_from([b"", PING, b"[%s,%s]" % (PING, PING), request("\ud83d", "agent.list", {})]),
    st.lists(st.tuples(st.integers(0, 80), st.integers(0, 3), JUNK), max_size=3),
)


def is_owed_a_reply(line):
    """All but blank lines and notifications are."""
    line = line.removeprefix(b"\xef\xbb\xbf")
    try:
        sent = json.loads(line.decode())
    except (ValueError, RecursionError):
        return bool(line.strip())
    for message in sent if sent and isinstance(sent, list) else [sent]:
        match message:
            case {"jsonrpc": "2.0", "method": str(), **rest} if rest.keys() <= {"params"}:
                continue
        return True
    return False


@fuzz(60, lines=st.lists(LINES, max_size=8), cuts=st.lists(st.integers(0, 600), max_size=6))
def test_any_bytes_get_the_same_replies_however_they_are_cut(root, lines, cuts):
    async def scenario(running):
        data = b"\n".join([*lines, PING])
        replies = await running.exchange(pieces(data, cuts))
        assert replies == await running.exchange([data])
        assert len(replies) == sum(map(is_owed_a_reply, lines)) + 1
        assert replies[-1] == {"jsonrpc": "2.0", "id": 7, "result": {}}
        for reply in replies:
            assert "INTERNAL_ERROR" not in map(code_of, reply if type(reply) is list else [reply])

    daemon.run(scenario, root)
