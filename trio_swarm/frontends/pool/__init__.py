"""`swarm pool`: tasks that go to whichever machine is free. It runs on asyncio, with Temporal.

Temporal queues, retries and remembers. Each worker has its own daemon do the work, through the
public client, and git decides what has been published.
"""
