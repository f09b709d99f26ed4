"""Looking up single meters in a large fleet, for a server that keeps one state of the store."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from meterwatch.core.executors import in_threads
from meterwatch.data.readings import Readings
from meterwatch.data.tables import BY_METER
from meterwatch.store import Store


class Directory:
    def __init__(self, store: Store) -> None:
        self.store, self.census = store, store.census()
        known = pl.concat([self.census["meter_id"], store.tables.meters["meter_id"]])
        self._ids = known.unique().sort()
        # Supply is the one table with millions of rows, and a filter would read them all.
        self._supply_rows = store.tables.feeders.with_row_index().group_by("feeder_id").agg("index")

    def unknown(self, meter_ids: list[str]) -> list[str]:
        """Those that have no readings, no bills and no row in the meters table."""
        known = set(self._ids.filter(self._ids.is_in(meter_ids)))
        return [each for each in dict.fromkeys(meter_ids) if each not in known]

    def search(self, words: str) -> pl.Series:
        """The ids that hold these words, in any letter case."""
        ids = self._ids
        return ids.filter(ids.str.to_lowercase().str.contains(words.strip().lower(), literal=True))

    def supply(self, feeder_id: str | None) -> pl.DataFrame:
        """Its rows of the feeders table."""
        rows = self._supply_rows.filter(feeder_id=pl.lit(feeder_id, pl.String))["index"]
        return self.store.tables.feeders[rows.explode().drop_nulls()]

    def around(self, meter_id: str) -> Store:
        """The store, cut down to what judging this meter needs."""
        return _Neighbourhood(self, meter_id)


class _Neighbourhood(Store):
    """One meter, with the others on its feeder if the balance has a supply to hold them against."""

    def __init__(self, directory: Directory, meter_id: str) -> None:
        whole, tables = directory.store, directory.store.tables
        super().__init__(whole.folder, whole.manifest)
        feeder_id = next(iter(tables.meters.filter(meter_id=meter_id)["feeder_id"]), None)
        on_feeder = pl.col("feeder_id") == pl.lit(feeder_id, pl.String)
        rows: dict[str, Any] = {
            "feeders": directory.supply(feeder_id),
            "feeder_days": tables.feeder_days.filter(on_feeder),
        }
        ids = {meter_id, *tables.meters.filter(on_feeder)["meter_id"]}
        ours = pl.col("meter_id").is_in(list(ids))
        rows |= {name: getattr(tables, name).filter(ours) for name in BY_METER}
        self.tables, self.unread_meter_ids = replace(tables, **rows), whole.unread_meter_ids
        self._ids, self._directory = ids if rows["feeders"].height else {meter_id}, directory

    @cached_property
    def inspection_rows(self) -> pl.DataFrame:
        return self._directory.store.inspection_rows.filter(pl.col("meter_id").is_in(self._ids))

    def census(self) -> pl.DataFrame:
        return self._directory.census

    def partitions(
        self, meter_ids: Collection[str] | None = None, batches: Collection[str] | None = None
    ) -> Iterator[Readings]:
        for readings in self._readings:
            wanted = [meter_ids is None or each in meter_ids for each in readings.meter_ids]
            if any(wanted):
                yield readings.select(np.flatnonzero(wanted))

    @cached_property
    def _readings(self) -> list[Readings]:
        """Read once, for the balance, the verdict and the plots."""
        ids, read = sorted(self._ids), super().partitions
        halves = in_threads(lambda some: list(read(some)), filter(None, [ids[::2], ids[1::2]]))
        return [readings for half in halves for readings in half]
