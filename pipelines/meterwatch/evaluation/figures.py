"""A review's figures, each with an interval from resampling meters."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Ints
from meterwatch.evaluation.comparison import CHALLENGER, CHAMPION, Comparison
from meterwatch.ml import metrics
from meterwatch.ml.metrics import Estimate

SEVERITIES = (0, 0.2, 0.4, 0.6, 0.8, 1)
MAX_CATEGORIES = 12


class Row(NamedTuple):
    label: str
    cases: int
    meters: int
    challenger: Estimate
    champion: float | None
    difference: Estimate | None


@dataclass(frozen=True)
class Figures:
    recall: Row
    """Like every recall here but `own_recall`, at equal false alarms, so that it is fair."""
    pr_auc: Row
    roc_auc: Row
    own_recall: Row
    false_alarms: Row
    by_attack: list[Row]
    by_severity: list[Row]
    by_size: list[Row]
    by_category: list[Row]
    by_innocent_change: list[Row]


def measure(compared: Comparison, meters: pl.DataFrame) -> Figures:
    """`compared` must hold both honest and tampered cases."""
    injected = compared.theft & compared.matching(pl.col("source") == "injected")
    innocent = compared.matching(pl.col("group") == "innocent")
    return Figures(
        recall=_recall(
            f"Recall at {compared.budget * 100:g}% false alarms", compared, compared.theft
        ),
        pr_auc=_ranking("PR-AUC", compared, metrics.pr_auc),
        roc_auc=_ranking("ROC-AUC", compared, metrics.roc_auc),
        own_recall=_called("Thefts noticed in one look", compared, compared.theft),
        false_alarms=_called("Honest cases watched after one look", compared, compared.honest),
        by_attack=[_recall(kind, compared, cases) for kind, cases in _kinds(compared, injected)],
        by_severity=[_recall(label, compared, cases) for label, cases in _severities(compared)],
        by_size=[_called(label, compared, cases) for label, cases in _sizes(compared)],
        by_category=[
            _called(name, compared, cases) for name, cases in _categories(compared, meters)
        ],
        by_innocent_change=[
            _called(kind, compared, cases) for kind, cases in _kinds(compared, innocent)
        ],
    )


def _row(
    label: str, compared: Comparison, counted: Flags, figure: Callable[[str, Ints], float]
) -> Row:
    """The difference is taken within each resample, so that what both models share cancels."""
    ids = compared.truth["meter_id"].to_list()
    challenger = metrics.by_meter(lambda rows: figure(CHALLENGER, rows), ids)
    champion = difference = None
    if CHAMPION in compared.scores:
        champion = figure(CHAMPION, np.arange(len(ids)))
        difference = metrics.by_meter(lambda at: figure(CHALLENGER, at) - figure(CHAMPION, at), ids)
    return Row(
        label, int(counted.sum()), compared.meters(counted), challenger, champion, difference
    )


def _ranking(label: str, compared: Comparison, metric: Callable[..., float]) -> Row:
    def figure(role: str, rows: Ints) -> float:
        return metric(compared.scores[role][rows], compared.theft[rows])

    return _row(label, compared, np.ones_like(compared.theft), figure)


def _recall(label: str, compared: Comparison, thefts: Flags) -> Row:
    part = compared.where(thefts | compared.honest)

    def figure(role: str, rows: Ints) -> float:
        scores, theft = part.scores[role][rows], part.theft[rows]
        return metrics.recall_at(scores[theft], scores[~theft], compared.budget)

    return _widened(_row(label, part, part.theft, figure))


def _called(label: str, compared: Comparison, cases: Flags) -> Row:
    """The share of these cases that each model would put on watch."""
    part = compared.where(cases)

    def figure(role: str, rows: Ints) -> float:
        return metrics.share(part.scores[role][rows] > part.thresholds[role])

    return _widened(_row(label, part, np.ones_like(part.theft), figure))


def _widened(row: Row) -> Row:
    """Resampling finds no doubt in 0 of 20, so a share's interval is at least Wilson's."""
    share, low, high = row.challenger
    least = metrics.wilson(share * row.cases, row.cases)
    return row._replace(challenger=Estimate(share, min(low, least.low), max(high, least.high)))


def _present(groups: dict[str, Flags]) -> list[tuple[str, Flags]]:
    return [(label, cases) for label, cases in groups.items() if cases.any()]


def _kinds(compared: Comparison, cases: Flags) -> list[tuple[str, Flags]]:
    kinds = sorted(compared.truth["kind"].filter(cases).unique())
    return [(kind, cases & compared.matching(pl.col("kind") == kind)) for kind in kinds]


def _severities(compared: Comparison) -> list[tuple[str, Flags]]:
    hidden = pl.col("hidden_share").clip(upper_bound=1)
    return _present(
        {
            f"{low:.0%} to {high:.0%}": compared.matching(
                hidden.is_between(low, high, "right") & pl.col("theft")
            )
            for low, high in pairwise(SEVERITIES)
        }
    )


def _sizes(compared: Comparison) -> list[tuple[str, Flags]]:
    sizes = compared.truth["daily_kwh"].to_numpy()
    known = sizes[compared.honest & np.isfinite(sizes)]
    if not len(known):
        return []
    small, large = (float(f"{edge:.2g}") for edge in np.quantile(known, [1 / 3, 2 / 3]))
    return _present(
        {
            f"under {small:,g} kWh a day": compared.honest & (sizes < small),
            f"{small:,g} to {large:,g}": compared.honest & (sizes >= small) & (sizes < large),
            f"{large:,g} and over": compared.honest & (sizes >= large),
        }
    )


def _categories(compared: Comparison, meters: pl.DataFrame) -> list[tuple[str, Flags]]:
    """Each honest case is in one row: its category's, if that is among the commonest."""
    known = meters.select("meter_id", "category")
    category = compared.truth.join(known, "meter_id", "left", maintain_order="left")["category"]
    counts = category.filter(compared.honest).drop_nulls().value_counts()
    names = counts.sort("count", "category", descending=[True, False])["category"][:MAX_CATEGORIES]
    rest = {"(other categories)": category.is_not_null() & ~category.is_in(names.implode())}
    groups = {name: category.eq_missing(name) for name in names}
    groups |= rest | {"(no category)": category.is_null()} if groups else {}
    return _present({name: compared.honest & rows.to_numpy() for name, rows in groups.items()})
