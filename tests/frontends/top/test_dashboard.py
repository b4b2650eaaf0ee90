"""The dashboard as a whole: lost daemons, other hosts, load, and a real terminal."""

import asyncio
import json
import re
import statistics
import sys
import time

import pytest
from textual.events import Key

from tests.support.copies import copy_agent
from tests.support.dashboard import dashboard, on_asyncio
from tests.support.machine import Machine
from tests.support.terminal import Terminal
from tests.support.waiting import until
from trio_swarm.frontends.top import attaching

slow = pytest.mark.slow


def test_without_a_terminal_it_names_ls_and_a_bare_swarm_prints_help(machine):
    assert "`swarm ls`" in machine.swarm("top", status=2).stderr
    assert "usage: swarm" in machine.swarm(status=2).stderr


@slow
def test_memory_counts_all_that_an_engine_started_and_nothing_of_others(machine):
    hog = "import time; held = b'x' * (60 << 20); open('full', 'w'); time.sleep(600)"
    machine.spawn(f'(env -i setsid {sys.executable} -c "{hog}" &); sleep 600', name="big")
    machine.spawn("sleep 600", name="small")
    machine.spawn(name="off")
    machine.call("agent.stop", agent="off")
    machine.reaches("small", phase="working")
    until((machine.work / "full").exists)
    try:
        big, small, off = machine.call("agent.memory", agents=["big", "small", "off"])["agents"]
    finally:
        machine.call("agent.stop", agent="big")
    assert 60 << 20 < big["bytes"] < 120 << 20
    assert 0 < small["bytes"] < 30 << 20
    assert off == {"agent": machine.agent("off")["id"], "bytes": 0, "processes": 0}
    assert machine.refusal("agent.memory", agents=["nobody"]).code == "AGENT_NOT_FOUND"


@slow
@on_asyncio
async def test_a_lost_daemon_is_a_banner_and_then_the_screen_catches_up_with_no_gap(machine):
    machine.spawn("echo before; until test -e go; do sleep 0.05; done; echo during; touch said")
    machine.spawn(name="gone")
    calls = []
    async with dashboard(machine, calls=calls) as person:
        await person.sees("^ before")
        await person.press("g")
        machine.kill_daemon()
        await person.sees("The daemon (has gone|is stopped)")
        await person.press("s")
        await person.sees("a cannot be reached")
        await person.press("escape")
        (machine.work / "go").touch()
        await person.until((machine.work / "said").exists)
        machine.call("agent.remove", agent="gone")
        machine.spawn("echo", name="new")
        await person.sees(r"done\b.*\n.*done\b(.|\n)*^ before *\n during *\n ✓ t1 done")
        assert sorted(person.names()) == ["a", "new"]
        assert not person.app.view.records.banners

        for name in person.names():
            machine.call("agent.stop", agent=name)
        await person.sees("stopped.*\n.*stopped")
        for _ in range(5):  # A measurement may still be due.
            calls.clear()
            await asyncio.sleep(2.1)  # Longer than any of its timers.
            if not calls:
                break
        assert calls == []


@slow
@on_asyncio
async def test_each_host_has_its_own_agents_and_its_own_banner(machine, root, network):
    (root / "far").mkdir()
    far, calls = Machine(root / "far", network), []
    try:
        machine.spawn("echo near")
        async with dashboard(machine, hosts={"far": far}, calls=calls) as person:
            await person.sees(r"^ The daemon on far is stopped.*--host far (.|\n)*^ near")
            far.spawn("echo distant; sleep 600")
            await person.sees(r"● far:a +working +shell +work +\d+s +\d+M(.|\n)*^ distant")
            assert "is stopped" not in person.screen()
            key = person.app.view.selected.key
            assert attaching.command(key)[-4:] == ["--host", "far", "attach", far.agent()["id"]]
            await person.press("c", "y")
            await person.sees("Cancelled t1 of far:a")
            assert (machine.statuses(), far.statuses()) == (["done"], ["cancelled"])

            await person.press("n", *"pwd", "tab", *"shell", "tab")
            await person.pastes(str(far.work))
            await person.press("tab", "b", *["shift+tab"] * 4, "right", "enter")
            await person.sees("✓ far:b")
            assert far.wait(name="b")["result"] == f"{far.work}\n"
            assert "env" not in dict(calls)["agent.spawn"]

            far.swarm("daemon", "stop")
            await person.sees("^ The daemon on far is stopped")
            machine.send("echo on")
            await person.until(lambda: person.names()[0] == "a")
            assert sorted(person.names()) == ["a", "far:a", "far:b"]
    finally:
        far.close()


