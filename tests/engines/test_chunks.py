"""A run of chunks that is read as one message says what they would have said one by one."""

import json

import pytest

from trio_swarm.engines.acp import chunks as acp_chunks
from trio_swarm.engines.claude import chunks as claude_chunks
from trio_swarm.engines.codex import chunks as codex_chunks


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


def joined(chunks, *messages):
    try:
        return chunks.joined([json.dumps(message).encode() for message in messages])
    except ValueError:
        return None


@pytest.mark.parametrize(
    ("chunks", "chunk", "strangers"),
    [
        (claude_chunks, claude, [claude("x", parent="call")]),
        (codex_chunks, codex, [codex("x", thread="sub"), codex("x", item="next")]),
        (
            acp_chunks,
            acp,
            [acp("x", "sub"), acp("x", kind="agent_thought_chunk"), acp("x", message="n")],
        ),
    ],
)
def test_only_the_chunks_of_one_message_are_joined(chunks, chunk, strangers):
    assert joined(chunks, chunk('a"'), chunk(""), chunk("é\n")) == chunk('a"é\n')
    for stranger in (*strangers, {"id": 1, "result": {}}):
        assert joined(chunks, chunk("a"), stranger, chunk("b")) is None
