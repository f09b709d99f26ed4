"""A meter's peers: the others on its feeder, those of its category, and the whole fleet.

Weather, holidays, blackouts and head-end faults move many meters at once. Theft does not.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from meterwatch.core.arrays import Floats, Ints
from meterwatch.core.clock import week_end
from meterwatch.data.timeline import LATEST

PEER_DAYS: dict[str, Any] = {
    "group": pl.String,
    "date": pl.Date,
    "meters": pl.Int32,
    "stops": pl.UInt64,  # a bit for each half-hour in which many of them fell to zero
    "stopped": pl.Int32,  # the most that did so at once
    "use_change": pl.Float32,  # log of the week over the week before; only on a week's last day
    "standby_change": pl.Float32,
}
FEEDER, CATEGORY, FLEET = range(3)
USE, STANDBY = range(2)
SMALLEST_FALL, FALL_NOISE = 0.05, 0.6
"""A group of n meters has fallen if its log level is down by the first, and the second over √n."""

_SIZE = pl.col("meters").clip(upper_bound=10_000)
"""Beyond this, a group's size adds no certainty, and one late meter should change nothing."""
_STRIDE = 2**24  # more than any day's number


def groups_of(meter_ids: list[str], meters: pl.DataFrame) -> list[tuple[str | None, ...]]:
    """Per meter, the names of its `FEEDER`, `CATEGORY` and `FLEET` groups."""
    columns = (meters[name].to_list() for name in ("meter_id", "feeder_id", "category"))
    known = {
        meter_id: (feeder and f"feeder {feeder}", kind and f"category {kind.lower()}", "fleet")
        for meter_id, feeder, kind in zip(*columns, strict=True)
    }
    return [known.get(meter_id, (None, None, "fleet")) for meter_id in meter_ids]


@dataclass(frozen=True)
class Peers:
    """A table of `PEER_DAYS`, indexed for lookups. Groups go by number, and 0 is no group."""

    table: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=PEER_DAYS))

    def groups(self, meter_ids: list[str], meters: pl.DataFrame) -> Ints:
        """(meters, 3): the numbers of each meter's groups."""
        rows = groups_of(meter_ids, meters)
        numbers = [[self._numbers.get(name, 0) for name in row] for row in rows]
        return np.array(numbers, np.int64).reshape(-1, 3)

    def names(self, groups: Ints) -> list[list[str | None]]:
        """Of these numbers, which differ from one table to the next."""
        return np.array([None, *self._numbers], object)[groups].tolist()

    @property
    def has_stops(self) -> bool:
        return len(self._stops[0]) > 1

    def stops(self, groups: Ints, days: Ints) -> Ints:
        """The half-hours of each day, as bits, in which many of each group fell to zero."""
        keys, stops = self._stops
        wanted = groups * _STRIDE + days
        found = np.searchsorted(keys, wanted)
        return np.where(keys[found] == wanted, stops[found], np.uint64(0))

    def levels(self, groups: Ints, days: Ints) -> Floats:
        """Each group's log `USE` and `STANDBY` in the week of each day, on a new last axis.

        Only differences between two weeks mean anything.
        """
        return self._weekly[1][groups, self._week_of(days), :2]

    def falls(self, groups: Ints, days: Ints) -> Floats:
        """(cases, days, 2): how far the peers have come down since each day, as a log of 0 or less.

        `groups` is (cases, 3), and each row of `days` ends with the present. Of a meter's groups,
        the one that has most surely fallen counts. If none has, all is 0.
        """
        now = week_end(days[:, -1:])  # the week in progress is not known yet
        levels = self.levels(groups[:, :, None], np.minimum(days, now)[:, None])
        falls = np.minimum(levels[:, :, -1:] - levels, 0)
        sizes = self._weekly[1][groups, self._week_of(now), 2]
        noise = SMALLEST_FALL + FALL_NOISE / np.sqrt(np.maximum(sizes, 1))
        excess = -np.quantile(falls.min(axis=3), 0.25, axis=2) - noise
        cases, best = np.arange(len(groups)), excess.argmax(axis=1)
        return falls[cases, best] * (excess[cases, best] > 0)[:, None, None]

    def changed_from(self, earlier: Peers) -> Ints:
        """By the number of each group, the first day on which `earlier` tells otherwise."""
        rows = pl.concat([self._telling, earlier._telling])
        changed = rows.filter(rows.is_unique()).group_by("group").agg(pl.min("date"))
        days = np.full(len(self._numbers) + 1, LATEST)
        for name, day in changed.select("group", pl.col("date").to_physical()).rows():
            if name in self._numbers:
                days[self._numbers[name]] = day
        return days

    @property
    def _telling(self) -> pl.DataFrame:
        """All that lookups depend on."""
        weekly = pl.col("use_change").is_not_null()
        rows = self.table.filter(weekly | (pl.col("stops") > 0))
        return rows.with_columns(pl.when(weekly).then(_SIZE)).drop("stopped")

    def _week_of(self, days: Ints) -> Ints:
        return np.searchsorted(self._weekly[0], week_end(days + 6), "right")

    @cached_property
    def _numbers(self) -> dict[str | None, int]:
        return {name: number for number, name in enumerate(self.table["group"].unique(), 1)}

    def _keyed(self, rows: pl.DataFrame) -> tuple[Ints, Ints]:
        groups = rows["group"].replace_strict(self._numbers, return_dtype=pl.Int64)
        return groups.cast(pl.Int64).to_numpy(), rows["date"].to_physical().to_numpy()

    @cached_property
    def _stops(self) -> tuple[Ints, Ints]:
        rows = self.table.filter(pl.col("stops") > 0)
        groups, days = self._keyed(rows)
        keys = np.append(groups * _STRIDE + days, np.iinfo(np.int64).max)
        order = np.argsort(keys)
        return keys[order], np.append(rows["stops"].to_numpy(), np.uint64(0))[order]

    @cached_property
    def _weekly(self) -> tuple[Ints, Floats]:
        """The weeks' last days, and (groups, 1 + weeks, 3): both levels and the group's size."""
        rows = self.table.drop_nulls("use_change")
        groups, days = self._keyed(rows)
        weeks, week = np.unique(days, return_inverse=True)
        table = np.zeros((len(self._numbers) + 1, len(weeks) + 1, 3))
        values = rows.select("use_change", pl.col("standby_change").fill_null(0), _SIZE)
        table[groups, week + 1] = values.to_numpy()
        table[:, :, :2] = table[:, :, :2].cumsum(axis=1)
        return weeks, table
