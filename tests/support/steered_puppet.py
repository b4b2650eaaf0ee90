"""An engine that poses as Claude Code, and takes steers as that does.

A turn has some steps, between which it takes in what has come. It adds each message that it takes
to the file that `RAN` names.
"""

import sys

_SOURCE = """\
import json, os, queue, sys, threading, time

def emit(**message):
    print(json.dumps(message), flush=True)

def listen():
    for message in map(json.loads, sys.stdin):
        if message["type"] == "user":
            waiting.put(message)
        else:
            reply = {"subtype": "success", "request_id": message["request_id"]}
            emit(type="control_response", response=reply)
    waiting.put(None)

def take(message):
    emit(type="command_lifecycle", command_uuid=(message or sys.exit())["uuid"], state="started")
    with open(os.environ["RAN"], "a") as ran:
        print(message["message"]["content"], file=ran)
    return message["uuid"]

waiting = queue.SimpleQueue()
threading.Thread(target=listen, daemon=True).start()
while True:
    taken = [take(waiting.get())]
    emit(type="system", subtype="init", session_id="00000000-0000-4000-8000-000000000000")
    for step in range(2):
        time.sleep(0.03)
        taken += [take(waiting.get()) for _ in range(waiting.qsize())]
        emit(type="system", subtype="status", status="requesting")
    time.sleep(0.06)  # What comes during its last reply gets a turn of its own.
    emit(type="result", subtype="success", result="ok", user_message_uuids=taken)
"""


def install(machine):
    machine.install("claude", f"#!{sys.executable} -IS\n{_SOURCE}")
