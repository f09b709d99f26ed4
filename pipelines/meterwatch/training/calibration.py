"""What a model's scores mean, learned from meters that it did not train on."""

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Floats
from meterwatch.trained import Calibration

BUDGETS = np.geomspace(1e-4, 0.5, 60)
CONFIDENCE = 0.99
"""That a threshold keeps within its budget. Aimed at the budget itself, half would overrun.
The true odds are lower, as one meter's cases are alike."""


def calibrate(scores: Floats, truth: pl.DataFrame, overrun: float = 1) -> Calibration:
    from scipy.special import betaincinv

    slope, intercept = _platt(np.asarray(scores, np.float64), truth["theft"].to_numpy())
    honest = np.sort(scores[(truth["group"] == "honest").to_numpy()])[::-1]
    # The share of new honest cases that pass the k-th highest of n follows Beta(k, n + 1 - k).
    ranks = np.arange(1, len(honest) + 1)
    chances = betaincinv(ranks, len(honest) + 1 - ranks, CONFIDENCE)
    return Calibration(
        slope=slope,
        intercept=intercept,
        false_alarms=BUDGETS.tolist(),
        thresholds=np.interp(BUDGETS / overrun, chances, honest).tolist(),
    )


def _platt(scores: Floats, labels: Flags) -> tuple[float, float]:
    """A logistic fit with both classes weighted alike, which leaves prevalence out of it."""
    from scipy.optimize import minimize

    thefts, honest = labels.sum(), (~labels).sum()
    weights = np.where(labels, 0.5 / thefts, 0.5 / honest)
    # Platt's softened targets keep the slope finite when the classes don't overlap.
    targets = np.where(labels, (thefts + 1) / (thefts + 2), 1 / (honest + 2))
    centre, spread = scores.mean(), scores.std() or 1.0

    def loss(line: Floats) -> float:
        log_odds = line[0] * (scores - centre) / spread + line[1]
        return float(weights @ (np.logaddexp(0, log_odds) - targets * log_odds))

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[(1e-3, None), (None, None)]).x
    return float(slope / spread), float(intercept - slope * centre / spread)
