"""What each built-in engine refuses before a launch, so that no two agents share a conversation."""

import pytest

from trio_swarm.engines.base import Setup
from trio_swarm.engines.codex import headless as codex
from trio_swarm.engines.gemini import headless as gemini
from trio_swarm.engines.opencode import headless as opencode
from trio_swarm.engines.pi import headless as pi
from trio_swarm.protocol.errors import Code, SwarmError

UUID = "01573d30-baf5-470e-8e01-205517758060"


@pytest.mark.parametrize(
    ("engine", "conversation", "aliases", "flags"),
    [
        (codex, UUID, [UUID.replace("-", ""), f"{{{UUID}}}", f"urn:uuid:{UUID}", f"{UUID}\n"], []),
        (gemini, UUID, ["latest", "1", f" {UUID}"], ["--resume=1", "-r", "-dr1", "--sessionId"]),
        (opencode, "ses_01aB", ["latest", "ses_01aB/", "./ses_01aB"], ["-c", "--session=ses_1"]),
        (pi, "my-name", ["./a.jsonl", "--continue"], ["-c", "--session=a"]),
    ],
)
def test_a_conversation_is_chosen_only_by_its_own_id(engine, conversation, aliases, flags):
    usual = {"command": ["engine"], "args": ["--debug"], "cwd": "/w", "folder": "/f", "env": {}}
    engine.invoke(Setup(**usual, permissions="ask", conversation=conversation))
    for given in [{"conversation": alias} for alias in aliases] + [{"args": [f]} for f in flags]:
        with pytest.raises(SwarmError) as refusal:
            engine.invoke(Setup(**usual | given, permissions="ask"))
        assert refusal.value.code == Code.OPTION_UNSUPPORTED
