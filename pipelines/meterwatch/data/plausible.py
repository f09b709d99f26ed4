"""Values that no meter can have measured."""

import numpy as np

from meterwatch.core.arrays import Floats
from meterwatch.data.readings import HOUR, MONTH, Readings
from meterwatch.settings import Settings


def possible(readings: Readings, settings: Settings) -> Readings:
    """Set aside what is negative, not a number, or more than the largest connection carries."""
    if readings.coarser is not None:
        return readings.map_levels(lambda level: possible(level, settings))
    kwh, ceilings = readings.kwh, ceilings_of(readings, settings)
    if not len(kwh) or (kwh.min() >= 0 and kwh.max() <= ceilings.min()):
        return readings
    return readings.where((kwh >= 0) & (kwh <= np.repeat(ceilings, readings.counts)))


def ceilings_of(readings: Readings, settings: Settings) -> Floats:
    """The most kWh that one reading of each meter can hold."""
    seconds = np.where(readings.intervals > 0, readings.intervals, MONTH)
    return settings.reading.max_kw * seconds / HOUR
