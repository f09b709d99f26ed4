"""Runs of rows in flat arrays: finding, ordering and copying them, quicker than NumPy can."""

import numpy as np

from meterwatch.core.arrays import Ints
from meterwatch.core.compiled import kernel


def take_runs(values: np.ndarray, starts: Ints, counts: Ints) -> np.ndarray:
    """`values[start : start + count]` for each run, end to end."""
    taken = np.empty(int(counts.sum()), values.dtype)
    # As plain bits that cannot be written, so that Numba compiles once for each width.
    source = np.ascontiguousarray(values).view(f"u{values.itemsize}")
    source.flags.writeable = False
    _copy(source, starts.astype(np.int64), counts.astype(np.int64), taken.view(source.dtype))
    return taken


@kernel
def _copy(values: Ints, starts: Ints, counts: Ints, taken: Ints) -> None:
    at = 0
    for run in range(len(starts)):
        source, target = values[starts[run] :], taken[at:]
        for row in range(counts[run]):
            target[row] = source[row]
        at += counts[run]


@kernel
def search_runs(values: Ints, starts: Ints, stops: Ints, least: Ints) -> Ints:
    """In each ascending run, the first row with at least its value, or else its stop."""
    found = np.empty(len(starts), np.int64)
    for run in range(len(starts)):
        found[run] = starts[run] + np.searchsorted(values[starts[run] : stops[run]], least[run])
    return found


@kernel
def counting_order(codes: Ints, starts: Ints) -> Ints:
    """A stable `argsort` of codes, given where the run of each will start."""
    order, free = np.empty(len(codes), np.int64), starts.copy()
    for row in range(len(codes)):
        order[free[codes[row]]] = row
        free[codes[row]] += 1
    return order
