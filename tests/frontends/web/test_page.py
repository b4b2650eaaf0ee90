"""The page in a real browser: its list, requests, prompts and connection."""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, open_page
from tests.support.page import HOSTILE, Wire, button, confirm, fits, scroll_back, send
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_real_claude_is_approved_denied_answered_and_cancelled(machine, model, web, page):
    model.install("claude")
    machine.spawn("RUN: touch approved", engine="claude")
    page.goto(web.link)
    page.get_by_text("Needs approval: Bash: touch approved").tap()
    request, outcomes = page.get_by_label("Request"), page.locator(".outcome b")
    expect(request).to_contain_text("command: touch approved")
    assert not (machine.work / "approved").exists()
    button(page, "Approve").tap()
    expect(outcomes).to_have_text(["done"])
    assert (machine.work / "approved").exists()

    send(page, "RUN: touch denied")
    page.get_by_label("Reason to deny").fill("Not on a Friday")
    expect(button(page, "Approve")).to_be_disabled()
    page.get_by_label("All agents").tap()
    page.locator(".agent").tap()
    expect(page.get_by_label("Reason to deny")).to_have_value("Not on a Friday")
    expect(button(page, "Deny")).to_be_enabled()
    page.get_by_label("Reason to deny").press("Enter")
    expect(page.locator(".reply").last).to_contain_text("Not on a Friday")
    assert not (machine.work / "denied").exists()

    options = [{"label": name, "description": f"about {name}"} for name in ("2", "1")]
    questions = [
        {"question": text, "header": "H", "multiSelect": False, "options": options}
        for text in ("Workers?", "Port?")
    ]
    send(page, "TOOL: AskUserQuestion " + json.dumps({"questions": questions}))
    button(page, "1 about 1").tap()
    expect(request).to_contain_text("Port?")
    page.get_by_label("Or in your own words").fill("any free one")
    button(page, "Answer").tap()
    expect(page.locator(".reply").last).to_contain_text('"Workers?"="1", "Port?"="any free one"')

    options = [{"label": name, "description": "seconds"} for name in ("5", "10", "20")]
    question = {"question": "How long?", "header": "H", "multiSelect": False, "options": options}
    send(page, "TOOL: AskUserQuestion " + json.dumps({"questions": [question]}))
    page.get_by_label("Or in your own words").fill("3")
    button(page, "Answer").tap()
    expect(page.locator(".reply").last).to_contain_text('"How long?"="3"')

    several = question | {"question": "Which?", "multiSelect": True}
    send(page, "TOOL: AskUserQuestion " + json.dumps({"questions": [several]}))
    for option in ("20", "5"):
        page.get_by_role("checkbox", name=f"{option} seconds", exact=True).check()
    button(page, "Send the answer").tap()
    expect(page.locator(".reply").last).to_contain_text('"Which?"="5, 20"')

    send(page, f"GATE: {machine.work / 'never'}")
    expect(page.locator(".reply").last).to_have_text("before the gate")
    button(page, "Cancel turn").tap()
    confirm(page, "Cancel turn")
    expect(outcomes).to_have_text([*["done"] * 5, "cancelled"])


def test_a_request_replaced_under_the_finger_is_not_approved(machine, puppet, web, browser):
    puppet(
        "ask('old', 'ls')\n"
        "while not os.path.exists('swap'): time.sleep(0.02)\n"
        "emit(type='control_cancel_request', request_id='old'); ask('new', 'rm -r .')\n"
        "hear(); done()"
    )
    with open_page(browser, **DESKTOP) as page:
        wire = Wire(page)
        page.clock.install(time=0)
        page.goto(f"{web.link}&agent=a")
        approve, request = button(page, "Approve"), page.get_by_label("Request")
        expect(approve).to_be_enabled()
        approve.hover()
        page.mouse.down()
        (machine.work / "swap").touch()
        expect(request).to_contain_text("rm -r .")
        page.clock.pause_at(3600)  # However long the press is held.
        page.mouse.up()
        page.mouse.down()  # And a second one, already on its way.
        page.mouse.up()
        page.clock.run_for(799)
        assert approve.is_disabled()
        assert wire.calls("agent.answer") == []
        page.clock.run_for(1)
        assert approve.is_enabled()

        page.clock.resume()
        button(page, "Always…").click()
        expect(page.locator("dialog code")).to_have_text("rm -r .")
        confirm(page, "Always allow")
        expect(request).to_have_count(0)
        answer = {"agent": machine.agent()["id"], "request": "r2", "allow": True}
        assert wire.calls("agent.answer") == [answer | {"always": ["rm -r ."]}]
    closed = machine.events(type="request.closed")
    assert [event["outcome"] for event in closed] == ["withdrawn", "allowed"]


