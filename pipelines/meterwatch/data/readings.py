"""Readings of many meters in flat arrays: the one shape that files, the store and requests take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Floats, Ints, take
from meterwatch.core.clock import wall_seconds
from meterwatch.core.runs import search_runs, take_runs

HOUR = 3600
DAY = 24 * HOUR
MONTH = 30 * DAY
"""The interval of a meter that is read once a calendar month. It is no length: see `known_on`."""
SUPERSEDED_AFTER_DAYS = 14
"""A series is no longer a meter's current one once coarser data has continued this long past it."""


@dataclass(frozen=True)
class Readings:
    """Meter i owns rows `offsets[i]:offsets[i + 1]`, in time order and without repeats.

    A missing reading has no row, so a meter may own none. The rows of one meter have one interval.
    A meter with several, such as half-hours and daily totals, has its finest series here and the
    next in `coarser`. `where` and the arrays cover only this series; the other methods cover all.
    """

    meter_ids: list[str]
    intervals: Ints  # seconds from one reading to the next, per meter; 0 where unknown
    offsets: Ints
    seconds: Ints  # UTC seconds since 1970, at the start of the interval
    kwh: Floats
    estimated: Flags | None = None
    export_kwh: Floats | None = None
    revised: Ints | None = None  # when the source last changed each row, in seconds; 0 if unknown
    coarser: Readings | None = field(default=None, kw_only=True)  # the same meters, in this order

    def __len__(self) -> int:
        return len(self.meter_ids)

    @property
    def counts(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def levels(self) -> list[Readings]:
        """This series and each coarser one, finest first, each without `coarser`."""
        if self.coarser is None:
            return [self]
        coarser = replace(self.coarser, meter_ids=self.meter_ids)
        return [replace(self, coarser=None), *coarser.levels]

    def count_all_rows(self) -> Ints:
        """Return each meter's number of rows in all its series."""
        return self.counts if self.coarser is None else self.counts + self.coarser.count_all_rows()

    def map_levels(self, transform: Callable[[Readings], Readings]) -> Readings:
        """Apply `transform`, which must keep the meters and their order, to each of `levels`."""
        if self.coarser is None:
            return transform(self)
        transformed = None
        for level in reversed(self.levels):
            transformed = replace(transform(level), coarser=transformed)
        assert transformed is not None
        return transformed

    def flatten(self) -> Readings:
        """Return one entry per series, so a meter's id repeats for each of its coarser ones."""
        if self.coarser is None or not len(self):
            return replace(self, coarser=None)
        series = Readings.concatenate(self.levels)
        indices = np.arange(len(series)).reshape(-1, len(self)).T.ravel()
        return series.select(indices[(indices < len(self)) | (series.counts[indices] > 0)])

    def drop_superseded(self, after_days: int = SUPERSEDED_AFTER_DAYS) -> Readings:
        """Drop a meter's finest series if a coarser one continues over `after_days` past it."""
        if self.coarser is None:
            return self
        coarser = self.coarser.drop_superseded(after_days)
        lag = coarser.last_seconds() - self.last_seconds()
        is_superseded = (coarser.intervals > 0) & (lag > after_days * DAY)
        return self._drop_finest(is_superseded, coarser)

    def _drop_finest(self, is_dropped: Flags, coarser: Readings) -> Any:
        """Return `coarser` for the meters in `is_dropped`, and this object for the others."""
        if not is_dropped.any():
            return self
        both = Readings.concatenate([self, replace(coarser, meter_ids=self.meter_ids)])
        return both.select(np.arange(len(self)) + len(self) * is_dropped)

    def _with_coarser(self, coarser: Readings) -> Self:
        """Attach `coarser`, whose series comes first for a meter that has no rows here."""
        is_empty = (self.counts == 0) & (coarser.counts > 0)
        return replace(self, coarser=coarser)._drop_finest(is_empty, coarser)

    def rows(self, meter: int) -> slice:
        return slice(self.offsets[meter], self.offsets[meter + 1])

    def last_seconds(self) -> Ints:
        """When each meter's last reading started; 0 for a meter without readings."""
        last = np.zeros(len(self), np.int64)
        has_rows = self.counts > 0
        last[has_rows] = self.seconds[self.offsets[1:][has_rows] - 1]
        return last

    def where(self, keep: Flags) -> Self:
        """The same meters with only the rows in `keep`."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        return replace(self, offsets=np.searchsorted(kept, self.offsets), **self.columns(kept))

    def measured(self) -> Self:
        """Without the readings that the utility estimated."""
        own = self if self.estimated is None else self.where(~self.estimated)
        return own if self.coarser is None else replace(own, coarser=self.coarser.measured())

    def ended_by(self, days: Ints | int, timezone: str) -> Self:
        """The readings whose interval was over when this local day ended, or each meter's own.

        June's bill is thus unknown until 30 June.
        """
        limits = np.repeat(np.broadcast_to(days, len(self)), self.counts)
        own = self.where(self.known_on(timezone) <= limits)
        if self.coarser is None:
            return own
        return own._with_coarser(self.coarser.ended_by(days, timezone))

    def known_on(self, timezone: str) -> Ints:
        """Per reading, the local day by whose end its interval was over."""
        wall = wall_seconds(self.seconds, timezone)
        ends = wall + np.repeat(np.maximum(self.intervals, 1), self.counts)
        months = np.where(self.intervals % MONTH, 0, self.intervals // MONTH)
        if months.any():
            months = np.repeat(months, self.counts)
            ends = np.where(months, _period_ends(wall, months, self.offsets), ends)
        # A reading belongs to the day on which it starts, even if it runs on past midnight.
        return np.where(ends - wall <= DAY, wall, ends - 1) // DAY

    def select(self, meters: Ints) -> Self:
        """Only the meters at these positions, in this order."""
        meters = np.asarray(meters, np.int64)
        own = self._runs(meters, self.offsets[meters], self.offsets[1:][meters])
        return own if self.coarser is None else replace(own, coarser=self.coarser.select(meters))

    def since(self, second: int, meters: Ints) -> Self:
        """The same, from this second on. Meters with no such reading are left out."""
        if self.coarser is not None:
            recent = self.select(meters)._drop_rows_before(second)
            return recent.select(np.flatnonzero(recent.counts))
        stops = self.offsets[1:][meters]
        starts = search_runs(self.seconds, self.offsets[meters], stops, np.full(len(stops), second))
        kept = starts < stops
        return self._runs(meters[kept], starts[kept], stops[kept])

    def _drop_rows_before(self, second: int) -> Self:
        own = self.where(self.seconds >= second)
        if self.coarser is None:
            return own
        return own._with_coarser(self.coarser._drop_rows_before(second))

    def _runs(self, meters: Ints, starts: Ints, stops: Ints) -> Self:
        ids, counts = [self.meter_ids[meter] for meter in meters.tolist()], stops - starts
        columns: dict[str, Any] = {
            name: take_runs(each, starts, counts) for name, each in self._columns.items()
        }
        return type(self)(ids, self.intervals[meters], offsets_of(counts), **columns)

    def columns(self, rows: Ints) -> dict[str, Any]:
        return take(self._columns, rows)

    @property
    def _columns(self) -> dict[str, Any]:
        columns = {each.name: getattr(self, each.name) for each in fields(self)[3:]}
        del columns["coarser"]
        return {name: values for name, values in columns.items() if values is not None}

    @staticmethod
    def concatenate(groups: Sequence[Readings]) -> Readings:
        """Groups of different meters as one."""
        if len(groups) == 1:
            return groups[0]

        def joined(name: str, dtype: type) -> Any:
            parts = [getattr(group, name) for group in groups]
            if name in _OPTIONAL and all(part is None for part in parts):
                return None
            filled: list[Any] = [
                np.zeros(len(group.kwh), dtype) if part is None else part
                for group, part in zip(groups, parts, strict=True)
            ]
            return np.concatenate([np.empty(0, dtype), *filled])

        coarser = None
        if any(group.coarser is not None for group in groups):
            coarser = Readings.concatenate(
                [group.coarser or create_empty(group.meter_ids) for group in groups]
            )
        return Readings(
            [meter_id for group in groups for meter_id in group.meter_ids],
            joined("intervals", np.int64),
            offsets_of(joined("counts", np.int64)),
            joined("seconds", np.int64),
            joined("kwh", np.float64),
            joined("estimated", np.bool_),
            joined("export_kwh", np.float64),
            joined("revised", np.int64),
            coarser=coarser,
        )


_OPTIONAL = ("estimated", "export_kwh", "revised")


def create_empty(meter_ids: list[str]) -> Readings:
    """Return these meters with no rows and unknown intervals."""
    zeros = np.zeros(len(meter_ids), np.int64)
    return Readings(meter_ids, zeros, offsets_of(zeros), zeros[:0], np.empty(0))


def fits_hours(intervals: Ints) -> Flags:
    return (intervals > 0) & (HOUR % np.maximum(intervals, 1) == 0)


def offsets_of(counts: Ints | Sequence[int]) -> Ints:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def _period_ends(starts: Ints, months: Ints, offsets: Ints) -> Ints:
    """Each lasts its calendar months, or until the next one if that starts soon after."""
    later = pl.Series(months).cast(pl.String) + "mo"
    stamps = pl.Series(starts * 1000).cast(pl.Datetime("ms"))
    ends = stamps.dt.offset_by(later).dt.epoch("s").to_numpy()
    following = np.roll(starts, -1)
    following[offsets[1:][np.diff(offsets) > 0] - 1] = 0
    return np.where((ends < following) & (following <= ends + 10 * DAY), following, ends)
