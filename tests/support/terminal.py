"""A person's terminal, which is itself a tmux of theirs."""

import re

from tests.support.needs import need
from tests.support.waiting import until


class Terminal:
    def __init__(self, machine):
        need("tmux")
        self._tmux = lambda *words, **options: (
            machine.run("tmux", "-S", machine.root / "tmux", *words, **options).stdout
        )
        self._tmux("-u", "-f", "/dev/null", "new", "-d", "-x80", "-y40", "env PS1='$ ' sh")
        self.shows(r"\$")

    def type(self, text, enter=True):
        self._tmux("send-keys", "-l", "--", text)
        if enter:
            self.press("Enter")

    def paste(self, text, is_marked=True):
        self._tmux("load-buffer", "-", ";", "paste-buffer", *["-p"] * is_marked, input=text)

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def screen(self):
        return self._tmux("capture-pane", "-p")

    def shows(self, pattern):
        try:
            return until(lambda: re.search(pattern, self.screen()))
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in:\n{self.screen()}") from None
