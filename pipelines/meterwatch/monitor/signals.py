"""The things the monitor watches. Each is one number per meter, averaged over a group of meters."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Floats
from meterwatch.monitor.periods import NIGHT, Periods, ratio, runs

OWN_PAST = 7
"""A meter's period is compared with the median of this many of its periods before."""


@dataclass(frozen=True)
class Signal:
    title: str
    sentence: str  # takes the value as text
    means: Literal["drift", "data_fault"]
    smallest: float
    """No smaller move counts, so that a reference of a few weeks still allows for the seasons."""
    unit: Literal["share", "log_ratio", "rank"] = "share"
    """Only a rise counts in a share; the others have a lower limit too."""
    standard_errors: float = 2
    """Added to the limit, since a small group strays further by chance."""
    excuses_known: bool = True
    """Whether a meter is held only to what has changed since the champion learned from it."""
    hourly: bool = False
    """Whether it is about the hours of the day, which only the interval detector sees."""

    def average(self, values: Floats) -> float:
        """Of values without NaN. Sizes have a long tail, so only their middle 60% counts."""
        cut = len(values) // 5 if self.unit == "log_ratio" else 0
        return float(np.sort(values)[cut : len(values) - cut].mean())

    def spread(self, values: Floats) -> float:
        """Divided by the root of a group's size, this is the standard error of its average."""
        if self.unit != "log_ratio":
            return float(values.std())
        return float(np.clip(values, *np.quantile(values, [0.2, 0.8])).std() / 0.6)

    def text(self, value: float) -> str:
        if self.unit == "log_ratio":
            return f"{np.exp(value):.2f}×"
        return f"{np.clip(value, 0, 1):.0%}"


SIGNALS = {
    "out_of_scale": Signal(
        "Meters out of scale",
        "{} of meters are 100 times above or below the usual level, as when Wh are sent as kWh",
        "data_fault",
        smallest=0.10,
    ),
    "impossible": Signal(
        "Impossible values",
        "{} of the values are impossible",
        "data_fault",
        smallest=0.10,
        excuses_known=False,
    ),
    "dead": Signal(
        "Dead meters",
        "{} of meters read zero, repeat one value or send nothing",
        "data_fault",
        smallest=0.30,
        excuses_known=False,
    ),
    "missing": Signal(
        "Missing readings",
        "{} of the readings that were due are missing",
        "data_fault",
        smallest=0.20,
        excuses_known=False,
    ),
    "level": Signal(
        "Typical daily use",
        "a typical meter uses {} the usual level",
        "drift",
        smallest=float(np.log(1.85)),
        unit="log_ratio",
        standard_errors=1,  # `smallest` is already the width of a whole year, summer to winter
    ),
    "large": Signal(
        "Large meters",
        "{} of meters use over 3 times the usual level",
        "drift",
        smallest=0.20,
    ),
    "doubled": Signal(
        "Use doubled",
        "{} of meters have more than doubled their use",
        "drift",
        smallest=0.15,
    ),
    "night_load": Signal(
        "Heavy nights",
        "{} of meters have a heavy night load, as charging a car gives",
        "drift",
        smallest=0.15,
        hourly=True,
    ),
    "midday_dip": Signal(
        "Midday dips",
        "{} of meters fall far below their standby load at midday, as solar panels make them",
        "drift",
        smallest=0.15,
        hourly=True,
    ),
    "score": Signal(
        "Rank of the scores",
        "the average score is above {} of the reference's scores",
        "drift",
        smallest=0.40,
        unit="rank",
        standard_errors=1,  # likewise: scores rise through spring, as use falls
    ),
    "leads": Signal(
        "Lead rate",
        "{} of meters are leads or on watch",
        "drift",
        smallest=0.25,
    ),
}


def input_signals(periods: Periods, usual_kwh: float) -> Arrays:
    """Each signal that needs no model, as (meters, periods)."""
    daily, scale = periods.daily_kwh, periods.sent_kwh / usual_kwh
    growth = ratio(daily, own_past(daily))
    night = ratio(periods.hourly_kw[..., NIGHT].sum(axis=2), periods.hourly_kw.sum(axis=2))
    return {
        "out_of_scale": _flag((scale > 100) | ((scale > 0) & (scale < 0.01)), scale),
        "impossible": periods.impossible,
        "dead": periods.dead,
        "missing": periods.missing,
        "level": np.log(daily / usual_kwh),
        "large": _flag(daily > 3 * usual_kwh, daily),
        "doubled": _flag(growth > 2, growth),
        "night_load": _flag((night > 0.45) | (night > own_past(night) + 0.12), night),
        "midday_dip": _flag(periods.midday_dip > 0.2, periods.midday_dip),
    }


def score_signals(scores: Floats, reference_scores: Floats, suspected: Floats) -> Arrays:
    """`reference_scores` are evenly spaced quantiles. A tie takes the middle rank."""
    below = np.searchsorted(reference_scores, scores, "left")
    up_to = np.searchsorted(reference_scores, scores, "right")
    rank = (below + up_to) / max(2 * len(reference_scores), 1)
    return {
        "score": np.where(np.isnan(scores), np.nan, rank),
        "leads": np.where(np.isnan(scores), np.nan, suspected),
    }


def _flag(raised: Flags, measured: Floats) -> Floats:
    return np.where(np.isnan(measured), np.nan, raised)


def own_past(values: Floats) -> Floats:
    before = runs(values, 1 + OWN_PAST, np.nan)[..., 1:]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a meter's first week
        return np.nanmedian(before, axis=-1)
