"""What every change to a block of readings has in common."""

from collections.abc import Callable

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Rng

Change = Callable[[Floats, Rng], Floats]
"""Takes true kWh as (days, slots), NaN where missing, and returns a new block of reported kWh.

It need not keep gaps or resolution: the injector restores both."""


def hours(kwh: Floats) -> Floats:
    """The hour of the day at the middle of each slot."""
    slots = kwh.shape[1]
    return (np.arange(slots) + 0.5) * 24 / slots


def during(kwh: Floats, start: Floats | float, length: Floats | float) -> Flags:
    """The slots in a span of hours, which may pass midnight. Columns give one span per day."""
    return (hours(kwh) - start) % 24 < length


def alpha(rng: Rng, shape: tuple[int, ...] = ()) -> Floats:
    """The share of the true reading that a tampered meter reports."""
    return rng.uniform(0.2, 0.8, shape)
