"""Restored engines start one after another, so that they do not race on one login's refresh."""

import math

import trio

SECONDS_APART = 1.0
LOGIN_FAILURES = 3


class Stagger:
    def __init__(self) -> None:
        self._next = -math.inf
        self.login_failures = 0
        """In a row, among restored engines."""

    def take_slot(self) -> float:
        slot = max(self._next, trio.current_time())
        self._next = slot + SECONDS_APART
        return slot

    @property
    def is_halted(self) -> bool:
        return self.login_failures >= LOGIN_FAILURES
