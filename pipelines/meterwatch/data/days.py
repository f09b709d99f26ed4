"""The one definition of a meter's day. Features, feeder losses and pages all use it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.core.clock import wall_seconds
from meterwatch.core.compiled import kernel
from meterwatch.data.readings import DAY, HOUR, Readings, offsets_of
from meterwatch.data.series.rows import STAMPS, owners
from meterwatch.data.timeline import Timeline, pick

MIN_COVERAGE = 0.8
"""A day of which this share was read is scaled up to a whole one. With less, it is a gap."""
MAX_REMAINDER_RATIO = 2
"""Where finer data covers most of a period, the daily use of its other days must be within this
factor of the period's mean. Beyond it the two sources disagree, and those days stay a gap."""

SLOTS = 48
HALF_HOUR = DAY // SLOTS
QUIET_SPELL = 3 * HOUR
DAYS_A_MONTH = 365.25 / 12


@dataclass(frozen=True)
class MeterDays(Readings):
    """A row per meter and local day, or per period where the meter is read less often.

    `seconds` is the midnight that starts the row's last day by the wall clock, and `kwh` and
    `export_kwh` are totals. A day that was not read well enough has no row. A bill that does not
    tell its period's use has one, which is marked `estimated`.
    """

    spans: Ints | None = None  # the days that each row covers; None if every row is one day
    usual_kwh: Floats | None = None  # a day, among the peers billed for such a period; or NaN
    delays: Ints | None = None  # days from each row's last day until it was known; None if all 0

    @property
    def days(self) -> Ints:
        """Each row's last local day, counted from 1970."""
        return self.seconds // DAY

    @property
    def lengths(self) -> Ints:
        return np.ones(len(self.kwh), np.int64) if self.spans is None else self.spans

    @property
    def daily_kwh(self) -> Floats:
        return self.kwh if self.spans is None else self.kwh / self.spans

    @property
    def last_lengths(self) -> Ints:
        """Of each meter's last row; 1 for a meter without rows."""
        if self.spans is None:
            return np.ones(len(self), np.int64)
        return np.append(1, self.spans)[self.offsets[1:] * (self.counts > 0)]

    @property
    def eves(self) -> Ints:
        """The day before each meter's first row begins."""
        return np.append(self.days - self.lengths, 0)[self.offsets[:-1]]

    def find_latest(self, meters: Ints, days: Ints) -> Ints:
        """Return the last row of each of `meters` that was known on each of `days`, or -1."""
        # A delayed row is followed by one that ends on the day when both became known.
        rows = np.arange(len(self.kwh)) if self.delays is None else np.flatnonzero(self.delays == 0)
        return pick(rows, Timeline(owners(self)[rows], self.days[rows]).latest(meters, days), -1)

    def single_days(self) -> Self:
        return self if self.spans is None else self.where(self.spans == 1).measured()

    def known_on(self, timezone: str) -> Ints:
        return self.days if self.delays is None else self.days + self.delays

    @property
    def net_kwh(self) -> Floats:
        return self.kwh if self.export_kwh is None else self.kwh - self.export_kwh


def meter_days(readings: Readings, timezone: str, min_coverage: float = MIN_COVERAGE) -> MeterDays:
    """Sum readings by local day. An estimate is no measurement, so it counts as not read."""
    if isinstance(readings, MeterDays):
        return readings
    sources = []
    for level in readings.levels:
        sources.append(_sum_by_day(level, timezone, min_coverage))
        if (is_periodic := level.intervals > DAY).any():
            sources.append(_periods(level.where(np.repeat(is_periodic, level.counts)), timezone))
    return combine_days(sources)


