"""Which results to check, when several branches wait to land. Pure.

The branches are merged one on top of another, and the last result is checked first. If that
passes, one run lands them all. If not, halving finds a result that passes next to one that fails,
and so the branch to blame. Only a result that has itself passed is ever landed.
"""

from typing import NamedTuple


class Bisection(NamedTuple):
    waiting: int
    passes: int = 0
    """The most branches that are known to pass together."""
    fails: int | None = None
    """The fewest that are known to fail together."""

    @property
    def next(self) -> int | None:
        """How many branches to check together now, or None when all is known."""
        if self.fails is None:
            return self.waiting if self.passes < self.waiting else None
        return (self.passes + self.fails) // 2 if self.fails - self.passes > 1 else None

    def after(self, checked: int, *, passed: bool) -> "Bisection":
        return self._replace(passes=checked) if passed else self._replace(fails=checked)
