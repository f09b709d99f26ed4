"""The likeliest lasting fall in a meter's daily or monthly totals, in words and numbers."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from meterwatch.core.arrays import Floats, Ints
from meterwatch.core.clock import date_of, in_words
from meterwatch.detectors import series_features
from meterwatch.detectors.base import Explanation

MIN_FALL = 0.15
MIN_FALL_SIZE = 0.3
"""The share of a series' spread that a fall must explain to be more than its ups and downs."""


@dataclass(frozen=True)
class Past:
    """One case's totals, without the missing ones."""

    kwh: Floats
    ages: Ints  # in steps before the last
    last_day: int
    unit: str
    facts: dict[str, float]  # by `series_features.NAMES`

    @classmethod
    def of(cls, grid: Floats, last_day: int, unit: str) -> Past:
        row = np.full((1, len(series_features.NAMES)), np.nan, np.float32)
        series_features.describe(grid[None], len(grid), 1, 1, row, 0)
        read = np.flatnonzero(~np.isnan(grid))
        facts = dict(zip(series_features.NAMES, row[0].tolist(), strict=True))
        return cls(grid[read], len(grid) - 1 - read, last_day, unit, facts)

    def date(self, step: int) -> dt.date:
        last = date_of(self.last_day)
        if self.unit == "day":
            return last - dt.timedelta(int(self.ages[step]))
        year, month = divmod(12 * last.year + last.month - 1 - int(self.ages[step]), 12)
        return dt.date(year, month + 1, min(last.day, 28))


def fall_in(past: Past) -> Explanation:
    """The likeliest lasting fall, if there is one, and the energy that it took from the bills."""
    if not (past.facts["fall_size"] >= MIN_FALL_SIZE and past.facts["fall_ratio"] <= 1 - MIN_FALL):
        return Explanation()
    since = int(past.facts["fall_at"])
    before, after, onset = past.kwh[:-since].mean(), past.kwh[-since:].mean(), past.date(-since)
    when = f"on {in_words(onset)}" if past.unit == "day" else f"in {onset:%B %Y}"
    reason = (
        f"use fell {1 - after / before:.0%} {when}, "
        f"from {before:,.1f} to {after:,.1f} kWh a {past.unit}"
    )
    return Explanation("unknown", onset, round(float(before - after) * since, 1), (reason,))
