"""A made-up export: the line `DAYLOG 1`, then lines such as `A1 20260302 7250`, in Wh a day."""

from pathlib import Path

import polars as pl

FIRST_LINE = b"DAYLOG 1"


def read_day_log(path: Path) -> pl.DataFrame | None:
    """Every file is offered to every reader, so give None quickly for one of another kind."""
    with path.open("rb") as file:
        if file.readline(100).strip() != FIRST_LINE:
            return None
        columns = {"meter_id": pl.String, "day": pl.String, "wh": pl.Float64}
        rows = pl.read_csv(file.read(), separator=" ", has_header=False, schema=columns)
    return rows.select(
        "meter_id", timestamp=pl.col("day").str.to_datetime("%Y%m%d"), kwh=pl.col("wh") / 1000
    )
