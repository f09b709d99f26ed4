"""SMOTE, for training rows only."""

import numpy as np
import polars as pl
from imblearn.over_sampling import SMOTE
from sklearn.neighbors import NearestNeighbors

from meterwatch.core.arrays import concatenate, take
from meterwatch.ml.model import Dataset

NEIGHBOURS = 5


def oversampled(train: Dataset, seed: int) -> Dataset:
    """`train` with made-up rows of the rarer class, until both are as common.

    Measurements are interpolated. Gaps, codes and truth come from the nearest real row.
    """
    labels = train.labels
    rare = np.flatnonzero(labels == (labels.mean() < 0.5))
    if len(rare) < 2 or 2 * len(rare) == len(labels):
        return train
    measured = {
        name: values.reshape(len(train), -1)
        for name, values in train.inputs.items()
        if values.dtype.kind == "f"
    }
    table = np.hstack(list(measured.values())).astype(np.float32)
    known = np.ma.masked_invalid(table)
    centre, spread = known.mean(0).filled(0), known.std(0).filled(0) + 1e-6
    scaled = ((known - centre) / spread).filled(0)

    smote = SMOTE(k_neighbors=min(NEIGHBOURS, len(rare) - 1), random_state=seed)
    made = smote.fit_resample(scaled, labels)[0][len(train) :]
    nearest = rare[NearestNeighbors(n_neighbors=1).fit(scaled[rare]).kneighbors(made)[1][:, 0]]
    made = np.where(np.isfinite(table[nearest]), made * spread + centre, table[nearest])

    inputs = take(train.inputs, nearest)
    edges = np.cumsum([values.shape[1] for values in measured.values()])[:-1]
    for name, values in zip(measured, np.hsplit(made, edges), strict=True):
        inputs[name] = values.reshape(inputs[name].shape).astype(inputs[name].dtype)
    return Dataset(
        concatenate([train.inputs, inputs]), pl.concat([train.truth, train.truth[nearest]])
    )
