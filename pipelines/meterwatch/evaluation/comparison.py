"""Both models' scores on the same newest cases of the test meters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from meterwatch.core.arrays import Flags, Floats
from meterwatch.core.progress import track
from meterwatch.data.fleet import Fleet
from meterwatch.detectors.base import TRUTH, Request
from meterwatch.settings import Settings
from meterwatch.trained import TrainedModel
from meterwatch.training.example_scores import score_examples

CHALLENGER, CHAMPION = "challenger", "champion"


@dataclass(frozen=True)
class Comparison:
    truth: pl.DataFrame
    scores: dict[str, Floats]  # by role, as are the thresholds
    thresholds: dict[str, float]  # above which one look puts a meter on watch
    budget: float

    @cached_property
    def theft(self) -> Flags:
        return self.truth["theft"].to_numpy()

    @cached_property
    def honest(self) -> Flags:
        """Untouched cases, which the false-alarm budget is about."""
        return self.matching(pl.col("group") == "honest")

    def matching(self, condition: pl.Expr) -> Flags:
        return self.truth.select(condition.fill_null(False)).to_series().to_numpy()

    def meters(self, cases: Flags) -> int:
        return self.truth["meter_id"].filter(cases).n_unique()

    def where(self, cases: Flags) -> Comparison:
        scores = {role: each[cases] for role, each in self.scores.items()}
        return Comparison(self.truth.filter(cases), scores, self.thresholds, self.budget)


def compare_models(
    fleet: Fleet, models: Mapping[str, TrainedModel], settings: Settings
) -> Comparison:
    """Score `models` on the cases that the challenger's detector selects from `fleet`."""
    request = Request("review", settings.review.max_examples)
    chunks = models[CHALLENGER].detector(settings).examples(fleet, request)
    table = score_examples(fleet, track(chunks, "Reviewing"), models, settings)
    budget = settings.leads.false_alarms
    return Comparison(
        table.select(*TRUTH),
        {role: table[role].to_numpy() for role in models},
        {role: trained.watch_threshold(budget) for role, trained in models.items()},
        budget,
    )