def test_the_list_is_live_and_engine_text_stays_text(machine, puppet, web, page):
    wire, fetched = Wire(page), []
    page.on("request", lambda request: fetched.append((request.url, request.headers)))
    page.goto(web.link)
    expect(page.get_by_text("No agents yet")).to_be_visible()
    machine.spawn("true", name="fine")
    machine.spawn("false", name="broke")
    puppet("pass", name="busy")
    command = (
        f"echo {HOSTILE} \u202e\u200b\u3164\xa0\x1b[2J {'w' * 300}" + "\necho" * 60 + "\nlast line"
    )
    call = {"type": "tool_use", "id": "1", "name": HOSTILE, "input": {"command": HOSTILE}}
    reply = f"{HOSTILE} **{HOSTILE}** `{HOSTILE}`\n```\n{HOSTILE}\n```"
    puppet(
        f"emit(type='assistant', message={{'content': [{call!r}]}})\n"
        f"say({reply!r}); ask('x', {command!r}); ask('y', 'ls')",
        name="asks",
    )
    expect(page.locator("#agents :is(h2, .name)")).to_have_text(
        ["Needs you", "asks", "broke", "Working", "busy", "Resting", "fine"]
    )
    expect(page).to_have_title(re.compile(r"^\(2\) "))
    assert fits(page)

    for event in ({"type": "job.added", "job": {}}, {"type": "relay.updated", "changes": {}}):
        wire.to_page({"method": "event", "params": {"subscription": "s1", "event": event}})
    wire.to_page({"method": "something.new"})
    machine.call("agent.remove", agent="broke")
    machine.call("agent.update", agent="fine", name="renamed")
    expect(page.locator(".name")).to_have_text(["asks", "busy", "renamed"])

    page.get_by_role("link", name="asks").tap()
    request = page.get_by_label("Request")
    expect(request).to_contain_text("1 of 2")
    escapes = r"\u{202e}\u{200b}\u{3164}\xa0\x1b[2J"
    expect(request.locator("pre")).to_contain_text(f"{HOSTILE} {escapes}")
    expect(request.locator("pre")).to_contain_text("last line")
    expect(page.get_by_text("Scroll for the rest")).to_be_visible()
    expect(button(page, "Approve")).to_be_in_viewport(ratio=1)
    expect(page.locator(".reply :is(strong, code, pre)")).to_have_text([HOSTILE] * 3)
    expect(page.locator(".tool summary")).to_contain_text(HOSTILE)
    assert page.locator(":is(main, #agents) :is(img, script, a:not([href^='#']))").count() == 0
    assert fits(page)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>a later mistake</b>'")
    assert all(url.startswith(web.address) for url, _ in fetched)
    assert web.token not in str(fetched) + page.url

    in_a_pane = {"id": "r9", "kind": "approval", "title": "Bash: ls", "detail": "", "options": []}
    changes = {"terminal": True, "requests": [in_a_pane], "a_later_field": {}}
    event = {"type": "agent.updated", "agent": machine.agent("asks")["id"], "changes": changes}
    wire.to_page({"method": "event", "params": {"subscription": "s1", "event": event}})
    expect(request).to_contain_text("Answer in its terminal: swarm attach asks")
    expect(request.get_by_role("button")).to_have_count(0)


def test_cancel_ends_the_turn_that_was_shown_and_not_one_that_has_begun_since(machine, web, page):
    machine.spawn("until [ -e go ]; do sleep 0.02; done")
    for _ in range(2):
        machine.send("sleep 300")
    wire = Wire(page)
    page.goto(f"{web.link}&agent=a")
    expect(page.get_by_role("link", name="Queue 2")).to_be_visible()
    wire.loses = '"method":"event"'
    (machine.work / "go").touch()
    until(lambda: page.title() and machine.statuses() == ["done", "working", "queued"])

    def cancel():
        button(page, "Cancel turn").tap()
        confirm(page, "Cancel turn")
        return until(lambda: page.title() and wire.calls("agent.cancel"))[-1]["turn"]

    assert cancel() == "t1"
    wire.loses, wire.sent = None, []
    page.reload()
    assert cancel() == "t2"
    expect(page.locator(".outcome b")).to_have_text(["done", "cancelled"])
    until(lambda: machine.statuses() == ["done", "cancelled", "working"])


