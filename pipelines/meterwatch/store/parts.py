"""A part is an immutable Parquet file of one batch: a row per series, by its meter's hash.

A remainder in data/ holds parts and cannot be read again, so a change to them needs an upgrade.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from meterwatch.core.arrays import Flags, Ints
from meterwatch.data.readings import Readings
from meterwatch.data.series.channels import SEPARATOR, meters_of
from meterwatch.data.series.packing import pack, unpack

# The unit of reading: small enough that fetching one meter is quick.
READINGS_PER_GROUP = 100_000
INDEX = ["hash", "meter_id", "interval", "first", "last", "readings", "mean_kwh"]
"""Figures of the whole meter, which each of its series repeats."""

EVER = -(2**40)
"""A second before every reading."""
Wanted = range | Ints
"""A range of hashes, or single ones."""


def write_part(path: Path, readings: Readings, summary: pl.DataFrame) -> None:
    """`readings` are in the order of their hashes, and `summary` has a row for each meter."""
    readings = readings.flatten()
    table = pack(readings)
    # A meter whose use needs other batches, such as a dial's, must still be in the census.
    counted = pl.max_horizontal("readings", pl.col("stored").clip(0, 1))
    figures = summary.with_columns(readings=counted, meter_interval="interval")
    if summary["meter_id"].to_list() != readings.meter_ids:
        meters = pl.DataFrame({"meter_id": meters_of(readings.meter_ids)})
        figures = meters.join(figures, "meter_id", maintain_order="left")
    for name in ("meter_interval", *INDEX[3:]):
        table = table.append_column(name, figures[name].to_arrow())
    _, starts = np.unique(readings.offsets[:-1] // READINGS_PER_GROUP, return_index=True)
    with pq.ParquetWriter(
        path, table.schema, compression="lz4", use_dictionary=False, write_statistics=["hash"]
    ) as writer:
        for start, stop in zip(starts, [*starts[1:], len(readings)], strict=True):
            writer.write_table(table.slice(start, stop - start))


def read_part(file: IO[bytes], wanted: Wanted, since: int) -> Readings:
    table = _row_groups(file, wanted)
    readings = unpack(table)
    keep = among(pl.Series(table["hash"]).to_numpy(), wanted)
    if keep.all() and since == EVER:
        return readings
    return readings.since(since, np.flatnonzero(keep))


def read_index(file: IO[bytes]) -> pl.DataFrame:
    """A row per meter, with the columns of `INDEX`."""
    index = pl.read_parquet(file, columns=[*INDEX, "meter_interval"])
    index = index.with_columns(interval="meter_interval").select(INDEX)
    ids = index["meter_id"]
    if not (ids.str.contains(SEPARATOR, literal=True).any() or (ids == ids.shift()).any()):
        return index
    meters = pl.col("meter_id").str.split(SEPARATOR).list.first()
    return index.with_columns(meters).unique("meter_id", maintain_order=True)


def overlaps(wanted: Wanted, low: int, high: int) -> bool:
    """Whether any wanted hash lies from `low` to `high`, both included."""
    if isinstance(wanted, range):
        return wanted.start <= high and low < wanted.stop
    return bool(np.searchsorted(wanted, low) < np.searchsorted(wanted, high, "right"))


def _row_groups(file: IO[bytes], wanted: Wanted) -> pa.Table:
    part = pq.ParquetFile(file)
    limits: Sequence[pq.Statistics] = [
        part.metadata.row_group(group).column(0).statistics for group in range(part.num_row_groups)
    ]
    groups = [group for group, of in enumerate(limits) if overlaps(wanted, of.min, of.max)]
    return part.read_row_groups(groups, use_threads=False)


def among(hashes: Ints, wanted: Wanted) -> Flags:
    if isinstance(wanted, range):
        return (hashes >= wanted.start) & (hashes < wanted.stop)
    return np.isin(hashes, wanted)
