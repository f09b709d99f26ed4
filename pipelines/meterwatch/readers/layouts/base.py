"""What the layouts of readings and feeder supply have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from meterwatch.core.arrays import Floats, Ints
from meterwatch.data.readings import DAY, Readings
from meterwatch.data.series.channels import Channel
from meterwatch.data.series.intervals import MINUTE
from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.numbers import Numbers
from meterwatch.readers.formats.sheet import Chunk
from meterwatch.readers.layouts.keys import Keys
from meterwatch.readers.layouts.labels import LabelReader, Labels, distinct
from meterwatch.readers.layouts.quantity import Quantity
from meterwatch.readers.layouts.roles import Roles
from meterwatch.readers.layouts.unread import UnreadColumns
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.source import Meaning, SeriesSource

ID_ROLES = {"readings": "meter_id", "feeders": "feeder_id"}


class SeriesLayout(ABC):
    """`keys` are the columns of ids and stamps, and `values` those of numbers."""

    name: str

    def __init__(
        self,
        roles: Roles,
        table: str,
        options: ReadOptions,
        timezone: str,
        keys: dict[str, int],
        values: list[int],
    ) -> None:
        self.roles, self.sheet, self.options = roles, roles.sheet, options
        self.values = values
        self._saw_24h = False
        self.keys = Keys(roles, keys, options, timezone)
        self.numbers = Numbers(options.decimal, self.sheet.commas_likely)
        self.labels = LabelReader(roles.without(values), options, self._quantity(), self.numbers)
        self.at_end = any(roles[at].role == "end" for at in keys.values())
        if "id" in keys:
            options.refuse(self.sheet.name, "has a column of ids", "meter")
        shown = {_role_shown(role, roles[at].role, table, keys): [at] for role, at in keys.items()}
        shown |= self.keys.length_columns | self.value_roles() | self.labels.columns
        self.description = roles.describe(table, self.name, shown, [*values, *self.keys.filters])
        self._read = sorted({*values, *(at for each in shown.values() for at in each)})
        self.unread = UnreadColumns(roles, options, [*self._read, *self.keys.filters], values)

    @abstractmethod
    def rows(self, chunk: Chunk, seconds: Ints, labels: Labels) -> Readings:
        """The loose readings in rows that have these stamps."""

    def value_roles(self) -> dict[str, list[int]]:
        """The columns of values that `check` names."""
        return {}

    def _quantity(self) -> Quantity:
        return Quantity.of([self.roles[at] for at in self.values], self.sheet, self.options)

    @property
    def quantity(self) -> Quantity:
        return self.labels.quantity

    def source(self) -> SeriesSource:
        meter = self.sheet.stem if self.named_by_file else None
        repeats = partial(self.unread.refuse_if_they_tell_apart, self.keys, self.labels.naming)
        return SeriesSource(self.description, self._chunks, meter, repeats)

    @property
    def named_by_file(self) -> bool:
        return "id" not in self.keys.columns and not self.options.meter

    def ids(self, chunk: Chunk) -> tuple[pl.Series, Ints]:
        if "id" not in self.keys.columns:
            return pl.Series([self.options.meter or self.sheet.stem]), np.zeros(len(chunk), int)
        column = chunk.column(self.keys.columns["id"])
        return column.spellings, column.codes

    def series(
        self, meters: pl.Series, codes: Ints, channels: list[Channel], channel: Ints | None
    ) -> tuple[pl.Series, Ints]:
        """The keys of the channels that these meters have, and each row's position among them."""
        if meters.str.contains(r"\p{Cc}").any():
            raise MeterwatchError(
                f"{self.sheet.name} is refused: an id holds a control character. Correct it."
            )
        if self.quantity.export:
            channels = [each._replace(export=True) for each in channels]
        endings = pl.Series([each.key for each in channels])
        if channel is None:
            return meters + endings[0], codes
        codes, pairs = distinct(codes.astype(np.int64) * len(channels) + channel)
        return meters.gather(pairs // len(channels)) + endings.gather(pairs % len(channels)), codes

    def amounts(self, values: Floats, labels: Labels, factor: float | None = None) -> Floats:
        """In kWh or kW, for values whose last axis is the chunk's rows."""
        unit = factor or (self.quantity.factor if labels.units is None else labels.units)
        # Dividing makes 123 Wh the same number as 0.123 kWh.
        values = values if np.all(unit == 1) else values / (1 / unit)
        return values if np.all(labels.factors == 1) else values * labels.factors

    def _chunks(self) -> Iterator[tuple[Meaning, Readings]]:
        meaning, stamps = None, self.keys.stamps
        self.description.words = self.labels.words
        self.unread.refuse_by_first_rows(self.quantity.unit)
        for chunk, seconds in self.keys.chunks([*self._read, *self.unread.watched]):
            other = self.labels.other_energy(chunk)
            chunk, seconds = chunk.without(other), seconds[~other] if other.any() else seconds
            if not len(chunk):
                continue
            self.unread.refuse_if_in_use(chunk)
            lengths = self.keys.lengths(chunk, seconds)
            if lengths is not None:  # some sources start an interval at its first second
                seconds = (seconds + MINUTE // 2) // MINUTE * MINUTE
            rows = self.rows(chunk, seconds, self.labels.read(chunk, lengths, stamps.order))
            if self.quantity.net:
                rows = _without_sign(rows)
            meaning = meaning or self._meaning(rows)
            yield meaning, rows
        self.description.reset_clocks = self.keys.reset_clocks
        if meaning and stamps.has_24h and not (self._saw_24h or self.options.stamps):
            raise MeterwatchError(
                f"{self.sheet.name} has stamps at 24:00, so they may mark the end of each "
                "interval. Give --stamps end or --stamps start."
            )

    def _meaning(self, first: Readings) -> Meaning:
        # Days that close at 24:00 are stamped at the end, unless 24:00 is how the file begins.
        self._saw_24h = self.keys.stamps.has_24h
        closes_days = self._saw_24h and first.seconds.min() % DAY != 0
        said = self.options.stamps
        at_end = said == "end" if said else bool(self.at_end or closes_days)
        if self.keys.slots_numbered:
            at_end = False  # hour 1 is the day's first, whichever end it is named for
        elif at_end and self.keys.has_both_ends:
            self.options.refuse(self.sheet.name, "gives both ends of each interval", "stamps")
            at_end = False
        quantity, description = self.quantity, self.description
        description.unit, description.zone = quantity.unit, self.keys.zone or "UTC"
        notes = {
            "Stamps mark the end of each interval.": at_end,
            "Values are a register, and use is its rise.": quantity.register,
            "Negative values are export.": quantity.net,
            "Values are multiplied by their row's multiplier.": "multiplier" in self.labels.columns,
            f"Dates are {self.keys.stamps.order}.": self.keys.stamps.order,
            "Numbers have a decimal comma.": self.numbers.mark == "comma",
            "The file's name is the meter's id.": self.named_by_file,
        }
        description.notes = [note for note, applies in notes.items() if applies]
        description.dates = self.keys.stamps.order
        return Meaning(self.keys.zone, quantity.power, quantity.register, at_end)


def _role_shown(key: str, role: str | None, table: str, keys: dict[str, int]) -> str:
    """The role by which a format file would name a column of ids or stamps."""
    if key == "id":
        return ID_ROLES[table]
    if role == "end":
        return role
    return "date" if key == "timestamp" and (role == "date" or "time" in keys) else key


def _without_sign(rows: Readings) -> Readings:
    """Net values as use and export."""
    if not (rows.kwh < 0).any():
        return rows
    export = (-rows.kwh).clip(0)
    if rows.export_kwh is not None:  # a column of export says more than the net value does
        export = np.fmax(export, np.abs(rows.export_kwh))
    return replace(rows, kwh=rows.kwh.clip(0), export_kwh=export)
