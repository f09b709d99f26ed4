"""What each meter did in each of its last periods: weeks, or billing periods if those are longer.

Periods are counted back from the meter's own end, so column 0 is always the newest.
"""

from dataclasses import dataclass

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.core.clock import wall_seconds
from meterwatch.data.plausible import possible
from meterwatch.data.readings import DAY, HOUR, MONTH, Readings
from meterwatch.settings import Settings

WEEK = 7 * DAY
NIGHT = [23, 0, 1, 2, 3, 4, 5]
MIDDAY = [10, 11, 12, 13, 14]
_MEAN_MONTH = 365 * DAY // 12


@dataclass(frozen=True)
class Periods:
    """Arrays of (meters, periods), NaN where a meter has nothing to measure."""

    sent_kwh: Floats  # a day, impossible values included
    daily_kwh: Floats  # without them; NaN if the meter is dead, or was read for under a day
    missing: Floats  # share of the readings that were due, if any came
    impossible: Floats  # share of the readings that came
    dead: Floats  # 1 if nothing came, the last day is all zeros, or one value repeats throughout
    hourly_kw: Floats  # has a third axis, the hour of the day; NaN for coarser meters
    midday_dip: Floats  # share of midday hours below a third of the night's standby load


def period_seconds(intervals: Ints) -> Ints:
    return np.maximum(_steps(intervals), WEEK)


def measure_periods(readings: Readings, ends: Ints, count: int, settings: Settings) -> Periods:
    """`ends` says when each meter's last reading was due, whether or not it came."""
    sent = _Cells(readings, ends, count)
    kept = _Cells(possible(sent.readings, settings), ends, count)
    dead = _dead(sent)
    read_days = kept.sizes * readings.intervals[:, None] / DAY
    due = _readings_due(readings, ends, count)
    daily_kwh = kept.daily_kwh()
    hours = _hourly_kw(kept, settings.timezone)
    return Periods(
        sent_kwh=sent.daily_kwh(),
        daily_kwh=np.where((read_days >= 1) & (daily_kwh > 0) & ~dead, daily_kwh, np.nan),
        missing=np.where(sent.sizes > 0, _missing(sent, due), np.nan),
        impossible=1 - ratio(kept.sizes, sent.sizes),
        dead=np.where(due > 0, dead, np.nan),
        hourly_kw=mean(hours, axis=2),
        midday_dip=_midday_dip(hours),
    )


def ratio(top: Floats | Ints, bottom: Floats | Ints) -> Floats:
    """NaN where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.nan)


def mean(values: Floats, axis: int) -> Floats:
    """`nanmean`, for arrays in which an empty slice is ordinary and earns no warning."""
    return ratio(np.nansum(values, axis), np.isfinite(values).sum(axis))


def runs(values: Floats, length: int, fill: float) -> Floats:
    """Adds a last axis: each period, then those before it."""
    padded = np.pad(
        values, [(0, 0), (0, length - 1), *[(0, 0)] * (values.ndim - 2)], constant_values=fill
    )
    return np.lib.stride_tricks.sliding_window_view(padded, length, axis=1)


class _Cells:
    """The rows that fall within the last `count` periods, each in its (meter, period) cell."""

    def __init__(self, readings: Readings, ends: Ints, count: int) -> None:
        meter = np.repeat(np.arange(len(readings)), readings.counts)
        # Half a step absorbs the uneven lengths of months, and of days when the clock changes.
        age = (ends + _steps(readings.intervals) // 2)[meter] - readings.seconds
        period, into_period = np.divmod(age, period_seconds(readings.intervals)[meter])
        keep = period < count
        self.readings = readings.where(keep)
        self.shape = (len(readings), count)
        self.meter = meter[keep]
        self.cell = self.meter * count + period[keep]
        self.days_back = into_period[keep] // np.maximum(readings.intervals, DAY)[self.meter]
        self.sizes = self.total()

    def total(self, weights: Floats | Flags | None = None) -> Floats:
        sums = np.bincount(self.cell, weights, np.prod(self.shape))
        return sums.astype(float).reshape(self.shape)

    def daily_kwh(self) -> Floats:
        days = self.sizes * self.readings.intervals[:, None] / DAY
        return ratio(self.total(np.abs(self.readings.kwh)), days)


def _steps(intervals: Ints) -> Ints:
    return np.where(intervals == MONTH, _MEAN_MONTH, intervals)


def _readings_due(readings: Readings, ends: Ints, count: int) -> Floats:
    """Nothing is due before a meter's first reading, unless it has never sent one."""
    steps = _steps(readings.intervals)
    per_period = ratio(period_seconds(readings.intervals), steps)
    read = readings.counts > 0
    in_all = per_period.copy()
    first = readings.seconds[readings.offsets[:-1][read]]
    in_all[read] = np.rint(ratio(ends[read] - first, steps[read])) + 1
    later = per_period[:, None] * np.arange(count)
    return np.clip(in_all[:, None] - later, 0, per_period[:, None])


def _missing(cells: _Cells, due: Floats) -> Floats:
    """A period of one reading can't be partly missing, so it is taken with the five before it."""
    coarse = cells.readings.intervals[:, None] >= WEEK
    came, due = (np.where(coarse, runs(n, 6, 0).sum(axis=2), n) for n in (cells.sizes, due))
    return np.clip(1 - ratio(came, due), 0, 1)


def _dead(cells: _Cells) -> Flags:
    kwh, last_day = cells.readings.kwh, cells.days_back == 0
    moved = (kwh != np.roll(kwh, 1)) & (cells.cell == np.roll(cells.cell, 1))
    stuck = (cells.sizes >= 7) & (cells.total(moved) == 0)
    zeros = (cells.total(last_day) > 0) & (cells.total(last_day & (kwh != 0)) == 0)
    return stuck | zeros | (cells.sizes == 0)


def _hourly_kw(cells: _Cells, timezone: str) -> Floats:
    """Mean power as (meters, periods, days, hours)."""
    readings, shape = cells.readings, (*cells.shape, 7, 24)
    intervals = readings.intervals[cells.meter]
    fine = intervals <= HOUR
    hour = wall_seconds(readings.seconds[fine], timezone) % DAY // HOUR
    slot = (cells.cell[fine] * 7 + cells.days_back[fine]) * 24 + hour
    energy = np.bincount(slot, readings.kwh[fine], np.prod(shape))
    return ratio(energy, np.bincount(slot, intervals[fine] / HOUR, np.prod(shape))).reshape(shape)


def _midday_dip(hours: Floats) -> Floats:
    standby = mean(np.fmin.reduce(hours[..., NIGHT], axis=3), axis=2)
    midday = hours[..., MIDDAY]
    dips = (midday < standby[..., None, None] / 3).sum(axis=(2, 3))
    return ratio(dips, np.isfinite(midday).sum(axis=(2, 3)))
