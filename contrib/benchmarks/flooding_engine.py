"""Poses as an engine: `flooding_engine.py ENGINE GATE LINES`.

It shakes hands in that engine's protocol. Given a prompt, it has `cat` wait at the named pipe GATE
and print the file LINES, and then ends the turn.
"""

import json
import subprocess
import sys

ID = "019b7c1e-5a3f-7d20-9c41-2f6e8a0b3d57"
RESULTS = {
    "thread/start": {"thread": {"id": ID}},
    "turn/start": {"turn": {"id": ID}},
    "initialize": {"protocolVersion": 1},
    "session/new": {"sessionId": ID[:20]},
}


def chunk(engine, text):
    if engine == "codex":
        params = {"threadId": ID, "turnId": ID, "itemId": "msg_1", "delta": text}
        message = {"method": "item/agentMessage/delta", "params": params}
    elif engine == "acp":
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
        params = {"sessionId": ID[:20], "update": update}
        message = {"jsonrpc": "2.0", "method": "session/update", "params": params}
    else:
        event = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}
        message = {"type": "stream_event", "event": event}
    return json.dumps(message, separators=(",", ":")) + "\n"


def say(**message):
    print(json.dumps(message), flush=True)


def main(engine, gate, lines):
    def flood():
        subprocess.run(["cat", gate, lines], check=True)

    for asked in map(json.loads, sys.stdin):
        method = asked.get("method")
        if asked.get("type") == "control_request":
            say(
                type="control_response", response={"subtype": "success", "request_id": "initialize"}
            )
        elif asked.get("type") == "user":
            flood()
            say(type="result", subtype="success", result="ok")
        elif method == "session/prompt":
            flood()
            say(id=asked["id"], result={"stopReason": "end_turn"})
        elif "id" in asked:
            say(id=asked["id"], result=RESULTS.get(method, {}))
        if method == "turn/start":
            say(method="turn/started", params={"threadId": ID, "turn": {"id": ID}})
            flood()
            say(
                method="turn/completed",
                params={"threadId": ID, "turn": {"id": ID, "status": "completed"}},
            )


if __name__ == "__main__":
    main(*sys.argv[1:4])
