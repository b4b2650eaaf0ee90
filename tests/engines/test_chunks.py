"""A run of chunks that is read as one message says what they would have said one by one."""

import json

import pytest

from trio_swarm.engines.acp.headless import Acp
from trio_swarm.engines.claude.headless import Claude
from trio_swarm.engines.codex.headless import Codex


def claude(text, parent=None):
    event = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}
    return {"type": "stream_event", "event": event, "parent_tool_use_id": parent}


def codex(text, thread="t", item="i"):
    params = {"threadId": thread, "turnId": "u", "itemId": item, "delta": text}
    return {"method": "item/agentMessage/delta", "params": params}


def acp(text, session="s", kind="agent_message_chunk", message="m"):
    update = {
        "sessionUpdate": kind,
        "messageId": message,
        "content": {"type": "text", "text": text},
    }
    return {"method": "session/update", "params": {"sessionId": session, "update": update}}


def joined(dialogue, *messages):
    try:
        return dialogue.join([json.dumps(message).encode() for message in messages])
    except ValueError:
        return None


@pytest.mark.parametrize(
    ("dialogue", "chunk", "strangers"),
    [
        (Claude, claude, [claude("x", parent="call")]),
        (Codex, codex, [codex("x", thread="sub"), codex("x", item="next")]),
        (Acp, acp, [acp("x", "sub"), acp("x", kind="agent_thought_chunk"), acp("x", message="n")]),
    ],
)
def test_only_the_chunks_of_one_message_are_joined(dialogue, chunk, strangers):
    assert joined(dialogue, chunk('a"'), chunk(""), chunk("é\n")) == chunk('a"é\n')
    for stranger in (*strangers, {"id": 1, "result": {}}):
        assert joined(dialogue, chunk("a"), stranger, chunk("b")) is None
