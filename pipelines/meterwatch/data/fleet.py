"""What training, scoring and monitoring need to know about a set of meters."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from meterwatch.core.clock import day_of
from meterwatch.data.bill_peers import BillPeers
from meterwatch.data.billed import billed_only, with_billed, without_readings
from meterwatch.data.days import days_table
from meterwatch.data.keyed import Keyed
from meterwatch.data.peer_days import peer_days
from meterwatch.data.peers import Peers
from meterwatch.data.readings import Readings
from meterwatch.data.tables import BY_METER, INSTANT, Tables

CENSUS: dict[str, Any] = {
    "meter_id": pl.String,
    "interval": pl.Int64,  # seconds
    "first": INSTANT,
    "last": INSTANT,
    "readings": pl.Int64,
}


class Fleet(ABC):
    """Meters whose readings may not fit in memory together."""

    if TYPE_CHECKING:  # a field in some fleets, and a cached property in others

        @property
        def tables(self) -> Tables: ...

    @property
    def watermark_day(self) -> int | None:
        """The local day that the fleet's data has reached. See `data.watermark`.

        None for files and requests, in which each meter is scored as of its own last reading.
        """
        return None

    @abstractmethod
    def partitions(self, meter_ids: Collection[str] | None = None) -> Iterator[Readings]:
        """All meters, or those named: each whole and once, a few million readings at a time.

        A meter that has only bills is among them, with no rows.
        """

    def latest(self, meter_ids: Collection[str], days: int) -> Iterator[Readings]:
        """Like `partitions`, but a meter whose readings fit hours may lack those from over so many
        days before its last measured one."""
        return self.partitions(meter_ids)

    def census(self) -> pl.DataFrame:
        """One row per meter that has a reading or a bill, with the columns of `CENSUS`."""
        read = pl.concat([pl.DataFrame(schema=CENSUS), *map(_census_of, self.partitions())])
        return with_billed(read, self.tables.bills)

    def list_meter_ids(self) -> pl.Series | None:
        """Return the ids that `partitions` gives, or None if that would read the whole fleet."""
        return None

    def get_tables(self, meter_ids: Collection[str]) -> Tables:
        """Return `tables` with only the rows of `meter_ids`, without scanning the other rows."""
        rows: dict[str, Any] = {name: self.get_index(name).rows_of(meter_ids) for name in BY_METER}
        return replace(self.tables, **rows)

    def get_index(self, table_name: str) -> Keyed:
        """Return one of the `BY_METER` tables indexed by meter. It is built at first use."""
        if table_name not in self._indexes:
            self._indexes[table_name] = Keyed(getattr(self.tables, table_name), "meter_id")
        return self._indexes[table_name]

    @cached_property
    def _indexes(self) -> dict[str, Keyed]:
        return {}

    def as_of(self, date: dt.date | None, timezone: str) -> Fleet:
        """The readings and tables that were known when this local date ended, if one is given."""
        return self if date is None else PastFleet(self, date, timezone)


class PastFleet(Fleet):
    """A view of a fleet that cannot read past a date."""

    def __init__(self, whole: Fleet, date: dt.date, timezone: str) -> None:
        self._whole, self._date, self._timezone = whole, date, timezone

    @cached_property
    def tables(self) -> Tables:
        return self._whole.tables.as_of(self._date, self._timezone)

    @property
    def watermark_day(self) -> int | None:
        day = self._whole.watermark_day
        return None if day is None else min(day, day_of(self._date))

    def list_meter_ids(self) -> pl.Series | None:
        return self._whole.list_meter_ids()

    def partitions(self, meter_ids: Collection[str] | None = None) -> Iterator[Readings]:
        for readings in self._whole.partitions(meter_ids):
            yield readings.ended_by(day_of(self._date), self._timezone)


@dataclass(frozen=True)
class MemoryFleet(Fleet):
    """A fleet small enough to hold at once."""

    readings: Readings
    tables: Tables = field(default_factory=Tables)
    watermark_day: int | None = None

    def get_tables(self, meter_ids: Collection[str]) -> Tables:
        """Return all rows: in so small a fleet, an index costs more than it saves."""
        return self.tables

    def partitions(self, meter_ids: Collection[str] | None = None) -> Iterator[Readings]:
        if meter_ids is None:
            yield self.readings
        else:
            wanted = set(meter_ids)
            ids = self.readings.meter_ids
            yield self.readings.select(np.flatnonzero([meter in wanted for meter in ids]))


def _census_of(readings: Readings) -> pl.DataFrame:
    """`interval` is that of each meter's finest series. The other columns cover all its series."""
    census = _summarize_series(readings.flatten())
    if readings.coarser is None:
        return census
    return census.group_by("meter_id", maintain_order=True).agg(
        pl.first("interval"), pl.min("first"), pl.max("last"), pl.sum("readings")
    )


def _summarize_series(readings: Readings) -> pl.DataFrame:
    present = np.flatnonzero(readings.counts)
    columns = [
        [readings.meter_ids[meter] for meter in present],
        readings.intervals[present],
        readings.seconds[readings.offsets[present]] * 1_000_000,
        readings.last_seconds()[present] * 1_000_000,
        readings.counts[present],
    ]
    return pl.DataFrame(dict(zip(CENSUS, columns, strict=True)), schema=CENSUS)


def with_peers(fleet: MemoryFleet, timezone: str) -> MemoryFleet:
    """The fleet with the table of its own peers, as a store would derive it."""
    peers = peer_days(days_table(fleet.readings, timezone), fleet.tables.meters)
    billed = BillPeers(fleet.tables.bills, fleet.tables.meters)
    return MemoryFleet(fleet.readings, replace(fleet.tables, peers=Peers(peers), bill_peers=billed))


def billed_fleet(tables: Tables) -> MemoryFleet:
    """The meters in `tables.bills`, who are each other's peers."""
    named = Readings.concatenate(list(without_readings(billed_only(tables.bills, ()))))
    return with_peers(MemoryFleet(named, tables), "UTC")


class FleetWith(Fleet):
    """A fleet's readings beside other tables."""

    def __init__(self, fleet: Fleet, tables: Tables) -> None:
        self._fleet, self._tables = fleet, tables

    @property
    def tables(self) -> Tables:
        return self._tables

    @property
    def watermark_day(self) -> int | None:
        return self._fleet.watermark_day

    def census(self) -> pl.DataFrame:
        is_same = self._tables.bills is self._fleet.tables.bills
        return self._fleet.census() if is_same else super().census()

    def list_meter_ids(self) -> pl.Series | None:
        return self._fleet.list_meter_ids()

    def get_index(self, table_name: str) -> Keyed:
        is_same = getattr(self._tables, table_name) is getattr(self._fleet.tables, table_name)
        return self._fleet.get_index(table_name) if is_same else super().get_index(table_name)

    def partitions(self, meter_ids: Collection[str] | None = None) -> Iterator[Readings]:
        return self._fleet.partitions(meter_ids)

    def latest(self, meter_ids: Collection[str], days: int) -> Iterator[Readings]:
        return self._fleet.latest(meter_ids, days)
