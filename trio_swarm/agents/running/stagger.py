"""Spacing out the launches of restored engines.

Engines that start together race to refresh the one login that they share, and can lose it. So they
start a second apart, and no more are started once several in a row have failed to log in.
"""

import math
from collections import Counter

import trio

from trio_swarm.agents.core.stored import Spec

SECONDS_APART = 1.0
LOGIN_FAILURES = 3


class Stagger:
    def __init__(self) -> None:
        self._next = -math.inf
        self._failures: Counter[tuple[str, str | None]] = Counter()
        """In a row, by engine and profile."""

    def take_slot(self) -> float:
        slot = max(self._next, trio.current_time())
        self._next = slot + SECONDS_APART
        return slot

    def login_failed(self, spec: Spec) -> None:
        self._failures[spec.engine, spec.profile] += 1

    def login_worked(self, spec: Spec) -> None:
        del self._failures[spec.engine, spec.profile]

    def is_halted(self, spec: Spec) -> bool:
        return self._failures[spec.engine, spec.profile] >= LOGIN_FAILURES