def test_only_what_will_not_mend_itself_is_said_to_need_a_person(machine, puppet, web, page):
    machine.configure("[limits]\nmax_working = 1\n")
    limit = "{'status': 'rejected', 'resetsAt': int(time.time()) + 9000}"
    puppet("done(total_cost_usd=2)", name="capped", max_usd=1)
    machine.wait(name="capped")  # Or the next one might first wait for its place.
    puppet(
        f"emit(type='rate_limit_event', rate_limit_info={limit})\n"
        "done(is_error=True, api_error_status=429, result='Out of quota')",
        name="limited",
    )
    machine.reaches("limited", state="held", pid=None)
    machine.spawn("sleep 300", name="busy")
    machine.spawn("true", name="waits")
    machine.reaches("waits", state="asleep")
    machine.call("relay.add", name="desk", url="false", kind="command")
    page.goto(f"{web.link}&agent=limited")
    expect(page.locator(".remark")).to_have_text([re.compile("is held: Usage limit")])
    page.get_by_label("All agents").tap()
    listed = page.locator("#agents :is(h2, .name)")
    expect(listed).to_have_text(
        ["Needs you", "capped", "Working", "busy", "Waiting", "waits", "limited"]
    )
    expect(page.get_by_role("link", name="waits")).to_contain_text("Waiting for a place")
    expect(page).to_have_title(re.compile(r"^\(1\) "))
    expect(page.locator("#problems")).to_contain_text("Relay desk")
    machine.call("relay.remove", relay="desk")
    expect(page.locator("#problems")).to_be_empty(timeout=25_000)  # Sooner than it asks by itself.

    machine.swarm("daemon", "stop")
    machine.start("swarm", "daemon", "run", "--no-restore")
    page.locator(".urgent").get_by_text("waits", exact=True).tap()
    expect(page.locator(".title .badge")).to_have_text("detached")
    expect(button(page, "Resume")).to_be_visible()


def test_restarts_leave_no_gap_and_no_repeat_and_are_shown(machine, web, page):
    machine.spawn("n=0; while [ ! -e enough ]; do n=$((n+1)); echo $n; sleep 0.02; done")
    page.goto(f"{web.link}&agent=a")
    banner, transcript = page.locator("#connection"), page.locator(".reply")

    def catches_up():
        expect(banner).to_be_hidden()
        so_far = len(machine.text().split())
        expect(transcript).to_contain_text(re.compile(rf"\b{so_far + 3}\b"))

    catches_up()
    machine.kill_daemon()
    until(lambda: machine.swarm("daemon", "status", status=None).returncode == 0)  # By the page.
    catches_up()
    place = page.locator("main").bounding_box()
    machine.swarm("daemon", "stop")
    expect(banner).to_have_text("The daemon was stopped. Reconnecting…")
    assert page.locator("main").bounding_box() == place  # Or a tap would land on something else.
    machine.swarm("daemon", "start")
    catches_up()
    web.kill()
    expect(banner).to_have_text("The server does not answer. Reconnecting…")
    page.get_by_label("Prompt").fill("a draft")
    expect(button(page, "Send")).to_be_disabled()
    web.start()
    catches_up()
    (machine.work / "enough").touch()
    expect(page.locator(".outcome b")).to_have_text("done")
    scroll_back(page, until_shown=".prompt")
    assert transcript.text_content() == machine.text()
    expect(page.get_by_label("Prompt")).to_have_value("a draft")


def test_a_prompt_runs_once_however_often_its_reply_is_lost(machine, web, page):
    machine.spawn()
    wire = Wire(page)
    page.clock.install()
    page.goto(f"{web.link}&agent=a")
    expect(page.get_by_text("Nothing yet.")).to_be_visible()
    wire.loses = "jsonrpc"
    send(page, "echo ran >> runs")
    until(lambda: page.title() and machine.statuses() == ["done"])
    expect(button(page, "Sending…")).to_be_disabled()
    page.reload()
    expect(page.locator("#connection")).to_have_text("Connecting…")
    until(lambda: page.title() and len(wire.calls("daemon.ping")) > 1)
    page.clock.fast_forward(10_000)  # A socket that only looks open is given up.
    wire.loses = None
    expect(page.locator(".prompt")).to_have_text("echo ran >> runs")
    expect(page.get_by_label("Prompt")).to_have_value("")
    first, second = wire.calls("agent.send")
    assert first == second
    assert (machine.statuses(), (machine.work / "runs").read_text()) == (["done"], "ran\n")

    machine.call("agent.stop", agent="a")
    send(page, "echo refused at first")
    expect(page.get_by_role("alert")).to_contain_text("is stopped")
    button(page, "Resume").tap()
    expect(page.get_by_role("alert")).to_have_count(0)
    button(page, "Send").tap()
    expect(page.locator(".reply")).to_have_text("refused at first")


