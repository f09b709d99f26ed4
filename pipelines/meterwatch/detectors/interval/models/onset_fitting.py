"""How each of `onset`'s three parts learns."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from meterwatch.attacks import ATTACKS, every_attack, family_of
from meterwatch.core.arrays import Ints
from meterwatch.detectors.interval.features.scans import SCANNED
from meterwatch.detectors.interval.features.synthetic import SCREEN_NAMES
from meterwatch.detectors.interval.models.onset_inputs import UNIT
from meterwatch.ml.model import Dataset, Fitting, Params
from meterwatch.ml.networks.recipe import Labelled, Recipe
from meterwatch.ml.onnx import Graph
from meterwatch.ml.trees import Trees

if TYPE_CHECKING:
    from torch import nn

CLASSES = ("honest", *ATTACKS, "unknown")
ENSEMBLE_SIZE = 2
SCREEN_ROWS = 50_000
SCREEN = {
    "rounds": 150,
    "learning_rate": 0.15,
    "num_leaves": 31,
    "min_data_in_leaf": 30,
    "feature_fraction": 0.25,
    "extra_trees": True,
    "max_bin": 63,
    "bin_construct_sample_cnt": 10_000,
}
ONSET_ROWS = 40_000


def fit_screen(train: Dataset, fitting: Fitting) -> Trees:
    rows = _sample(np.arange(len(train)), SCREEN_ROWS)
    features = train.inputs["features"][rows, : len(SCREEN_NAMES)].astype(np.float32)
    seed = fitting.settings.training.seed
    return Trees.fit((features, train.labels[rows]), None, SCREEN, seed=seed)


def fit_classifier(
    train: Dataset, validation: Dataset | None, params: Params, fitting: Fitting
) -> Graph:
    """Only trials watch the validation meters. The other fits all run the same course, so that
    a threshold found with one of them holds for the next."""
    from meterwatch.detectors.interval.networks.onset import AttackClassifier

    members = ENSEMBLE_SIZE if fitting.final else 1

    def labelled(examples: Dataset) -> Labelled:
        classes = np.tile(_classes(examples.truth)[:, None], members)
        return Labelled({"features": examples.inputs["features"]}, classes)

    features = train.inputs["features"]
    return _trained(
        lambda: AttackClassifier(
            features, len(CLASSES), members, params["width"], params["dropout"]
        ),
        labelled(train),
        None if fitting.final or validation is None else labelled(validation),
        Recipe(
            epochs=params["epochs"],
            batch_size=_batch_size(len(train)),
            learning_rate=params["learning_rate"],
            weight_decay=params["weight_decay"],
        ),
        fitting,
    )


def fit_onset_estimator(train: Dataset, fitting: Fitting) -> Graph:
    from meterwatch.detectors.interval.networks.onset import OnsetEstimator

    rows = _sample(np.flatnonzero(train.labels), ONSET_ROWS)
    inputs = {name: train.inputs[name][rows] for name in ("features", "days")}
    days_ago = (train.truth["through"] - train.truth["onset"]).dt.total_days()[rows].to_numpy()
    return _trained(
        lambda: OnsetEstimator(inputs["features"], SCANNED, inputs["days"].shape[2], UNIT),
        Labelled(inputs, np.maximum(SCANNED - 1 - days_ago, 0)),
        None,
        Recipe(epochs=4, batch_size=_batch_size(len(rows) // 2), learning_rate=8e-3),
        fitting,
    )


def _trained(
    build: Callable[[], nn.Module],
    train: Labelled,
    validation: Labelled | None,
    recipe: Recipe,
    fitting: Fitting,
) -> Graph:
    from meterwatch.ml.networks.export import export
    from meterwatch.ml.networks.loop import train_network

    return export(train_network(build, train, validation, recipe, fitting).network, train.inputs)


def _classes(truth: pl.DataFrame) -> Ints:
    numbers = {kind: CLASSES.index(family_of(kind)) for kind in every_attack()}
    return truth["kind"].replace_strict(numbers, default=0, return_dtype=pl.Int64).to_numpy()


def _sample(rows: Ints, most: int) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _batch_size(rows: int) -> int:
    """Small fleets need small batches to get enough steps."""
    return min(max(round(1.2 * math.sqrt(rows)), 16), 512)
