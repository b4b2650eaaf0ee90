"""Limits on what may start and when: `max_working`, spend caps and usage limits.

`enforcer.py` is the task that applies them. The other files each decide or count one of them.
"""
