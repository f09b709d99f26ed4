"""Cumulative registers: telling them from consumption, and turning them into it."""

from dataclasses import replace

import numpy as np

from meterwatch.core.arrays import Flags, Floats
from meterwatch.data.readings import Readings
from meterwatch.data.series.intervals import nominal
from meterwatch.data.series.rows import Tally, count_by_meter, owners, within_meter

SAMPLES = 24
# With this many rises and next to no falls, chance is ruled out even among millions of meters.
CERTAIN_RISES = 40
# A rise this many times a meter's large ones is another meter's dial, and not energy.
JUMP = 30
LEAST_JUMP_KWH = 50  # an idle meter's first busy hours are large only against its own past
HUGE = 1e100  # stands in for infinity, which cannot be subtracted


def find_registers(readings: Readings, tally: Tally) -> Flags:
    """Which meters are beyond doubt registers. Those that only look like one are tallied."""
    counts = readings.counts
    certain = np.zeros(len(readings), bool)
    if not len(readings.kwh):
        return certain
    # A few values of each meter clear nearly all of them, without a pass over every row.
    picks = readings.offsets[:-1, None] + (
        np.linspace(0, 1, SAMPLES) * (counts[:, None] - 1)
    ).astype(int)
    changes = np.diff(readings.kwh[picks.clip(0, len(readings.kwh) - 1)].clip(-HUGE, HUGE))
    tally["varying"] += (counts > 1) & changes.any(axis=1)
    suspects = np.flatnonzero((counts > 1) & ((changes > 0).sum(1) > 3 * (changes < 0).sum(1)))
    some = readings.select(suspects)
    rises, falls = (
        count_by_meter(some, within_meter(some, compare(some.kwh[1:], some.kwh[:-1])))
        for compare in (np.greater, np.less)
    )
    first, last = some.kwh[some.offsets[:-1]], some.kwh[some.offsets[1:] - 1]
    far_from_zero = first * rises > np.where(rises > 1, 20, 500) * (last - first)
    tally["counting_up"][suspects] += (falls <= rises / 8) & ((rises >= 8) | far_from_zero)
    certain[suspects] = (rises >= CERTAIN_RISES) & (falls <= rises / CERTAIN_RISES)
    return certain


def use_of_registers(readings: Readings, tally: Tally) -> Readings:
    """The rise from each reading to the next. Across a gap or a swap of meters, use is unknown."""
    if not len(readings.kwh):
        return readings
    meter = owners(readings)
    follows = np.append(meter[1:] == meter[:-1], False)
    steps = np.diff(readings.seconds, append=0).clip(1)
    adjacent = follows & (nominal(steps) == readings.intervals[meter])
    kwh = _rises(readings, follows)
    tally.count("register_gaps", readings, follows & ~adjacent)
    tally.count("register_resets", readings, adjacent & np.isnan(kwh))
    estimated = readings.estimated
    return replace(
        readings,
        kwh=kwh,
        estimated=None if estimated is None else estimated | np.roll(estimated, -1),
    ).where(adjacent & ~np.isnan(kwh))


def _rises(readings: Readings, follows: Flags) -> Floats:
    dial = readings.kwh
    rises = np.where(follows, np.diff(dial.clip(-HUGE, HUGE), append=0), np.nan).round(9)
    for meter in np.flatnonzero(readings.counts > 1):
        rows = readings.rows(int(meter))
        _mend_rises(rises[rows][:-1], dial[rows])
    return rises


def _mend_rises(rises: Floats, dial: Floats) -> None:
    """In place: a rollover gets its true rise, and a dropout or a swap gets NaN."""
    rising = np.sort(rises[rises > 0])
    large = rising[3 * (len(rising) - 1) // 4] if len(rising) else 0
    for at in np.flatnonzero(rises < 0):
        rolled = round(rises[at] + 10 ** np.ceil(np.log10(max(dial[at], 1))), 9)
        if rolled <= JUMP * large and dial[at] > 2 * JUMP * large:
            rises[at] = rolled
        else:
            comes_back = at + 2 < len(dial) and dial[at + 2] >= dial[at]
            rises[at : at + 1 + comes_back] = np.nan
    rises[rises > max(JUMP * large, LEAST_JUMP_KWH)] = np.nan
