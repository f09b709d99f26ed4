"""What is known of some meters, prepared once for every detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Ints
from meterwatch.core.clock import wall_seconds
from meterwatch.core.compiled import kernel
from meterwatch.data.billed import billed_periods
from meterwatch.data.days import MeterDays, combine_days, meter_days
from meterwatch.data.outlier_timestamps import drop_outlier_bills, drop_outlier_readings
from meterwatch.data.readings import DAY, SUPERSEDED_AFTER_DAYS, Readings
from meterwatch.data.series.rows import owners
from meterwatch.data.tables import Tables, known_from, narrowed
from meterwatch.data.timeline import LATEST, NO_DAY, Timeline, pick
from meterwatch.detectors.events import Events
from meterwatch.detectors.exemptions import exempt_meters
from meterwatch.detectors.meter_faults import (
    MIN_DAILY_KWH,
    MIN_USED_DAYS,
    Faults,
    FaultSource,
    find_faults,
    find_faults_across,
)
from meterwatch.detectors.notes import Notes
from meterwatch.detectors.outages import during_outages
from meterwatch.settings import Settings

BILLING_DAYS = 91
"""Bills come on no fixed day, so a short one does not make the next one due sooner than this."""


@dataclass(frozen=True)
class Visits:
    """Inspections that settled something. One without any date counts from `LATEST`."""

    timeline: Timeline
    outcomes: np.ndarray


class Evidence:
    """Meters are known by their position in `meter_ids`, which must not repeat."""

    def __init__(self, readings: Readings, tables: Tables, settings: Settings) -> None:
        self.meter_ids, self.tables, self.settings = readings.meter_ids, tables, settings
        self.bills: MeterDays | None = None
        if not tables.bills.is_empty():
            bills = drop_outlier_bills(billed_periods(self.meter_ids, tables), readings)
            self.bills = bills if len(bills.kwh) else None
        self.received = drop_outlier_readings(readings, self.bills)
        self.events = Events.of(self.meter_ids, tables.events, settings)
        self.groups = tables.peers.groups(
            self.meter_ids, narrowed(tables.meters, "meter_id", self.meter_ids)
        )
        self._measured = self.received.measured()
        self.readings = self._measured.map_levels(self._drop_outages)
        """What detectors judge: no estimates, and nothing that an outage explains."""
        self.notes = Notes.blank(len(self))
        self.noted: dict[str, Arrays] = {}
        """The tables of `notes` that have been brought up to date, for the next night."""
        self.whole_from = np.full(len(self), NO_DAY)
        """Per meter, the day from which `readings` are all that it has. Notes cover the rest."""
        self.needs_past = np.zeros(len(self), bool)
        """Set by a detector that wanted readings before that day. Its answer must not be used."""

    def __len__(self) -> int:
        return len(self.meter_ids)

    def _drop_outages(self, series: Readings) -> Readings:
        peers, timezone = self.tables.peers, self.settings.timezone
        return series.where(~during_outages(series, self.events, peers, self.groups, timezone))

    def note(self, name: str, rows: Timeline, columns: Arrays) -> Arrays:
        """A whole table, from the rows that the notes lack."""
        self.noted[name] = self.notes.completed(name, rows, columns)
        return self.noted[name]

    def new_notes(self) -> Notes:
        _ = self._days_from_readings  # which a later night may need, even if this one did not
        return Notes(self.read.latest_day(*self.ever), self.noted)

    @cached_property
    def wall(self) -> Ints:
        """The stamps of `readings` by the wall clock."""
        return wall_seconds(self.readings.seconds, self.settings.timezone)

    @cached_property
    def days(self) -> MeterDays:
        """Each meter's whole history, with every day from the finest data that covers it."""
        days = self._days_from_readings
        return days if self.bills is None else combine_days([days, self.bills])

    @cached_property
    def _days_from_readings(self) -> MeterDays:
        days = meter_days(self.readings, self.settings.timezone)
        new = days.where(self.notes.lacks(Timeline(owners(days), days.days)))
        columns = {"kwh": new.kwh, "spans": new.lengths.astype(np.int16)}
        columns["delays"] = (new.known_on(self.settings.timezone) - new.days).astype(np.int16)
        table = self.note("days", Timeline(owners(new), new.days), columns)
        if not self.notes.tables:
            return days
        offsets = np.searchsorted(table["meters"], np.arange(len(self) + 1, dtype=np.int32))
        spans, delays = table["spans"], table["delays"]
        return MeterDays(
            self.meter_ids,
            days.intervals,
            offsets,
            table["days"] * np.int64(DAY),
            table["kwh"],
            spans=spans.astype(np.int64) if (spans != 1).any() else None,
            delays=delays.astype(np.int64) if delays.any() else None,
        )

    @property
    def _has_one_source(self) -> bool:
        return self.readings.coarser is None and self.bills is None

    @cached_property
    def last_days(self) -> Ints:
        """Per meter, the day of its last reading or bill, or `NO_DAY`."""
        last_days = np.full(len(self), NO_DAY)
        for level in self.received.levels:
            days = wall_seconds(level.last_seconds(), self.settings.timezone) // DAY
            last_days = np.maximum(last_days, np.where(level.counts, days, NO_DAY))
        if (bills := self.bills) is not None:
            days = bills.last_seconds() // DAY
            last_days = np.maximum(last_days, np.where(bills.counts, days, NO_DAY))
        return last_days

    def steps(self, meters: Ints, days: Ints) -> Ints:
        """Return the whole days between the rows of the source that each of `meters` had last
        been heard from on each of `days`. Of sources heard on the same day, the finest counts."""
        steps = self.readings.intervals[meters] // DAY
        if self._has_one_source:
            return steps
        source_steps = [level.intervals[meters] // DAY for level in self.readings.levels]
        if self.bills is not None:
            lengths = pick(self.bills.lengths, self.bills.find_latest(meters, days), 0)
            source_steps.append(np.maximum(lengths, BILLING_DAYS))
        last_heard = [heard.latest_day(meters, days) for heard in self._heard_by_source]
        return np.choose(np.argmax(last_heard, axis=0), source_steps)

    def is_superseded(self, meters: Ints, days: Ints, last_read_days: Ints) -> Flags:
        """Return whether, on each of `days`, coarser data of each of `meters` had continued for
        over `SUPERSEDED_AFTER_DAYS` after `last_read_days`, the last days of its finest series."""
        if self._has_one_source:
            return np.zeros(len(meters), bool)
        measured = self.days.measured()
        last_days = pick(measured.days, measured.find_latest(meters, days), NO_DAY)
        return last_days > last_read_days + SUPERSEDED_AFTER_DAYS

    @cached_property
    def faults(self) -> Faults:
        if self._has_one_source:
            return find_faults(self.readings, self.wall)
        finest, *coarser = self.readings.levels
        sources, timezone = [FaultSource(finest, self.wall)], self.settings.timezone
        finer_days = _days_of(finest, self.wall)
        for level in coarser:
            days = wall_seconds(level.seconds, timezone) // DAY
            own = level.where(finer_days.latest_day(owners(level), days) != days)
            sources.append(FaultSource(own, wall_seconds(own.seconds, timezone)))
            finer_days = _merge_timelines([finer_days, _days_of(own, sources[-1].wall)])
        if self.bills is not None:
            bills, read = self.bills.measured(), self._days_from_readings
            last_read = pick(read.days, read.find_latest(owners(bills), bills.days), NO_DAY)
            sources.append(FaultSource.from_bills(bills.where(last_read != bills.days)))
        return find_faults_across(sources, self._find_in_use_days())

    def _find_in_use_days(self) -> Ints:
        """Return, per meter, the day by which `MIN_USED_DAYS` rows of `days` had shown use."""
        measured = self.days.measured()
        in_use = measured.where(measured.daily_kwh >= MIN_DAILY_KWH)
        known_days, meters = in_use.known_on(self.settings.timezone), owners(in_use)
        known, _ = Timeline.sorted(meters, known_days)
        rows = np.where(in_use.counts >= MIN_USED_DAYS, in_use.offsets[:-1] + MIN_USED_DAYS - 1, -1)
        return pick(known.days, rows, LATEST)

    @property
    def ever(self) -> tuple[Ints, Ints]:
        """Every meter, as of a day after all that is known."""
        return np.arange(len(self)), np.full(len(self), LATEST)

    @cached_property
    def read(self) -> Timeline:
        """The days of `readings`, in all their series."""
        finest, *coarser = self.readings.levels
        return _merge_timelines([_days_of(finest, self.wall), *map(self._list_days, coarser)])

    @cached_property
    def heard(self) -> Timeline:
        """The days on which each meter sent a measured reading, or was read for a bill."""
        return _merge_timelines(self._heard_by_source)

    @cached_property
    def _heard_by_source(self) -> list[Timeline]:
        """`heard` for each series of the readings, finest first, and then for the bills."""
        if self._measured is self.readings and self.readings.coarser is None:
            timelines = [self.read]
        else:
            timelines = [self._list_days(level) for level in self._measured.levels]
        if self.bills is not None:
            bills = self.bills.measured()
            timelines.append(Timeline(owners(bills), bills.days))
        return timelines

    def _list_days(self, series: Readings) -> Timeline:
        return _days_of(series, wall_seconds(series.seconds, self.settings.timezone))

    @cached_property
    def is_exempt(self) -> Flags:
        exempt = exempt_meters(self.tables, self.settings)
        return np.array([each in exempt for each in self.meter_ids], bool)

    @cached_property
    def visits(self) -> Visits:
        table = narrowed(self.tables.inspections, "meter_id", self.meter_ids)
        position = {meter_id: meter for meter, meter_id in enumerate(self.meter_ids)}
        meters = np.array([position.get(each, -1) for each in table["meter_id"].to_list()], int)
        outcomes = np.array(table["outcome"].to_list(), str)
        days = np.empty(0, int)
        if len(meters):
            day = known_from(table).to_physical().fill_null(LATEST)
            days = table.select(day).to_series().to_numpy()
        settled = (meters >= 0) & (outcomes != "no_access")
        timeline, order = Timeline.sorted(meters[settled], days[settled])
        return Visits(timeline, outcomes[settled][order])


def _merge_timelines(timelines: Sequence[Timeline]) -> Timeline:
    if len(timelines) == 1:
        return timelines[0]
    meters = np.concatenate([timeline.meters for timeline in timelines])
    return Timeline.distinct(meters, np.concatenate([timeline.days for timeline in timelines]))[0]


def _days_of(readings: Readings, wall: Ints) -> Timeline:
    firsts = day_starts(readings, wall)
    return Timeline(np.searchsorted(readings.offsets, firsts, "right") - 1, wall[firsts] // DAY)


def day_starts(readings: Readings, wall: Ints) -> Ints:
    """The first row of each of each meter's local days."""
    return _day_starts(readings.offsets, wall)


@kernel
def _day_starts(offsets: Ints, wall: Ints) -> Ints:
    starts, count = np.empty(len(wall), np.int64), 0
    for meter in range(len(offsets) - 1):
        own, midnight = wall[offsets[meter] : offsets[meter + 1]], -(2**62)
        for row in range(len(own)):
            if own[row] >= midnight:
                starts[count], midnight = offsets[meter] + row, (own[row] // DAY + 1) * DAY
                count += 1
    return starts[:count].copy()
