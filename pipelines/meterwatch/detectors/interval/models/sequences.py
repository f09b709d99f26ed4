"""An LSTM and a temporal convolutional network over the last week: the papers' baselines."""

from typing import TYPE_CHECKING, ClassVar

from meterwatch.core.arrays import Arrays
from meterwatch.detectors.interval.features.last_week import half_hourly_week
from meterwatch.ml.model import Params, Search
from meterwatch.ml.network_model import NetworkModel

if TYPE_CHECKING:
    from torch import nn


class Lstm(NetworkModel):
    defaults: ClassVar[Params] = {"width": 32, "learning_rate": 0.01, "epochs": 15}
    max_examples = 20_000

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        return {"week": half_hourly_week(cases["kwh"])}

    @staticmethod
    def search(trial: Search) -> Params:
        return {
            "width": trial.suggest_categorical("width", (16, 32, 48)),
            "learning_rate": trial.suggest_float("learning_rate", 0.002, 0.03, log=True),
            "epochs": trial.suggest_int("epochs", 10, 30),
        }

    @staticmethod
    def build(params: Params, inputs: Arrays) -> nn.Module:
        from meterwatch.detectors.interval.networks.sequences import WeekLstm

        return WeekLstm(inputs["week"], params["width"])


class CnnTcn(Lstm):
    """It has the LSTM's inputs and search space."""

    @staticmethod
    def build(params: Params, inputs: Arrays) -> nn.Module:
        from meterwatch.detectors.interval.networks.sequences import WeekCnnTcn

        return WeekCnnTcn(inputs["week"], params["width"])
