"""`--all-hosts`: this machine and every host, asked at once."""

import argparse
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from trio_swarm.client import hosts
from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.hosts import LOCAL
from trio_swarm.client.route import Route, defaults
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.places import Places

LOGIN_SECONDS = 5
# A host that has let us in may have to start its daemon.
ANSWER_SECONDS = 20
# Answers that come this soon are shown together, and later ones as they come.
TOGETHER_SECONDS = 2

Connector = Callable[[], BlockingClient]


class HostReply(NamedTuple):
    host: str
    result: Json
    error: SwarmError | None = None

    def to_json(self) -> Json:
        error = self.error and {"code": self.error.code, "detail": self.error.message}
        return {"name": self.host, "error": error}


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all-hosts", action="store_true", help="on this machine and every host")


def connectors(args: Args) -> dict[str | None, Connector]:
    """For each host that the command line asks for, a way to connect from any thread.

    This machine's is under None. They never prompt, and give up quickly.
    """
    names = [None, *hosts.read(Places.find())] if args.all_hosts else [defaults.host]
    if defaults.host:  # While the terminal is free for a password. The connection is then shared.
        BlockingClient().close()
    return {name: functools.partial(_connect, name or LOCAL) for name in names}


def _connect(host: str) -> BlockingClient:
    route = Route(Places.find(), host)
    route.may_prompt, route.report, route.timeout, route.patience = False, None, LOGIN_SECONDS, 0
    return BlockingClient(route=route)


def ask(args: Args, question: Callable[[BlockingClient], Json]) -> Iterator[list[HostReply]]:
    """Every host's answer or error, in batches. JSON is one value, so it gets a single batch."""
    import queue
    import threading

    def ask_one(host: str, connect: Connector) -> None:
        try:
            with connect() as client:
                arrivals.put(HostReply(host, question(client)))
        except SwarmError as error:
            arrivals.put(HostReply(host, {}, error))

    arrivals: queue.SimpleQueue[HostReply] = queue.SimpleQueue()
    hosts = {host or LOCAL: connect for host, connect in connectors(args).items()}
    began = time.monotonic()
    for host, connect in hosts.items():
        threading.Thread(target=ask_one, args=(host, connect), daemon=True).start()
    awaited = set(hosts)
    while awaited:
        batch: list[HostReply] = []
        while awaited:
            limit = TOGETHER_SECONDS if batch and not args.json else ANSWER_SECONDS
            try:
                batch.append(arrivals.get(timeout=max(began + limit - time.monotonic(), 0)))
                awaited.remove(batch[-1].host)
            except queue.Empty:
                if limit == TOGETHER_SECONDS:
                    break
                batch += map(_too_slow, awaited)
                awaited.clear()
        yield sorted(batch, key=lambda answer: list(hosts).index(answer.host))


def show_failures(args: Args, answers: list[HostReply]) -> None:
    """They are part of a report, but must stay out of what a script reads."""
    show = output.hint if args.json or getattr(args, "quiet", False) else output.say
    for answer in answers:
        if answer.error:
            show(f"✗ {answer.error}", output.RED)
    sys.stdout.flush()  # The next batch may be a while.


def problems_of(answer: HostReply) -> list[Json]:
    """Each says whose it is."""
    where = [] if answer.host == LOCAL else [answer.host]
    return [
        problem | {"agent": ":".join(filter(None, [*where, problem["agent"]]))}
        for problem in answer.result.get("problems", ())
    ]


def _too_slow(host: str) -> HostReply:
    silent = f"The daemon on {host} gave no answer in {ANSWER_SECONDS} s."
    cure = f"Try `swarm --host {host} daemon status`."
    return HostReply(host, {}, SwarmError(Code.TIMEOUT, f"{silent} {cure}"))
