"""A transcript in a real browser: Markdown, output, edits, and following its end."""

import pytest
from playwright.sync_api import expect

from tests.support.page import button, fits, scroll_back, send
from tests.support.waiting import until

pytestmark = pytest.mark.slow

CODE = f"if a**2 + b**3 > limit:\n    print('{'wide ' * 40}')"
REPLY = f"""\
| File | Lines |
|---|--:|
| `a.py` | 12 |

1. Look:
   ```sh
   ls build/**/tmp/**/*.o
   ```
2. See [the docs](https://docs.test/a) and ![a chart](https://images.test/a.png), not [this](file:///a).

```python
{CODE}
```
"""


def test_markdown_output_and_edits_are_shown_as_they_were_meant(machine, puppet, web, page):
    edit = {"file_path": f"{machine.work}/a.py", "old_string": "x = 1", "new_string": "x = 2"}
    calls = [("Edit", edit, "Edited."), ("Bash", {}, "\x1b[31mFAIL\x1b[0m\n10%\r50%")]
    puppet(
        f"for name, given, output in {calls!r}:\n"
        "    call = {'type': 'tool_use', 'id': name, 'name': name, 'input': given}\n"
        "    emit(type='assistant', message={'content': [call]})\n"
        "    result = {'type': 'tool_result', 'tool_use_id': name, 'content': output}\n"
        "    emit(type='user', message={'content': [result]})\n"
        f"say({REPLY!r}); done()"
    )
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(f"{web.links[1]}&agent=a")  # Plain HTTP, where the clipboard's API is missing.
    expect(page.get_by_role("cell")).to_have_text(["a.py", "12"])
    assert page.locator("li pre").text_content() == "ls build/**/tmp/**/*.o\n"
    links = page.locator(".reply a").evaluate_all("(all) => all.map((it) => it.href)")
    assert links == ["https://docs.test/a", "https://images.test/a.png"]
    assert all("laptop.test" in url for url in fetched)
    expect(page.locator(".reply .keyword")).to_have_text("if")
    assert page.locator(".reply pre").last.evaluate("(it) => it.scrollWidth > it.clientWidth")
    assert fits(page)
    button(page, "Copy").last.tap()
    expect(button(page, "Copied")).to_be_visible()
    page.get_by_label("Prompt").press("Control+v")
    expect(page.get_by_label("Prompt")).to_have_value(CODE)

    expect(page.locator(".tool .line:visible")).to_have_text(["a.py", "-x = 1", "+x = 2"])
    expect(page.locator(".tool .added")).to_have_text("+x = 2")
    expect(page.locator(".tool pre .red")).to_have_text("FAIL")
    assert page.locator(".tool pre").last.text_content() == "FAIL\n50%"


def test_a_message_is_rendered_from_its_start_and_the_end_is_followed(machine, puppet, web, page):
    puppet(
        "say('Before\\n\\n```\\n')\n"
        "while not os.path.exists('go'): time.sleep(0.02)\n"
        "say('a**2 + b**3\\n' * 80 + '```\\n\\n**after**'); done()"
    )
    until(machine.text)
    with machine.client() as client:  # So that the last page of events begins inside the code.
        for number in range(450):
            client.call("agent.update", agent="a", max_tokens=10**6 + number)
    machine.call("agent.cancel", agent="a", turn=machine.send("pass")["id"])  # In the middle.
    (machine.work / "go").touch()
    machine.wait("t1")
    page.goto(f"{web.link}&agent=a")
    expect(page.locator(".reply strong")).to_have_text("after")
    assert page.locator(".reply pre").text_content() == "a**2 + b**3\n" * 80

    for number in range(8):
        send(page, "\n" * 2 + "pass\n" * 4 + f"say('reply\\n\\n' * 9 + 'end {number}'); done()")
        expect(page.get_by_text(f"end {number}", exact=True)).to_be_in_viewport()
        expect(page.get_by_label("Prompt")).to_have_value("")
    expect(button(page, "↓ Latest")).to_be_hidden()