def test_a_closed_tab_loses_neither_a_draft_nor_a_prompt_on_its_way(machine, web, page):
    machine.spawn()

    def reopen(tab, minutes_later=0):
        new = tab.context.new_page()
        tab.close()
        new.clock.install(time=time.time() + 60 * minutes_later)
        wire = Wire(new)
        new.goto(f"{web.link}&agent=a")
        return new, wire

    page.goto(f"{web.link}&agent=a")
    page.get_by_label("Prompt").fill("echo one")
    page, wire = reopen(page)
    expect(page.get_by_label("Prompt")).to_have_value("echo one")
    wire.withholds = "agent.send"
    button(page, "Send").tap()
    expect(button(page, "Sending…")).to_be_disabled()
    page, wire = reopen(page)
    expect(page.locator(".reply")).to_have_text("one")

    wire.loses = '"result"'
    send(page, "echo two")
    until(lambda: page.title() and machine.statuses() == ["done", "done"])
    page, wire = reopen(page, minutes_later=11)
    expect(page.get_by_role("alert")).to_contain_text("may not have been sent")
    expect(button(page, "Send")).to_be_enabled()
    assert wire.calls("agent.send") == []
    button(page, "Send").tap()
    expect(page.get_by_label("Prompt")).to_have_value("")
    assert machine.statuses() == ["done", "done"]


@pytest.mark.parametrize(("width", "height"), [(320, 568), (568, 320)])
def test_on_the_smallest_phone_an_approval_and_the_transcript_can_both_be_read(
    machine, puppet, web, page, width, height
):
    command = " ".join(f"word{n}" for n in range(40))[:190]
    puppet(f"say('earlier\\n\\n' * 50 + 'the last words'); ask('x', {command!r})")
    page.set_viewport_size({"width": width, "height": height})
    page.goto(f"{web.link}&agent=a")
    request = page.get_by_label("Request")
    expect(request.get_by_text("word20")).to_have_count(1)
    for part in (
        request.locator("pre"),
        page.get_by_text("the last words", exact=True),
        button(page, "Approve"),
    ):
        expect(part).to_be_in_viewport(ratio=0.99)
    page.locator(".transcript .scrolls").evaluate("(box) => box.scrollTop = 400")
    expect(button(page, "↓ Latest")).to_be_in_viewport(ratio=1)
    button(page, "Cancel turn").tap(trial=True)  # Nothing covers it.
    assert fits(page)


def test_a_bookmark_works_until_the_token_is_replaced(machine, web, page):
    machine.spawn()
    bookmark = f"http://laptop.test:{web.port}/"
    agents, problem = page.locator(".name"), page.get_by_role("alert")
    page.goto(f"{bookmark}#token={'x' * 43}")
    expect(problem).to_contain_text("wrong")
    page.get_by_label("Link or token").fill(web.links[1])
    button(page, "Sign in").tap()
    expect(agents).to_have_text("a")
    assert page.url == bookmark

    web.stop()
    web.start()
    for address in (bookmark, f"{bookmark}#token={'x' * 43}"):  # A wrong link signs nobody out.
        page.goto("about:blank")
        page.goto(address)
        expect(agents).to_have_text("a")
    new_link = machine.json("web", "--new-token")["links"][1]
    machine.spawn(name="secret")
    expect(problem).to_contain_text("replaced")
    assert "secret" not in page.content()
    page.goto(new_link)
    expect(agents).to_have_text(["secret", "a"])

    other = page.context.new_page()
    other.goto(f"{bookmark}#agent=a")
    other.get_by_label("Prompt").fill("a draft")
    button(page, "This browser").tap()
    button(page, "Sign out").tap()
    expect(page.get_by_role("dialog", name="Sign out?")).to_be_visible()
    button(page, "Sign out").tap()
    for tab in (page, other):
        expect(button(tab, "Sign in")).to_be_visible()
    assert page.evaluate("Object.keys(localStorage)") == ["trio-swarm.1.sign-outs"]
