"""Spells in which a meter is dead or stuck. They go to the meter team, and accuse nobody."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.core.compiled import kernel
from meterwatch.data.days import MeterDays
from meterwatch.data.readings import DAY, HOUR, MONTH, Readings
from meterwatch.data.series.rows import owners
from meterwatch.data.timeline import LATEST, Timeline, pick

KINDS = ("dead", "stuck")
DEAD, STUCK, WORKING = range(3)
DEAD_ZEROS, WORKING_ZEROS = 0.9, 0.75
"""A day is dead if this share of it reads zero. Once dead, it works again only under the second."""
MIN_DAILY_KWH = 0.25
"""Below this a home is empty. A meter that has never shown more cannot be known to be dead."""
MIN_USED_DAYS = 3
MIN_STUCK_KW = 0.04
"""An empty home's standby load can repeat a reading below this."""
MIN_STUCK_DAILY_KWH = 10
"""A daily meter that shows whole kWh can repeat a reading below this."""
FAULTY_DAYS, FAULTY_BILLS = 7, 3
"""How long a fault must last. People do leave for some days with the mains off."""
RECOVERY_DAYS = 3


@dataclass(frozen=True)
class Faults:
    """One record per spell, dated by the day on which it had lasted long enough to be called."""

    called: Timeline
    starts: Ints
    ends: Ints  # the day on which it was called off; after `LATEST` if it has not been
    kinds: Ints  # places in `KINDS`

    def on(self, meters: Ints, days: Ints) -> Ints:
        """The spell that each meter is in on each day, or -1."""
        spells = self.called.latest(meters, days)
        return np.where(days < pick(self.ends, spells, 0), spells, -1)


@dataclass(frozen=True)
class FaultSource:
    """One series of each meter's history: its readings of one interval, or its bills."""

    readings: Readings  # measured rows only
    wall: Ints  # their timestamps by the wall clock

    @classmethod
    def from_bills(cls, bills: MeterDays) -> FaultSource:
        monthly = replace(bills, intervals=np.full(len(bills), MONTH), kwh=30 * bills.daily_kwh)
        return cls(monthly, bills.seconds)

    def list_days_in_use(self) -> Timeline:
        """Return the days of the rows that show more use than an empty home's."""
        series = self.readings
        meters = owners(series)
        intervals = np.where(series.intervals > 0, series.intervals, MONTH)[meters]
        in_use = series.kwh * DAY >= MIN_DAILY_KWH * intervals
        return Timeline(meters[in_use], self.wall[in_use] // DAY)


def find_faults(readings: Readings, wall: Ints, in_use_since: Ints | None = None) -> Faults:
    """`readings` are measured ones, and `wall` holds their stamps by the wall clock.

    `in_use_since` is, per meter, the day by which other data had shown `MIN_USED_DAYS` of use.
    """
    since = np.full(len(readings), LATEST) if in_use_since is None else in_use_since
    spells = _spells(readings.offsets, readings.intervals, wall // DAY, readings.kwh, since)
    meters, called, starts, ends, kinds = np.array(spells[1:], np.int64).reshape(-1, 5).T
    return Faults(Timeline(meters, called), starts, ends, kinds)


def find_faults_across(sources: Sequence[FaultSource], in_use_since: Ints) -> Faults:
    """Return the faults of all `sources`. A fault in one ends when another shows use."""
    columns = []
    for source in sources:
        faults = find_faults(source.readings, source.wall, in_use_since)
        meters, called, ends = faults.called.meters, faults.called.days, faults.ends
        for other in sources:
            if other is not source and len(meters):
                in_use = other.list_days_in_use()
                following = in_use.count_through(meters, called)
                is_own = np.append(in_use.meters, -1)[following] == meters
                ends = np.minimum(
                    ends, np.where(is_own, np.append(in_use.days, 0)[following], ends)
                )
        columns.append(np.array([meters, called, faults.starts, ends, faults.kinds]))
    meters, days, *others = np.concatenate(columns, axis=1)
    timeline, order = Timeline.sorted(meters, days)
    return Faults(timeline, *(column[order] for column in others))


@kernel
def _spells(
    offsets: Ints, intervals: Ints, days: Ints, kwh: Floats, in_use_since: Ints
) -> list[tuple[int, int, int, int, int]]:
    spells = [(0, 0, 0, 0, 0)]  # tells Numba the type
    for meter in range(len(intervals)):
        row, interval = offsets[meter], max(intervals[meter], 1)
        needed, recovery = (FAULTY_DAYS, RECOVERY_DAYS) if interval <= DAY else (FAULTY_BILLS, 1)
        used = faulty = working = start = 0
        is_called, previous = False, np.nan
        while row < offsets[meter + 1]:
            stop = row + 1
            while stop < offsets[meter + 1] and days[stop] == days[row]:
                stop += 1
            day, values, row = days[row], kwh[row:stop], stop
            if len(values) * interval < DAY // 2:
                continue
            state, previous = _state(values, interval, previous, is_called), values[-1]
            if state == WORKING:
                used += bool(values.mean() * DAY / interval >= MIN_DAILY_KWH)
                faulty, working = 0, working + 1
            elif state == STUCK or used >= MIN_USED_DAYS or day > in_use_since[meter]:
                start = start if faulty else day
                faulty, working = faulty + 1, 0
            if not is_called and faulty >= needed:
                is_called = True
                spells.append((meter, day, start, LATEST + 1, state))
            elif is_called and working >= recovery:
                is_called, last = False, spells[-1]
                spells[-1] = (meter, last[1], last[2], day, last[4])
    return spells


@kernel
def _state(values: Floats, interval: int, previous: float, is_called: bool) -> int:
    """Of one day's readings. `previous` is the last reading before them."""
    zeros, alike = 0, True
    for value in values:
        zeros += value == 0
        alike &= value == previous
    if zeros >= (WORKING_ZEROS if is_called else DEAD_ZEROS) * len(values):
        return DEAD
    least = MIN_STUCK_KW * interval / HOUR if interval < DAY else MIN_STUCK_DAILY_KWH
    return STUCK if alike and previous >= least and interval <= DAY else WORKING


@kernel
def works_before(offsets: Ints, intervals: Ints, wall: Ints, kwh: Floats, days: Ints) -> Flags:
    """Whether each meter plainly works for a while before its day, which ends any earlier spell
    and any outage. From then on, its older readings have no say in either."""
    works = np.zeros(len(intervals), np.bool_)
    for meter in range(len(intervals)):
        row, end, interval, run = offsets[meter], offsets[meter + 1], intervals[meter], 0
        while row < end and wall[row] < days[meter] * DAY and not works[meter]:
            stop = row + np.searchsorted(wall[row:end], (wall[row] // DAY + 1) * DAY)
            values, is_first, row = kwh[row:stop], row == offsets[meter], stop
            if len(values) * interval >= DAY // 2 and not is_first:
                state = _state(values, interval, kwh[stop - len(values) - 1], True)
                used = values.mean() * DAY / interval >= MIN_DAILY_KWH
                run = run + 1 if state == WORKING and used else 0
                works[meter] = run > max(RECOVERY_DAYS, MIN_USED_DAYS)
    return works