def _sum_by_day(readings: Readings, timezone: str, min_coverage: float) -> MeterDays:
    """Return the daily totals of one series, for the meters whose interval is up to a day."""
    usable = (readings.intervals > 0) & (readings.intervals <= DAY) & (readings.counts > 0)
    first, last = readings.seconds[readings.offsets[:-1][usable]], readings.last_seconds()[usable]
    # Rounded, so that one table of midnights serves many requests.
    first_day = (first.min() // DAY - 1) // 512 * 512 if usable.any() else 0
    last_day = (last.max() // DAY + 2) // 512 * 512 + 512 if usable.any() else 1
    room = int(np.minimum(readings.counts[usable], (last - first) // DAY + 3).sum())
    estimated = np.empty(0, bool) if readings.estimated is None else readings.estimated
    midnights = _midnights(int(first_day), int(last_day), timezone)

    def summed(kwh: Floats) -> tuple[Ints, Ints, Floats]:
        rows = readings.offsets, readings.intervals, readings.seconds, kwh, estimated
        return _sum_days(usable, *rows, midnights, min_coverage, room)

    offsets, days, kwh = summed(readings.kwh)
    export = None
    if readings.export_kwh is not None:  # over the same rows as the import
        export = summed(np.nan_to_num(readings.export_kwh) + 0 * readings.kwh)[2]
    intervals, seconds = np.full(len(readings), DAY), (days + first_day) * DAY
    return MeterDays(readings.meter_ids, intervals, offsets, seconds, kwh, export_kwh=export)


def _periods(readings: Readings, timezone: str) -> MeterDays:
    last = readings.known_on(timezone)
    spans = last + 1 - wall_seconds(readings.seconds, timezone) // DAY
    rows = readings.offsets, last * DAY, readings.kwh, readings.estimated, readings.export_kwh
    periods = MeterDays(readings.meter_ids, np.full(len(readings), DAY), *rows, spans=spans)
    return periods.measured()


def combine_days(sources: Sequence[MeterDays]) -> MeterDays:
    """Return one history per meter from `sources`, which have the same meters, finest first.

    Rows are taken in the order in which they became known, the shorter first on the same day.
    Each covers only the days that no earlier one does. A partly covered period gives a row for
    each run of its uncovered days, which share its kWh less that of the covered days. So no row
    depends on anything that was known later than it.
    """
    sources = [source for source in sources if len(source.kwh)] or sources[:1]
    if len(sources) == 1:
        return sources[0]

    def join_column(name: str, default: float) -> Any:
        parts = [(getattr(source, name), len(source.kwh)) for source in sources]
        if all(part is None for part, _ in parts):
            return None
        return np.concatenate([np.full(n, default) if part is None else part for part, n in parts])

    meters = np.concatenate([owners(source) for source in sources])
    days, kwh = join_column("days", 0), join_column("kwh", 0)
    lengths, estimated = join_column("lengths", 1), join_column("estimated", False)
    known_days = np.concatenate([source.known_on("UTC") for source in sources])
    order = np.argsort(((meters << 20) + known_days << 16) + lengths, kind="stable")
    rows, last_days, spans, run_kwh = _fill_uncovered_days(
        offsets_of(np.sum([source.counts for source in sources], axis=0)),
        np.sum([source.counts > 0 for source in sources], axis=0) > 1,
        days[order],
        lengths[order],
        kwh[order],
        np.zeros(len(kwh), bool) if estimated is None else estimated[order],
    )
    by_day = np.argsort(meters[order[rows]] * STAMPS + last_days, kind="stable")
    rows, last_days, spans = order[rows[by_day]], last_days[by_day], spans[by_day]
    export, usual = join_column("export_kwh", 0.0), join_column("usual_kwh", np.nan)
    delays = known_days[rows] - last_days
    return replace(
        sources[0],
        offsets=np.searchsorted(meters[rows], np.arange(len(sources[0]) + 1)),
        seconds=last_days * DAY,
        kwh=run_kwh[by_day],
        estimated=None if estimated is None else estimated[rows],
        export_kwh=None if export is None else export[rows] * (spans / lengths[rows]),
        spans=None if all(source.spans is None for source in sources) else spans,
        usual_kwh=None if usual is None else usual[rows],
        delays=delays if delays.any() else None,
    )


@kernel
def _fill_uncovered_days(
    offsets: Ints, is_mixed: Flags, days: Ints, lengths: Ints, kwh: Floats, estimated: Flags
) -> tuple[Ints, Ints, Ints, Floats]:
    """Return the input row, last day, length and kWh of each output row of `combine_days`.

    The rows of a meter that is not `is_mixed` pass unchanged.
    """
    capacity = 2 * len(days)  # each output row splits at most one later run in two
    rows, last_days = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    spans, run_kwh, count = np.empty(capacity, np.int64), np.empty(capacity), 0
    for meter in range(len(is_mixed)):
        start, stop = offsets[meter], offsets[meter + 1]
        origin, daily_kwh = 0, np.empty(0)  # per day from `origin`; NaN while it is uncovered
        if is_mixed[meter]:
            origin = (days[start:stop] - lengths[start:stop]).min() + 1
            daily_kwh = np.full(days[start:stop].max() + 1 - origin, np.nan)
        for row in range(start, stop):
            first_day = days[row] + 1 - lengths[row]
            period = daily_kwh[first_day - origin : days[row] + 1 - origin]
            uncovered = np.isnan(period).sum() if is_mixed[meter] else lengths[row]
            if uncovered == lengths[row]:
                rows[count], last_days[count], spans[count] = row, days[row], lengths[row]
                run_kwh[count], count = kwh[row], count + 1
                if not estimated[row]:
                    period[:] = kwh[row] / lengths[row]
                continue
            if not uncovered or estimated[row]:
                continue
            rate, mean = (kwh[row] - np.nansum(period)) / uncovered, kwh[row] / lengths[row]
            agrees = mean / MAX_REMAINDER_RATIO <= rate <= mean * MAX_REMAINDER_RATIO
            if rate < 0 or (2 * uncovered < lengths[row] and not agrees):
                continue
            run = 0
            for index in range(len(period) + 1):
                if index < len(period) and np.isnan(period[index]):
                    period[index], run = rate, run + 1
                elif run:
                    rows[count], last_days[count], spans[count] = row, first_day + index - 1, run
                    run_kwh[count], count, run = round(rate * run, 6), count + 1, 0
    return rows[:count], last_days[:count], spans[:count], run_kwh[:count]


def days_table(
    readings: Readings, timezone: str, min_coverage: float = MIN_COVERAGE
) -> pl.DataFrame:
    """The days of daily or finer meters, with the columns of `SCHEMAS["meter_days"]`."""
    if readings.coarser is not None:
        tables = [days_table(level, timezone, min_coverage) for level in readings.levels]
        return pl.concat(tables).unique(["meter_id", "date"], keep="first", maintain_order=True)
    readings = readings.where(np.repeat(readings.intervals <= DAY, readings.counts)).measured()
    summed = meter_days(readings, timezone, min_coverage)
    rows = readings.offsets, readings.intervals, wall_seconds(readings.seconds, timezone)
    standby, zeros = _day_shapes(*rows, readings.kwh, summed.offsets, summed.days)
    columns = {
        "meter_id": pl.Series(summed.meter_ids, dtype=pl.String).gather(owners(summed)),
        "date": pl.Series(summed.days).cast(pl.Date),
        "kwh": summed.kwh,
        "net_kwh": summed.net_kwh,
        "standby_kw": standby,
        "zeros": zeros,
    }
    return pl.DataFrame(columns, nan_to_null=True)


@lru_cache(maxsize=16)
def _midnights(first_day: int, last_day: int, timezone: str) -> Ints:
    """UTC seconds at the start of each local day. Far cheaper than converting every reading."""
    wall = np.arange(first_day, last_day + 1) * DAY
    near = 2 * wall - wall_seconds(wall, timezone)
    other = near + wall - wall_seconds(near, timezone)
    # The two differ around a clock change, which in some zones skips midnight itself.
    early, late = np.minimum(near, other), np.maximum(near, other)
    return np.where(wall_seconds(early, timezone) >= wall, early, late)


@kernel
def _sum_days(
    usable: Flags,
    starts: Ints,
    intervals: Ints,
    seconds: Ints,
    kwh: Floats,
    estimated: Flags,
    midnights: Ints,
    min_coverage: float,
    room: int,
) -> tuple[Ints, Ints, Floats]:
    offsets = np.zeros(len(starts), np.int64)
    days, sums, written = np.empty(room, np.int64), np.empty(room), 0
    for meter in range(len(usable)):
        row, stop = starts[meter], starts[meter + 1]
        while usable[meter] and row < stop:
            day = max((seconds[row] - midnights[0]) // DAY - 2, 0)
            while midnights[day + 1] <= seconds[row]:
                day += 1
            total, count = 0.0, 0
            while row < stop and seconds[row] < midnights[day + 1]:
                if np.isfinite(kwh[row]) and not (len(estimated) and estimated[row]):
                    total, count = total + kwh[row], count + 1
                row += 1
            length = midnights[day + 1] - midnights[day]
            coverage = count if intervals[meter] >= DAY else count * intervals[meter] / length
            if coverage >= min_coverage:
                # Rounded, so that equal days stay equal whatever the order of their readings.
                days[written], sums[written] = day, round(total / coverage, 6)
                written += 1
        offsets[meter + 1] = written
    return offsets, days[:written], sums[:written]


@kernel
def _day_shapes(
    starts: Ints, intervals: Ints, wall: Ints, kwh: Floats, day_starts: Ints, days: Ints
) -> tuple[Floats, Ints]:
    """The `standby_kw` and the `zeros` of each of these days."""
    standby, zeros = np.full(len(days), np.nan, np.float32), np.zeros(len(days), np.uint64)
    total, count = np.zeros(DAY // QUIET_SPELL), np.zeros(DAY // QUIET_SPELL)
    for meter in range(len(intervals)):
        row, interval = starts[meter], intervals[meter]
        width = (1 << max(min(interval // HALF_HOUR, SLOTS), 1)) - 1  # a bit per half-hour
        for at in range(day_starts[meter], day_starts[meter + 1]):
            midnight, read, used = days[at] * DAY, 0, 0
            total[:], count[:] = 0, 0
            while row < starts[meter + 1] and wall[row] < midnight + DAY:
                if wall[row] >= midnight:
                    second = np.uint32(wall[row] - midnight)
                    bits = width << int(second // np.uint32(HALF_HOUR))
                    read, used = read | bits, used | (bits if kwh[row] > 0 else 0)
                    total[second // np.uint32(QUIET_SPELL)] += kwh[row]
                    count[second // np.uint32(QUIET_SPELL)] += 1
                row += 1
            zeros[at] = read & ~used & ((1 << SLOTS) - 1)
            if interval <= HOUR:
                standby[at] = np.nanmin(total / count) * HOUR / interval
    return standby, zeros
