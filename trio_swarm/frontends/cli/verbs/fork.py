"""`fork`, on one machine or from one to another."""

import binascii
import os

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.hosts import LOCAL
from trio_swarm.client.route import defaults
from trio_swarm.frontends.cli import output, starting
from trio_swarm.frontends.cli.parsing import (
    Args,
    Verbs,
    add_brief,
    add_no_background,
    read_prompt,
)
from trio_swarm.frontends.shared import timeline, wording
from trio_swarm.protocol.errors import Code, SwarmError


def add_verbs(verbs: Verbs) -> None:
    summary = "start a new agent from any turn of another, here or on a host"
    parser = verbs.add_for_agent("fork", fork, summary, 'fork --turn t2 login "Try a cookie"')
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", help="what it is to do, or -")
    parser.add_argument("-d", "--detach", action="store_true", help="print its name and return")
    parser.add_argument("-n", "--name", help="default: made from the source's")
    parser.add_argument("--turn", metavar="TURN", help="default: its latest work")
    parser.add_argument("-e", "--engine", help="another engine, which gets a brief")
    parser.add_argument("-m", "--model", help="default: the source's, on the same engine")
    parser.add_argument("--profile", help="another account; '' for the engine's own login")
    parser.add_argument("--to", metavar="HOST", help="on that machine, in its clone")
    parser.add_argument(
        "-C", "--cwd", metavar="DIR", help="that clone, or a folder if the source is outside git"
    )
    add_brief(parser)
    parser.set_defaults(last_word="prompt")
    add_no_background(parser)


def fork(args: Args) -> int:
    point = {"agent": args.agent, "turn": args.turn, "engine": args.engine, "brief": args.brief}
    new = {name: getattr(args, name) for name in ("name", "engine", "model")}
    new["prompt"] = args.prompt and read_prompt(args.prompt)
    new |= {} if args.profile is None else {"profile": args.profile or None}
    with BlockingClient() as source:
        if args.to in (None, source.route.host or LOCAL):
            return _start(source, point | new | {"cwd": _folder(source, args.cwd)}, args)
        marks = source.call_until_answered("repository.describe", agent=args.agent)
        with BlockingClient(host=args.to) as host:
            clone = _find_clone(host, marks, args)
            env = source.route.login.env
            made = source.call_until_answered(
                "parcel.make", commits=clone["commits"], env=env, **point
            )
            _carry(made, source, host)
            defaults.host = host.route.host  # What is suggested from here on is for the fork.
            return _start(host, new | {"parcel": made["parcel"], "cwd": clone["cwd"]}, args)


def _start(client: BlockingClient, params: Json, args: Args) -> int:
    agent = starting.submit(client, "agent.fork", params | {"env": client.route.login.env})
    if not args.json and (args.detach or args.prompt is None):  # Otherwise its transcript says so.
        output.hint(timeline.MEMORIES[agent["memory"]])
    return starting.show(client, agent, args)


def _find_clone(host: BlockingClient, marks: Json, args: Args) -> Json:
    params = marks | {"cwd": _folder(host, args.cwd), "env": host.route.login.env}
    try:
        return dict(host.call_until_answered("repository.find", **params))
    except SwarmError as error:
        if error.code == Code.METHOD_NOT_FOUND:
            old = f"The trio-swarm on {args.to} is too old to take a fork. Upgrade it."
            raise SwarmError(Code.HOST_INCOMPATIBLE, old) from None
        raise SwarmError(error.code, f"{args.to}: {error}") from None


def _carry(made: Json, source: BlockingClient, host: BlockingClient) -> None:
    place = {"parcel": made["parcel"], "offset": 0}
    while place["offset"] < made["size"]:
        data = source.call_until_answered("parcel.read", **place)["data"]
        host.call_until_answered("parcel.write", data=data, **place)
        place["offset"] += len(binascii.a2b_base64(data))
    source.call("parcel.read", **place)  # That deletes it.


def _folder(client: BlockingClient, path: str | None) -> str | None:
    """On a host, a path that began with ~ until this machine's shell saw it does so again."""
    if path is None:
        return None
    return wording.folder(path) if client.route.host else os.path.realpath(path)
