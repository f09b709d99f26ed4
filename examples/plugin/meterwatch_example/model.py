"""A `history` model: boosted trees on Meterwatch's features, and on one of its own."""

from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from meterwatch.core.arrays import Arrays, Floats
from meterwatch.detectors.history.features import history_features
from meterwatch.detectors.history.models.base import HistoryModel
from meterwatch.ml.model import Dataset, Fitting, Model, Params, Search
from meterwatch.ml.trees import Trees

FILE = "trees.npz"


def low_days(days: Floats) -> Floats:
    """How many of the last 28 days were below half of the meter's mean day. NaN is a gap."""
    mean = np.nansum(days, axis=1) / np.maximum(np.isfinite(days).sum(axis=1), 1)
    return (days[:, -28:] < mean[:, None] / 2).sum(axis=1).astype(np.float32)


class SmallTrees(Model):
    defaults: ClassVar[Params] = {"num_leaves": 15}
    cross_fit = True

    def __init__(self, trees: Trees) -> None:
        self.trees = trees

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        return {"features": np.column_stack([history_features(cases), low_days(cases["days"])])}

    @staticmethod
    def search(trial: Search) -> Params:
        return {"num_leaves": trial.suggest_int("num_leaves", 4, 31)}

    @classmethod
    def fit(
        cls, train: Dataset, validation: Dataset | None, params: Params, fitting: Fitting
    ) -> Self:
        options = params | {"rounds": 100, "learning_rate": 0.08}
        rows = train.inputs["features"], train.labels
        return cls(Trees.fit(rows, None, options, seed=fitting.settings.training.seed))

    def predict(self, inputs: Arrays) -> Floats:
        return self.trees.predict(inputs["features"])

    def save(self, folder: Path) -> None:
        self.trees.save(folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Trees.load(folder / FILE))


class Example(HistoryModel):
    """`HistoryModel` adds what every history model needs, such as which meters it can judge."""

    learner = SmallTrees
    features_version = 1  # raise it when `encode` changes: stored models are then refused
