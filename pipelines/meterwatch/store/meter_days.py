"""The stored table of meters' days. Only the days that a change of batches touches are renewed."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from meterwatch.core.clock import wall_seconds
from meterwatch.core.executors import in_threads
from meterwatch.core.files import hash_of, replacing
from meterwatch.data.days import days_table
from meterwatch.data.readings import DAY, Readings
from meterwatch.settings.workspace import Workspace
from meterwatch.store.folders import put_in_store, scratch_in
from meterwatch.store.manifest import BLOCK_DAYS, Manifest, StoredBatch, compute_reach_days
from meterwatch.store.snapshot import Store

Span = tuple[int, int]
"""The first and the last local day."""
EVER: Span = (-(2**30), 2**30)

DAY_NUMBER = pl.col("date").cast(pl.Int32)


def changed_days(
    before: Manifest, batches: list[StoredBatch], tables: Collection[str], timezone: str
) -> Span | None:
    """The days touched by the batches of these tables that were added or removed."""
    old, new = (
        {b.key: (b, span) for b, span in _add_spans(group, timezone)}
        for group in (before.batches, batches)
    )
    changed = [(old | new)[key] for key in old.keys() ^ new.keys()]
    spans = [span for batch, span in changed if batch.rows.keys() & set(tables)]
    return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None


def stale_days(
    before: Manifest, now: Manifest, tables: Collection[str], timezone: str
) -> Span | None:
    """The same for a table that also depends on the meters table, which has no dates."""
    if changed_days(before, now.batches, ["meters"], timezone):
        return EVER
    return changed_days(before, now.batches, tables, timezone)


def covering(batches: list[StoredBatch], span: Span, timezone: str) -> list[StoredBatch]:
    """The batches that bear on these days."""
    return _filter_overlapping(_add_spans(batches, timezone), span)


def _filter_overlapping(spans: list[tuple[StoredBatch, Span]], span: Span) -> list[StoredBatch]:
    return [batch for batch, (first, last) in spans if first <= span[1] and span[0] <= last]


def _add_spans(batches: list[StoredBatch], timezone: str) -> list[tuple[StoredBatch, Span]]:
    """Pair each of `batches` with the local days that it bears on."""
    seconds = np.array([(batch.first or 0, batch.last or 0) for batch in batches], np.int64)
    days = (wall_seconds(seconds.ravel(), timezone) // DAY).reshape(-1, 2).tolist()
    rows = zip(batches, days, compute_reach_days(batches), strict=True)
    return [
        (batch, EVER if batch.first is None else (first - reach, last + reach))
        for batch, (first, last), reach in rows
    ]


def renew_meter_days(
    workspace: Workspace, batches: list[StoredBatch], before: Manifest
) -> dict[int, str]:
    """Bring the table from the state `before` up to these batches. Gives each block's folder."""
    timezone, readings = workspace.settings.timezone, [each for each in batches if each.parts]
    span = changed_days(before, batches, ["readings"], timezone)
    if span is None:
        return before.meter_days
    spans = _add_spans(readings, timezone)

    def name_block(block: int) -> str:
        days = block * BLOCK_DAYS, (block + 1) * BLOCK_DAYS - 1
        keys = [batch.key for batch in _filter_overlapping(spans, days)]
        return f"meter-days-{hash_of(block, keys)}"

    touched = range(span[0] // BLOCK_DAYS, span[1] // BLOCK_DAYS + 1)
    folders = {
        block: name
        for block, name in before.meter_days.items()
        if block not in touched and name == name_block(block)
    }
    source = Store(workspace.store, Manifest(batches=_filter_overlapping(spans, span)))

    def days_in(partition: Readings) -> pl.DataFrame:
        return days_table(partition, timezone).filter(DAY_NUMBER.is_between(*span))

    with scratch_in(workspace) as scratch:
        with _Blocks(scratch) as blocks:
            for block in before.meter_days.keys() - folders.keys():
                kept = source.frame(before.meter_days[block], "meter_days")
                blocks.write(kept.filter(~DAY_NUMBER.is_between(*span)))
            for rows in in_threads(days_in, source.partitions()):
                blocks.write(rows)
        for block in blocks.writers:
            folders[block] = name_block(block)
            put_in_store(workspace, (scratch / str(block)).rename(scratch / folders[block]))
    return dict(sorted(folders.items()))


class _Blocks(ExitStack):
    """An open Parquet file per block, so that rows need not wait in memory."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self.writers: dict[int, pq.ParquetWriter] = {}

    def write(self, rows: pl.DataFrame) -> None:
        for (block,), some in rows.group_by(DAY_NUMBER // BLOCK_DAYS):
            table = some.to_arrow()
            if block not in self.writers:
                path = self.enter_context(replacing(self._folder / f"{block}/meter_days.parquet"))
                writer = pq.ParquetWriter(
                    path, table.schema, compression="lz4", use_dictionary=["meter_id"]
                )
                self.writers[block] = self.enter_context(writer)
            self.writers[block].write_table(table)
