"""The two ways in which Zheng et al. (2022) lay a week of 168 hours out as a 168×168 image.

Each is a table of which hour goes in which pixel, so that `week[table]` is the image.
"""

import numpy as np

from meterwatch.core.arrays import Ints

HOURS = 168


def rotations() -> Ints:
    """Row i is the week rotated by i hours."""
    return (np.arange(HOURS)[:, None] + np.arange(HOURS)) % HOURS


def timing_shifts(shifts: Ints | None = None) -> Ints:
    """The first row is the week. Each further row rotates every day of the row above, within that
    day, by the next of `shifts`. Ours are drawn once, so that scoring is repeatable."""
    if shifts is None:
        shifts = np.random.default_rng(0).integers(0, 24, HOURS - 1)
    day, hour = np.divmod(np.arange(HOURS), 24)
    return 24 * day + (hour + np.cumsum([0, *shifts])[:, None]) % 24