FLOOD = """
for n in range(2_000_000):
    say(f"Flood **{n}** with `code` and words. " + "\\n\\n" * (n % 5 == 0))
    if n % 500 == 0:
        time.sleep(0.02)
        if os.path.exists("enough"):
            break
say("\\n\\nThe last word.")
done()
"""


@slow
@on_asyncio
async def test_it_stays_quick_with_a_thousand_agents_and_one_flooding(machine, puppet):
    machine.spawn("true", name="copy000")
    machine.wait(name="copy000")
    machine.call("agent.stop", agent="copy000")
    folder = machine.folder("copy000")
    machine.swarm("daemon", "stop")
    copy_agent(folder, "copy000", (f"copy{n:03}" for n in range(1, 999)))
    puppet("while not os.path.exists('go'): time.sleep(0.02)\n" + FLOOD, name="flood")
    calls = []
    async with dashboard(machine, calls=calls) as person:
        await person.sees("1000 agents")
        (machine.work / "go").touch()
        await person.sees(r"Flood \d+ with code")
        log = machine.folder("flood") / "events.jsonl"
        began, first = time.monotonic(), log.stat().st_size
        waits = []
        for letter in "jk" * 25:
            before, pressed = person.app.view.index, time.monotonic()
            person.app.post_message(Key(letter, letter))
            while person.app.view.index == before:  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            waits.append(time.monotonic() - pressed)
            if letter == "k":
                await person.sees(r"Flood \d+ with code")
        assert machine.agent("flood")["phase"] == "working"
        rate = (log.stat().st_size - first) / 1000 / (time.monotonic() - began)
        middle, worst = statistics.median(waits), max(waits)
        print(f"{rate:.0f} kB/s; key to frame {middle:.3f} s, at worst {worst:.3f} s")
        assert middle < 0.25
        (machine.work / "enough").touch()
        await person.sees("The last word")
    measured = [params["agents"] for method, params in calls if method == "agent.memory"]
    assert max(map(len, measured)) <= 10


@slow
def test_no_color_leaves_the_terminals_own_colours_and_still_shows_the_selection(machine):
    machine.spawn("false")
    terminal = Terminal(machine)
    terminal.type("NO_COLOR=1 swarm top")
    terminal.shows("t1 failed")
    styled = machine.run("tmux", "-S", machine.root / "tmux", "capture-pane", "-p", "-e").stdout
    codes = set(";".join(re.findall(r"\x1b\[([\d;]+)m", styled)).split(";"))
    assert {"7"} <= codes <= {"0", "1", "2", "7", "39", "49"}


def test_in_a_terminal_it_answers_a_real_engine_attaches_and_comes_back(machine, model):
    model.install("claude")
    (machine.work / "greet.py").write_text("print('helo')\n")
    path = str(machine.work / "greet.py")
    machine.spawn(f"TOOL: Read {json.dumps({'file_path': path})}", engine="claude")
    machine.wait()
    edit = {"file_path": path, "old_string": "print('helo')", "new_string": "print('hello')"}
    machine.send(f"TOOL: Edit {json.dumps(edit)}")
    machine.spawn(name="term", terminal=True)
    terminal = Terminal(machine)
    terminal.type("swarm; echo left with $?")
    terminal.shows(r"1 needs you(.|\n)*│ -print\('helo'\)\n +│ \+print\('hello'\)(.|\n)*┃ Needs")

    def approve():
        terminal.press("y")
        return re.search("Allowed|allowed|not asking", terminal.screen())

    until(approve)
    terminal.shows("t2 done")
    assert (machine.work / "greet.py").read_text() == "print('hello')\n"

    terminal.press("Enter")
    terminal.shows("Ctrl-D detaches")
    terminal.type("from the chat")
    terminal.shows("t3 done")
    terminal.press("C-c")
    terminal.shows(r"NAME(.|\n)*ECHO: from the chat")

    machine.kill_daemon()
    terminal.shows("The daemon is back")  # It started the next one itself.
    terminal.type("/term")
    terminal.press("Enter")
    until(lambda: machine.tmux("list-clients", name="term"))
    machine.tmux("detach-client", "-s", machine.agent("term")["pane"], name="term")
    terminal.shows("NAME")

    machine.swarm("daemon", "stop")
    terminal.shows("The daemon is stopped")
    terminal.press("q")
    terminal.shows("left with 0")
    machine.swarm("daemon", "status", status=1)
