"""A keeper's account of how its engine ended."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Exit:
    status: int
    """Negative for a signal."""
    cause: str
    """`exited` by itself; ended because the keeper was `asked`, was `signalled` or `retired` it;
    or unknown, because the keeper `crashed`."""
    stderr: str = ""
    time: float | None = field(default=None, compare=False)
    """When it ended, as a Unix time."""
