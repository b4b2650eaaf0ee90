"""Adding, changing and removing destinations at a client's request."""

import os
import shlex
import shutil
from typing import Any

import trio
from msgspec import UNSET
from msgspec.structs import asdict

from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Relay
from trio_swarm.relay.destinations import Destination, check_name
from trio_swarm.relay.workers import Workers
from trio_swarm.system import clock, imports


async def add(workers: Workers, asked: methods.AddRelay) -> Relay:
    fields = asdict(asked)
    name = fields.pop("name")
    destination = _checked(name, fields)
    _check_program(destination)
    await imports.load("tomlkit")
    async with workers.editing:
        workers.check()
        if name.lower() in map(str.lower, workers.workers):  # It names a folder.
            cure = f"Choose another name, or change it with `swarm relay edit {name}`."
            raise SwarmError(Code.NAME_TAKEN, f"There is already a destination {name}. {cure}")
        workers.forget(name)
        added_at = clock.now()
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(workers.file.put, name, destination)
        if name not in workers.workers:
            workers.employ(name, destination, added_at)
        return workers.find(name).describe()


async def update(workers: Workers, asked: methods.UpdateRelay) -> Relay:
    changes = {field: value for field, value in asdict(asked).items() if value is not UNSET}
    name = changes.pop("relay")
    await imports.load("tomlkit")
    async with workers.editing:
        before = workers.find(name).destination
        destination = _checked(name, asdict(before) | changes)
        if (destination.url, destination.kind) != (before.url, before.kind):
            _check_program(destination)
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(workers.file.put, name, destination)
        worker = workers.find(name)
        worker.configure(worker.destination)  # Its token file may be all that has changed.
        return worker.describe()


async def remove(workers: Workers, name: str) -> Relay:
    await imports.load("tomlkit")
    async with workers.editing:
        worker = workers.find(name)
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(workers.file.put, name, None)
            workers.check()
            if workers.workers.get(name) is not worker:
                await worker.has_ended.wait()
                workers.forget(name)
        return worker.describe()


def _checked(name: str, fields: dict[str, Any]) -> Destination:
    try:
        check_name(name)
        return Destination(**fields)
    except ValueError as error:
        raise SwarmError(Code.INVALID_PARAMS, f"{error}.") from None


def _check_program(destination: Destination) -> None:
    if destination.real_kind == "command":
        program = shlex.split(destination.url)[0]
        if shutil.which(os.path.expanduser(program)) is None:
            missing = f"The daemon finds no program {program[:200]!r} that it may run."
            raise SwarmError(Code.INVALID_PARAMS, f"{missing} Give its full path.")
