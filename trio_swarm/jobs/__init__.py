"""Prompts on a schedule."""
