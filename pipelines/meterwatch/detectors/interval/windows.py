"""Meters' readings on one grid, kWh per wall-clock half-hour, and windows of twelve weeks on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Floats, Ints
from meterwatch.core.compiled import kernel
from meterwatch.data.days import HALF_HOUR, SLOTS
from meterwatch.data.readings import DAY, HOUR, Readings
from meterwatch.data.timeline import Timeline
from meterwatch.detectors.evidence import day_starts

BASELINE_DAYS, RECENT_DAYS = 56, 28
DAYS = BASELINE_DAYS + RECENT_DAYS

MIN_SPAN_DAYS = 35
MIN_USABLE_DAYS = 26
MIN_USABLE_IN_FORTNIGHT = 5
MIN_SLOTS = SLOTS // 2
"""A day with fewer readings than this is not usable."""


def fits_grid(intervals: Ints) -> Flags:
    """Whether readings of each interval can be summed, or split, into half-hours."""
    return (intervals == HOUR) | ((intervals > 0) & (HALF_HOUR % np.maximum(intervals, 1) == 0))


@dataclass(frozen=True)
class Grid:
    """A row for each day on which a meter of a fitting interval has a reading."""

    rows: Timeline
    kwh: Floats
    """(rows + 1, SLOTS). A half-hour is NaN unless all of it was read, as is all the last row."""

    @classmethod
    def of(cls, readings: Readings, wall: Ints) -> Self:
        """`readings` are measured ones, and `wall` holds their stamps by the wall clock."""
        firsts = day_starts(readings, wall)
        stops = np.append(firsts[1:], len(wall))
        meters = np.searchsorted(readings.offsets, firsts, "right") - 1
        fits = fits_grid(readings.intervals)[meters]
        firsts, stops, meters = firsts[fits], stops[fits], meters[fits]
        kwh = _half_hours(firsts, stops, meters, readings.intervals, wall, readings.kwh)
        return cls(Timeline(meters, wall[firsts] // DAY), kwh)

    def levels(self, rows: Ints) -> Arrays:
        """Of these rows: `kwh`, with gaps taken to be like the rest, or NaN if the day is not
        usable; and `standby`, the kWh of its quietest three hours, or infinity if all have gaps."""
        return dict(zip(("kwh", "standby"), _levels(self.kwh, rows), strict=True))


def window_days(last_days: Ints, onsets: Ints | None = None) -> Ints:
    """(cases, DAYS): the twelve weeks that end on each of these days.

    Given onsets, the windows are spliced: the eight weeks before the onset, then the latest four.
    Whole weeks are cut out, so that weekdays stay in step.
    """
    days = last_days[:, None] + np.arange(1 - DAYS, 1)
    if onsets is not None:
        weeks = np.maximum(-((onsets - days[:, BASELINE_DAYS]) // 7), 0)
        days[:, :BASELINE_DAYS] -= 7 * weeks[:, None]
    return days


@kernel
def _half_hours(
    firsts: Ints, stops: Ints, meters: Ints, intervals: Ints, wall: Ints, kwh: Floats
) -> Floats:
    out = np.empty((len(firsts) + 1, SLOTS), np.float32)
    total, covered = np.zeros(SLOTS + 1), np.zeros(SLOTS + 1, np.int32)
    out[-1] = np.nan
    for day in range(len(firsts)):
        midnight, interval = wall[firsts[day]] // DAY * DAY, intervals[meters[day]]
        rows = slice(firsts[day], stops[day])
        if interval == HALF_HOUR and _is_plain_day(wall[rows], midnight):
            own, target = kwh[rows], out[day]
            for at in range(SLOTS):
                target[at] = own[at]
            continue
        before = firsts[day] - 1
        if (
            day
            and meters[day - 1] == meters[day]
            and wall[before] + interval - midnight == HALF_HOUR
        ):
            total[0], covered[0] = kwh[before] / 2, HALF_HOUR  # an hour that straddles midnight
        earliest = midnight + DAY
        for signed in range(stops[day] - 1, firsts[day] - 1, -1):
            # Unsigned numbers divide and index without a test for negative ones.
            row = np.uint64(signed)
            if not midnight <= wall[row] < earliest:  # an hour that the clock repeats counts once
                continue
            earliest = wall[row]
            slot = np.uint32(earliest - midnight) // np.uint32(HALF_HOUR)
            if interval == HOUR:
                for half in (slot, slot + np.uint32(1)):
                    total[half] += kwh[row] / 2
                    covered[half] += HALF_HOUR
            else:
                total[slot] += kwh[row]
                covered[slot] += interval
        for at in range(SLOTS):
            out[day, at] = total[at] if covered[at] >= HALF_HOUR else np.nan
        total[:], covered[:] = 0, 0
    return out


@kernel
def _is_plain_day(wall: Ints, midnight: int) -> bool:
    """Whether these are exactly a day's half-hours, as most are."""
    misses = 0
    for at in range(len(wall)):
        misses |= wall[at] - midnight - at * HALF_HOUR
    return len(wall) == SLOTS and misses == 0


@kernel
def _levels(kwh: Floats, rows: Ints) -> tuple[Floats, Floats]:
    use, standby = np.empty(len(rows), np.float32), np.full(len(rows), np.inf, np.float32)
    for at in range(len(rows)):
        total, read = 0.0, 0
        for start in range(0, SLOTS, SLOTS // 8):
            spell = 0.0
            for value in kwh[rows[at], start : start + SLOTS // 8]:
                spell += value
                if not np.isnan(value):
                    total, read = total + value, read + 1
            if spell < standby[at]:
                standby[at] = spell
        use[at] = total * SLOTS / read if read >= MIN_SLOTS else np.nan
    return use, standby


def half_hourly(block: Floats) -> Floats:
    """A (days, slots) block at the meter's own interval as a window, with NaN days in front."""
    days, slots = block.shape
    window = np.full((DAYS, SLOTS), np.nan, np.float32)
    if slots < SLOTS:
        window[-days:] = np.repeat(block / 2, 2, axis=1)
    else:
        window[-days:] = block.reshape(days, SLOTS, -1) @ np.ones(slots // SLOTS)
    return window


@kernel
def readings_per_day(kwh: Floats) -> Ints:
    counts = np.empty((len(kwh), DAYS), np.int32)
    for case in range(len(kwh)):
        for day in range(DAYS):
            count = 0
            for slot in range(SLOTS):
                count += not np.isnan(kwh[case, day, slot])
            counts[case, day] = count
    return counts


def sufficient(kwh: Floats) -> Flags:
    """Whether each window has both a past to compare with and a present to judge."""
    counts = readings_per_day(kwh)
    usable = counts >= MIN_SLOTS
    return (
        counts[:, : DAYS - MIN_SPAN_DAYS + 1].any(axis=1)
        & (usable.sum(axis=1) >= MIN_USABLE_DAYS)
        & (usable[:, -14:].sum(axis=1) >= MIN_USABLE_IN_FORTNIGHT)
    )
