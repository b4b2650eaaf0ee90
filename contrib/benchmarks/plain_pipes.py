"""The least that a daemon could do: `plain_pipes.py SOCKET LOG CHILD` reads its child's pipe,
parses each line, logs an event and sends it to one subscriber. It has no keeper and keeps no state.
"""

import subprocess
import sys

import msgspec
import trio


async def main(path, log, child):
    listener = trio.socket.socket(trio.socket.AF_UNIX)
    await listener.bind(path)
    listener.listen()
    subscriber = trio.SocketStream((await listener.accept())[0])
    process, rest = await trio.lowlevel.open_process([child], stdout=subprocess.PIPE), b""
    async for data in process.stdout:
        *lines, rest = (rest + data).split(b"\n")
        for message in map(msgspec.json.decode, lines):
            if "event" in message:
                event = {"type": "text", "text": message["event"]["delta"]["text"]}
                line = msgspec.json.encode({"params": {"event": event}}) + b"\n"
                log.write(line)
                await subscriber.send_all(line)


with open(sys.argv[2], "ab", buffering=0) as file:
    trio.run(main, sys.argv[1], file, sys.argv[3])
