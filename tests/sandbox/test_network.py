"""Which hosts a sandbox reaches. Every server here is the test's own, on loopback."""

import sys

import pytest

from tests.support.machine import CHECKOUT
from tests.support.waiting import until
from trio_swarm.sandbox.wrapper import hosts

pytestmark = pytest.mark.slow

GET = "curl -sS --max-time 20"
THROUGH_PROXY = f"{GET} --noproxy ''"


@pytest.fixture
def serve(machine):
    machine.add_programs("curl")

    def serve(address="127.0.0.1"):
        server = machine.start(
            sys.executable, "-m", "tests.support.host_server", address, cwd=CHECKOUT
        )
        return f"{address}:{server.stdout.readline().strip()}"

    return serve


def test_only_a_listed_host_is_reached_and_a_refusal_names_the_setting(machine, serve):
    listed, other = serve(), serve()
    machine.allow(hosts=[listed])
    machine.spawn()
    for way in (GET, THROUGH_PROXY, f"{THROUGH_PROXY} --proxytunnel"):
        assert machine.output(f"{way} http://{listed}/x?y") == "served /x?y 0"
        assert "served" not in machine.output(f"{way} http://{other}/")
    posted = f"head -c 3000000 /dev/zero | {THROUGH_PROXY} --data-binary @- http://{listed}/"
    assert machine.output(posted) == "served / 3000000"
    assert "403" in machine.output(f"{GET} https://docs.example/")
    cure = 'To allow it, add "{0}" to `hosts` under [sandbox] in the settings.'
    said = f"The sandbox refused a connection to {{0}}. {cure}"
    assert machine.output(f"{GET} http://docs.example/") == said.format("docs.example")
    assert machine.notices() == [said.format(other), said.format("docs.example")]
    machine.allow(hosts=[other])
    assert machine.output(f"{GET} http://{other}/") == "served / 0"


def test_a_wildcard_does_not_lead_to_this_machine(machine, serve):
    port = serve().partition(":")[2]
    machine.allow(hosts=[f"*:{port}"])
    machine.spawn()
    for name in ("localhost", "127.0.0.1", "127.1"):
        assert "leads to the local address" in machine.output(f"{THROUGH_PROXY} {name}:{port}")


def test_its_own_servers_work_and_cannot_be_reached_from_outside(machine, serve):
    machine.spawn()
    reply = "HTTP/1.0 200 OK\\r\\n\\r\\nits own"
    script = f"printf '{reply}' | nc -Nl 127.0.0.1 8123 > /dev/null &\n"
    retrying = "-s --no-show-error --retry 20 --retry-connrefused --retry-delay 1"
    assert machine.output(f"{script}{GET} {retrying} localhost:8123") == "its own"


def test_the_proxy_and_its_refusals_outlive_the_daemon(machine, serve):
    machine.allow(hosts=[listed := serve()])
    machine.spawn(f"""
        touch began; until test -e go; do sleep 0.02; done
        {GET} https://docs.example/; {THROUGH_PROXY} {listed}; touch ended""")
    until((machine.work / "began").exists)
    machine.kill_daemon()
    (machine.work / "go").touch()
    until((machine.work / "ended").exists)
    assert machine.wait()["result"].endswith("served / 0")
    assert "docs.example" in machine.notices()[0]


def test_a_checks_refused_host_is_in_its_output(machine, serve):
    machine.spawn("true", check=f"printf half; {GET} https://docs.example/")
    machine.swarm("wait", "a", status=1)
    assert 'add "docs.example" to `hosts`' in machine.agent()["goal"]["reason"]["detail"]


def test_it_goes_on_through_the_persons_proxy_with_their_password(machine, serve):
    machine.add_programs("tinyproxy")
    server, port = serve(), serve("127.0.0.9").partition(":")[2]
    (settings := machine.root / "tinyproxy.conf").write_text(
        f"Listen 127.0.0.8\nPort {port}\nBasicAuth me secret\nUpstream http {server}\n"
    )
    machine.start("tinyproxy", "-d", "-c", settings)
    until(lambda: machine.run("nc", "-z", "127.0.0.8", port, status=None).returncode == 0)
    machine.env["ALL_PROXY"] = f"http://me:secret@127.0.0.8:{port}"
    machine.allow(hosts=["docs.example"])
    machine.spawn()
    said = machine.output(f"{GET} -d four http://docs.example/x")
    assert said == "served http://docs.example:80/x 4"
    assert machine.output(f"{GET} --proxytunnel http://docs.example/y") == "served /y 0"
    assert "refused" in machine.output(f"{GET} http://other.example/")
    for odd in ("-X 'GET\thttp://other.example/'", "-H 'Content-Length: 1_0'", "-H 'A b: c'"):
        assert "cannot take this" in machine.output(f"{GET} {odd} http://docs.example/")
    machine.env["ALL_PROXY"] = "socks5://127.0.0.8:1"
    refusal = machine.refusal("agent.spawn", cwd=str(machine.work), engine="shell", env=machine.env)
    assert "only through an http:// proxy" in refusal.message


@pytest.mark.parametrize(
    ("entry", "target", "reach"),
    [
        ("docs.example", "docs.example:443", "network"),
        ("Docs.Example.", "docs.example:80", "network"),
        ("docs.example", "docs.example:22", None),
        ("docs.example", "evil.docs.example:443", None),
        ("docs.example:22", "docs.example:22", "any"),
        ("docs.example:22", "docs.example:443", None),
        ("*.example", "a.b.example:443", "public"),
        ("*.example", "example:443", None),
        ("*.example", "anexample:443", None),
        ("*", "anything:443", "public"),
        ("[::1]:8000", "[::1]:8000", "any"),
    ],
)
def test_an_entry_is_trusted_as_far_as_it_is_exact(entry, target, reach):
    assert hosts.reach_of(hosts.split(target), [entry]) == reach


@pytest.mark.parametrize(
    ("address", "reaches"),
    [
        ("8.8.8.8", {"public", "network", "any"}),
        ("10.0.0.1", {"network", "any"}),
        *(
            (it, {"any"})
            for it in ("127.0.0.2", "::1", "::ffff:127.0.0.1", "0.0.0.0", "169.254.1.1")
        ),
    ],
)
def test_only_an_exact_entry_may_lead_to_a_local_address(address, reaches):
    assert {it for it in ("public", "network", "any") if hosts.may_lead_to(it, address)} == reaches
