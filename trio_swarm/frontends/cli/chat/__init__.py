"""The chat of `swarm attach`. Only `editor.py` imports prompt_toolkit."""
