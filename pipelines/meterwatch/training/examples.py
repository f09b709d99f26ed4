"""A detector's examples, encoded for one model and divided by meter."""

from collections.abc import Callable
from dataclasses import dataclass

import fsspec
import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, concatenate, take
from meterwatch.core.progress import track
from meterwatch.data import split
from meterwatch.data.fleet import Fleet
from meterwatch.detectors.base import Detector, Request
from meterwatch.errors import MeterwatchError
from meterwatch.ml.model import Dataset, Model


class UntrainableError(MeterwatchError):
    """The data at hand cannot train this detector."""


def make_examples(
    fleet: Fleet,
    detector: Detector,
    model: type[Model],
    is_suspect: Callable[[str], bool] = lambda meter_id: False,
) -> Dataset:
    """Encoded examples, whose truth also holds each meter's `fold` and whether it is `suspect`.

    Test meters are left out: `example_scores` scores them through the scoring path.
    """
    if obstacle := detector.obstacle(fleet):
        raise UntrainableError(obstacle)
    inputs, truths = [], []
    for chunk in track(detector.examples(fleet, Request(limit=model.max_examples)), "Examples"):
        if (is_kept := ~split.is_test(chunk.truth["meter_id"])).any():
            inputs.append(model.encode(take(chunk.arrays, is_kept)))
            truths.append(chunk.truth.filter(is_kept))
    if not truths:
        raise UntrainableError(f"No meter has what it needs: {detector.needs}.")
    truth = pl.concat(truths)
    # An open lead may be a thief, so nothing is learned from taking it for honest.
    suspects = list(filter(is_suspect, truth["meter_id"].unique()))
    suspect = pl.col("meter_id").is_in(suspects) & (pl.col("source") == "injected")
    truth = truth.with_columns(fold=split.folds(truth["meter_id"]), suspect=suspect)
    examples = Dataset(concatenate(inputs), truth)
    if not Sides(examples).validation_folds():
        raise UntrainableError(
            f"Only {truth['meter_id'].n_unique()} meters give examples, too few to hold some out "
            "for validation. Ingest more meters."
        )
    return examples


@dataclass(frozen=True)
class Sides:
    examples: Dataset

    def validation_folds(self) -> list[int]:
        """The folds that hold both classes and leave both to train on. Tuning uses the first."""
        return [
            fold
            for fold in range(split.VALIDATION, split.FOLDS)
            if self._has_both(self._in(fold)) and self._has_both(self._trains(fold))
        ]

    def train(self, held_out: int | None) -> Dataset:
        return self.examples.where(self._trains(held_out))

    def fold(self, fold: int) -> Dataset:
        return self.examples.where(self._in(fold))

    def _in(self, fold: int) -> Flags:
        return self.examples.truth["fold"].to_numpy() == fold

    def _trains(self, held_out: int | None) -> Flags:
        barred = self._in(split.TEST) | self.examples.truth["suspect"].to_numpy()
        return ~(barred if held_out is None else barred | self._in(held_out))

    def _has_both(self, rows: Flags) -> bool:
        return {"honest", "attack"} <= set(self.examples.truth["group"].filter(rows))


def save_examples(examples: Dataset, uri: str) -> None:
    storage, folder = fsspec.url_to_fs(uri)
    storage.makedirs(folder, exist_ok=True)
    with storage.open(f"{folder}/inputs.npz", "wb") as file:
        np.savez(file, allow_pickle=False, **examples.inputs)
    with storage.open(f"{folder}/truth.parquet", "wb") as file:
        examples.truth.write_parquet(file)


def load_examples(uri: str) -> Dataset:
    storage, folder = fsspec.url_to_fs(uri)
    with storage.open(f"{folder}/inputs.npz") as file:
        inputs = dict(np.load(file))
    return Dataset(inputs, pl.read_parquet(storage.cat_file(f"{folder}/truth.parquet")))
