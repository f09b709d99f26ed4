"""What the workspace knows about the meters in a request, found without scanning its fleet."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from meterwatch.data.fleet import Fleet, MemoryFleet
from meterwatch.data.keyed import Keyed
from meterwatch.data.readings import Readings
from meterwatch.data.series.merge import prepend_history
from meterwatch.data.series.rows import span
from meterwatch.data.tables import Tables
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import read_revision
from meterwatch.state.inspections import load_fleet
from meterwatch.store import Store

MAX_CACHED_READINGS = 8_000_000


class KnownFleet:
    """One state of the store, or with no store, nothing. For one thread at a time."""

    def __init__(self, workspace: Workspace | None = None, store: Store | None = None) -> None:
        self.workspace, self.store = workspace, store
        self._fleet: Fleet = store or MemoryFleet(Readings.concatenate([]))
        self._revision: int | None = None
        tables = self.get_tables([])  # builds the indexes now, and not in the first request
        if self._fleet.tables.bills.height and tables.bill_peers:
            _ = tables.bill_peers.table
        self._feeder_days = Keyed(tables.feeder_days, "feeder_id")
        self._first_seconds: dict[str, int] = {}
        if store:
            firsts = store.census().select("meter_id", pl.col("first").dt.epoch("s"))
            self._first_seconds = dict(firsts.iter_rows())
        self._cache: OrderedDict[str, Readings] = OrderedDict()
        self._cached_readings = 0

    def get_tables(self, meter_ids: Sequence[str]) -> Tables:
        """Return the rows of `meter_ids`, with every inspection that has been committed by now."""
        if self.workspace and (revision := read_revision(self.workspace)) != self._revision:
            self._fleet, self._revision = load_fleet(self.workspace, self.store), revision
        return self._fleet.get_tables(meter_ids)

    def feeder_days(self, feeder_ids: Iterable[str]) -> pl.DataFrame:
        return self._feeder_days.rows_of(feeder_ids)

    def with_history(self, sent: Readings, starts: Sequence[int]) -> Readings:
        """Put before each meter's readings those that are stored from before its start."""
        older = [
            meter_id
            for meter_id, start in zip(sent.meter_ids, starts, strict=True)
            if self._first_seconds.get(meter_id, start) < start
        ]
        if not older:
            return sent
        stored, joined = self._stored(older), []
        for meter, meter_id in enumerate(sent.meter_ids):
            own, past = span(sent, meter, meter + 1), stored.get(meter_id)
            joined.append(own if past is None else prepend_history(past, own, starts[meter]))
        return Readings.concatenate(joined)

    def _stored(self, meter_ids: Sequence[str]) -> dict[str, Readings]:
        found = {meter: self._cache.pop(meter) for meter in set(meter_ids) & self._cache.keys()}
        try:
            if self.store and (missing := set(meter_ids) - found.keys()):
                for part in self.store.partitions(missing):
                    for meter, meter_id in enumerate(part.meter_ids):
                        found[meter_id] = part.select(np.array([meter]))
                        self._cached_readings += int(found[meter_id].count_all_rows()[0])
        finally:
            self._cache.update(found)
        while self._cached_readings > MAX_CACHED_READINGS:
            self._cached_readings -= int(self._cache.popitem(last=False)[1].count_all_rows()[0])
        return found
