"""Readings that only a formula produces. The check needs no example of the attack behind them."""

import numpy as np

from meterwatch.core.arrays import Flags, Floats
from meterwatch.detectors.interval.features import change, signatures

SCREEN_NAMES = change.NAMES + signatures.NAMES


def is_synthetic(features: Floats) -> Flags:
    """From (cases, SCREEN_NAMES)."""
    found = dict(zip(_READ, features[:, _COLUMNS].T, strict=True))
    return _capped(found) | _noise(found)


def _capped(found: dict[str, Floats]) -> Flags:
    """Readings pile up, on several days, at a peak that the home used to pass."""
    return (
        (found["pile_up_at_cap"] > np.log(6.5))
        & (found["days_at_cap"] >= 3)
        & (found["over_cap_before"] > 0.2)
        & (found["at_cap_before"] < 0.5)
        & (found["steps_to_cap"] > np.log(10))
    )


def _noise(found: dict[str, Floats]) -> Flags:
    """Readings jump about under a ceiling, and owe nothing to those before."""
    memory = np.abs([found[name] for name in _MEMORY]).max(axis=0)
    return (
        (memory < 0.15)
        & (found["week_roughness_now"] > 0.2)
        & (found["week_repeats_now"] < 0.08)
        & (found["week_p100_now"] - found["week_p92_now"] < 0.1)
    )


_MEMORY = ("memory_30_minutes", "memory_1_hour", "memory_2_hours", "memory_1_day")
_READ = (
    *("pile_up_at_cap", "days_at_cap", "over_cap_before", "at_cap_before", "steps_to_cap"),
    *("week_roughness_now", "week_repeats_now", "week_p92_now", *_MEMORY),
    "week_p100_now",
)
_COLUMNS = [SCREEN_NAMES.index(name) for name in _READ]
