"""Numbers, with whichever decimal mark the file shows that it uses."""

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Floats
from meterwatch.readers.cells.column import Column

SEPARATORS = " '\u2019"  # of thousands, whatever the decimal mark
MARKS = {"point": (".", ","), "comma": (",", ".")}


def _grammar(decimal: str, thousands: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{thousands}{SEPARATORS}][0-9]{{3}})+)"
    return (
        rf"(?i)^[+-]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+|inf|infinity)(e[+-]?[0-9]+)?$"
    )


class Numbers:
    """Reads the columns of one sheet. The first number that shows the decimal mark settles it."""

    def __init__(self, mark: str | None, commas_likely: bool = False) -> None:
        self.mark = mark
        self.commas_likely = commas_likely

    def read(self, column: Column) -> Floats:
        """NaN where a cell is empty."""
        if column.is_number:
            return pl.Series(column.cells).cast(pl.Float64).to_numpy()
        text = _plain(column.spellings)
        valid = _validity(text)
        self.mark = self.mark or self._settle(column, text, valid)
        decimal, thousands = MARKS[self.mark or "point"]
        column.refuse_any(
            column.rows_with(~valid[self.mark or "point"] & ~column.blank),
            f"is not a number with a decimal {self.mark or 'point'}. Correct or empty the cell, "
            "or give the file's mark with --decimal point or --decimal comma.",
        )
        digits = text.str.replace_all(f"[{thousands}{SEPARATORS}]", "").str.replace(
            decimal, ".", literal=True
        )
        return digits.cast(pl.Float64, strict=False).to_numpy()[column.codes]

    def _settle(self, column: Column, text: pl.Series, valid: dict[str, Flags]) -> str | None:
        points = int((valid["point"] & ~valid["comma"]).sum())
        commas = int((valid["comma"] & ~valid["point"]).sum())
        if points or commas:
            return "point" if points >= commas else "comma"
        doubtful = text.str.contains("[.,]" if self.commas_likely else ",").to_numpy()
        column.refuse_any(
            column.rows_with(doubtful & valid["point"]),
            "may have a decimal mark or a thousands mark, and no other number tells which. "
            "Give --decimal point or --decimal comma.",
        )
        return "point" if text.str.contains(".", literal=True).any() else None


def looks_numeric(column: Column) -> bool:
    """Whether every cell is a quantity. Codes such as 007 and long serial numbers are not."""
    text = _plain(column.spellings).filter(pl.Series(~column.blank))
    if text.is_empty() or text.str.contains(r"^0[0-9]|^[0-9]{12}|[a-zA-Z]").any():
        return False
    return any(valid.all() for valid in _validity(text).values())


def _plain(text: pl.Series) -> pl.Series:
    text = text.str.normalize("NFKC").str.replace("−", "-")
    return text.str.strip_chars("$€£ ").str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")


def _validity(text: pl.Series) -> dict[str, Flags]:
    return {name: np.asarray(text.str.contains(_grammar(*marks))) for name, marks in MARKS.items()}
