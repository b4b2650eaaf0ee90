"""A person's terminal, which is itself a tmux of theirs."""

import re

from tests.support.needs import need
from tests.support.waiting import until


class Terminal:
    def __init__(self, machine):
        need("tmux")
        self._tmux = lambda *words: machine.run("tmux", "-S", machine.root / "tmux", *words).stdout
        self._tmux("-u", "-f", "/dev/null", "new", "-d", "-x80", "-y40", "env PS1='$ ' sh")
        self.shows(r"\$")

    def type(self, text):
        self._tmux("send-keys", "-l", "--", text)
        self.press("Enter")

    def press(self, key):
        self._tmux("send-keys", key)

    def screen(self):
        return self._tmux("capture-pane", "-p")

    def shows(self, pattern):
        try:
            return until(lambda: re.search(pattern, self.screen()))
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in:\n{self.screen()}") from None
