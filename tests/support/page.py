"""Using the page as a person would, and watching its socket."""

import json
import re

from playwright.sync_api import expect

from tests.support.waiting import until

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>[a](javascript:alert(3))"


class Wire:
    """Stands between the page and its socket, to see, lose or add messages."""

    def __init__(self, page):
        self.sent = []
        self.loses = None
        """What the daemon sends is lost if it holds this text."""
        self.withholds = None
        """The page's calls of this method are lost."""
        page.route_web_socket(re.compile("/rpc$"), self._join)

    def _join(self, route):
        server = route.connect_to_server()

        def from_page(text):
            self.sent.append(json.loads(text))
            if self.sent[-1]["method"] != self.withholds:
                server.send(text)

        route.on_message(from_page)
        server.on_message(lambda text: (self.loses and self.loses in text) or route.send(text))
        self.to_page = lambda message: route.send(json.dumps(message))

    def calls(self, method):
        return [sent["params"] for sent in self.sent if sent["method"] == method]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def send(page, prompt):
    page.get_by_label("Prompt").fill(prompt)
    button(page, "Send").tap()


def fits(page):
    return page.evaluate("""[...document.querySelectorAll("body, .scrolls")]
        .every((box) => box.scrollWidth <= box.clientWidth)""")


def scroll_back(page, until_shown):
    def has_arrived():
        page.locator(".transcript .scrolls").evaluate("(box) => box.scrollTop = 0")
        return page.locator(until_shown).count() and button(page, "Show earlier").is_hidden()

    until(has_arrived)


def confirm(page, verb):
    """With a double tap, as a hurried thumb would."""
    dialog = page.get_by_role("dialog")
    button(dialog, verb).dblclick()
    return dialog


def act(page, label):
    """Choose from an agent's menu, confirm, and wait until it is done."""
    button(page, "More").click()
    button(page.get_by_role("dialog"), label).click()
    expect(confirm(page, label)).to_have_count(0)
