"""The dashboard under Textual's pilot, against scratch machines' daemons."""

import asyncio
import contextlib
import functools
import re
import time

from textual.events import Key

from trio_swarm.client import BlockingClient
from trio_swarm.frontends.top.actions import StartingShell
from trio_swarm.frontends.top.app import Dashboard


def on_asyncio(test):
    """Textual cannot run under Trio, to which pytest would give an async test."""

    @functools.wraps(test)
    def run(*args, **fixtures):
        asyncio.run(test(*args, **fixtures))

    return run


class Person:
    def __init__(self, pilot):
        self.app, self.pilot = pilot.app, pilot

    async def press(self, *keys):
        await self.until(lambda: not getattr(self.app.screen, "_is_sending", False))
        await self.until(lambda: self.app.view.is_steady_at(time.monotonic()))
        for key in keys:  # The pilot's own press waits after each until all is idle.
            letter = key if len(key) == 1 else None
            name = {" ": "space", "?": "question_mark"}.get(key, key)
            self.app.post_message(Key(name, letter))
            await self.pilot.pause(0)
        await self.pilot.pause()

    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition):
        deadline = time.monotonic() + 40
        while not (value := condition()):
            assert time.monotonic() < deadline, f"still false, with:\n{self.screen()}"
            await asyncio.sleep(0.02)
        return value

    async def sees(self, pattern):
        return await self.until(lambda: re.search(pattern, self.screen(), re.MULTILINE))

    async def sees_no(self, text):
        await self.until(lambda: text not in self.screen())

    async def reads(self, pattern):
        """For long enough that the dashboard takes an approval."""
        await self.sees(pattern)
        await self.until(lambda: self.app.view.could_be_read_by(time.monotonic()))

    async def pastes(self, text):
        self.app.screen.focused.insert(text)
        await self.pilot.pause()

    def names(self):
        return [row.name for row in self.app.view.rows]


@contextlib.asynccontextmanager
async def dashboard(machine, size=(80, 24), hosts=None, calls=None):
    """`calls` is a list that gets each method called, with its parameters."""

    class Client(BlockingClient):
        def call(self, method, /, **params):
            if calls is not None:
                calls.append((method, params))
            return super().call(method, **params)

    machine.call("daemon.ping")
    connectors = {
        host: functools.partial(Client, each.state, start=False)
        for host, each in {None: machine, **(hosts or {})}.items()
    }
    app = Dashboard(
        connectors, StartingShell(str(machine.work), machine.env | {"FROM": "top"}, 0o027)
    )
    async with app.run_test(size=size) as pilot:
        person = Person(pilot)
        await person.until(lambda: None not in app.view.records.banners)
        yield person
