"""Agents that run an engine's own interface, or a plain shell, in a tmux pane."""
