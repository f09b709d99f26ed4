"""Dropping readings and bills that are dated far beyond the rest of their meter's history.

Such a row must not become the day as of which its meter is judged.
"""

import numpy as np

from meterwatch.core.arrays import Flags, Ints
from meterwatch.data.days import MeterDays
from meterwatch.data.readings import DAY, Readings
from meterwatch.data.series.rows import owners
from meterwatch.data.timeline import NO_DAY

MIN_GAP_DAYS, MIN_GAP_STEPS = 14, 6
"""A last few readings after a gap of both these lengths come from a wrong clock."""
MIN_GAP_AFTER_BILL_DAYS = 182
"""The same for a meter whose bills have continued past its readings, from its last bill."""
MIN_BILL_GAP_DAYS, MAX_OUTLIER_BILLS = 5 * 365, 2
"""Up to this many last bills after a gap of this length have a wrong year. Shorter gaps between
real bills do occur."""


def drop_outlier_bills(bills: MeterDays, readings: Readings) -> MeterDays:
    """Drop each meter's last bills if they end long after its other bills and its `readings`."""
    meters = owners(bills)
    read_days = np.full(len(bills), NO_DAY)
    for level in readings.levels:
        is_dated = ~_is_short(level.counts, level.intervals)  # a few readings may be outliers too
        read_days = np.maximum(read_days, np.where(is_dated, level.last_seconds() // DAY, NO_DAY))
    rows = np.arange(len(meters))
    previous = np.where(rows > bills.offsets[meters], np.roll(bills.days, 1), NO_DAY)
    previous = np.maximum(previous, read_days[meters])
    starts_tail = (previous != NO_DAY) & (bills.days - previous > MIN_BILL_GAP_DAYS)
    starts_tail &= bills.offsets[meters + 1] - rows <= MAX_OUTLIER_BILLS
    return bills.where(~_mark_tails(bills, rows[starts_tail]))


def drop_outlier_readings(readings: Readings, bills: MeterDays | None) -> Readings:
    """Drop a series' last few readings if they are long after all of the meter's other rows."""
    levels = readings.levels
    if len(levels) == 1 and bills is None:
        tail_starts = _find_tail_starts(readings)
        return readings.where(~_mark_tails(readings, tail_starts)) if len(tail_starts) else readings

    def mark_short_tails(level: Readings) -> Flags:
        is_short = (level.counts > 0) & _is_short(level.counts, level.intervals)
        return _mark_tails(level, np.append(_find_tail_starts(level), level.offsets[:-1][is_short]))

    limits = np.full(len(readings), NO_DAY)  # per meter, the last plausible day of a tail
    for level in levels:
        trusted = level.where(~mark_short_tails(level))
        gap_days = np.maximum(MIN_GAP_STEPS * level.intervals // DAY, MIN_GAP_DAYS)
        last_days = np.where(trusted.counts, trusted.last_seconds() // DAY + gap_days, NO_DAY)
        limits = np.maximum(limits, last_days)
    if bills is not None:
        billed_days = np.where(bills.counts, bills.last_seconds() // DAY, NO_DAY)
        limits = np.where(billed_days > limits, billed_days + MIN_GAP_AFTER_BILL_DAYS, limits)

    def drop_tails(level: Readings) -> Readings:
        is_outlier = mark_short_tails(level)
        rows = np.flatnonzero(is_outlier)
        own_limits = limits[np.searchsorted(level.offsets, rows, "right") - 1]
        is_outlier[rows] = (own_limits != NO_DAY) & (level.seconds[rows] // DAY >= own_limits)
        return level.where(~is_outlier)

    return readings.map_levels(drop_tails)


def _find_tail_starts(series: Readings) -> Ints:
    """Return the rows that follow a long gap, and from which a meter has only a few more."""
    gaps = np.diff(series.seconds)
    rows = np.flatnonzero(gaps > MIN_GAP_DAYS * DAY) + 1
    meters = np.searchsorted(series.offsets, rows, "right") - 1
    intervals = series.intervals[meters]
    before, after = rows - series.offsets[meters], series.offsets[meters + 1] - rows
    is_tail = (gaps[rows - 1] > MIN_GAP_STEPS * intervals) & (after < before)
    return rows[is_tail & _is_short(after, intervals)]


def _is_short(row_counts: Ints, intervals: Ints) -> Flags:
    return row_counts * intervals <= np.maximum(intervals, DAY // 2)


def _mark_tails(series: Readings, tail_starts: Ints) -> Flags:
    """Flag the rows from each of `tail_starts` to the last row of its meter."""
    flags = np.zeros(len(series.kwh), bool)
    stops = series.offsets[np.searchsorted(series.offsets, tail_starts, "right")]
    for start, stop in zip(tail_starts, stops, strict=True):
        flags[start:stop] = True
    return flags
