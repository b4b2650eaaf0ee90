"""For simulations of several agents: each has a Claude Code in memory, which the test moves."""

import json
import uuid

from tests.support.simulation import FakeKeeper
from trio_swarm.agents import commands
from trio_swarm.agents.core.queue import Prompt


class FakeClaude(FakeKeeper):
    def __init__(self, sim, name):
        super().__init__()
        self.prompts, self.answers, self.resumed = [], [], []
        self._sim, self._name = sim, name

    @classmethod
    async def spawn(cls, sim, name, prompt=None, **params):
        (sim.root / "claude").touch(0o755)
        claude = sim.keepers[name] = cls(sim, name)
        await sim.spawn(prompt, engine="claude", name=name, **params)
        return claude

    @property
    def agent(self):
        return self._sim.roster.names[self._name]

    @property
    def state(self):
        return self.agent.ledger.state

    @property
    def statuses(self):
        return [self.agent.turn(n + 1).status for n in range(self.agent.ledger.turns)]

    async def send(self, prompt):
        await commands.send(self.agent, Prompt(prompt))
        await self._sim.pass_time(0)

    async def finish(self, result="ok", usd=0.0, tokens=0):
        used = {"model": {"inputTokens": tokens, "cacheReadInputTokens": 10**6, "costUSD": usd}}
        await self._end(subtype="success", result=result, model_usage_since_last_result=used)

    async def fail(self, status=500):
        await self._end(is_error=True, api_error_status=status, result=f"API Error: {status}")

    async def hit_limit(self, resets_at=None):
        if resets_at:
            info = {"status": "rejected", "resetsAt": resets_at.timestamp()}
            self.say(type="rate_limit_event", rate_limit_info=info)
        await self.fail(429)

    async def ask(self):
        request = {"subtype": "can_use_tool", "tool_name": "Bash", "input": {"command": "make"}}
        self.say(type="control_request", request_id=str(uuid.uuid4()), request=request)
        await self._sim.pass_time(0)

    async def _end(self, **fields):
        self.say(type="result", **fields)
        await self._sim.pass_time(0)

    async def start(self, orders):
        await super().start(orders)
        self.resumed.append(self.agent.ledger.conversation)
        self._conversation = self.resumed[-1] or str(uuid.uuid4())

    def send_input(self, frame):
        self.on_input()
        self.delivered += 1
        message = json.loads(frame)
        subtype = message.get("request", {}).get("subtype")
        if subtype == "initialize":
            response = {"subtype": "success", "request_id": subtype}
            self.say(type="control_response", response=response)
        elif subtype == "interrupt":
            self.say(type="result", terminal_reason="aborted_streaming")
        elif message["type"] == "control_response":
            self.answers.append(message["response"]["response"])
        else:
            self.prompts.append(message["message"]["content"])
            self.say(type="system", subtype="init", session_id=self._conversation)
