"""A model's figures on the test meters. They only report: nothing is chosen by them."""

from collections.abc import Callable

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.ml import metrics
from meterwatch.ml.metrics import Estimate

FALSE_ALARMS = 0.01
TOP = 100


def evaluate(scores: Floats, truth: pl.DataFrame, threshold: float) -> dict[str, Estimate]:
    """Recall is at 1% false alarms, except where the model's own `threshold` is named."""
    theft, honest = truth["theft"].to_numpy(), (truth["group"] == "honest").to_numpy()

    def passing(cases: Flags) -> Callable[[Ints], float]:
        return lambda rows: metrics.recall_at(
            scores[rows[cases[rows]]], scores[rows[honest[rows]]], FALSE_ALARMS
        )

    def called(cases: Flags) -> Callable[[Ints], float]:
        return lambda rows: metrics.share(scores[rows[cases[rows]]] > threshold)

    figures: dict[str, Callable[[Ints], float]] = {
        "recall": passing(theft),
        "pr_auc": lambda rows: metrics.pr_auc(scores[rows], theft[rows]),
        "roc_auc": lambda rows: metrics.roc_auc(scores[rows], theft[rows]),
        f"precision_top_{TOP}": lambda rows: metrics.precision_in_top(
            scores[rows], theft[rows], TOP
        ),
        "own_threshold_recall": called(theft),
        "own_threshold_false_alarms": called(honest),
    }
    changes = truth.filter(pl.col("group") != "honest", source="injected")
    for group, kind in changes.select("group", "kind").unique().sort("group", "kind").rows():
        name = f"{'recall' if group == 'attack' else 'flagged'}_{kind}"
        figures[name] = passing((truth["kind"] == kind).to_numpy())
    meter_ids = truth["meter_id"].to_list()
    estimates = {name: metrics.by_meter(figure, meter_ids) for name, figure in figures.items()}
    return {name: each for name, each in estimates.items() if not np.isnan(each.value)}


def recall_curve(scores: Floats, truth: pl.DataFrame) -> list[tuple[float, float]]:
    thefts = scores[truth["theft"].to_numpy()]
    honest = scores[(truth["group"] == "honest").to_numpy()]
    if not len(thefts) or not len(honest):
        return []
    return [(rate, metrics.recall_at(thefts, honest, rate)) for rate in np.geomspace(1e-3, 1, 25)]
