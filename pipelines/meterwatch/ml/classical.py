"""The base of every model that is one scikit-learn classifier, kept as ONNX and not as a pickle."""

import warnings
from abc import abstractmethod
from pathlib import Path
from typing import Any, Self

import numpy as np

from meterwatch.core.arrays import Arrays, Floats
from meterwatch.ml.model import Dataset, Fitting, Model, Params
from meterwatch.ml.onnx import Graph

FILE = "classifier.onnx"
FEATURES = "features"


class SklearnModel(Model):
    """A subclass gives `defaults`, `search`, `build`, and an `encode` that returns `features`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @staticmethod
    @abstractmethod
    def build(params: Params, seed: int) -> Any:
        """A new classifier or pipeline. Import it here, so that scoring needs no scikit-learn."""

    @classmethod
    def fit(
        cls, train: Dataset, validation: Dataset | None, params: Params, fitting: Fitting
    ) -> Self:
        from skl2onnx import to_onnx
        from skl2onnx.common.data_types import FloatTensorType

        features = train.inputs[FEATURES].astype(np.float32)
        classifier = cls.build(params, fitting.settings.training.seed)
        classifier.fit(features, train.labels.astype(np.int64))
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            graph = to_onnx(
                classifier,
                initial_types=[(FEATURES, FloatTensorType([1, features.shape[1]]))],
                options={"zipmap": False},
            )
        return cls(Graph(graph.SerializeToString()))

    def predict(self, inputs: Arrays) -> Floats:
        """By how much theft's score leads honesty's: an SVM's margin, or a forest's votes."""
        theft, scores = self.graph.outputs(inputs)
        # The sign comes from the predicted class: an SVM's two scores arrive in reverse order.
        return np.where(theft, 1, -1) * np.ptp(scores, axis=1)

    def save(self, folder: Path) -> None:
        self.graph.save(folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Graph.load(folder / FILE))
