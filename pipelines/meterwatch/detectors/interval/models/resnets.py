"""The models of Zheng et al. (2022), which read the last week as a 168×168 image."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from meterwatch.core.arrays import Arrays
from meterwatch.detectors.interval.features.last_week import hourly_week
from meterwatch.detectors.interval.networks.week_images import rotations, timing_shifts
from meterwatch.ml.model import Fitting, Params, Search
from meterwatch.ml.network_model import NetworkModel
from meterwatch.ml.networks.recipe import Recipe

if TYPE_CHECKING:
    from torch import nn


class ResNet(NetworkModel):
    defaults: ClassVar[Params] = {"learning_rate": 0.003, "weight_decay": 0.01, "epochs": 2}
    max_examples = 5_000

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        """Only the 168 hours: the network lays them out as an image, a batch at a time."""
        return {"week": hourly_week(cases["kwh"])}

    @staticmethod
    def search(trial: Search) -> Params:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 0.001, 0.006, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 0.001, 0.3, log=True),
            "epochs": trial.suggest_int("epochs", 1, 4),
        }

    @classmethod
    def recipe(cls, params: Params, fitting: Fitting) -> Recipe:
        # Small batches of such large images stay in the CPU's cache, and give more steps.
        return replace(super().recipe(params, fitting), batch_size=8, bfloat16=True)

    @staticmethod
    def build(params: Params, inputs: Arrays) -> nn.Module:
        from meterwatch.detectors.interval.networks.residual import BasicUnit, ImageNetwork
        from meterwatch.detectors.interval.networks.week_images import rotations

        return ImageNetwork(inputs["week"], rotations(), BasicUnit)


class BiResNet(ResNet):
    """Each row of its image is the whole week, rotated."""

    @staticmethod
    def build(params: Params, inputs: Arrays) -> nn.Module:
        from meterwatch.detectors.interval.networks.residual import ImageNetwork, TwoBranchUnit

        return ImageNetwork(inputs["week"], rotations(), TwoBranchUnit)


class TsBiResNet(ResNet):
    """Each row of its image has every day rotated within itself: the timing shift."""

    @staticmethod
    def build(params: Params, inputs: Arrays) -> nn.Module:
        from meterwatch.detectors.interval.networks.residual import ImageNetwork, TwoBranchUnit

        return ImageNetwork(inputs["week"], timing_shifts(), TwoBranchUnit)
