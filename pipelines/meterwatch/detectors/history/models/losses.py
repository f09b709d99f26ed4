"""What inspections teach beyond theft or not: the kind of loss, and how much is recovered."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from meterwatch.core.arrays import Floats
from meterwatch.core.files import read_json, write_json
from meterwatch.detectors.inspected import ANY_KIND
from meterwatch.ml.trees import Trees

MIN_OF_A_KIND = 20
MIN_RECOVERIES = 30
LIKELY = 0.6
"""A kind is named only if it is this likely, supposing theft."""
PARAMS = {"rounds": 80, "learning_rate": 0.05, "num_leaves": 6, "feature_fraction": 0.3}
_FILES = ("kinds.json", "kinds.npz", "recoveries.npz")


@dataclass(frozen=True)
class Losses:
    kinds: list[str]
    classifier: Trees | None
    recoveries: Trees | None

    @classmethod
    def fit(cls, table: Floats, truth: pl.DataFrame, seed: int) -> Self:
        """On the rows of inspected thefts."""
        named = truth["kind"].filter(truth["kind"] != ANY_KIND)
        kinds = sorted(
            kind for kind, count in named.value_counts().rows() if count >= MIN_OF_A_KIND
        )
        classifier = recoveries = None
        if kinds:
            classes = named.replace_strict(kinds, range(len(kinds)), default=len(kinds)).to_numpy()
            options = PARAMS | {"objective": "multiclass", "num_class": len(kinds) + 1}
            rows = table[(truth["kind"] != ANY_KIND).to_numpy()], classes
            classifier = Trees.fit(rows, None, options, seed=seed)
        kwh = truth["recovered_kwh"].to_numpy()
        if (kwh > 0).sum() >= MIN_RECOVERIES:
            # Poisson's loss gives the mean, which a sum over visits needs. One vast case is capped.
            capped = np.minimum(kwh[kwh >= 0], min(np.quantile(kwh[kwh > 0], 0.99), 1e9)).round()
            options = PARAMS | {"objective": "poisson"}
            recoveries = Trees.fit((table[kwh >= 0], capped), None, options, seed=seed)
        return cls(kinds, classifier, recoveries)

    def kinds_of(self, table: Floats) -> list[str]:
        if self.classifier is None:
            return ["unknown"] * len(table)
        odds = np.exp(self.classifier.predict(table))
        best = np.where(odds.max(1) >= LIKELY * odds.sum(1), odds.argmax(1), len(self.kinds))
        return [[*self.kinds, "unknown"][each] for each in best]

    def recovered_kwh(self, table: Floats) -> list[float | None]:
        if self.recoveries is None:
            return [None] * len(table)
        return np.exp(self.recoveries.predict(table)).round(1).tolist()

    def save(self, folder: Path) -> None:
        if self.kinds:
            write_json(folder / _FILES[0], self.kinds)
        for name, trees in zip(_FILES[1:], (self.classifier, self.recoveries), strict=True):
            if trees:
                trees.save(folder / name)

    @classmethod
    def load(cls, folder: Path) -> Self:
        names, *paths = (folder / name for name in _FILES)
        trees = (Trees.load(path) if path.exists() else None for path in paths)
        return cls(read_json(names) if names.exists() else [], *trees)
