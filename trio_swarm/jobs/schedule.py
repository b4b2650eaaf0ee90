"""Cron expressions and time zones: croniter, kept to what Debian's cron means by them.

The libraries are imported at first use, so a daemon without jobs does not hold them.
"""

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from trio_swarm.protocol.errors import Code, SwarmError, suggestion

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

_ALIASES = {
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@hourly": "0 * * * *",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS: dict[str, tuple[int, int, tuple[str, ...]]] = {
    "minute": (0, 59, ()),
    "hour": (0, 23, ()),
    "day of the month": (1, 31, ()),
    "month": (1, 12, _MONTHS),
    "day of the week": (0, 7, _DAYS),
}
_ITEM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([0-9]{1,4}))?", re.ASCII)
_YEARS = range(1971, 9900)


class Schedule:
    """A cron expression in a time zone. One that is wrong raises INVALID_SCHEDULE."""

    def __init__(self, cron: str, tz: str | None) -> None:
        self.zone = zone_named(tz)
        self._cron = cron
        fields = _split(cron)
        minutes, hours, days, months, weekdays = (
            _values(name, field) for name, field in zip(_FIELDS, fields, strict=True)
        )
        weekdays = sorted({weekday % 7 for weekday in weekdays})
        times = [",".join(map(str, values)) for values in (minutes, hours)]
        by_date, by_month, by_weekday = (",".join(map(str, v)) for v in (days, months, weekdays))
        # With both restricted, either will do. One that begins with * counts as not restricted.
        if fields[2].startswith("*") or fields[4].startswith("*"):
            self._forms = [" ".join([*times, by_date, by_month, by_weekday])]
        else:
            either = ([by_date, by_month, "*"], ["*", by_month, by_weekday])
            self._forms = [" ".join([*times, *dates]) for dates in either]
        self._minutes, self._hours = minutes, hours
        self._is_fixed_time = not (fields[0].startswith("*") or fields[1].startswith("*"))

    def next_after(self, moment: datetime) -> datetime:
        """The first slot that is later than this moment, in UTC."""
        if moment.year not in _YEARS:
            raise _invalid(f"The year {moment.year} is out of range.")
        if found := [slot for form in self._forms if (slot := self._next_of(form, moment))]:
            return min(found)
        never = "no such month has that day of the month"
        raise _invalid(f"{self._cron!r} can never fire: {never}.")

    def _next_of(self, form: str, moment: datetime) -> datetime | None:
        from croniter import CroniterBadDateError, croniter

        slots = croniter(form, moment.astimezone(self.zone), day_or=False)
        try:
            while True:
                slot = slots.get_next(datetime)
                if slot.astimezone(UTC) > moment and self._is_slot(slot):
                    return slot.astimezone(UTC)
        except CroniterBadDateError:
            return None

    def _is_slot(self, slot: datetime) -> bool:
        """Whether a time that croniter gave is a slot, which matters when the clocks change.

        croniter gives a repeated time twice, and a skipped one at the jump. A job at a fixed time
        runs once either way. One with a * in its time just follows the clock.
        """
        if self._is_fixed_time:
            return not slot.fold
        return slot.minute in self._minutes and slot.hour in self._hours


def _split(cron: str) -> list[str]:
    text = cron.strip().lower()
    if text.startswith("@") and text not in _ALIASES:
        raise _invalid(f"There is no schedule {cron[:100]!r}. Use one of: {', '.join(_ALIASES)}.")
    fields = _ALIASES.get(text, text).split()
    if len(fields) != len(_FIELDS):
        count = f"{cron[:100]!r} has {len(fields)} {'field' if len(fields) == 1 else 'fields'}."
        raise _invalid(f"{count} It needs five: {', '.join(_FIELDS)}. For example: '30 2 * * *'.")
    return fields


def _values(name: str, field: str) -> list[int]:
    """List a field's values. croniter would take `5-5` for all and `R` for a random one."""
    lowest, highest, names = _FIELDS[name]
    known = {str(number): number for number in range(lowest, highest + 1)}
    known |= {f"{number:02}": number for number in known.values()}
    known |= {word: number for number, word in enumerate(names, lowest)}
    values: set[int] = set()
    for item in field.split(","):
        found, wrong = _ITEM.fullmatch(item), f"The {name} field cannot be {field[:100]!r}."
        if not found or not {found[1], found[2]} <= {None, *known}:
            words = f" or {names[0]} to {names[-1]}" if names else ""
            forms = "as a value, a list (a,b), a range (a-b), * or steps (*/n)"
            raise _invalid(f"{wrong} It takes {lowest} to {highest}{words}, {forms}.")
        first, step = known.get(found[1], lowest), int(found[3] or 1)
        last = known.get(found[2], first if found[1] and not found[3] else highest)
        last = 7 if names is _DAYS and found[2] and first > last == 0 else last  # fri-sun
        if first > last:
            raise _invalid(f"{wrong} The range {item} runs backwards. Write it as two.")
        if not 1 <= step <= highest + 1 - lowest:
            raise _invalid(f"{wrong} A step must be from 1 to {highest + 1 - lowest}.")
        values.update(range(first, last + 1, step))
    return sorted(values)


def zone_named(name: str | None) -> "ZoneInfo":
    import zoneinfo

    name = _machine_zone() if name is None else name
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        zones = sorted(zoneinfo.available_timezones())
        # The nearest to an abbreviation or an offset, such as CEST or UTC+2, would be hours off.
        zones = [z for z in zones if z.lower() == name.lower() or ("/" in z and z[:4] != "Etc/")]
        by_word = {zone.rpartition("/")[2].lower(): zone for zone in reversed(zones)}
        by_word |= {zone.lower(): zone for zone in zones}
        nearest = suggestion(name.lower().replace(" ", "_"), by_word)
        nearest = "" if name.isupper() and len(name) <= 4 else nearest
        hint = nearest or " Use a name such as Europe/Berlin or UTC."
        raise _invalid(f"tz: there is no time zone {name[:100]!r}.{hint}") from None


def _machine_zone() -> str:
    import tzlocal

    try:
        tzlocal.reload_localzone()  # A laptop travels.
        return tzlocal.get_localzone_name() or "UTC"
    except (KeyError, ValueError, OSError):
        raise _invalid("tz: this machine's time zone has no name. Give one with --tz.") from None


def _invalid(message: str) -> SwarmError:
    return SwarmError(Code.INVALID_SCHEDULE, message)
