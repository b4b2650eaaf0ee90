"""The methods that begin with `page.`, which the server has for its own page. They may change.

They do what a browser cannot: parse text with Python's libraries, and supply the environment of
the person who serves the page, which holds secrets and so is never sent to it.
"""

import json
import os
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import msgspec
import trio

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.route import Route
from trio_swarm.frontends.shared import digest_sections, wording
from trio_swarm.frontends.web import rendering
from trio_swarm.protocol.errors import Code, SwarmError


class PageCall(msgspec.Struct):
    id: int
    method: str
    params: Json = {}


class _Envelope(msgspec.Struct):
    method: str


class _Texts(msgspec.Struct):
    texts: Annotated[list[tuple[rendering.Form, str]], msgspec.Meta(max_length=1000)]


class _Period(msgspec.Struct):
    since: str | None = None


def page_call(frame: bytes) -> PageCall | None:
    """None for whatever is the daemon's to answer or to refuse."""
    try:
        if msgspec.json.decode(frame, type=_Envelope).method in (*_WITH_LOGIN, *ANSWERED_HERE):
            return msgspec.json.decode(frame, type=PageCall)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass
    return None


def with_login(call: PageCall, route: Route) -> bytes:
    """Make the request to the daemon that a call stands for."""
    method, params = _WITH_LOGIN[call.method], call.params | {"env": route.login.env}
    if method == "agent.spawn" and isinstance(cwd := params.get("cwd"), str):
        params |= {"cwd": route.from_home(cwd), "umask": route.login.umask}
    elif method == "spawn.options" and route.host is None:
        params |= {"cwd": _own_folder()}
    request = {"jsonrpc": "2.0", "id": call.id, "method": method, "params": params}
    return json.dumps(request).encode()


def _own_folder() -> str | None:
    """Under a service manager it is the home or the root, and neither is a project."""
    try:
        return None if (folder := os.getcwd()) in ("/", os.environ.get("HOME")) else folder
    except FileNotFoundError:
        return None


async def answer(call: PageCall) -> str:
    reply: Json = {"jsonrpc": "2.0", "id": call.id}
    try:
        reply["result"] = await ANSWERED_HERE[call.method](call.params)
    except (SwarmError, msgspec.ValidationError) as error:
        code = error.code if isinstance(error, SwarmError) else Code.INVALID_PARAMS
        reply["error"] = {"code": -32000, "message": str(error), "data": {"code": code}}
    return json.dumps(reply, separators=(",", ":"))


async def _render(params: Json) -> Any:
    rendered = []
    for form, text in msgspec.convert(params, _Texts).texts:
        await trio.lowlevel.checkpoint()
        rendered.append(rendering.render(form, text))
    return rendered


async def _digest(params: Json) -> Any:
    since = msgspec.convert(params, _Period).since

    def read() -> Any:
        with BlockingClient(start=False) as client:
            return client.call("digest.read", since=since)

    found = await trio.to_thread.run_sync(read, abandon_on_cancel=True)
    sections, totals, remarks = digest_sections.summarise(found)
    remarks += ["Not all are listed, but all turns are counted."] if found["more"] else []
    return {
        "totals": totals,
        "remarks": [*remarks, *map(wording.problem, found["problems"])],
        "sections": [
            {"title": title, "tone": tone, "items": [item._asdict() for item in items]}
            for title, tone, items in sections
        ],
    }


_WITH_LOGIN = {"page.spawn": "agent.spawn", "page.options": "spawn.options"}
ANSWERED_HERE: dict[str, Callable[[Json], Awaitable[Any]]] = {
    "page.render": _render,
    "page.digest": _digest,
}
