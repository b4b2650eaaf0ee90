"""The prompts that Claude Code has scheduled for itself: ScheduleWakeup, CronCreate and /loop.

They live in its process, which therefore must stay up. The input of a Stop hook lists them all.
A turn that fails or is cancelled runs no Stop hook, so the tools' results are followed too.
"""

from datetime import datetime

from msgspec import Struct

from trio_swarm.engines.base import Json, Report, as_amount, as_object

# ScheduleWakeup has one pending at most, and does not return its id.
_LOOP = "loop"
_SHOWN_CHARACTERS = 120
_LAST_MILLISECOND = 1e13
TOOLS = ("ScheduleWakeup", "CronCreate", "CronDelete")


class Wakeup(Struct, omit_defaults=True):
    prompt: str
    """The start of it, on one line."""
    cron: str | None = None
    """When it repeats. None if it comes once."""
    due: float | None = None
    """Milliseconds since 1970, if it comes once."""

    @property
    def title(self) -> str:
        if self.cron is not None:
            return f"On cron {self.cron}: {self.prompt}"
        if self.due is None or not 0 < self.due < _LAST_MILLISECOND:
            return f"Once: {self.prompt}"
        moment = datetime.fromtimestamp(self.due / 1000).astimezone()
        return f"At {moment:%Y-%m-%d %H:%M %Z}: {self.prompt}"


class ScheduledPrompts(Struct, omit_defaults=True):
    pending: dict[str, Wakeup] = {}

    def hear_stop(self, hook_input: Json, report: Report) -> None:
        if not isinstance(crons := hook_input.get("session_crons"), list):
            return
        self.pending = {
            _LOOP if cron.get("loop") else str(cron.get("id")): _wakeup(
                cron.get("prompt"),
                cron.get("recurring") and cron.get("schedule"),
                cron.get("next_fire_at"),
            )
            for cron in map(as_object, crons)
        }
        self.publish(report)

    def hear_tool(self, name: str, given: Json, result: Json, report: Report) -> None:
        """Follow a call of one of `TOOLS` that succeeded."""
        if name == "CronDelete":
            self.pending.pop(str(given.get("id")), None)
        elif name == "CronCreate":
            cron = result.get("recurring") and given.get("cron")
            wakeup = _wakeup(given.get("prompt"), cron, result.get("nextFireAt"))
            self.pending[str(result.get("id"))] = wakeup
        elif due := result.get("scheduledFor"):
            self.pending[_LOOP] = _wakeup(given.get("prompt"), None, due)
        else:
            self.pending.pop(_LOOP, None)
        self.publish(report)

    def has(self, prompt: str) -> bool:
        return any(wakeup.prompt == _start_of(prompt) for wakeup in self.pending.values())

    def drop_due(self, now: float) -> None:
        """Forget those that come once and whose time, in milliseconds, has come."""
        self.pending = {
            name: wakeup
            for name, wakeup in self.pending.items()
            if wakeup.due is None or wakeup.due > now
        }

    def publish(self, report: Report) -> None:
        report.wakeups([wakeup.title for wakeup in self.pending.values()])


def _wakeup(prompt: object, cron: object, due: object) -> Wakeup:
    start = _start_of(str(prompt or ""))
    return Wakeup(start, cron=str(cron)) if cron else Wakeup(start, due=as_amount(due))


def _start_of(prompt: str) -> str:
    return " ".join(prompt.split())[:_SHOWN_CHARACTERS]
