"""The watermark: the local day that a fleet's data has reached.

It decides which meters are silent, and from when an undated inspection counts.
"""

import numpy as np

from meterwatch.core.arrays import Ints

BILLED_QUANTILE = 0.9
"""Bills end on different days, so their median lags by half a period. This quantile barely does."""


def compute_watermark_day(last_days: Ints, period_days: Ints) -> int | None:
    """Return the watermark of a fleet, or None if it has no meter.

    Daily and finer meters decide it by their median, which a minority of wrong clocks cannot
    move. If they are absent, stale or implausibly far ahead, the billed meters decide.

    Args:
        last_days: Per meter, the last local day that its readings or bills cover.
        period_days: Per meter, the days until its next reading or bill. 0 if daily or finer.
    """
    if not len(last_days):
        return None
    # Had a later day come, most meters would have reported again, even if bills arrive late.
    latest_plausible_day = _compute_quantile(last_days + 2 * period_days, 0.5)
    if (is_daily := period_days == 0).any():
        day = _compute_quantile(last_days[is_daily], 0.5)
        if _compute_quantile(last_days, 0.5) <= day <= latest_plausible_day:
            return day
    return _compute_quantile(last_days[last_days <= latest_plausible_day], BILLED_QUANTILE)


def _compute_quantile(days: Ints, quantile: float) -> int:
    return int(np.quantile(days, quantile, method="lower"))
