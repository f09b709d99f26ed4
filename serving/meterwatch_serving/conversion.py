"""A request's lists of values as `Readings`."""

import datetime as dt
from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from meterwatch.core.arrays import Floats, Ints
from meterwatch.data.readings import DAY, Readings, offsets_of
from meterwatch_serving.requests import CALENDAR_MONTH, Meter, seconds_in

_NO_SUCH_TIME = -1


def utc_second(stamp: dt.datetime, timezone: str) -> int:
    """A wall-clock time that comes twice is taken as the first."""
    return int((stamp if stamp.tzinfo else stamp.replace(tzinfo=ZoneInfo(timezone))).timestamp())


def as_sent(meters: Sequence[Meter], timezone: str) -> Readings:
    """Every slot of every meter, with NaN for a null."""
    return Readings.concatenate([_series(meter, timezone) for meter in meters])


def _series(meter: Meter, timezone: str) -> Readings:
    seconds = _slot_starts(meter, timezone)
    readings = Readings(
        [meter.meter_id],
        np.array([seconds_in(meter.interval)]),
        offsets_of([len(seconds)]),
        seconds,
        _floats(meter.kwh),
        None if meter.estimated is None else np.array(meter.estimated, bool),
        None if meter.export_kwh is None else np.nan_to_num(_floats(meter.export_kwh)),
    )
    return readings.where(seconds != _NO_SUCH_TIME)


def _floats(values: list[float | None]) -> Floats:
    return np.fromiter(values, np.float64, len(values))


def _slot_starts(meter: Meter, timezone: str) -> Ints:
    step, slots = seconds_in(meter.interval), np.arange(len(meter.kwh))
    if step < DAY and meter.clock == "elapsed":
        return utc_second(meter.start, timezone) + slots * step

    start = meter.start.astimezone(ZoneInfo(timezone)) if meter.start.tzinfo else meter.start
    first = np.datetime64(start.replace(tzinfo=None), "s")
    if meter.interval == CALENDAR_MONTH:
        months = first.astype("M8[M]") + slots.astype("m8[M]")
        last_days = months + np.timedelta64(1, "M") - np.timedelta64(1, "D")
        days = np.minimum(months + np.timedelta64(start.day - 1, "D"), last_days)
        wall = days + (first - first.astype("M8[D]"))
    else:
        wall = first + slots * np.timedelta64(step, "s")
    seconds = _from_wall(wall.astype(np.int64), timezone)
    if step >= DAY and (skipped := seconds == _NO_SUCH_TIME).any():
        # Where clocks change at midnight, one day a year starts at one o'clock.
        seconds[skipped] = _from_wall(wall[skipped].astype(np.int64) + 3600, timezone)
    return seconds


def _from_wall(wall: Ints, timezone: str) -> Ints:
    stamps = pl.Series(wall * 1000).cast(pl.Datetime("ms"))
    instants = stamps.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
    return (instants.to_physical() // 1000).fill_null(_NO_SUCH_TIME).to_numpy(writable=True)
