"""Readings are kept in UTC, but people keep their habits by the wall clock."""

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from meterwatch.core.arrays import Ints

EPOCH = dt.date(1970, 1, 1)


def wall_seconds(seconds: Ints, timezone: str) -> Ints:
    """UTC seconds as the zone's clock shows them, so that `// DAY` gives the local day."""
    if timezone == "UTC":
        return seconds
    instants = pl.Series(np.asarray(seconds, np.int64) * 1000).cast(pl.Datetime("ms", "UTC"))
    wall = instants.dt.convert_time_zone(timezone).dt.replace_time_zone(None)
    return wall.to_physical().to_numpy() // 1000


def date_of(day: int) -> dt.date:
    return EPOCH + dt.timedelta(days=int(day))


def day_of(date: dt.date) -> int:
    return (date - EPOCH).days


def in_words(date: dt.date) -> str:
    return f"{date.day} {date:%B %Y}"


def week_end(days: Any) -> Any:
    """The last Sunday on or before each day. Weekly evidence is kept on this one calendar."""
    return days - (days - 3) % 7  # day 3 was a Sunday


def end_of(date: dt.date, timezone: str) -> int:
    """UTC seconds at the midnight that ends this local date."""
    midnight = dt.datetime.combine(date + dt.timedelta(days=1), dt.time(), ZoneInfo(timezone))
    return int(midnight.timestamp())
