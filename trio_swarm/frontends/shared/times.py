"""Times as people type and read them."""

import argparse
import math
from datetime import UTC, datetime, time, timedelta, tzinfo

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}


def seconds(text: str) -> float:
    number, unit = (text[:-1], text[-1]) if text[-1:] in _UNITS else (text, "s")
    try:
        if 0 <= (value := float(number) * _UNITS[unit]) < math.inf:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a duration, such as 90, 30m or 2h")


def past(text: str) -> datetime:
    """So long ago, or the latest such time of day, or a date and time. Local unless it says."""
    return _nearest(text, -1, "12h, 22:00, yesterday or 2027-01-05T22:00")


def future(text: str) -> datetime:
    """So long from now, or the next such time of day, or a date and time."""
    return _nearest(text, 1, "2h, 22:00, tomorrow or 2027-01-05T22:00")


def _nearest(text: str, direction: int, forms: str) -> datetime:
    now = datetime.now()
    try:
        if text in _DAYS:
            return (datetime.combine(now.date(), time()) + timedelta(_DAYS[text])).astimezone()
        if "-" in text[1:5]:
            return datetime.fromisoformat(text).astimezone()
        if ":" in text:
            found = datetime.combine(now.date(), time.fromisoformat(text.zfill(5)))
            is_wrong_way = (found.astimezone() > now.astimezone()) != (direction > 0)
            return (found + timedelta(direction if is_wrong_way else 0)).astimezone()
        return datetime.now(UTC) + direction * timedelta(seconds=seconds(text))
    except (ValueError, OverflowError, argparse.ArgumentTypeError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time, such as {forms}") from None


def moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        wrong = f"{text!r} is not a date and time, such as 2027-01-05T22:00"
        raise argparse.ArgumentTypeError(wrong) from None


def zone(name: str) -> tzinfo:
    import zoneinfo  # The other verbs need not pay for it.

    return zoneinfo.ZoneInfo(name)


def in_zone(text: str, name: str) -> str:
    return f"{datetime.fromisoformat(text).astimezone(zone(name)):%a %Y-%m-%d %H:%M %Z}"


def dated(text: str) -> str:
    return f"{datetime.fromisoformat(text).astimezone():%a %d %b %H:%M}"


def local(text: str) -> str:
    """As short as leaves no doubt."""
    then, today = datetime.fromisoformat(text).astimezone(), datetime.now().date()
    if then.date() == today:
        return f"{then:%H:%M}"
    return f"{then:%a %H:%M}" if 0 < (today - then.date()).days < 7 else f"{then:%Y-%m-%d %H:%M}"
