"""A worker's slots. It polls the shared queues only while it has one free."""

import asyncio
import time

from temporalio import worker


class Slots(worker.CustomSlotSupplier):
    def __init__(self, count: int) -> None:
        self.taken_at: dict[str, float] = {}
        """By the key of each attempt that has one."""
        self._count = count
        self._has_room = asyncio.Event()
        self._has_room.set()

    @property
    def is_full(self) -> bool:
        return len(self.taken_at) >= self._count

    def take(self, key: str) -> None:
        self.taken_at[key] = time.monotonic()
        if self.is_full:
            self._has_room.clear()

    def free(self, key: str) -> None:
        self.taken_at.pop(key, None)
        if not self.is_full:
            self._has_room.set()

    # Temporal's side. Its permits are for the brief activity that takes a slot, and count nothing.

    async def reserve_slot(self, ctx: worker.SlotReserveContext) -> worker.SlotPermit:
        await self._has_room.wait()
        return worker.SlotPermit()

    def try_reserve_slot(self, ctx: worker.SlotReserveContext) -> worker.SlotPermit | None:
        return None

    def mark_slot_used(self, ctx: worker.SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: worker.SlotReleaseContext) -> None:
        pass
