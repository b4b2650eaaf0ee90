"""What one destination knows of one agent, and so what it is owed. Pure.

the agent now      the destination has          it is owed
anything           a message in doubt           that, since it may have either
nothing to show    nothing, or a tombstone      nothing
nothing to show    an activity                  a tombstone, once confirmed
an outcome         nothing                      it, unless it predates the destination;
                                                `done` once confirmed
an activity        the same                     nothing, or a replay if one was asked for
an activity        anything else                it
"""

from msgspec import Struct
from msgspec.structs import replace

from trio_swarm.relay.activity import Activity, is_same

_MATTERS_KEPT = 32


class Sent(Struct, frozen=True):
    id: str
    activity: Activity | None


class Receipt(Struct, frozen=True, omit_defaults=True):
    acknowledged: Sent | None = None
    in_doubt: Sent | None = None
    """Sent since, with no acknowledgement. It may have arrived all the same."""
    alerted: tuple[str, ...] = ()
    """The latest matters that a person was told of."""

    @property
    def shown(self) -> Activity | None:
        return self.acknowledged.activity if self.acknowledged else None


class Debt(Struct, frozen=True):
    activity: Activity | None
    matters: tuple[str, ...] = ()
    is_replay: bool = False
    needs_confirming: bool = False
    is_alert: bool = False


def owed(
    receipt: Receipt, now: Activity | None, matters: tuple[str, ...], *, is_old: bool, again: bool
) -> Debt | None:
    """Apply the table above. `is_old` if its work predates the destination; `again` replays."""
    if receipt.in_doubt is None and is_same(receipt.shown, now):
        return Debt(now, is_replay=True) if again and now else None
    if now is None:
        return Debt(None, needs_confirming=True)
    if receipt == Receipt() and not now.is_active and is_old:
        return None
    is_done = now.phase == "done" and now.state not in ("held", "failed")
    return Debt(
        now,
        matters,
        needs_confirming=is_done and receipt.acknowledged is None,
        is_alert=not set(matters) <= set(receipt.alerted),
    )


def to_send(receipt: Receipt, debt: Debt, new_id: str) -> Sent:
    """Make the message. A retry keeps its id, so that a receiver can drop a repeat."""
    is_retry = receipt.in_doubt is not None and is_same(receipt.in_doubt.activity, debt.activity)
    return Sent(receipt.in_doubt.id if receipt.in_doubt and is_retry else new_id, debt.activity)


def after_sending(receipt: Receipt, sent: Sent) -> Receipt:
    return replace(receipt, in_doubt=sent)


def after_acknowledgement(receipt: Receipt, sent: Sent, matters: tuple[str, ...]) -> Receipt:
    older = [other for other in receipt.alerted if other not in matters]
    return Receipt(sent, None, (*older[-_MATTERS_KEPT:], *matters))