def test_a_long_transcript_opens_at_its_end_and_is_paged_back(machine, puppet, web, page):
    puppet(
        "while not os.path.exists('go'): time.sleep(0.02)\n"
        "for n in range(700):\n"
        "    call = {'type': 'tool_use', 'id': str(n), 'name': f'step{n}', 'input': {}}\n"
        "    emit(type='assistant', message={'content': [call]}); say(f'line {n}')\n"
        "while not os.path.exists('end'): time.sleep(0.02)\n"
        "done()"
    )
    machine.send("say('the second'); done()")
    (machine.work / "go").touch()
    until(lambda: machine.agent()["last_seq"] > 1400)
    page.goto(f"{web.link}&agent=a")
    lines = page.locator(".reply")
    expect(page.get_by_text("line 699", exact=True)).to_be_in_viewport()
    expect(page.locator(".prompt.queued")).to_contain_text("the second")
    assert lines.count() <= 200

    top = page.get_by_text(lines.first.text_content(), exact=True)
    page.locator(".transcript .scrolls").evaluate("(box) => box.scrollTop = 0")
    expect(lines.nth(300)).to_be_attached()
    (machine.work / "end").touch()
    expect(page.locator(".outcome")).to_have_count(2)
    expect(top).to_be_in_viewport()  # Neither the earlier page nor the news has moved it.
    scroll_back(page, until_shown=".prompt")
    assert lines.all_text_contents() == [*(f"line {n}" for n in range(700)), "the second"]
    expect(page.locator(".prompt")).to_have_count(2)
    button(page, "↓ Latest").tap()
    expect(lines.last).to_be_in_viewport()


def test_of_a_flood_of_output_only_the_end_is_kept_on_the_page(machine, web, page):
    machine.spawn()
    page.goto(f"{web.link}&agent=a")
    expect(page.get_by_text("Nothing yet.")).to_be_visible()
    machine.ask("seq -f %070.0f 20000")
    expect(page.locator(".outcome")).to_have_count(1)
    shown = "".join(page.locator(".reply").all_text_contents())
    assert 0 < len(shown) < 1_100_000 < len(machine.text())
    assert machine.text().endswith(shown)
    expect(button(page, "Show earlier")).to_be_visible()


@pytest.mark.parametrize("is_open_meanwhile", [True, False])
def test_of_many_large_events_only_the_end_is_drawn_and_the_rest_can_be_read(
    machine, puppet, web, page, is_open_meanwhile
):
    """The small events at the start make the page expect more of their size."""
    puppet()
    if is_open_meanwhile:
        page.goto(f"{web.link}&agent=a")
        expect(page.get_by_text("Nothing yet.")).to_be_visible()
    machine.ask(
        "for n in range(500):\n"
        "    call = {'type': 'tool_use', 'id': str(n), 'name': 'step', 'input': {}}\n"
        "    emit(type='assistant', message={'content': [call]})\n"
        "for n in range(25): say(f'{n:099}\\n' * 600)\n"
        "done()"
    )
    if not is_open_meanwhile:
        page.goto(f"{web.link}&agent=a")
    expect(page.locator(".outcome")).to_have_count(1)
    shown = "".join(page.locator(".reply").all_text_contents())
    assert 0 < len(shown) < 700_000
    assert machine.text().endswith(shown)
    scroll_back(page, until_shown=".prompt")
    assert "".join(page.locator(".reply").all_text_contents()) == machine.text()


def test_a_flood_is_not_sent_to_the_page_and_does_not_hold_up_an_approval(
    machine, puppet, web, page
):
    puppet()
    page.goto(f"{web.link}&agent=a")
    expect(page.get_by_text("Nothing yet.")).to_be_visible()
    machine.send(
        "for n in range(10_000):\n"
        "    call = {'type': 'tool_use', 'id': str(n), 'name': 'step', 'input': {}}\n"
        "    emit(type='assistant', message={'content': [call]}); say(f'**line {n}**')\n"
        "ask('x', 'ls'); hear(); say(' and the end'); done()"
    )
    button(page, "Approve").tap()
    expect(page.locator(".reply").last).to_contain_text("and the end")
    numbers = [int(it.split()[1]) for it in page.locator(".reply strong").all_text_contents()]
    assert numbers == list(range(numbers[0], 10_000))
    assert len(numbers) < 2000


def test_long_prompts_and_inputs_count_towards_what_is_drawn(machine, puppet, web, page):
    puppet()
    for _ in range(6):
        machine.ask(f"done() # {'p ' * 75_000}")
    page.goto(f"{web.link}&agent=a")
    expect(page.locator(".outcome").last).to_be_visible()
    assert page.locator(".prompt").count() < 6
    machine.ask(
        "for n in range(60):\n"
        "    call = dict(type='tool_use', id=str(n), name='step', input={'a': 'b' * 30_000})\n"
        "    emit(type='assistant', message={'content': [call]}); say('line\\n\\n' * 10)\n"
        "done()"
    )
    page.reload()
    expect(page.locator(".outcome").last).to_be_visible()
    assert 0 < page.locator(".tool").count() < 30
