"""Segments: runs of batches, copied into the cache in a form that is quick to read.

A year of daily batches is 365 files for each meter. A segment holds the rows of up to 64 batches,
by meter and uncompressed, so a read maps a few files and touches only the rows that it wants.
Nothing is merged away, and the batches stay, so a segment changes no reading and can be deleted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from meterwatch.core.files import hash_of, replacing
from meterwatch.data.readings import Readings
from meterwatch.data.series.merge import sure_intervals
from meterwatch.data.series.packing import pack, unpack
from meterwatch.data.series.rows import count_by_meter
from meterwatch.data.series.whole import hash_ranges, in_hash_order
from meterwatch.store.manifest import StoredBatch, number_of
from meterwatch.store.parts import Wanted, among, overlaps

FOLDER, CENSUS = "segments", "census.parquet"
SIZES = (64, 16, 4)
"""Batches are grouped by their numbers, so that a withdrawal remakes only one segment."""
READINGS_PER_FILE = 4_000_000


@dataclass(frozen=True)
class Segment:
    batches: Sequence[StoredBatch]

    @cached_property
    def name(self) -> str:
        return hash_of([batch.key for batch in self.batches])

    @cached_property
    def ranges(self) -> list[range]:
        """The hashes of the meters in each of its files."""
        readings = sum(part.readings for batch in self.batches for part in batch.parts)
        return hash_ranges(readings, READINGS_PER_FILE)

    @cached_property
    def last(self) -> int:
        return max(batch.last or 0 for batch in self.batches)


def segments_of(batches: Sequence[StoredBatch], sizes: Sequence[int], newest: int) -> list[Segment]:
    """The batches that have readings, in their order, in the largest groups of these
    `sizes` that are complete once batch number `newest` is in."""

    def group(batch: StoredBatch) -> object:
        number = number_of(batch.id)
        full = (size for size in sizes if -(-number // size) * size <= newest)
        size = next(full, None)
        return batch.id if size is None or batch.logged else (size, -(-number // size))

    with_readings = (batch for batch in batches if batch.parts)
    return [Segment(list(run)) for _, run in groupby(with_readings, group)]


def write_file(folder: Path, hashes: range, pieces: Sequence[Readings]) -> None:
    """`pieces` are the rows of these meters in each batch, oldest first."""
    table = pack(_joined(in_hash_order(Readings.concatenate(pieces))))
    with (
        replacing(folder / f"{hashes.start}.arrow") as path,
        pa.ipc.new_file(str(path), table.schema) as writer,
    ):
        writer.write_table(table)


def read_files(folder: Path, segment: Segment, wanted: Wanted, since: int) -> Iterator[Readings]:
    for hashes in segment.ranges:
        if overlaps(wanted, hashes.start, hashes.stop - 1):
            path = folder / f"{hashes.start}.arrow"
            table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
            rows = np.flatnonzero(among(pl.Series(table["hash"]).to_numpy(), wanted))
            if len(rows):
                readings = unpack(table.slice(rows[0], rows[-1] + 1 - rows[0]))
                yield readings.since(since, rows - rows[0])


def _joined(series: Readings) -> Readings:
    """A series that goes on exactly where the one before it ends becomes a part of that one."""
    # An undated row takes its version from its whole series, so those must stay apart.
    if not len(series.kwh) or series.revised is not None:
        return series
    intervals, names = sure_intervals(series), pl.Series(series.meter_ids)
    firsts = series.seconds[np.minimum(series.offsets[1:-1], len(series.kwh) - 1)]
    follows = (names[1:] == names[:-1]).to_numpy() & (intervals[1:] == intervals[:-1])
    follows &= (intervals[1:] > 0) & (firsts == series.last_seconds()[:-1] + intervals[1:])
    if series.export_kwh is not None:  # only a series that exports can replace an export
        follows &= np.diff(count_by_meter(series, series.export_kwh > 0) > 0) == 0
    heads = np.flatnonzero(np.append(True, ~follows))
    return replace(
        series,
        meter_ids=names.gather(heads).to_list(),
        intervals=series.intervals[heads],
        offsets=np.append(series.offsets[heads], len(series.kwh)),
    )
