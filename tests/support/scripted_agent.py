"""An ACP agent that does as it is told, for what no real one can be made to do.

    python scripted_agent.py LOG HANDSHAKE

It appends all that it reads to LOG. HANDSHAKE is a JSON file that gives, by method, steps to take
in place of the usual reply. A prompt is a JSON list of steps. A step is one of:

    {"result": ...} or {"error": ...}   reply to the request in hand
    {"sessionUpdate": ...}              send this update
    {"method": ...}                     send this message and, if it has an id, await the response
    {"until": METHOD}                   read on until that method comes
    {"now": {METHOD: STEPS}}            from now on, answer these methods so

In HANDSHAKE, "authenticate ID" stands for that one way to log in.
"""

import json
import sys
from pathlib import Path

SESSION = "session-1"
USUAL = {
    "initialize": [{"result": {"protocolVersion": 1}}],
    "session/new": [{"result": {"sessionId": SESSION}}],
    "session/cancel": [],
}
revised = {}


def receive():
    line = sys.stdin.readline() or sys.exit()
    with open(sys.argv[1], "a") as log:
        log.write(line)
    return json.loads(line)


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def take(step, request):
    if "sessionUpdate" in step:
        send({"method": "session/update", "params": {"sessionId": SESSION, "update": step}})
    elif "now" in step:
        revised.update(step["now"])
    elif "until" in step:
        while receive().get("method") != step["until"]:
            pass
    elif "method" in step:
        send(step)
        while "id" in step and "method" in receive():
            pass
    else:
        send({"id": request["id"], **step})


def steps_for(request):
    if request["method"] == "session/prompt":
        return json.loads(request["params"]["prompt"][0]["text"])
    known = USUAL | json.loads(Path(sys.argv[2]).read_text()) | revised
    if login := known.get(f"authenticate {request.get('params', {}).get('methodId')}"):
        return login
    return known.get(request["method"], [{"error": {"code": -32601, "message": "No such method"}}])


while True:
    request = receive()
    for step in steps_for(request):
        take(step, request)
