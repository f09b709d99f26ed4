"""Honest windows of a home, as they were read and as they might have been.

A fleet holds few kinds of home and meter. Varying both keeps a model from accusing the first
hourly, coarse, gappy or newly installed meter that it meets.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from meterwatch.attacks import alter, carried, innocent, resolution_of, rounded
from meterwatch.attacks.block import during
from meterwatch.core.arrays import Floats, Rng
from meterwatch.core.clock import wall_seconds
from meterwatch.data.readings import DAY, Readings
from meterwatch.detectors.interval.windows import BASELINE_DAYS, DAYS, MIN_SPAN_DAYS, RECENT_DAYS


@dataclass(frozen=True)
class MeterGrid:
    kwh: Floats  # (days, slots) at the meter's own interval, NaN where missing
    last_day: int
    resolution: float
    coarsened: Callable[[Floats], Floats] = field(default=lambda kwh: kwh)
    """What a coarser meter would make of these readings, once any change has been applied."""

    @classmethod
    def of(cls, readings: Readings, meter: int, timezone: str, max_days: int) -> Self:
        rows, interval = readings.rows(meter), int(readings.intervals[meter])
        wall = wall_seconds(readings.seconds[rows], timezone)
        last_day = int(wall[-1] // DAY)
        first_day = max(int(wall[0] // DAY), last_day + 1 - max_days)
        kept = wall >= first_day * DAY
        kwh = np.full((last_day + 1 - first_day, DAY // interval), np.nan)
        kwh.ravel()[(wall[kept] - first_day * DAY) // interval] = readings.kwh[rows][kept]
        return cls(kwh, last_day, resolution_of(kwh))

    def without_latest(self, days: int) -> Self:
        """Shorter by these days, as far as a whole window remains."""
        days = min(days, max(len(self.kwh) - DAYS, 0))
        return replace(self, kwh=self.kwh[: len(self.kwh) - days], last_day=self.last_day - days)

    def window(self, end: int) -> Self:
        """The twelve weeks, or fewer, before day number `end` of the block."""
        last_day = self.last_day - (len(self.kwh) - end)
        return replace(self, kwh=self.kwh[max(end - DAYS, 0) : end], last_day=last_day)

    def spliced(self, end: int, weeks: int) -> Self:
        """That window, with its baseline taken from this many weeks earlier."""
        window, cut = self.window(end), end - RECENT_DAYS - 7 * weeks
        baseline = self.kwh[max(cut - BASELINE_DAYS, 0) : cut]
        return replace(window, kwh=np.vstack([baseline, window.kwh[-RECENT_DAYS:]]))


def other_household(home: MeterGrid, neighbour: MeterGrid | None, rng: Rng) -> MeterGrid:
    """A home that could exist: smaller or larger, on other hours, with other equipment."""
    kwh, last_day = home.kwh, home.last_day
    if rng.random() < 0.04 and np.nansum(kwh) > 0:
        kwh = innocent.business(kwh, rng)
    if rng.random() < 0.4:
        # Backwards, autumn is spring and each rise is a fall. The date keeps weekends in place.
        kwh, last_day = kwh[::-1], last_day - (2 * last_day - len(kwh) + 3) % 7
    if rng.random() < 0.4:
        kwh = np.roll(kwh, round(rng.uniform(-2, 2) * kwh.shape[1] / 24))
    if neighbour is not None and rng.random() < 0.25:
        borrowed = innocent.new_tenant(neighbour.kwh)(kwh, rng)
        kwh = kwh + np.where(np.isnan(borrowed), 0, borrowed) * rng.uniform(0.05, 0.6)
    if rng.random() < 0.15:
        kwh = kwh + rng.uniform(0, 0.15) * 24 / kwh.shape[1]
    if rng.random() < 0.6:
        kwh = kwh * np.exp(rng.uniform(-0.7, 0.9))
    for equipment in (innocent.solar, innocent.electric_car, innocent.heating):
        if rng.random() < 0.03:
            kwh = alter(kwh, equipment, slice(None), rng, home.resolution)
    return MeterGrid(rounded(kwh, home.resolution), last_day, home.resolution)


def other_meter(home: MeterGrid, rng: Rng) -> MeterGrid:
    """The same use through a meter that is hourly, coarser, newer or less reliable."""
    kwh, resolution = home.kwh.copy(), home.resolution
    if rng.random() < 0.08:
        kwh = kwh.reshape(len(kwh), 24, -1).sum(axis=2)
    if rng.random() < 0.15:
        kwh = kwh[-rng.integers(MIN_SPAN_DAYS, 57) :]
    slots, flat = kwh.shape[1], kwh.ravel()
    if rng.random() < 0.06:
        flat[rng.random(flat.size) < rng.uniform(0, 0.15) * min(48 / slots, 1)] = np.nan
    if rng.random() < 0.08:
        start = flat.size - rng.integers(2 * slots, MIN_SPAN_DAYS * slots)
        flat[start : min(start + rng.integers(7 * slots), flat.size - slots)] = np.nan
    if rng.random() < 0.05:  # load shedding, whose zeros scoring takes out
        shed = kwh[-rng.integers(7, 43) :]
        starts = rng.uniform(0, 24, (len(shed) if rng.random() < 0.5 else 1, 1))
        shed[np.broadcast_to(during(shed, starts, rng.uniform(2, 8)), shed.shape)] = np.nan
    if rng.random() < 0.2:
        kwh[-1, rng.integers(1, slots) :] = np.nan
    if rng.random() >= 0.15:
        return MeterGrid(kwh, home.last_day, resolution)
    step = max(resolution, float(rng.choice([0.01, 0.05, 0.1, 0.1, 0.1])))
    coarsen = partial(carried if rng.random() < 0.5 else rounded, resolution=step)
    # Tampering at the wires comes before the meter rounds, and false data comes after.
    if rng.random() < 0.7:
        return MeterGrid(kwh, home.last_day, resolution, coarsen)
    return MeterGrid(coarsen(kwh), home.last_day, step)
