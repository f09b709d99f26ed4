"""Readings that no honest home produces. They need no learning, and no example of the attack."""

from dataclasses import dataclass

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.core.compiled import kernel
from meterwatch.detectors.interval.features import daily, signatures
from meterwatch.detectors.interval.features.daily import Day
from meterwatch.detectors.interval.features.signatures import Signature
from meterwatch.detectors.interval.windows import DAYS, SLOTS

MIN_STUCK_DAYS, MIN_SILENT_DAYS = 5, 7
"""People do leave for some days with the mains off."""
MIN_USED_DAYS = 3
"""A meter that shows nothing, and never did, is in an empty home."""
MIN_DAILY_KWH = 0.25
"""Below this a home is empty, and has nothing to hide."""
MIN_STUCK_KWH = 0.02
"""In a home that is otherwise empty, a steady standby load can repeat a reading below this."""
FINE_RESOLUTION = 0.0101


@dataclass(frozen=True)
class Faults:
    flat_from: Ints  # the day of the window since which no day has varied; DAYS if they vary
    silent: Flags  # those days are all zero
    replayed: Flags  # the last days copy earlier ones, reading for reading

    @property
    def found(self) -> Flags:
        return (self.flat_from < DAYS) | self.replayed


def faults(kwh: Floats, by_day: Floats, marked: Floats) -> Faults:
    """From a window, its `day_features` and its `signatures`."""
    flat_from = np.full(len(kwh), DAYS)
    silent = np.zeros(len(kwh), bool)
    _flat_runs(kwh.reshape(len(kwh), DAYS * SLOTS), by_day, flat_from, silent)
    # A coarse meter can repeat a timer's day exactly; one that resolves 30 levels cannot.
    is_fine = marked[:, Signature.STEPS_TO_CAP] > np.log(30)
    return Faults(flat_from, silent, is_fine & (marked[:, Signature.REPLAYED] > 0.9))


@kernel
def _flat_runs(kwh: Floats, by_day: Floats, flat_from: Ints, silent: Flags) -> None:
    for case in range(len(kwh)):
        levels, start, flat_days, highest = by_day[case], DAYS, 0, -np.inf
        for day in range(DAYS - 1, -1, -1):
            if levels[day, Day.P0] < levels[day, Day.P100]:
                break
            if not np.isnan(levels[day, Day.P0]):
                start, flat_days, highest = day, flat_days + 1, max(highest, levels[day, Day.P100])
        level = _kwh(highest)
        is_zero = level < 1e-6
        long_enough = flat_days >= (MIN_SILENT_DAYS if is_zero else MIN_STUCK_DAYS)
        if long_enough and _should_vary(kwh[case], levels[:start], level):
            flat_from[case], silent[case] = start, is_zero


@kernel
def _should_vary(kwh: Floats, earlier: Floats, level: float) -> bool:
    """Whether a home is known to be in use, through a meter fine enough to show its standby."""
    used, quartile = 0, 0.0
    for day in range(len(earlier)):
        if _kwh(earlier[day, Day.MEAN]) * SLOTS >= MIN_DAILY_KWH:
            used, quartile = used + 1, quartile + _kwh(earlier[day, Day.P25])
    if used < MIN_USED_DAYS:
        return level >= MIN_STUCK_KWH
    step = signatures.resolution(kwh)
    return bool(step <= FINE_RESOLUTION or max(quartile / used, level) >= 3 * step)


@kernel
def _kwh(level: float) -> float:
    return np.exp(level) - daily.PEDESTAL
