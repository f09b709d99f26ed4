"""What a model must do to be tuned, saved, registered and served by the one shared path."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import polars as pl

from meterwatch.core.arrays import Arrays, Flags, Floats, take
from meterwatch.settings import Settings

Params = dict[str, Any]


@dataclass(frozen=True)
class Dataset:
    """Encoded examples and the truth about each (see `detectors.base.TRUTH`)."""

    inputs: Arrays
    truth: pl.DataFrame

    def __len__(self) -> int:
        return self.truth.height

    @property
    def labels(self) -> Flags:
        return self.truth["theft"].to_numpy()

    def where(self, keep: Flags) -> Dataset:
        return Dataset(take(self.inputs, keep), self.truth.filter(keep))


class Search(Protocol):
    """The part of Optuna's trial that a model uses to describe its search space."""

    def suggest_int(self, name: str, low: int, high: int, *, log: bool = False) -> int: ...

    def suggest_float(self, name: str, low: float, high: float, *, log: bool = False) -> float: ...

    def suggest_categorical(self, name: str, choices: Any) -> Any: ...


@dataclass(frozen=True)
class Fitting:
    """The circumstances of one fit."""

    settings: Settings
    report: Callable[[int, float], None] = field(default=lambda step, loss: None)
    """Takes the validation log loss after each step, and raises if the trial is to be pruned."""
    final: bool = True
    """False in a trial, where a model may leave out parts that its `params` don't affect."""


class Model(ABC):
    defaults: ClassVar[Params] = {}
    """The first trial: a value for every name that `search` suggests."""
    cross_fit: ClassVar[bool] = False
    """Cheap models are fitted once per fold, so that every meter but the test meters helps to set
    the threshold, and then once more on all of them, with `settled` and without validation."""
    refit_overrun: ClassVar[float] = 1
    """How many times as many honest cases pass a threshold with that last fit as with a fold's."""
    features_version: ClassVar[int] = 1
    """A plug-in raises this when its `encode` changes, so that stored models are refused."""
    max_examples: ClassVar[int | None] = None
    """Caps the examples made for a model whose inputs or fit are costly."""

    @staticmethod
    @abstractmethod
    def encode(cases: Arrays) -> Arrays:
        """A detector's cases as this model's inputs, row by row, with nothing learned."""

    @staticmethod
    @abstractmethod
    def search(trial: Search) -> Params: ...

    @classmethod
    @abstractmethod
    def fit(
        cls, train: Dataset, validation: Dataset | None, params: Params, fitting: Fitting
    ) -> Self: ...

    @abstractmethod
    def predict(self, inputs: Arrays) -> Floats:
        """Log-odds of theft, or any score that rises with them. No row affects another."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write plain files: no pickles."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self: ...

    def settled(self) -> Params:
        """What this fit learned from its validation meters, such as when to stop."""
        return {}

    def reliance(self) -> dict[str, float]:
        """Each named input's share in the model's decisions, where the model can tell."""
        return {}

    def cautions(self) -> list[str]:
        """What a reviewer should know of how it was trained, in sentences."""
        return []

    def diagnose(self, cases: Arrays) -> Arrays:
        """Supposing theft, what the model can tell of each case: its `attack`, and its `onset`."""
        return {}

    def can_judge(self, cases: Arrays) -> Flags:
        """Which cases are enough like those it learned from. It is not asked about the others."""
        return np.ones(len(next(iter(cases.values()))), bool)

    def judge(self, cases: Arrays) -> Floats:
        """Score raw cases. A model with a cheap and a costly part may skip work here."""
        return self.predict(self.encode(cases))
