"""How well scores separate theft from honest use. An undefined figure is NaN."""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def share(flags: Flags) -> float:
    return float(flags.mean()) if len(flags) else np.nan


def recall_at(thefts: Floats, honest: Floats, false_alarms: float = 0.01) -> float:
    """The share of theft scores above the threshold that `false_alarms` of honest scores pass."""
    if not len(honest):
        return np.nan
    return share(thefts > np.quantile(honest, 1 - false_alarms, method="higher"))


def roc_auc(scores: Floats, labels: Flags) -> float:
    """The chance that a theft outscores an honest case, with ties counting half."""
    thefts, honest = scores[labels], np.sort(scores[~labels])
    if not len(thefts) or not len(honest):
        return np.nan
    beaten = np.searchsorted(honest, thefts, "left") + np.searchsorted(honest, thefts, "right")
    return float(beaten.mean() / 2 / len(honest))


def pr_auc(scores: Floats, labels: Flags) -> float:
    """Average precision: the mean, over thefts, of the precision down to that theft's score."""
    thefts = np.sort(scores[labels])
    if not len(thefts):
        return np.nan
    found = len(thefts) - np.searchsorted(thefts, thefts)
    visited = len(scores) - np.searchsorted(np.sort(scores), thefts)
    return float((found / visited).mean())


def precision_in_top(scores: Floats, labels: Flags, top: int) -> float:
    # Ties go against the model, so that a constant score earns nothing from the order of rows.
    return share(labels[np.lexsort((labels, -scores))[:top]])


def wilson(hits: float, trials: float) -> Estimate:
    """A share with Wilson's 95% interval, which stays honest when nothing or all was hit."""
    z2, value = NormalDist().inv_cdf(0.975) ** 2, hits / trials
    middle = (hits + z2 / 2) / (trials + z2)
    half = np.sqrt(z2 * (trials * value * (1 - value) + z2 / 4)) / (trials + z2)
    return Estimate(value, max(float(middle - half), 0), min(float(middle + half), 1))


def by_meter(
    figure: Callable[[Ints], float], meter_ids: Sequence[str], draws: int = 200, seed: int = 0
) -> Estimate:
    """`figure(rows)` on all rows, with a 95% interval from resampling whole meters.

    Cases of one meter are alike, so resampling rows would claim too much certainty.
    """
    _, meter = np.unique(np.asarray(meter_ids, dtype=str), return_inverse=True)
    rows = np.arange(len(meter))
    value = figure(rows)
    if np.isnan(value):
        return Estimate(value, value, value)
    rng, meters = np.random.default_rng(seed), meter.max() + 1
    resampled = []
    for _ in range(draws):
        copies = np.bincount(rng.integers(meters, size=meters), minlength=meters)
        resampled.append(figure(np.repeat(rows, copies[meter])))
    low, high = np.nanquantile([value, *resampled], [0.025, 0.975])
    return Estimate(value, float(low), float(high))
