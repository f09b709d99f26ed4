"""A whole fleet's readings multiplied by one factor, as when kW are sent as half-hourly kWh.

A real change differs from home to home, and from hour to hour. A wrong unit does neither.
"""

import warnings

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Floats
from meterwatch.monitor.findings import Finding
from meterwatch.monitor.periods import ratio
from meterwatch.monitor.signals import Signal

FACTORS = (2, 4, 0.5, 0.25)
"""What mixing up kW and kWh gives at the usual intervals, or adding a channel twice."""
BASES = ("own_past", "training")
"""What a meter is compared with: its last periods, and what the champion saw of it."""
# How near the factor they must be, as ratios: a week's use varies by itself.
METER, FLEET, HOUR = 1.4, 1.15, 1.25
SHARE = 0.75


def growth(now: Arrays, before: Arrays) -> Floats:
    """As (meters, 25): of daily use, then of each hour of the day, where that is known."""
    top, bottom = (
        np.column_stack([each["daily_kwh"], each["hourly_kw"]]) for each in (now, before)
    )
    return ratio(top, bottom)


def rescaled(group: Arrays, title: str, at_least: int) -> Finding | None:
    for base in BASES:
        rows = group[f"growth_on_{base}"]
        rows = rows[np.isfinite(rows[:, 0])]
        if len(rows) < at_least:
            continue
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # daily meters
            typical = np.nanmedian(rows, axis=0)
        for factor in FACTORS:
            share = float(_near(rows[:, 0], factor, METER).mean())
            hours = _near(typical[1:][np.isfinite(typical[1:])], factor, HOUR)
            if share > SHARE and _near(typical[:1], factor, FLEET).all() and hours.all():
                sentence = f"{{}} of meters read {factor:g} times what they did, as in a wrong unit"
                signal = Signal("Rescaled", sentence, "data_fault", SHARE)
                return Finding("rescaled", signal, title, len(rows), share, 0, 0, SHARE)
    return None


def _near(values: Floats, factor: float, within: float) -> Flags:
    return (values > factor / within) & (values < factor * within)
