"""Durable agents: their store, their turns and the task that runs each engine."""
