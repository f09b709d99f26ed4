"""The model of Wang and Zhang (2024): LightGBM on the 120 features of the last week."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from meterwatch.core.arrays import Arrays, Floats
from meterwatch.detectors.interval.features.weekly import NAMES, weekly_features
from meterwatch.ml.model import Dataset, Fitting, Model, Params, Search
from meterwatch.ml.trees import Rows, Trees

FIXED = {"rounds": 500, "max_bin": 63, "bagging_fraction": 0.7, "bagging_freq": 1}


@dataclass(frozen=True)
class WeeklyTrees(Model):
    trees: Trees

    cross_fit = True
    defaults: ClassVar[Params] = {
        "learning_rate": 0.08,
        "num_leaves": 31,
        "min_data_in_leaf": 60,
        "feature_fraction": 0.4,
    }

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        return {"features": weekly_features(cases)}

    @staticmethod
    def search(trial: Search) -> Params:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 0.05, 0.2, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 8, 63, log=True),
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 20, 300, log=True),
            "feature_fraction": trial.suggest_float("feature_fraction", 0.2, 0.8),
        }

    @classmethod
    def fit(
        cls, train: Dataset, validation: Dataset | None, params: Params, fitting: Fitting
    ) -> Self:
        held_out = None if validation is None else _rows(validation)
        seed = fitting.settings.training.seed
        return cls(
            Trees.fit(_rows(train), held_out, FIXED | params, seed=seed, report=fitting.report)
        )

    def predict(self, inputs: Arrays) -> Floats:
        return self.trees.predict(inputs["features"])

    def settled(self) -> Params:
        return {"rounds": self.trees.rounds}

    def reliance(self) -> dict[str, float]:
        return self.trees.reliance(NAMES)

    def save(self, folder: Path) -> None:
        self.trees.save(folder / "trees.npz")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Trees.load(folder / "trees.npz"))


def _rows(examples: Dataset) -> Rows:
    return examples.inputs["features"], examples.labels
