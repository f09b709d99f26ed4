"""How feature loops are compiled."""

from enum import IntEnum

import numpy as np
from numba import njit

Number = float | np.float32
"""Loops keep to single precision, which fits twice as many values in a vector."""


class Columns(IntEnum):
    """A table of features. Each member, given as `auto()`, is its column's place in a row."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return tuple(column.name.lower() for column in cls)


kernel = njit(
    cache=True,
    nogil=True,
    error_model="numpy",  # dividing by zero gives NaN or infinity, as in NumPy
    fastmath={"reassoc", "contract"},  # lets sums use vector instructions, and keeps NaN intact
)
