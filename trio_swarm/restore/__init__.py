"""Bringing agents back when a daemon starts."""
