"""The three indicators of Huang et al.: trend decline, line loss and alarms.

Series are (meters, days) with NaN where unknown. Each function gives one column per position of
its window, so the last column describes the latest day that has all the later days it needs.
"""

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Floats, Ints

NAMES = ("trend_decline", "line_loss", "alarms")
DAYS = 84
WINDOW = 11
SIDE = WINDOW // 2
MIN_KNOWN_A_SIDE = 3
LOSS_RISE = 0.01
"""One percentage point. The threshold is ours."""
TOLERANCE = 1e-9


def slopes(kwh: Floats) -> Floats:
    """The least-squares slope, in kWh a day, of every five consecutive days."""
    return (2 * (kwh[:, 4:] - kwh[:, :-4]) + kwh[:, 3:-1] - kwh[:, 1:-3]) / 10


def trend_decline(kwh: Floats) -> Ints:
    """On how many days of each window the slope was below that of the day before."""
    return _moving_sum(np.diff(slopes(kwh)) < -TOLERANCE, WINDOW)


def loss_rise(loss: Floats) -> Floats:
    """The mean line loss of the five days after each day, less that of the five before."""
    known = _moving_sum(~np.isnan(loss), SIDE)
    means = _moving_sum(np.nan_to_num(loss), SIDE) / np.maximum(known, 1)
    means[known < MIN_KNOWN_A_SIDE] = np.nan
    return means[:, SIDE + 1 :] - means[:, : -SIDE - 1]


def without_holidays(series: Floats, holiday: Flags) -> Floats:
    """The working days, closed up towards the last."""
    if not holiday.any():
        return series
    order = np.argsort(~holiday, axis=1, kind="stable")
    return np.take_along_axis(np.where(holiday, np.nan, series), order, axis=1)


def highest_loss_rise(cases: Arrays) -> Floats:
    """NaN where the feeder's loss is never known on both sides of a day."""
    return np.fmax.reduce(loss_rise(without_holidays(cases["loss"], cases["holiday"])), axis=1)


def indicators(cases: Arrays) -> Floats:
    """Each indicator's maximum over the case. Tampering on a holiday still counts as an alarm."""
    columns = (
        trend_decline(without_holidays(cases["kwh"], cases["holiday"])).max(axis=1),
        highest_loss_rise(cases) > LOSS_RISE + TOLERANCE,
        _moving_sum(cases["alarms"], WINDOW).max(axis=1),
    )
    return np.stack(columns, axis=1, dtype=np.float32)


def _moving_sum(series: np.ndarray, days: int) -> np.ndarray:
    running = np.cumsum(series, axis=1)
    sums = running[:, days - 1 :].copy()
    sums[:, 1:] -= running[:, :-days]
    return sums
