"""Every front end, and the relay, gives the same answer for the same agents."""

import re

import pytest
from playwright.sync_api import expect

from tests.frontends.test_mcp import Host
from tests.frontends.test_neovim import Neovim
from tests.relay.test_real_receivers import lines_of, relays
from tests.support import spent_puppet
from tests.support.browser import PHONE, open_browser, open_page
from tests.support.dashboard import dashboard, on_asyncio
from tests.support.waiting import until
from tests.support.web import WebServer

pytestmark = pytest.mark.slow

NEEDY = {"asks", "capped", "broke", "earlier"}
OTHERS = {"fine", "busy", "limited"}


def spawn_agents(machine):
    spent_puppet.install(machine)
    machine.spawn("true", name="fine")
    machine.spawn("sleep 300", name="busy")
    machine.spawn("exit 3", name="broke")
    machine.spawn("until [ -e go ]; do sleep 0.02; done; exit 4", name="earlier")
    machine.send("true", name="earlier")
    (machine.work / "go").touch()
    machine.spawn("ask('1', 'make')", name="asks", engine="claude")
    machine.spawn("done(total_cost_usd=2)", name="capped", engine="claude", max_usd=1)
    phases = {"fine": "done", "busy": "working", "broke": "failed", "earlier": "done"}
    for name, phase in (phases | {"asks": "blocked"}).items():
        machine.reaches(name, phase=phase)
    machine.reaches("capped", state="held")
    machine.spawn(spent_puppet.HIT_LIMIT, name="limited", engine="claude")
    machine.reaches("limited", state="held")
    machine.send("done()", name="capped")


def check_order(names):
    assert (set(names[: len(NEEDY)]), set(names[len(NEEDY) :])) == (NEEDY, OTHERS)


def check_command_line(machine):
    check_order(machine.swarm("ls", "-q").stdout.split())
    shown = {name: machine.swarm("show", name).stdout for name in NEEDY | OTHERS}
    assert {name for name, text in shown.items() if "\nneeds you " in text} == NEEDY
    # Also for those whose trouble began before the time that is asked about.
    for since in ("1h", "0"):
        digest = machine.swarm("digest", "--since", since).stdout
        section = digest.partition("Needs you\n")[2].partition("\n\n")[0]
        assert set(re.findall(r"^  (\w+)", section, re.MULTILINE)) == NEEDY
        assert f"{len(NEEDY)} waiting for you, 2 unfinished" in digest
    for name, status in {"asks": 3, "capped": 3, "limited": 124}.items():
        machine.swarm("wait", "--or-blocked", "--timeout", "1", name, status=status)
    briefly = {"or_blocked": True, "timeout": 0}
    assert machine.call("turn.wait", agent="capped", **briefly)["status"] == "queued"
    assert machine.refusal("turn.wait", agent="limited", **briefly).code == "TIMEOUT"


@on_asyncio
async def check_dashboard(machine):
    async with dashboard(machine) as person:
        await person.sees(f"{len(NEEDY)} need you +1 working +1 waiting")
        check_order(person.names())


def check_page(machine, browser):
    with open_page(browser, **PHONE) as page:
        page.goto(WebServer(machine).link)
        expect(page).to_have_title(re.compile(rf"^\({len(NEEDY)}\) "))
        expect(page.locator(".urgent")).to_have_count(len(NEEDY))
        assert set(page.locator(".urgent .name").all_inner_texts()) == NEEDY
        check_order(page.locator(".name").all_inner_texts())


def check_neovim(machine):
    nvim = Neovim(machine)
    nvim.status_becomes(f"swarm: {len(NEEDY)} need you, 1 working")
    nvim.command("Swarm")
    check_order([label.split()[0] for label in nvim.menu()["labels"]])


def check_mcp(machine):
    listed = Host(machine).use("list")["agents"]
    check_order([agent["name"] for agent in listed])
    assert {agent["name"] for agent in listed if "needs_user" in agent} == NEEDY


def check_relay(machine, log):
    until(lambda: relays(machine)["log"]["backlog"] == 0)
    latest = {told["agent"]: told["activity"] for told in lines_of(log)}
    assert {one["name"] for one in latest.values() if one["attention"]} == NEEDY
    assert latest[machine.agent("limited")["id"]]["state"] == "held"


def test_all_agree_and_a_usage_limit_needs_nobody(machine, network, tmp_path):
    log = machine.root / "told.jsonl"
    machine.swarm("relay", "add", "log", "--kind", "command", f"sh -c 'cat >> {log}'")
    spawn_agents(machine)
    listed = machine.call("agent.list")["agents"]
    assert {agent["name"] for agent in listed if agent["attention"]} == NEEDY
    check_command_line(machine)
    check_dashboard(machine)
    check_neovim(machine)
    check_mcp(machine)
    check_relay(machine, log)
    with open_browser(network, tmp_path) as browser:
        check_page(machine, browser)
