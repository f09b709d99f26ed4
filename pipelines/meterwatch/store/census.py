"""The fleet's census from the indexes of its batches, without reading a reading."""

import numpy as np
import polars as pl

from meterwatch.data.fleet import CENSUS
from meterwatch.data.readings import DAY
from meterwatch.data.series.intervals import LASTING_STEPS, nominal

TOTALS = dict.fromkeys([*CENSUS, "batches"], pl.Int64) | {"meter_id": pl.String}


def add_up(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for a meter that two batches know, with the interval that merging will give it."""
    sure = pl.col("interval").filter(pl.col("readings") > LASTING_STEPS, pl.col("interval") > 0)
    return rows.group_by("meter_id", maintain_order=True).agg(
        pl.coalesce(sure.filter(sure < DAY).max(), sure.min(), 0).alias("interval"),
        pl.col("first").min(),
        pl.col("last").max(),
        pl.col("readings").sum(),
        pl.col("batches").sum(),
    )


def as_census(rows: pl.DataFrame) -> pl.DataFrame:
    first, last, count, interval = (
        rows[name].to_numpy() for name in ("first", "last", "readings", "interval")
    )
    # A daily meter that arrives a day at a time shows its interval in no single batch.
    mean_step = nominal((last - first) // np.maximum(count - 1, 1))
    interval = np.where(interval > 0, interval, mean_step)
    slots = np.rint((last - first) / np.maximum(interval, 1)).astype(np.int64) + 1
    count = np.where(rows["batches"].to_numpy() > 1, np.minimum(count, slots), count)
    columns = [rows["meter_id"], interval, first * 1_000_000, last * 1_000_000, count]
    return pl.DataFrame(dict(zip(CENSUS, columns, strict=True)), schema=CENSUS)
