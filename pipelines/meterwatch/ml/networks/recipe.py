"""What a model says about how its network is to be trained."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from meterwatch.core.arrays import Arrays, Floats, Ints, take


@dataclass(frozen=True)
class Labelled:
    """A network's inputs, named as the arguments of its `forward`, and what it should answer.

    | labels | the network returns |
    |---|---|
    | flags, one per row | log-odds, `(rows,)` |
    | floats in 0-1, one per row and day, NaN where unknown | log-odds, `(rows, days)` |
    | integers, a class per row or per row and day | logits, with the classes last |
    """

    inputs: Arrays
    labels: NDArray[Any]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Ints | slice) -> Labelled:
        return Labelled(take(self.inputs, rows), self.labels[rows])


@dataclass(frozen=True)
class Recipe:
    epochs: int = 30
    batch_size: int = 64
    learning_rate: float = 3e-3
    """The peak: the rate climbs to it, then falls along a cosine to zero."""
    weight_decay: float = 1e-2
    optimizer: Literal["adam", "sgd"] = "adam"
    loss: Literal["plain", "class-balanced"] = "plain"
    beta: float | None = None
    """Of the class-balanced loss: see `class_balanced_weights`."""
    patience: int | None = None
    """In place of the setting of that name."""
    seconds: float | None = None
    """In place of the setting of that name."""
    stop_after: int | None = None
    """The epoch at which an earlier fit with validation meters did best."""
    bfloat16: bool = False
    """Whether the network gains from bfloat16. Large convolutions do; small layers lose."""


def class_balanced_weights(counts: Ints, beta: float | None = None) -> Floats:
    """Each class's weight 1/E, where E = (1 − βⁿ)/(1 − β) is the effective number of its n rows.

    β runs from 0 (equal weights) towards 1 (weights of 1/n). It defaults to (n − 1)/n per class.
    """
    rows = np.maximum(counts, 1).astype(np.float64)
    betas = (rows - 1) / rows if beta is None else beta
    return (1 - betas) / (1 - betas**rows)
