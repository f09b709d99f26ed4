"""A support vector machine on the 120 weekly features: a baseline in Wang and Zhang (2024)."""

from typing import Any, ClassVar

import numpy as np

from meterwatch.core.arrays import Arrays
from meterwatch.detectors.interval.features.weekly import weekly_features
from meterwatch.ml.classical import FEATURES, SklearnModel
from meterwatch.ml.model import Params, Search


class WeeklySvm(SklearnModel):
    defaults: ClassVar[Params] = {"C": 10.0, "gamma": 0.005}
    max_examples = 15_000  # the time to fit grows with their square

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        # Like a logarithm that allows zero. Long tails would otherwise decide every distance.
        return {FEATURES: np.arcsinh(20 * weekly_features(cases))}

    @staticmethod
    def search(trial: Search) -> Params:
        return {
            "C": trial.suggest_float("C", 0.3, 100, log=True),
            "gamma": trial.suggest_float("gamma", 0.001, 0.03, log=True),
        }

    @staticmethod
    def build(params: Params, seed: int) -> Any:
        from sklearn.impute import SimpleImputer
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVC

        imputer = SimpleImputer(keep_empty_features=True)
        return make_pipeline(imputer, StandardScaler(), SVC(**params, random_state=seed))
