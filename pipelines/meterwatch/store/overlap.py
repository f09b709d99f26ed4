"""How many stored readings a new batch replaces."""

import polars as pl

from meterwatch.data.frames import readings_to_frame
from meterwatch.data.readings import Readings
from meterwatch.store.manifest import Manifest, StoredBatch
from meterwatch.store.snapshot import Store


def count_replaced(batch: StoredBatch, earlier: Store) -> int:
    """Only meters whose spans meet are loaded, so a batch that follows on costs nothing."""
    if batch.first is None or batch.last is None:
        return 0
    weaker = [
        each
        for each in earlier.manifest.batches
        if each.parts
        and each.overlaps(batch.first, batch.last)
        and (each.logged or not batch.logged)
    ]
    if not (weaker and batch.parts):
        return 0
    new = Store(earlier.folder, Manifest(batches=[batch]))
    spans = pl.concat(new.index(batch)).select("meter_id", since="first", until="last")
    meets = (pl.col("first") <= pl.col("until")) & (pl.col("since") <= pl.col("last"))
    meters = {
        meter
        for each in weaker
        for index in earlier.index(each)
        for meter in index.join(spans, "meter_id").filter(meets)["meter_id"]
    }
    replaced = 0
    after = Store(earlier.folder, Manifest(batches=[*weaker, batch]))
    by_channel = any(each.channels for each in after.manifest.batches)
    for old in earlier.partitions(meters, [each.id for each in weaker]):
        merged = Readings.concatenate(list(after.partitions(old.meter_ids)))
        if by_channel:  # one channel, or an older version, need not replace the reading
            replaced += len(old.flatten().kwh) - _count_unchanged(old, merged)
        else:
            added = Readings.concatenate(list(new.partitions(old.meter_ids)))
            replaced += _count_superseded(old, added, merged)
    return replaced


def _to_frame(readings: Readings) -> pl.DataFrame:
    return readings_to_frame(readings.flatten()).select("meter_id", "timestamp", "kwh")


def _count_unchanged(old: Readings, merged: Readings) -> int:
    """Count the rows of `old` that `merged` has with the same timestamp and kWh."""
    return len(_to_frame(old).join(_to_frame(merged), ["meter_id", "timestamp", "kwh"], "semi"))


def _count_superseded(old: Readings, added: Readings, merged: Readings) -> int:
    """Count the rows of `old` that share a timestamp with a row of `added`, unless `merged` keeps
    both, as it does a day's total and that day's first half-hour."""
    keys = ["meter_id", "timestamp"]
    shared = _to_frame(old).join(_to_frame(added), keys, "semi")
    if merged.coarser is None:
        return len(shared)
    both = _to_frame(merged).filter(pl.len().over(keys) > 1)
    return len(shared.join(both, keys, "anti"))
