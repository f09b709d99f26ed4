"""The last week of a window without gaps, for networks that need a number in every place."""

import numpy as np

from meterwatch.core.arrays import Floats


def half_hourly_week(kwh: Floats) -> Floats:
    """(cases, 336) from (cases, days, 48). A gap takes the latest earlier reading at that time of
    day, or else the window's mean. A zero there would pass for an outage."""
    read = ~np.isnan(kwh)
    days = np.arange(kwh.shape[1], dtype=np.int16)[:, None]
    latest = np.maximum.accumulate(read * days, axis=1)[:, -7:]
    weeks = np.take_along_axis(kwh, latest, axis=1).reshape(-1, 336)
    for case in np.flatnonzero(np.isnan(weeks).any(axis=1)):
        np.nan_to_num(weeks[case], copy=False, nan=np.nanmean(kwh[case]))
    return weeks


def hourly_week(kwh: Floats) -> Floats:
    """(cases, 168), filled in the same way."""
    return half_hourly_week(kwh).reshape(-1, 168, 2).sum(axis=2)
