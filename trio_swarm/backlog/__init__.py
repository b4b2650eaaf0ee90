"""Turning requests into agents: one for `agent.spawn` or a job, or a backlog of them together."""
