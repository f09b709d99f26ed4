"""Layouts with many values in a row."""

import re
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from meterwatch.core.arrays import Floats, Ints
from meterwatch.data.readings import DAY, Readings
from meterwatch.data.series.rows import by_meter, gather
from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.column import Column
from meterwatch.readers.cells.dates import parse_time
from meterwatch.readers.cells.stamps import NOT_A_STAMP
from meterwatch.readers.formats.sheet import Chunk
from meterwatch.readers.layouts.base import SeriesLayout
from meterwatch.readers.layouts.labels import Labels
from meterwatch.readers.layouts.roles import Roles
from meterwatch.readers.layouts.times import slot_starts

SLOTS_IN_A_DAY = {24: 24, 48: 48, 96: 96, 144: 144, 288: 288, 25: 24, 50: 48, 100: 96}
"""By the count of numbered columns, which may leave room for the day that clocks go back."""
BRACKETS = r"\s*[(\[].*?[)\]]"


class WideLayout(SeriesLayout):
    def grid(self, chunk: Chunk, labels: Labels) -> Floats:
        """The values, with a row for each of the sheet's columns."""
        values = self.numbers.read(chunk.stacked(self.values)).reshape(-1, len(chunk))
        return self.amounts(values, labels)

    def by_row(self, chunk: Chunk, seconds: Ints, labels: Labels) -> Readings:
        """`seconds` has the stamp of each cell, row by row."""
        names, codes = self.series(*self.ids(chunk), labels.channels, labels.codes)
        width = len(self.values)
        return Readings(
            names.gather(codes).to_list(),
            np.zeros(len(chunk), np.int64),
            np.arange(len(chunk) + 1) * width,
            seconds.ravel(),
            self.grid(chunk, labels).T.ravel(),
            coarser=None,
            **{name: np.repeat(values, width) for name, values in labels.columns.items()},
        )


class DateColumns(WideLayout):
    name = "a row per meter, a column per date"

    def rows(self, chunk: Chunk, seconds: Ints, labels: Labels) -> Readings:
        return gather([self.by_row(chunk, np.tile(self._dates, len(chunk)), labels)])

    @cached_property
    def _dates(self) -> Ints:
        texts = pl.Series([self.sheet.header[at] for at in self.values]).str.replace(BRACKETS, "")
        column = Column(
            pa.chunked_array([texts.to_arrow()]), lambda _: f"{self.sheet.name}, header"
        )
        self.keys.stamps.whole_file = tuple
        seconds = self.keys.stamps.read(column)
        column.refuse_any(seconds < 0, NOT_A_STAMP)
        # Ordering the columns once saves sorting every meter's rows.
        order = np.argsort(seconds, kind="stable")
        self.values = [self.values[at] for at in order]
        return seconds[order]


class SlotColumns(WideLayout):
    name = "a row per meter and day, a column per slot"

    def rows(self, chunk: Chunk, seconds: Ints, labels: Labels) -> Readings:
        slots, at_end = slot_columns(self.roles)
        self.at_end |= at_end
        times = np.array(list(slots.values()))
        rows = self.by_row(chunk, seconds[:, None] + times, labels)
        if times.max() >= DAY and not at_end and len(times) in (25, 50, 100):
            rows = self._counted(
                rows, np.tile(times, len(chunk)), DAY // SLOTS_IN_A_DAY[len(times)]
            )
        return gather([rows])

    def _counted(self, rows: Readings, times: Ints, length: int) -> Readings:
        """For columns that run past 24 hours, of which most days leave the last empty or zero."""
        filled = ~np.isnan(rows.kwh)
        days, slots = (rows.seconds - times)[filled], times[filled] // length
        rows = rows.where(filled)
        rows = replace(rows, seconds=slot_starts(days, slots, length, self.keys.zone))
        if (rows.kwh[rows.seconds < 0] > 0).any():
            raise MeterwatchError(
                f"{self.sheet.name} has use past the end of a day in {self.keys.zone or 'UTC'}. "
                "If clocks went back then, give the zone with --timezone."
            )
        return rows.where(rows.seconds >= 0)


class MeterColumns(WideLayout):
    name = "a column per meter"

    @property
    def named_by_file(self) -> bool:
        return False

    def rows(self, chunk: Chunk, seconds: Ints, labels: Labels) -> Readings:
        headers = [self.roles[at] for at in self.values]
        names = [re.sub(BRACKETS, "", each.text) if each.unit else each.text for each in headers]
        if len(set(names)) < len(names):
            raise self.roles.error("has two columns of the same name", "Give each meter one column")
        codes = np.repeat(np.arange(len(names)), len(chunk))
        channel = None if labels.codes is None else np.tile(labels.codes, len(names))
        by_row = {"seconds": seconds, **labels.columns}
        return by_meter(
            *self.series(pl.Series(names), codes, labels.channels, channel),
            kwh=self.grid(chunk, labels).ravel(),
            **{name: np.tile(values, len(names)) for name, values in by_row.items()},
        )


def slot_columns(roles: Roles) -> tuple[dict[int, int], bool]:
    """Each slot column's seconds since midnight, and whether those mark the end of the slot."""
    texts = [re.sub(BRACKETS, "", header.text) for header in roles.headers]
    # Spreadsheets give a time of day a date of their own, and a range starts with its start.
    times = [
        re.sub(r"^(1899-12-3.|1900-01-01) |\s*(-|–|to)\s*\d+:\d\d.*$", "", text) for text in texts
    ]
    slots = {
        at: seconds for at, text in enumerate(times) if (seconds := parse_time(text)) is not None
    }
    if len(slots) < 2:
        return _numbered_slots(texts), False
    first, *_, last = slots
    if slots[last] == 0 and slots[first] == min(filter(None, slots.values()), default=0):
        slots[last] = DAY
    return slots, DAY in slots.values() and 0 not in slots.values()


def _numbered_slots(texts: list[str]) -> dict[int, int]:
    """Such as hh_0 to hh_47, or H1 to H24."""
    series: dict[str, dict[int, int]] = {}
    for at, text in enumerate(texts):
        if found := re.fullmatch(r"(\D*)(\d{1,3})", text):
            series.setdefault(found[1], {})[at] = int(found[2])
    for numbers in series.values():
        first, count = min(numbers.values()), len(numbers)
        if count in SLOTS_IN_A_DAY and first <= 1 and max(numbers.values()) == first + count - 1:
            return {
                at: (number - first) * DAY // SLOTS_IN_A_DAY[count]
                for at, number in numbers.items()
            }
    return {}
