"""Boosted trees on level, shape, drop, gap and attribute features, averaged with extra trees."""

from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from meterwatch.core.arrays import Arrays, Floats
from meterwatch.detectors.history import billing
from meterwatch.detectors.history.features import TOPICS, history_features
from meterwatch.detectors.history.models.base import HistoryModel
from meterwatch.ml.extra_trees import extra_trees
from meterwatch.ml.model import Dataset, Fitting, Model, Params, Search
from meterwatch.ml.trees import Trees

FIXED = {"rounds": 250, "max_bin": 63, "bagging_freq": 1, "pos_bagging_fraction": 0.8}
HONEST_PER_THEFT = 3
"""Each tree sees a fresh sample of the honest rows, this many to a theft."""


class TwoForests(Model):
    defaults: ClassVar[Params] = {
        "learning_rate": 0.035,
        "num_leaves": 24,
        "min_data_in_leaf": 10,
        "feature_fraction": 0.35,
        "lambda_l2": 10.0,
    }
    cross_fit = True
    refit_overrun = 1.2  # measured on SGCC: trees that see more thefts are bolder

    def __init__(self, boosted: Trees, extra: Trees | None) -> None:
        self.boosted = boosted
        self.extra = extra

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        return {"features": history_features(cases), "billing": billing.billing_features(cases)}

    @staticmethod
    def search(trial: Search) -> Params:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.06, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 8, 40, log=True),
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 5, 40, log=True),
            "feature_fraction": trial.suggest_float("feature_fraction", 0.2, 0.5),
            "lambda_l2": trial.suggest_float("lambda_l2", 5, 50, log=True),
        }

    @classmethod
    def fit(
        cls, train: Dataset, validation: Dataset | None, params: Params, fitting: Fitting
    ) -> Self:
        """The rounds are fixed: a fold holds too few thefts to say when to stop."""
        rows, seed = (_table(train.inputs), train.labels), fitting.settings.training.seed
        honest_share = min(HONEST_PER_THEFT * train.labels.sum() / (~train.labels).sum(), 0.8)
        # Random cuts help where labels are noisy, as inspections are and injections are not.
        noisy = train.truth["source"][0] == "inspected"
        options = FIXED | params | {"neg_bagging_fraction": honest_share, "extra_trees": noisy}
        boosted = Trees.fit(rows, None, options, seed=seed)
        wanted = noisy and fitting.final
        return cls(boosted, extra_trees(rows, honest_share, seed) if wanted else None)

    def predict(self, inputs: Arrays) -> Floats:
        table = _table(inputs)[:, : len(self.boosted.gains)]  # format 1 had no billing features
        log_odds = self.boosted.predict(table)
        if self.extra is None:
            return log_odds
        votes = self.extra.predict(table)
        return (log_odds + np.log((votes + 0.01) / (1.01 - votes))) / 2

    def save(self, folder: Path) -> None:
        self.boosted.save(folder / "boosted.npz")
        if self.extra:
            self.extra.save(folder / "extra.npz")

    @classmethod
    def load(cls, folder: Path) -> Self:
        extra = Trees.load(folder / "extra.npz") if (folder / "extra.npz").exists() else None
        return cls(Trees.load(folder / "boosted.npz"), extra)


class Boosted(HistoryModel):
    learner = TwoForests
    learned: TwoForests

    def reliance(self) -> dict[str, float]:
        trees, topics = self.learned.boosted, [*TOPICS, *self.memory.topics, *billing.TOPICS]
        shares = trees.reliance(topics[: len(trees.gains)])
        return {name: share for name, share in shares.items() if share or name == "gaps"}


def _table(inputs: Arrays) -> Floats:
    return np.hstack([inputs["features"], inputs["attributes"], inputs["billing"]])
