"""Small hand-made readings."""

import datetime as dt

import numpy as np

from meterwatch.core.clock import day_of
from meterwatch.data.readings import DAY, Readings, offsets_of
from meterwatch.settings import Settings

MONDAY = dt.date(2026, 1, 5)
SETTINGS = Settings(interval={"examples": 8000})


def home(seed=0, days=84, slots=48):
    """A standby load, a fridge and an evening of appliances, in whole Wh."""
    rng = np.random.default_rng(seed)
    hour = np.arange(slots) * 24 / slots
    busy = rng.random((days, slots)) < np.where(hour >= 17, 0.7, np.where(hour >= 7, 0.25, 0.02))
    kw = 0.1 + 0.06 * rng.random((days, slots)) + busy * rng.gamma(2, 0.4, (days, slots))
    return (kw * 24 / slots).round(3)


def as_readings(*blocks, start=MONDAY, estimated=None):
    """(days, slots) blocks as meters that begin at UTC midnight. NaN is a missing reading."""
    intervals = np.array([DAY // block.shape[1] for block in blocks])
    rows = [np.flatnonzero(~np.isnan(block)) for block in blocks]
    seconds = [day_of(start) * DAY + r * step for r, step in zip(rows, intervals, strict=True)]
    kwh = [block.ravel()[r] for block, r in zip(blocks, rows, strict=True)]
    return Readings(
        [f"M{i}" for i in range(len(blocks))],
        intervals,
        offsets_of([len(r) for r in rows]),
        np.concatenate(seconds),
        np.concatenate(kwh),
        None if estimated is None else estimated.ravel()[rows[0]],
    )


def as_windows(*blocks):
    return np.stack(blocks).astype(np.float32)
