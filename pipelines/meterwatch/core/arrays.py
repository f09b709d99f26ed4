"""Names for the array types that the library passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Rng = np.random.Generator

Arrays = dict[str, NDArray[Any]]
"""Named arrays that share their first axis: one row per case."""


def take(arrays: Arrays, rows: Ints | Flags | slice) -> Arrays:
    return {name: values[rows] for name, values in arrays.items()}


def concatenate(chunks: list[Arrays]) -> Arrays:
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
