"""Turn an engine's text into nodes, within a limit on the time that any text can take.

Parsers and lexers are made of regular expressions, and some text makes one of those run for
minutes. It would hold the interpreter's lock on any thread, so rendering is done on the main one,
where a signal can end it. Text that takes too long loses its colours, or else is shown as it is.
"""

import contextlib
import gc
import signal
from collections.abc import Iterator
from typing import Literal

from trio_swarm.frontends.web import highlighting
from trio_swarm.frontends.web.markdown import Document
from trio_swarm.frontends.web.nodes import Node, element

CPU_SECONDS = 1.0

Form = Literal["markdown", "terminal"]


class _TooSlow(BaseException):
    """Not an Exception, which a library might catch."""


def render(form: Form, text: str) -> list[Node]:
    nodes: list[Node] = [text if form == "terminal" else element("p", text)]
    with contextlib.suppress(_TooSlow, Exception):  # Whatever a library trips on is shown plain.
        with _time_limit():
            if form == "terminal":
                return highlighting.terminal(text)
            document = Document(text)
            nodes = document.nodes()
        document.load_lexers()  # An import that was cut short would leave half a module.
        with _time_limit():
            nodes = document.nodes()
    return nodes


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    """Raise `_TooSlow` in the body once it has had its time.

    The collector is off meanwhile. It runs other objects' finalizers, and Python drops an
    exception that is raised in one of those, which would leave the body with no limit.
    """

    def give_up(*_: object) -> None:
        gc.enable()  # This may be raised before the `finally` below has done it.
        raise _TooSlow

    gc.disable()
    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        gc.enable()
