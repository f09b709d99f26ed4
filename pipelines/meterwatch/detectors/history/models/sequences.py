"""The class-balanced LSTM of Lü et al., and the RNN and MLP that they compare it with."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from meterwatch.core.arrays import Arrays, Floats
from meterwatch.data.days import DAYS_A_MONTH
from meterwatch.detectors.history.models.base import HistoryModel
from meterwatch.ml.model import Fitting, Params, Search
from meterwatch.ml.network_model import NetworkModel
from meterwatch.ml.networks.recipe import Recipe

FLOOR_KWH = 0.05
"""Added before taking logarithms, so that a day of zero is low and not infinitely so."""


class SequenceNetwork(NetworkModel):
    defaults: ClassVar[Params] = {"width": 32, "learning_rate": 0.01, "beta": None}
    max_examples = 6000

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        """The months and then the days, as one sequence."""
        months = _channels(cases["months"] / DAYS_A_MONTH, cases["read"])
        days = _channels(cases["days"], ~np.isnan(cases["days"]))
        return {"steps": np.concatenate([months, days], axis=1, dtype=np.float32)}

    @staticmethod
    def search(trial: Search) -> Params:
        return {
            "width": trial.suggest_categorical("width", (16, 32, 64)),
            "learning_rate": trial.suggest_float("learning_rate", 0.002, 0.02, log=True),
            "beta": trial.suggest_categorical("beta", (None, 0.99, 0.999, 0.9999)),
        }

    @classmethod
    def recipe(cls, params: Params, fitting: Fitting) -> Recipe:
        loss = fitting.settings.history.loss
        return replace(super().recipe(params, fitting), epochs=40, batch_size=128, loss=loss)


def _channels(daily_kwh: Floats, read: np.ndarray) -> Floats:
    """Per step: the share that was read, its level, and that against the meter's own mean."""
    level = np.log(np.maximum(daily_kwh, 0) + FLOOR_KWH)
    mean = np.nansum(level, 1, keepdims=True) / np.maximum((read > 0).sum(1, keepdims=True), 1)
    return np.nan_to_num(np.stack([read, (level - 1.5) / 2, level - mean], axis=2))


if TYPE_CHECKING:
    from torch import nn


class LstmNetwork(SequenceNetwork):
    @staticmethod
    def build(params: Params, inputs: Arrays) -> nn.Module:
        from meterwatch.detectors.history.networks import Recurrent

        return Recurrent("lstm", params["width"], inputs)


class RnnNetwork(SequenceNetwork):
    @staticmethod
    def build(params: Params, inputs: Arrays) -> nn.Module:
        from meterwatch.detectors.history.networks import Recurrent

        return Recurrent("rnn", params["width"], inputs)


class CbLstm(HistoryModel):
    learner = LstmNetwork


class Rnn(HistoryModel):
    learner = RnnNetwork


if TYPE_CHECKING:
    from torch import nn


class MlpNetwork(SequenceNetwork):
    @staticmethod
    def build(params: Params, inputs: Arrays) -> nn.Module:
        from meterwatch.detectors.history.networks import Perceptron

        return Perceptron(params["width"], inputs)


class Mlp(HistoryModel):
    learner = MlpNetwork
