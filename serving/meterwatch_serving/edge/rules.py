"""When a meter is worth asking the endpoint about."""

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints

DAY = 86_400
WEEK_DAYS = 7
BASELINE_DAYS = 28

_NOISE_KW = 0.01  # keeps the logarithm of a zero finite
_LEAST_SPREAD = 0.05  # a meter that never varied must still change by some percent


def paper_escalates(same_time: Floats) -> Flags:
    """The screen of Huang, Ni, Shu and Yang, as we read it.

    The last axis holds the readings at one time of day on eight days running. It escalates if four
    of the seven steps fell, or if the first seven average over 5% more than all eight.
    """
    falls = (np.diff(same_time) < 0).sum(axis=-1)
    return (falls >= 4) | (same_time[..., :-1].mean(axis=-1) > 1.05 * same_time.mean(axis=-1))


def usual_step(seconds: Ints) -> int:
    """The commonest time from one reading to the next."""
    steps, counts = np.unique(np.diff(seconds), return_counts=True)
    return int(steps[counts.argmax()]) if len(steps) else DAY


def day_levels(seconds: Ints, kwh: Floats) -> Floats:
    """A row for each day that has most of its readings: the log of its floor, mean and peak kW."""
    step = usual_step(seconds)
    days = np.split(np.maximum(kwh, 0), np.flatnonzero(np.diff(seconds // DAY)) + 1)
    levels = [(day.min(), day.mean(), day.max()) for day in days if len(day) * step > 0.75 * DAY]
    return np.log(np.reshape(levels, (-1, 3)) * 3600 / step + _NOISE_KW)


def fall(levels: Floats) -> float:
    """How far the last day's floor, mean or peak lies below the days before, in their spreads."""
    before = levels[-BASELINE_DAYS - 1 : -1]
    if len(before) < WEEK_DAYS:
        return -np.inf
    usual = np.median(before, axis=0)
    spread = np.abs(before - usual).mean(axis=0) + _LEAST_SPREAD
    return float(((usual - levels[-1]) / spread).max())
