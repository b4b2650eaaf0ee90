"""An engine that misbehaves to order. It poses as Claude Code, and runs each prompt as Python."""

import sys

_SOURCE = """\
import json, os, signal, sys, time

def raw(data):
    sys.stdout.buffer.write(data + b"\\n")
    sys.stdout.flush()

def emit(**message):
    raw(json.dumps(message).encode())

def say(text):
    delta = {"type": "text_delta", "text": text}
    emit(type="stream_event", event={"type": "content_block_delta", "delta": delta})

def ask(ref, command):
    request = {"subtype": "can_use_tool", "tool_name": "Bash", "input": {"command": command}}
    emit(type="control_request", request_id=ref, request=request)

def done(**fields):
    emit(type="result", subtype="success", **fields)

def hear():
    return json.loads(sys.stdin.readline() or sys.exit())

BEFORE
while True:
    message = hear()
    subtype = message.get("request", {}).get("subtype")
    if subtype == "initialize":
        emit(type="control_response", response={"subtype": "success", "request_id": subtype})
    elif subtype == "interrupt":
        done(terminal_reason="aborted_streaming")
    elif message["type"] == "user":
        emit(type="system", subtype="init", session_id="00000000-0000-4000-8000-000000000000")
        exec(message["message"]["content"])
"""


def install(machine, before=""):
    """`before` is Python that it runs ahead of its handshake."""
    machine.install("claude", f"#!{sys.executable} -IS\n" + _SOURCE.replace("BEFORE", before))
