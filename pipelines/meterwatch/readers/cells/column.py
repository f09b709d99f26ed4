"""Cells of one column. Text repeats, so each spelling is parsed once and then looked up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from meterwatch.core.arrays import Flags, Ints
from meterwatch.errors import MeterwatchError

NOTHING = ["", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "n.a.", "<na>", r"\n", "missing"]
NOTHING += ["-", "--", "–", "—", "?"]


@dataclass(frozen=True)
class Column:
    cells: pa.ChunkedArray
    place: Callable[[int], str]
    """Where the cell at a position is, in the user's terms."""

    @property
    def is_number(self) -> bool:
        return bool(pa.types.is_floating(self.cells.type) or pa.types.is_integer(self.cells.type))

    @property
    def is_text(self) -> bool:
        return "string" in str(self.cells.type)

    @property
    def spellings(self) -> pl.Series:
        """The distinct cells as text, without padding. An empty cell is an empty string."""
        return self._encoded[0]

    @property
    def codes(self) -> Ints:
        """Each cell's position in `spellings`."""
        return self._encoded[1]

    @cached_property
    def blank(self) -> Flags:
        """Which spellings stand for no value."""
        return self.spellings.str.to_lowercase().is_in(NOTHING).to_numpy()

    def text(self) -> pl.Series:
        return self.spellings.set(pl.Series(self.blank), None).gather(self.codes)

    def respelled(self, spellings: pl.Series) -> Column:
        """The same rows, with other text for each of the spellings."""
        indices = pl.Series(self.codes).cast(pl.Int32).to_arrow()
        cells = pa.DictionaryArray.from_arrays(indices, spellings.to_arrow())
        return Column(pa.chunked_array([cells.dictionary_decode()]), self.place)

    def rows_with(self, spellings: Flags) -> Flags:
        return spellings[self.codes] if spellings.any() else np.zeros(len(self.cells), bool)

    def matching(self, pattern: str) -> Flags:
        return self.rows_with(self.spellings.str.contains(pattern).to_numpy())

    def refuse_any(self, rows: Flags, fault: str) -> None:
        if rows.any():
            raise self.error(int(rows.argmax()), fault)

    def error(self, row: int, fault: str) -> MeterwatchError:
        text = self.spellings[int(self.codes[row])][:40]
        return MeterwatchError(
            f"{self.place(row)}: {repr(text) if text else 'an empty cell'} {fault}"
        )

    @cached_property
    def _encoded(self) -> tuple[pl.Series, Ints]:
        chunks = self.cells.dictionary_encode().unify_dictionaries().chunks
        if not chunks:
            return pl.Series(dtype=pl.String), np.empty(0, np.int32)
        spellings = normalize_text(pl.Series(chunks[0].dictionary))
        codes = pl.Series(pa.chunked_array([chunk.indices for chunk in chunks]))
        if codes.has_nulls():
            codes = codes.cast(pl.Int32).fill_null(len(spellings))
            spellings = spellings.extend_constant("", 1)
        return spellings, codes.to_numpy()


def normalize_text(values: pl.Series) -> pl.Series:
    """Return `values` as trimmed NFC text, with "" for a null."""
    if values.dtype.is_nested():
        return pl.Series([str(value) for value in values.to_list()], dtype=pl.String)
    text = values.cast(pl.String).fill_null("")
    if values.dtype.is_float():
        return text.str.strip_suffix(".0")
    # ="007" and '007 are how exports keep a spreadsheet from dropping the zeros.
    text = text.str.normalize("NFC").str.strip_chars()
    return text.str.replace(r"""^="(.*)"$|^'([0-9]+)$""", "$1$2")
