"""What each day of a window looked like.

Levels are logarithms, so that scaling moves them all alike. The low ones matter most: people
change their peaks, but tampering also moves the standby floor.
"""

from enum import auto

import numpy as np

from meterwatch.core.arrays import Floats
from meterwatch.core.compiled import Columns, kernel
from meterwatch.detectors.interval.windows import DAYS, MIN_SLOTS, SLOTS

QUANTILES = (0.0, 0.05, 0.12, 0.25, 0.5, 0.75, 0.92, 1.0)
BAND_EDGES = (0, 12, 20, 32, 44)  # in half-hours: 0, 6, 10, 16 and 22 o'clock
DAWN, DUSK = 8, 43  # no solar panel works between half past nine and four
BANDS = ("night", "morning", "midday", "evening")


class Day(Columns):
    """Those before `ZEROS` are levels: the log of kWh per half-hour."""

    P0 = auto()  # this and the next seven: `QUANTILES` of the day's readings
    P5 = auto()
    P12 = auto()
    P25 = auto()
    P50 = auto()
    P75 = auto()
    P92 = auto()
    P100 = auto()
    MEAN = auto()
    QUIETEST_3_HOURS = auto()
    NIGHT_FLOOR = auto()  # the lowest hour of each of `BANDS`
    MORNING_FLOOR = auto()
    MIDDAY_FLOOR = auto()
    EVENING_FLOOR = auto()
    NIGHT_MEAN = auto()
    MORNING_MEAN = auto()
    MIDDAY_MEAN = auto()
    EVENING_MEAN = auto()
    QUIET_SWING = auto()  # range in the quietest 3 hours; scaling shrinks it, unplugging does not
    LOW_SWING = auto()  # P25 less P5
    HIGH_SWING = auto()  # P92 less P50
    ZEROS = auto()  # the root of the share of readings that are zero, 0 to 1
    ZEROS_IN_DARK = auto()  # the same between `DUSK` and `DAWN`
    AT_PEAK = auto()  # a quarter of the log of how many readings equal the peak, 0 to 1
    REPEATS = auto()  # the share of readings equal to that of an hour before, 0 to 1
    ROUGHNESS = auto()  # the mean relative step over an hour, 0 to 2
    SMOOTHEST = auto()  # the share of those steps that are under 5%, 0 to 1
    PERSISTENCE = auto()  # autocorrelation at one hour, -1 to 1


NAMES = Day.names()
LEVELS = NAMES[: Day.ZEROS]
PEDESTAL = np.float32(0.002)
"""kWh added before taking a logarithm, so that zero has a level too."""


def day_features(kwh: Floats) -> Floats:
    """(cases, DAYS, NAMES). A day with too few readings is all NaN."""
    out = np.full((len(kwh), DAYS, len(NAMES)), np.nan, np.float32)
    _describe(kwh, np.sort(kwh, axis=2), out)
    levels = out[:, :, : len(LEVELS)]
    levels[:] = np.log(np.maximum(levels, 0) + PEDESTAL)
    return out


@kernel
def _describe(kwh: Floats, ordered: Floats, out: Floats) -> None:
    filled = np.empty(SLOTS, np.float32)
    for case in range(len(kwh)):
        for day in range(DAYS):
            read = SLOTS
            while read and np.isnan(ordered[case, day, read - 1]):
                read -= 1
            # The first part of today says little about the whole of it.
            if read < (MIN_SLOTS if day < DAYS - 1 else SLOTS - 8):
                continue
            row = out[case, day]
            for i in range(len(QUANTILES)):
                row[Day.P0 + i] = ordered[case, day, int(QUANTILES[i] * (read - 1) + 0.5)]
            _bridge_gaps(kwh[case, day], row[Day.P50], filled)
            _levels(filled, row)
            _shapes(kwh[case, day], filled, read, row)


@kernel
def _bridge_gaps(day: Floats, median: float, filled: Floats) -> None:
    for slot in range(SLOTS):
        filled[slot] = median if np.isnan(day[slot]) else day[slot]


@kernel
def _levels(day: Floats, row: Floats) -> None:
    total, quietest, start = np.float32(0), np.float32(np.inf), 0
    for slot in range(SLOTS):
        total += day[slot]
    for slot in range(0, SLOTS - 5, 2):
        stretch = day[slot] + day[slot + 1] + day[slot + 2]
        stretch += day[slot + 3] + day[slot + 4] + day[slot + 5]
        start, quietest = slot if stretch < quietest else start, min(stretch, quietest)
    low = high = day[start]
    for slot in range(start + 1, start + 6):
        low, high = min(low, day[slot]), max(high, day[slot])
    row[Day.MEAN], row[Day.QUIETEST_3_HOURS] = total / SLOTS, quietest / 6
    row[Day.QUIET_SWING] = high - low
    row[Day.LOW_SWING] = row[Day.P25] - row[Day.P5]
    row[Day.HIGH_SWING] = row[Day.P92] - row[Day.P50]
    for band in range(len(BANDS)):
        total, floor = np.float32(0), np.float32(np.inf)
        for slot in range(BAND_EDGES[band], BAND_EDGES[band + 1], 2):
            hour = day[slot] + day[slot + 1]
            total, floor = total + hour, min(floor, hour)
        row[Day.NIGHT_FLOOR + band] = floor / 2
        row[Day.NIGHT_MEAN + band] = total / (BAND_EDGES[band + 1] - BAND_EDGES[band])


@kernel
def _shapes(day: Floats, filled: Floats, read: int, row: Floats) -> None:
    """Steps are taken an hour apart, so that an hourly meter's split readings look the same."""
    one, zero = np.float32(1), np.float32(0)
    peak, mean = row[Day.P100], row[Day.MEAN]
    zeros = dark = at_peak = variance = zero
    for slot in range(SLOTS):
        is_zero = one if day[slot] <= 0 else zero
        zeros += is_zero
        dark += is_zero if (slot < DAWN) | (slot >= DUSK) else zero
        at_peak += one if day[slot] == peak else zero
        variance += (filled[slot] - mean) * (filled[slot] - mean)
    repeats = roughness = smooth = covariance = zero
    for slot in range(SLOTS - 2):
        step = abs(filled[slot + 2] - filled[slot]) / (filled[slot + 2] + filled[slot] + PEDESTAL)
        repeats += one if day[slot + 2] == day[slot] else zero
        roughness += step
        smooth += one if step < np.float32(0.05) else zero
        covariance += (filled[slot] - mean) * (filled[slot + 2] - mean)
    row[Day.ZEROS] = np.sqrt(zeros / read)
    row[Day.ZEROS_IN_DARK] = np.sqrt(dark / (SLOTS - DUSK + DAWN))
    row[Day.AT_PEAK] = np.log(at_peak) / 4
    row[Day.REPEATS] = repeats / read
    row[Day.ROUGHNESS] = 2 * roughness / SLOTS
    row[Day.SMOOTHEST] = smooth / SLOTS
    row[Day.PERSISTENCE] = covariance / (variance + np.float32(1e-9))
