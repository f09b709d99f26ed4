"""Writing the inspection list."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from meterwatch.core.files import replacing
from meterwatch.errors import MeterwatchError

FORMATS = (".csv", ".parquet", ".html")


def check_destination(path: Path, inputs: Sequence[Path] = ()) -> None:
    if path.resolve() in [each.resolve() for each in inputs]:
        raise MeterwatchError(f"{path} is being scored, and would be lost. Choose another --out.")
    if path.suffix.lower() not in FORMATS:
        raise MeterwatchError(f"Cannot write {path}: end its name with {', '.join(FORMATS)}.")


def write_table(leads: pl.DataFrame, path: Path) -> None:
    with replacing(path) as scratch:
        if path.suffix.lower() == ".parquet":
            leads.write_parquet(scratch)
        else:
            as_text(leads).write_csv(scratch)


def as_text(rows: pl.DataFrame) -> pl.DataFrame:
    """For a CSV file: a spreadsheet would run text that starts like a formula."""
    return rows.with_columns(pl.col(pl.String).str.replace(r"^[=+\-@\t\r]", "'$0"))
