"""Pass the news of jobs and destinations to the clients that subscribe to everything."""

from collections.abc import Callable

from trio_swarm.protocol import codec
from trio_swarm.protocol.news import News


class Broadcast:
    def __init__(self) -> None:
        self.readers: set[Callable[[list[bytes]], None]] = set()

    def post(self, news: News) -> None:
        lines = [codec.encode(news)]
        for reader in list(self.readers):
            reader(lines)
