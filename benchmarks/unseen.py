"""Tampering that no training attack and no check was written for. The first three keep standby."""

import numpy as np

from meterwatch.attacks import Change


def _heater_bypassed(kwh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One large appliance is wired around the meter."""
    size = np.nanquantile(kwh, rng.uniform(0.6, 0.9))
    return np.where(kwh > size + np.nanmin(kwh), kwh - size, kwh)


def _moving_minimum(kwh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each reading is the lowest of the last few."""
    earlier = [np.roll(kwh, lag) for lag in range(rng.integers(3, 9))]
    return np.fmin.reduce(earlier) + 0 * kwh


def _lowest_of_days(kwh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each reading is the lowest at that time on the last few days."""
    earlier = [np.roll(kwh, lag, axis=0) for lag in range(rng.integers(2, 5))]
    return np.fmin.reduce(earlier) + 0 * kwh


def _smoothed(kwh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A share of the moving average."""
    earlier = [np.roll(np.nan_to_num(kwh), lag) for lag in range(rng.integers(3, 9))]
    return np.mean(earlier, axis=0) * rng.uniform(0.3, 0.8) + 0 * kwh


def _shuffled(kwh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A share of each day's readings, in a random order."""
    return rng.permuted(np.nan_to_num(kwh), axis=1) * rng.uniform(0.5, 0.9) + 0 * kwh


UNSEEN: dict[str, Change] = {
    change.__name__[1:]: change
    for change in (_heater_bypassed, _moving_minimum, _lowest_of_days, _smoothed, _shuffled)
}
