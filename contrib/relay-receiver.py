#!/usr/bin/env python3
"""Receive the relay's messages over WebSocket, and print each as a line of JSON.

A starting point for a receiver of your own: replace `handle`. It needs trio-websocket.
"""

import argparse
import hmac
import json
import sys
from pathlib import Path

import trio
from trio_websocket import ConnectionClosed, wrap_server_stream

ACKNOWLEDGING = "trio-swarm.ack"
HANDSHAKE_SECONDS = 10


def handle(message: dict) -> None:
    print(json.dumps(message), flush=True)


async def converse(stream: trio.SocketStream, token: str | None, nursery: trio.Nursery) -> None:
    with trio.fail_after(HANDSHAKE_SECONDS):
        request = await wrap_server_stream(nursery, stream)
        headers = dict(request.headers)
        offered = headers.get(b"authorization", b"")
        if token and not hmac.compare_digest(offered, f"Bearer {token}".encode()):
            return await request.reject(401)
        # Only a browser sends an Origin, and any page may connect to this machine.
        if b"origin" in headers or ACKNOWLEDGING not in request.proposed_subprotocols:
            return await request.reject(403)
        socket = await request.accept(subprotocol=ACKNOWLEDGING)
    while True:
        message = json.loads(await socket.get_message())
        handle(message)
        await socket.send_message(json.dumps({"ack": message["id"]}))


async def serve(host: str, port: int, token: str | None) -> None:
    async def serve_one(stream: trio.SocketStream) -> None:
        """Not `serve_websocket`, which one bad handshake can bring down."""
        try:
            async with trio.open_nursery() as nursery:
                await converse(stream, token, nursery)
                nursery.cancel_scope.cancel()
        except* ConnectionClosed:
            pass
        except* Exception as group:
            print(f"Dropped a connection: {type(group.exceptions[0]).__name__}", file=sys.stderr)

    listeners = await trio.open_tcp_listeners(port, host=host)
    print(f"Listening on ws://{host}:{listeners[0].socket.getsockname()[1]}", file=sys.stderr)
    await trio.serve_listeners(serve_one, listeners)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8765)
    parser.add_argument("--token-file", type=Path, help="holds the bearer token to insist on")
    args = parser.parse_args()
    try:
        token = args.token_file.read_text().strip() if args.token_file else None
        if token == "":
            sys.exit(f"{args.token_file} is empty.")
        trio.run(serve, args.host, args.port, token)
    except* OSError as group:
        sys.exit(str(group.exceptions[0]))
    except* KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
