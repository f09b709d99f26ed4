"""What a row says of its values: their channel, unit, multiplier, quality and version."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.data.series.channels import Channel
from meterwatch.readers.cells.column import Column
from meterwatch.readers.cells.headers import UNITS, unit_in
from meterwatch.readers.cells.numbers import Numbers
from meterwatch.readers.cells.stamps import NOT_A_STAMP, Stamps
from meterwatch.readers.cells.words import ESTIMATE, REACTIVE, Flow, flow_in, quality_in, word
from meterwatch.readers.formats.sheet import Chunk
from meterwatch.readers.layouts.quantity import Quantity
from meterwatch.readers.layouts.roles import Roles
from meterwatch.readers.options import ReadOptions

ROLES = ("direction", "channel", "unit", "multiplier", "estimated", "notes", "revised")


@dataclass(frozen=True)
class Labels:
    """For each row of a chunk. A scalar stands for all rows."""

    channels: list[Channel]  # the distinct ones, without a meter
    codes: Ints | None  # each row's position among them, if there are several
    factors: float | Floats  # the multiplier, or NaN where the row is marked as missing
    units: Floats | None  # to kWh or kW, where rows give their unit
    columns: dict[str, Any]  # `estimated` and `revised`, as `Readings` has them


class LabelReader:
    def __init__(
        self, roles: Roles, options: ReadOptions, quantity: Quantity, numbers: Numbers
    ) -> None:
        self.roles, self.options, self.quantity, self.numbers = roles, options, quantity, numbers
        self.columns = {role: found for role in ROLES if (found := roles.all(role))}
        self.naming = [*self.columns.get("direction", []), *self.columns.get("channel", [])]
        self.words: dict[str, dict[str, str]] = {"directions": {}, "qualities": {}}
        """The source's words that were met, with what they were taken to mean."""
        self._directions = {word(text): each for text, each in options.directions.items()}
        self._qualities = {word(text): each for text, each in options.qualities.items()}
        self._revisions = Stamps(options, tuple)
        self._unit_seen = False

    def other_energy(self, chunk: Chunk) -> Flags:
        """The rows of reactive energy, and those of a direction that the user ignores."""
        rows = np.zeros(len(chunk), bool)
        for column in map(chunk.column, [*self.naming, *self.columns.get("unit", [])]):
            meant = [self._directions.get(word(text)) for text in column.spellings]
            reactive = column.spellings.str.contains(REACTIVE).to_numpy()
            unnamed = np.array([each is None for each in meant], bool)
            rows |= column.rows_with((reactive & unnamed) | (np.array(meant) == "ignore"))
        return rows

    def read(self, chunk: Chunk, lengths: Ints | None, date_order: Any) -> Labels:
        """`lengths` are the intervals that the rows declare, in seconds."""
        factors: float | Floats = self.options.multiplier or 1.0
        columns: dict[str, Any] = {}
        for at in self.columns.get("multiplier", []):
            factors = factors * self._multipliers(chunk.column(at))
        for at in self.columns.get("estimated", []):
            estimated, missing = self._quality(chunk.column(at), self.roles[at].yes_or_no)
            columns["estimated"] = estimated | columns.get("estimated", False)
            factors = np.where(missing, np.nan, factors) if missing.any() else factors
        for column in map(chunk.column, self.columns.get("notes", [])):
            noted = np.array(column.spellings.str.contains(ESTIMATE))
            noted[noted] = [quality_in(t) == "estimated" for t in column.spellings.filter(noted)]
            columns["estimated"] = column.rows_with(noted) | columns.get("estimated", False)
        for column in map(chunk.column, self.columns.get("revised", [])):
            self._revisions.order = self._revisions.order or date_order
            seconds = self._revisions.read(column)
            column.refuse_any((seconds < 0) & ~column.rows_with(column.blank), NOT_A_STAMP)
            columns["revised"] = seconds.clip(0)
        return Labels(*self._channels(chunk, lengths), factors, self._units(chunk), columns)

    def _channels(self, chunk: Chunk, lengths: Ints | None) -> tuple[list[Channel], Ints | None]:
        columns = [chunk.column(at) for at in self.naming]
        if not columns and (lengths is None or lengths.min() == lengths.max()):
            return [Channel("", interval=0 if lengths is None else int(lengths[0]))], None
        codes = np.zeros(len(chunk), np.int64) if lengths is None else lengths
        for column in columns:
            codes = distinct(codes.astype(np.int64) * len(column.spellings) + column.codes)[0]
        codes = distinct(codes)[0]
        example = np.zeros(codes.max() + 1, np.int64)  # the first row of each channel
        example[codes[::-1]] = np.arange(len(codes))[::-1]
        channels = [self._channel(columns, row) for row in example.tolist()]
        if lengths is not None:
            declared = zip(channels, lengths[example].tolist(), strict=True)
            channels = [channel._replace(interval=length) for channel, length in declared]
        return channels, codes

    def _channel(self, columns: list[Column], row: int) -> Channel:
        """The first column gives the direction, and all of them together give the name."""
        if not columns:
            return Channel("")
        first, *others = [each.spellings[int(each.codes[row])] for each in columns]
        usual = flow_in(first)
        stated = self._directions.get(word(first))
        direction = stated or (usual and usual.direction) or self._directions.get("*")
        if direction is None or direction == "ignore":
            self.words["directions"].setdefault(first, "?")
            self.options.doubt(
                columns[0].error(
                    row,
                    "is not a known direction or channel. Say what it is with --direction "
                    "WORD=MEANING: import for energy from the grid, export for energy fed into "
                    "it, or ignore.",
                )
            )
            return Channel("")
        self.words["directions"][first] = direction
        # Words that only give the direction, such as "import" and "consumption", name one channel.
        names = ["" if usual == Flow(direction) else word(first), *map(word, others)]
        scheme = " ".join(word(self.roles[at].text) for at in self.naming)
        return Channel("", direction == "export", scheme, " ".join(names).strip())

    def _multipliers(self, column: Column) -> Floats:
        values = self.numbers.read(column)
        unusable = ~(np.isfinite(values) & (values > 0))
        if unusable.any():
            fault = "is no multiplier. Write 1 for none, or leave the column out with --ignore."
            self.options.doubt(column.error(int(unusable.argmax()), fault))
        return np.where(unusable, 1, values)

    def _quality(self, column: Column, yes_or_no: bool) -> tuple[Flags, Flags]:
        """Which rows are estimated, and which are missing."""

        def meaning(text: str) -> str:
            return self._qualities.get(word(text)) or quality_in(text, yes_or_no) or "?"

        meant = np.array([meaning(text) for text in column.spellings], object)
        meant[column.blank & (meant == "?")] = "actual"
        self.words["qualities"] |= {
            t: str(m) for t, m in zip(column.spellings, meant, strict=True) if t
        }
        if (unknown := column.rows_with(meant == "?")).any():
            fault = (
                "is not a known quality. Say what it is with --quality WORD=MEANING: actual, "
                "estimated or missing. If the column is no quality, leave it out with --ignore."
            )
            self.options.doubt(column.error(int(unknown.argmax()), fault))
        return column.rows_with(meant == "estimated"), column.rows_with(meant == "missing")

    def _units(self, chunk: Chunk) -> Floats | None:
        """From a column of units, or else from labels such as "Active Import (kW)"."""
        labelled = (at for at in self.naming if any(map(unit_in, chunk.column(at).spellings)))
        at = next(iter(self.columns.get("unit", labelled)), None)
        if at is None or self.options.given("unit"):
            return None
        column = chunk.column(at)
        units = [unit_in(text) for text in column.spellings]
        if not self._unit_seen and any(units):
            self.quantity = replace(self.quantity, unit=next(filter(None, units)))
            self._unit_seen = True
        fits = [unit is not None and unit.endswith("h") != self.quantity.power for unit in units]
        column.refuse_any(
            column.rows_with(~(np.array(fits) | column.blank)),
            f"is not a unit that goes with {self.quantity.unit}. Leave such rows out with "
            "--direction WORD=ignore.",
        )
        return np.array([UNITS[unit or self.quantity.unit] for unit in units])[column.codes]


def distinct(values: Ints) -> tuple[Ints, Ints]:
    """Each value's position among the distinct ones, and those in the order they first appear."""
    encoded = pl.Series(values).to_arrow().dictionary_encode()
    return pl.Series(encoded.indices).to_numpy(), pl.Series(encoded.dictionary).to_numpy()
