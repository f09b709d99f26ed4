"""An attack that the interval detector is then trained and reviewed on."""

import numpy as np

from meterwatch.attacks.block import during
from meterwatch.core.arrays import Floats, Rng


def evening_bypass(kwh: Floats, rng: Rng) -> Floats:
    """From 17:00 to 23:00, most of the load goes round the meter. `kwh` is (days, slots)."""
    return np.where(during(kwh, 17, 6), kwh * rng.uniform(0.1, 0.4), kwh)
