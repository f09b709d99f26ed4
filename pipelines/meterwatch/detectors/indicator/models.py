"""The small network of Huang et al., and the SVM and random forest that they compare it with."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from meterwatch.core.arrays import Arrays
from meterwatch.detectors.indicator.features import indicators
from meterwatch.ml.classical import FEATURES, SklearnModel
from meterwatch.ml.model import Dataset, Fitting, Params, Search
from meterwatch.ml.network_model import NetworkModel
from meterwatch.ml.networks.recipe import Recipe

if TYPE_CHECKING:
    from torch import nn


class HybridDnn(NetworkModel):
    defaults: ClassVar[Params] = {"learning_rate": 0.01, "weight_decay": 0.1}
    cross_fit = True

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        return {"features": indicators(cases)}

    @staticmethod
    def search(trial: Search) -> Params:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 0.003, 0.03, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 0.01, 0.3, log=True),
        }

    @staticmethod
    def build(params: Params, inputs: Arrays) -> nn.Module:
        from meterwatch.detectors.indicator.network import IndicatorNetwork

        return IndicatorNetwork(inputs["features"])

    @classmethod
    def recipe(cls, params: Params, fitting: Fitting) -> Recipe:
        return replace(super().recipe(params, fitting), epochs=1000, batch_size=32_768)

    @classmethod
    def fit(
        cls, train: Dataset, validation: Dataset | None, params: Params, fitting: Fitting
    ) -> Self:
        """All the paper's epochs: a fold may hold too few thefts to say when to stop."""
        return super().fit(train, None, params, fitting)

    def settled(self) -> Params:
        return {}


class IndicatorSvm(SklearnModel):
    defaults: ClassVar[Params] = {"C": 1.0, "gamma": 0.1}
    cross_fit = True

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        return {FEATURES: indicators(cases)}

    @staticmethod
    def search(trial: Search) -> Params:
        return {
            "C": trial.suggest_float("C", 0.3, 30, log=True),
            "gamma": trial.suggest_float("gamma", 0.02, 0.5, log=True),
        }

    @staticmethod
    def build(params: Params, seed: int) -> Any:
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVC

        return make_pipeline(StandardScaler(), SVC(**params, random_state=seed))


class RandomForest(SklearnModel):
    defaults: ClassVar[Params] = {"max_depth": 5, "min_samples_leaf": 2}
    cross_fit = True

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        return {FEATURES: indicators(cases)}

    @staticmethod
    def search(trial: Search) -> Params:
        return {
            "max_depth": trial.suggest_int("max_depth", 2, 8),
            "min_samples_leaf": trial.suggest_int("min_samples_leaf", 1, 8, log=True),
        }

    @staticmethod
    def build(params: Params, seed: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(100, **params, random_state=seed)
