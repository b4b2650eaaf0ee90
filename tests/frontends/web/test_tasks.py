"""A task from its start to its landing, in a real browser at a phone's width."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.github import GitHub
from tests.support.page import HOSTILE, Wire, act, button, confirm, fits
from tests.support.pictures import png
from tests.support.waiting import until
from tests.support.web import WebServer
from tests.support.webkit import open_webkit
from tests.support.worker import Worker

pytestmark = pytest.mark.slow


def tab(page, name):
    page.get_by_label("Parts").get_by_role("link", name=name).tap()


def test_a_task_on_real_claude_goes_from_a_phone_to_main(machine, model, repo, page):
    machine.client().close()  # The daemon has no login to the model. The page's server has.
    model.install("claude")
    page.goto(WebServer(machine).link)
    page.get_by_role("link", name="New task").tap()
    page.get_by_label("Project").select_option(label="Another folder")
    written = {"file_path": "hello.txt", "content": "Hello\nwrold\n"}
    page.get_by_label("Task", exact=True).fill(f"Greet\nTOOL: Write {json.dumps(written)}")
    files = [("notes.png", b"no picture"), ("photo.png", png(64, width=3000))]
    page.locator("[type=file]").set_input_files(
        [{"name": name, "mimeType": "image/png", "buffer": data} for name, data in files]
    )
    expect(page.get_by_role("alert")).to_contain_text("notes.png is not a picture")
    page.get_by_label("Check that must pass").fill("cat hello.txt")
    page.get_by_label("Folder", exact=True).fill("~/../work/my shop")
    button(page, "Start").dblclick()

    request = page.get_by_label("Request")
    expect(request.locator(".added code")).to_have_text(["+Hello", "+wrold"])
    (agent,) = machine.call("agent.list")["agents"]
    (photo,) = machine.turns(agent["id"])[0]["images"]
    assert Path(photo).read_bytes().startswith(b"\xff\xd8")
    button(page, "Approve").tap()
    expect(page.locator(".title .badge")).to_have_text("passed")

    tab(page, "Changes")
    expect(page.get_by_label("Goal").locator("pre")).to_have_text("Hello\nwrold")
    page.locator(".file").get_by_text("+wrold").tap()
    page.get_by_role("textbox", name="Comment").fill("RUN: sed -i s/wrold/world/ hello.txt")
    button(page.get_by_role("dialog"), "Send").dblclick()
    page.get_by_role("link", name="Chat · needs you").tap()
    button(page, "Approve").tap()
    tab(page, "Changes")
    expect(page.locator(".file .added code")).to_have_text(["+Hello", "+world"])
    _, commented = machine.turns(agent["id"])
    assert commented["prompt"].startswith("A comment on line 2 of hello.txt:\n\n> +Hello\n> +wrold")

    button(page, "Merge").dblclick()
    assert not (repo.top / "hello.txt").exists()
    confirm(page, "Merge")
    expect(page.get_by_label("Goal")).to_contain_text("landed as")
    assert repo.git("show", "main:hello.txt") == "Hello\nworld"
    assert repo.git("reflog", "main").count("\n") == 1

    page.get_by_label("All agents").tap()
    page.get_by_role("link", name="New task").tap()
    expect(page.get_by_label("Check that must pass")).to_have_value("cat hello.txt")
    expect(page.get_by_label("Task", exact=True)).to_have_value("")
    expect(page.get_by_label("Project")).to_have_value(str(repo.top))


def test_a_projects_choices_do_not_follow_to_another_folder(web, page):
    page.goto(f"{web.link}&new")
    page.get_by_label("Project").select_option(label="Another folder")
    page.get_by_label("Folder", exact=True).fill("~/nowhere")
    page.get_by_label("Task", exact=True).fill("true")
    page.get_by_label("Permissions").select_option("all")
    button(page, "Start").tap()
    expect(page.get_by_role("alert")).to_contain_text("nowhere")
    # As when the task has started, so that only what is remembered of that folder is left.
    page.evaluate("delete localStorage[Object.keys(localStorage).find((it) => /unsent/.test(it))]")
    page.reload()
    expect(page.get_by_label("Permissions")).to_have_value("all")
    page.get_by_label("Folder", exact=True).fill("~/other")
    page.get_by_label("Task", exact=True).tap()
    expect(page.get_by_label("Permissions")).to_have_value("")


def test_each_file_has_its_own_diff_whatever_its_name_or_kind(repo, web, page):
    repo.agent(r"rm a.txt; ln -s z a.txt; echo 1 > $'l\351'; echo 2 > $'l\352'; echo last > z")
    page.goto(f"{web.link}&agent=a&tab=changes")
    for index, added in enumerate(("+z", "+1", "+2", "+last")):
        expect(page.locator(".file").nth(index).locator(".added code")).to_have_text([added])


def test_in_webkit_a_task_is_started_approved_and_merged(machine, repo, puppet):
    repo.spawn("true", name="earlier")
    web = WebServer(machine)
    with open_webkit(machine) as browser:
        browser.post("/window/rect", width=420, height=800)
        browser.post("/url", url=web.link)
        browser.click("//a[.='New task']")
        browser.find("//select")
        prompt = (
            "ask('x', 'touch new'); hear(); open('new', 'w').write('made'); say('**so**'); done()"
        )
        browser.type("//textarea", prompt)
        browser.click("//button[.='Start']")
        browser.click("//button[.='Approve']")
        assert browser.text("//div[contains(@class, 'reply')]//strong") == "so"
        browser.click("//a[starts-with(., 'Changes')]")
        assert browser.text("//div[@class='line added']/code") == "+made"
        browser.click("//button[.='Merge']")
        browser.click("//dialog//button[.='Merge']")
        browser.find("//b[.='landed']")
    assert repo.git("show", "main:new") == "made"


def test_a_failed_goal_is_read_retried_undone_proposed_and_archived(machine, repo, web, page):
    github = GitHub(repo)
    Worker(
        machine,
        'case $NAME in *review) printf "Looks *fine*\\nVERDICT: APPROVE";; *) echo 1 > new; esac',
    )
    check = f"printf '\\033[31mno flag\\033[0m'; test -e {machine.work}/flag"
    repo.spawn("Add it", engine="claude", check=check, review="claude", tries=1)
    page.goto(web.link)
    row = page.locator(".agent", has_text="unmerged +1 −0")
    expect(row.locator(".badge")).to_have_text("failed")
    expect(row.locator(".doing")).to_have_text(re.compile("exited with.* no flag$"))
    page.get_by_role("link", name="Digest").tap()
    expect(page.locator(".digest h2")).to_have_text("Failed")
    page.locator(".digest").get_by_role("link").tap()
    tab(page, "Changes")
    goal = page.get_by_label("Goal")
    expect(goal.locator(".red")).to_have_text("no flag")

    (machine.work / "flag").touch()
    button(page, "Retry").tap()
    confirm(page, "Retry")
    expect(goal.locator("em")).to_have_text("fine")
    expect(goal.locator("b")).to_have_text("passed")

    button(page, "More").tap()
    button(page, "Undo").tap()
    confirm(page, "Undo")
    expect(page.get_by_text("It has no change")).to_be_visible()
    expect(goal.locator("em")).to_be_hidden()
    expect(confirm(page, "Redo")).to_contain_text("Restored t1")
    button(page, "Close").tap()

    button(page, "Pull request").tap()
    expect(confirm(page, "Push and open")).to_contain_text("The pull request is open")
    button(page, "Close").tap()
    expect(goal.get_by_role("link")).to_have_attribute("href", machine.agent()["goal"]["url"])
    assert len(github.pulls()) == 1

    act(page, "Stop")
    assert machine.agent()["state"] == "stopped"
    button(page, "More").tap()
    button(page, "Archive").tap()
    expect(confirm(page, "Archive")).to_contain_text("Its unmerged work is saved")
    page.reload()
    expect(page.locator(".title .badge")).to_have_text("archived")
    tab(page, "Chat")
    expect(page.locator(".prompt")).to_have_text("Add it")
    expect(page.get_by_label("Prompt")).to_be_hidden()


def test_only_the_work_that_was_shown_is_merged_and_half_a_change_asks_again(
    machine, repo, web, page
):
    folder = repo.agent("echo 1 > one")
    page.goto(f"{web.link}&agent=a&tab=changes")
    expect(page.locator(".file .added code")).to_have_text("+1")
    assert page.locator("button.number").count() == 0  # A shell would run a comment.
    (folder / "late").write_text("2\n")
    button(page, "Merge").tap()
    expect(confirm(page, "Merge")).to_contain_text("have changed since that diff")
    button(page, "Not now").tap()
    expect(page.locator(".file .path")).to_have_text(["late", "one"])

    machine.ask("echo 3 > two")
    expect(page.locator(".file .path")).to_have_count(3)
    button(page, "More").tap()
    button(page, "Undo").tap()
    machine.call("agent.undo", agent="a")
    expect(confirm(page, "Undo")).to_contain_text("or an undo since")
    button(page, "Not now").tap()

    machine.ask("echo 3 > two; false")
    expect(page.locator(".file .path")).to_have_count(3)
    button(page, "Merge").tap()
    expect(confirm(page, "Merge")).to_contain_text("Merge anyway?")
    assert repo.git("reflog", "main").count("\n") == 0
    confirm(page, "Merge")
    until(lambda: page.title() and (repo.top / "two").exists())


def test_the_queue_is_reordered_withdrawn_from_and_jumped(machine, web, page):
    machine.spawn("sleep 300")
    for word in ("two", "three", "four"):
        machine.send(f"echo {word}")
    page.goto(f"{web.link}&agent=a&tab=queue")
    queue = page.get_by_label("Queue").locator("li p")
    button(page, "Move up t4").focus()
    for order in (["two", "four", "three"], ["four", "two", "three"]):
        page.keyboard.press("Enter")
        expect(queue).to_have_text([f"echo {word}" for word in order])
    button(page, "Withdraw t2").tap()
    expect(confirm(page, "Withdraw")).to_have_count(0)
    expect(queue).to_have_text(["echo four", "echo three"])

    tab(page, "Chat")
    page.get_by_label("Prompt").fill("echo five")
    button(page, "Send now").tap()
    confirm(page, "Cancel it and send")  # A shell cannot be steered.
    expect(page.locator(".reply")).to_have_text(["five", "four", "three"])


def test_a_huge_change_with_odd_files_is_shown_file_by_file(machine, repo, web, page):
    Worker(machine)
    folder = Path(repo.spawn("Change much", engine="claude")["cwd"])
    machine.wait()
    odd = '<img src=x onerror=alert(1)> "é"\n\u202e.txt'
    (folder / odd).write_text(f"{HOSTILE}\rdiff --git a/x b/x\x1b[2J\n-- x\n")
    (folder / "a.txt").unlink()
    (folder / "a.txt").symlink_to("elsewhere")
    (folder / "big").write_text("".join(f"{n:0120}\n" for n in range(1, 10_001)))
    (folder / "picture.png").write_bytes(png())
    (folder / "src/b.txt").write_text("b\nlast\n")
    page.goto(f"{web.link}&agent=a&tab=changes")
    files = page.locator(".file")
    shown = '<img src=x onerror=alert(1)> "é"\\n\\u{202e}.txt'
    expect(files.locator(".path")).to_have_text([shown, "a.txt", "big", "picture.png", "src/b.txt"])
    for index, lines in (
        (4, ["+last"]),  # It is on the patch's second page.
        (0, [f"+{HOSTILE}\\x0ddiff --git a/x b/x\\x1b[2J", "+-- x"]),
        (1, ["-a", "+elsewhere"]),
    ):
        files.nth(index).locator("summary").tap()
        expect(files.nth(index).locator(":is(.added, .removed) code")).to_have_text(lines)
    assert page.locator("main :is(img, script)").count() == 0

    big = files.nth(2)
    big.locator("summary").tap()
    for left in (9001, 7001, 3001):
        button(big, f"Show more ({left} lines left)").tap()
    expect(big.locator(".added")).to_have_count(10_000)
    assert fits(page)
    big.locator(".number[aria-label='Comment on line 9999']").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("dialog h2")).to_have_text("On line 10000 of big")
    page.keyboard.type("Not yet")
    page.keyboard.press("Escape")
    page.locator(".rest", has_text="Unsent: your comment on line 10000").tap()
    expect(page.locator("dialog textarea")).to_have_value("Not yet")


def test_a_change_that_is_read_again_and_is_the_same_stays_as_it_was_unfolded(
    machine, repo, web, page
):
    repo.agent("seq 1500 > long")
    page.goto(f"{web.link}&agent=a&tab=changes")
    page.locator(".file summary").tap()
    page.locator(".file .rest").tap()
    expect(page.locator(".added")).to_have_count(1500)
    machine.send("until [ -e $HOME/go ]; do sleep 0.05; done")
    expect(button(page, "Merge")).to_be_hidden()
    (machine.home / "go").touch()
    expect(button(page, "Merge")).to_be_visible()  # It is offered once the change has been read.
    assert page.locator(".added").count() == 1500


def test_a_thousand_agents_are_filtered_and_reached_by_keyboard(machine, web, page):
    record = machine.spawn("false")
    machine.wait()
    wire = Wire(page)
    page.goto(web.link)
    expect(page.locator(".agent")).to_have_count(1)
    for number in range(999):
        changes = record | {"id": f"x{number}", "name": f"task-{number}"}
        event = {"type": "agent.updated", "agent": changes["id"], "changes": changes}
        wire.to_page({"method": "event", "params": {"subscription": "s1", "event": event}})
    expect(page.locator(".agent")).to_have_count(1000)
    page.get_by_label("Filter the agents").fill("TASK-99 shell")
    expect(page.locator(".agent")).to_have_count(10)
    page.get_by_label("Filter the agents").fill("failed")
    expect(page.locator(".name")).to_have_text(["a"])
    page.locator(".agent").press("Enter")
    expect(page.get_by_role("heading", name="a", exact=True)).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".agent")).to_be_focused()
