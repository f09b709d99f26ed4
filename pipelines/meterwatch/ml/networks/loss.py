"""Cross-entropy, plain or class-balanced, for each kind of label that `Labelled` allows."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from meterwatch.ml.networks.recipe import Recipe, class_balanced_weights


class CrossEntropy:
    """Weights come from the training labels and average 1 over them, as the plain loss's do."""

    def __init__(self, labels: NDArray[Any], recipe: Recipe, device: torch.device) -> None:
        self.weights: Tensor | None = None
        if recipe.loss == "class-balanced":
            known = labels[~np.isnan(labels)]
            counts = np.bincount(np.rint(known.astype(np.float64)).astype(np.int64), minlength=2)
            weights = class_balanced_weights(counts, recipe.beta)
            weights *= counts.sum() / (weights @ counts)
            self.weights = torch.tensor(weights, dtype=torch.float32, device=device)

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The mean over the labels that are known."""
        logits = logits.float()
        if labels.dtype != torch.bool and not labels.is_floating_point():
            classes = labels.long().flatten()
            losses = functional.cross_entropy(logits.flatten(0, -2), classes, reduction="none")
            return self._weighted(losses, classes).mean()
        known = ~labels.isnan()
        shares = labels.float().nan_to_num()
        losses = functional.binary_cross_entropy_with_logits(logits, shares, reduction="none")
        return (self._weighted(losses, shares.round().long()) * known).sum() / known.sum().clamp(1)

    def _weighted(self, losses: Tensor, classes: Tensor) -> Tensor:
        return losses if self.weights is None else losses * self.weights[classes]
