"""The time of day, for records, and the pause between retries.

Graces and deadlines use Trio's clock instead, which stops while the machine is suspended.
"""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)


def backoff(failures: int, first: float, longest: float) -> float:
    """The pause after so many failures in a row: `first`, then doubling."""
    return min(first * 2.0 ** min(failures - 1, 30), longest)
