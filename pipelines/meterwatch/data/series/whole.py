"""Whole meters from chunks of rows, in memory that does not grow with the file."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

import numpy as np
import polars as pl
import pyarrow as pa

from meterwatch.data.readings import Readings
from meterwatch.data.series.packing import pack, unpack
from meterwatch.data.series.rows import HASHES, gather, hashes_of, span

ROWS_PER_PARTITION = 2_000_000
# Every partition reads a little of every run, so runs are as long as memory comfortably allows.
ROWS_PER_RUN = 8_000_000


def whole_meters(chunks: Iterable[Readings]) -> Iterator[Readings]:
    """For rows that are grouped by meter: only a chunk's last meter can go on in the next."""
    held: list[Readings] = []
    for chunk in chunks:
        if (count := len(chunk)) > 2 and len(chunk.kwh) >= ROWS_PER_PARTITION // 8:
            # The inner meters are whole already, and need no copying. Those at the ends are
            # copied, or they would keep the chunk in memory.
            yield span(chunk, 1, count - 1)
            chunk = chunk.select(np.array([0, count - 1]))
        held.append(chunk)
        if sum(len(each.kwh) for each in held) >= ROWS_PER_PARTITION:
            rows = gather(held)
            held = [span(rows, len(rows) - 1, len(rows))]
            if len(rows) > 1:
                yield span(rows, 0, len(rows) - 1)
    if held:
        yield gather(held)


class Spill:
    """For rows in any order: runs that are sorted by the meters' hashes wait on disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows = 0
        self._held: list[Readings] = []
        self._runs: list[tuple[Path, int, int]] = []  # with their least and greatest hash

    def add(self, chunk: Readings) -> None:
        if not len(chunk):
            return
        self._held.append(chunk)
        self.rows += len(chunk.kwh)
        if sum(len(each.kwh) for each in self._held) >= 0.9 * ROWS_PER_RUN:  # some rows are empty
            self.flush()

    def flush(self) -> None:
        if not self._held:
            return
        rows = gather(self._held)
        self._held = []
        table = pack(rows).sort_by("hash")
        path, hashes = self.folder / uuid4().hex, table["hash"]
        self._runs.append((path, hashes[0].as_py(), hashes[-1].as_py()))
        with pa.ipc.new_file(str(path), table.schema) as writer:
            writer.write_table(table)
        self._held = []

    def read(self, hashes: range) -> Readings:
        """The meters in a range of hashes, in their order, each with its rows as they came."""
        pieces = []
        for path, low, high in self._runs:
            if high < hashes.start or low >= hashes.stop:
                continue
            # Mapped afresh each time, so that pages which were read don't stay in our memory.
            table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
            start, stop = np.searchsorted(pl.Series(table["hash"]), [hashes.start, hashes.stop])
            pieces.append(unpack(table.slice(start, stop - start)))
        return in_hash_order(gather(pieces))


def in_hash_order(readings: Readings) -> Readings:
    hashes = hashes_of(readings.meter_ids)
    if (np.diff(hashes) >= 0).all():
        return readings
    return readings.select(np.argsort(hashes, kind="stable"))


def ranges_of(spills: list[Spill]) -> list[range]:
    return hash_ranges(sum(spill.rows for spill in spills), ROWS_PER_PARTITION)


def hash_ranges(rows: int, per_range: int) -> list[range]:
    count = rows // per_range + 1
    return [range(*ends) for ends in pairwise(HASHES * at // count for at in range(count + 1))]
