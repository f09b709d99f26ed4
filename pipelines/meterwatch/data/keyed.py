"""Finding some meters' rows in a fleet's tables."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from meterwatch.data.readings import offsets_of


class Keyed:
    """A table's rows by one column. A filter would read the whole table each time."""

    def __init__(self, table: pl.DataFrame, key: str) -> None:
        self._table, self._none = table.sort(key, maintain_order=True).rechunk(), table.clear()
        runs = self._table[key].rle().struct.unnest()
        self._bounds = offsets_of(runs["len"].to_numpy())
        self._runs = {value: run for run, value in enumerate(runs["value"].to_list())}

    def rows_of(self, keys: Iterable[str]) -> pl.DataFrame:
        found = [self._runs[key] for key in dict.fromkeys(keys) if key in self._runs]
        if not found:
            return self._none
        starts = self._bounds[found]
        counts = self._bounds[1:][found] - starts
        if len(found) == 1:
            return self._table.slice(int(starts[0]), int(counts[0]))
        shifts = np.repeat(starts - offsets_of(counts)[:-1], counts)
        return self._table[shifts + np.arange(len(shifts))]
