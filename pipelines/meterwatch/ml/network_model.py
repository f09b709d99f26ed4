"""The base of every model that is one neural network."""

from abc import abstractmethod
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Self

from meterwatch.core.arrays import Arrays, Floats
from meterwatch.ml.model import Dataset, Fitting, Model, Params
from meterwatch.ml.networks.recipe import Labelled, Recipe
from meterwatch.ml.onnx import Graph

if TYPE_CHECKING:
    from torch import nn

FILE = "network.onnx"


class NetworkModel(Model):
    """A subclass gives `defaults`, `encode`, `search` and `build`."""

    def __init__(self, graph: Graph, epochs: int | None = None) -> None:
        self.graph = graph
        self.epochs = epochs

    @staticmethod
    @abstractmethod
    def build(params: Params, inputs: Arrays) -> nn.Module:
        """A new network whose `forward` takes the inputs by name and returns `(rows,)` log-odds.

        Import it here, so that scoring never loads torch. `inputs` are the training rows.
        """

    @classmethod
    def recipe(cls, params: Params, fitting: Fitting) -> Recipe:
        """By default, the parameters that are named as a recipe's fields."""
        names = {field.name for field in fields(Recipe)}
        return Recipe(**{name: value for name, value in params.items() if name in names})

    @classmethod
    def fit(
        cls, train: Dataset, validation: Dataset | None, params: Params, fitting: Fitting
    ) -> Self:
        from meterwatch.ml.networks.export import export
        from meterwatch.ml.networks.loop import train_network

        fitted = train_network(
            lambda: cls.build(params, train.inputs),
            Labelled(train.inputs, train.labels),
            Labelled(validation.inputs, validation.labels) if validation else None,
            cls.recipe(params, fitting),
            fitting,
        )
        return cls(export(fitted.network, train.inputs), fitted.epochs)

    def predict(self, inputs: Arrays) -> Floats:
        return self.graph.run(inputs)

    def settled(self) -> Params:
        return {"stop_after": self.epochs}

    def save(self, folder: Path) -> None:
        self.graph.save(folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Graph.load(folder / FILE))
