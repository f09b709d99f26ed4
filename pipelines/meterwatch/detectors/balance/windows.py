"""The latest hours, or days, of each meter and supply, in a form that can be lined up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from meterwatch.core.arrays import Floats, Ints
from meterwatch.core.clock import date_of, end_of, wall_seconds, week_end
from meterwatch.core.compiled import kernel
from meterwatch.data.days import meter_days
from meterwatch.data.readings import DAY, HOUR, Readings

LENGTH = {HOUR: 12 * 7 * 24, DAY: 52 * 7}
"""Steps in a window, by the step's seconds. Days need a year to tell thirty meters apart."""
SPARE_DAYS = 28
"""A feeder's window ends on a Sunday that its supply and most meters have reached."""


@dataclass(frozen=True)
class Series:
    step: int
    end: int  # the number of the step after the last
    kwh: Floats  # NaN unless the whole step was read

    def ending(self, end: int) -> Floats:
        """The window of `LENGTH` steps that ends there."""
        out, length = np.full(LENGTH[self.step], np.nan), LENGTH[self.step]
        first = end - length - (self.end - len(self.kwh))
        if -length < first < len(self.kwh):
            known = self.kwh[max(first, 0) : first + length]
            out[max(-first, 0) :][: len(known)] = known
        return out


def series_of(
    readings: Readings, step: int, timezone: str, whole: bool
) -> Iterator[tuple[str, Series]]:
    """Net energy per step, for the meters that have any. An estimate is no measurement.

    Unless the `whole` history is wanted, it holds enough for the latest weeks' windows.
    """
    if readings.export_kwh is not None:
        readings = replace(readings, kwh=readings.kwh - np.nan_to_num(readings.export_kwh))
    if step == DAY:
        readings, shift = meter_days(readings, timezone).single_days(), 0
    else:
        readings, shift = readings.measured(), _minutes_ahead(timezone)
    ends = (readings.last_seconds() + shift) // step + 1
    for meter in np.flatnonzero((readings.counts > 0) & (readings.intervals <= step)).tolist():
        rows, end = readings.rows(meter), int(ends[meter])
        span = end - int(readings.seconds[rows.start] + shift) // step
        length = span if whole else min(span, LENGTH[step] + SPARE_DAYS * DAY // step)
        opening, each = (end - length) * step - shift, step // readings.intervals[meter]
        kwh = _sums(readings.seconds[rows], readings.kwh[rows], opening, step, each, length)
        yield readings.meter_ids[meter], Series(step, end, kwh)


def wall_clock(step: int, end: int, timezone: str) -> Ints:
    """What the clock showed, in seconds, as each step of the window began."""
    starts = np.arange(end - LENGTH[step], end) * step
    return starts if step == DAY else wall_seconds(starts - _minutes_ahead(timezone), timezone)


def week_ends(step: int, first: int, end: int, timezone: str) -> dict[int, int]:
    """The Sundays from step `first` that are over by step `end`, each with the step after it."""
    days = range(week_end(first * step // DAY), end * step // DAY + 2, 7)
    if step == DAY:
        after = {day: day + 1 for day in days}
    else:
        shift = _minutes_ahead(timezone)
        after = {day: (end_of(date_of(day), timezone) + shift) // step for day in days}
    return {day: following for day, following in after.items() if following <= end}


def _minutes_ahead(timezone: str) -> int:
    """In seconds: some zones' hours start at half past UTC's."""
    return int(wall_seconds(np.array([20_000 * DAY]), timezone)[0] % HOUR)


@kernel
def _sums(seconds: Ints, kwh: Floats, opening: int, step: int, each: int, length: int) -> Floats:
    total, count = np.zeros(length), np.zeros(length, np.int64)
    for row in range(np.searchsorted(seconds, opening), len(seconds)):
        place = int((seconds[row] - opening) / step)  # far quicker than dividing integers
        total[place] += kwh[row]
        count[place] += 1
    return np.where(count == each, total, np.nan).astype(np.float32)


class SeriesFile:
    """Series kept in a file, since the meters of one feeder arrive in different partitions."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[str, tuple[int, int, int, int]] = {}

    def put(self, series: Iterable[tuple[str, Series]]) -> None:
        for meter_id, each in series:
            self._places[meter_id] = (self._file.tell(), each.step, each.end, len(each.kwh))
            self._file.write(each.kwh.tobytes())

    def get(self, meter_ids: Iterable[str]) -> dict[str, Series]:
        found = {}
        for meter_id in meter_ids:
            if meter_id in self._places:
                place, step, end, length = self._places[meter_id]
                self._file.seek(place)
                kwh = np.frombuffer(self._file.read(4 * length), np.float32)
                found[meter_id] = Series(step, end, kwh)
        return found
