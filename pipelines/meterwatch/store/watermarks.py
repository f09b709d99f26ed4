"""The watermarks that the manifest records: the store's own, and those of earlier moments."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from meterwatch.data.readings import DAY, Readings
from meterwatch.data.watermark import compute_watermark_day
from meterwatch.store.census import as_census
from meterwatch.store.manifest import Manifest, StoredBatch
from meterwatch.store.snapshot import Store

RECENT_DAY_COUNT, RECENT_FLEET_COUNT = 14, 2
"""A meter is active if it is in the newest batches. Those must end on this many different days,
and add up to this many whole fleets, so that frequent files from a few meters are not enough."""


def add_watermarks(directory: Path, manifest: Manifest, previous: Manifest) -> None:
    """Set `manifest.watermark_day` and `manifest.report_days` for the store in `directory`.

    An undated inspection counts from the watermark at its ingest or, if it came before all
    readings and bills, from the watermark of their first batch. Days are reused from `previous`
    as far as both manifests start with the same batches.
    """
    store, batches, timezone = Store(directory, manifest), manifest.batches, manifest.timezone
    manifest.watermark_day = _compute_store_watermark(store, timezone)
    first_index = next((i for i, batch in enumerate(batches) if _has_energy(batch)), len(batches))
    for index, batch in enumerate(batches):
        if "inspections" not in batch.rows:
            continue
        prefix = batches[: max(index, first_index) + 1]
        if batch.id in previous.report_days and previous.batches[: len(prefix)] == prefix:
            day = previous.report_days[batch.id]
        elif _has_undated_rows(store.frame(batch.key, "inspections")):
            day = _compute_store_watermark(Store(directory, Manifest(batches=prefix)), timezone)
        else:
            day = None
        manifest.report_days[batch.id] = day


def _has_energy(batch: StoredBatch) -> bool:
    return bool(batch.parts) or "bills" in batch.rows


def _has_undated_rows(inspections: pl.DataFrame) -> bool:
    return "date" not in inspections.columns or inspections["date"].has_nulls()


def _compute_store_watermark(store: Store, timezone: str) -> int | None:
    """Only active meters count, so that years of removed meters cannot hold it back."""
    meters = pl.concat([_summarize_readings(store, timezone), _summarize_bills(store)])
    meters = meters.sort("last_day", "period_days").unique("meter_id", keep="last")
    recent_ids, end_days, row_count = [meters["meter_id"].clear()], set(), 0
    for rows in _iterate_newest_batches(store):
        recent_ids.append(rows["meter_id"])
        end_days.add(rows["last_day"].quantile(0.5, "lower"))
        row_count += rows.height
        if len(end_days) >= RECENT_DAY_COUNT and row_count >= RECENT_FLEET_COUNT * meters.height:
            break
    active = meters.filter(pl.col("meter_id").is_in(pl.concat(recent_ids).implode()))
    return compute_watermark_day(active["last_day"].to_numpy(), active["period_days"].to_numpy())


def _iterate_newest_batches(store: Store) -> Iterator[pl.DataFrame]:
    """Yield, newest batch first, the `meter_id` and UTC `last_day` of each meter in the batch."""
    for batch in filter(_has_energy, reversed(store.manifest.batches)):
        tables = [
            index.select("meter_id", last_day=pl.col("last") // DAY) for index in store.index(batch)
        ]
        if "bills" in batch.rows:
            bills = store.frame(batch.key, "bills")
            tables.append(bills.select("meter_id", last_day=pl.col("end").cast(pl.Int64)))
        yield pl.concat(tables).group_by("meter_id").max()


def _summarize_readings(store: Store, timezone: str) -> pl.DataFrame:
    summary = as_census(store.index_totals())
    intervals, meter_count = summary["interval"].to_numpy(), summary.height
    last_readings = Readings(
        summary["meter_id"].to_list(),
        intervals,
        np.arange(meter_count + 1),
        summary["last"].dt.epoch("s").to_numpy(),
        np.zeros(meter_count),
    )
    return summary.select("meter_id").with_columns(
        last_day=last_readings.known_on(timezone).astype(np.int64),
        period_days=np.where(intervals > DAY, intervals // DAY, 0),
    )


def _summarize_bills(store: Store) -> pl.DataFrame:
    end_day = pl.col("end").cast(pl.Int64)
    period_days = end_day.unique().sort().diff().median().fill_null(30).cast(pl.Int64)
    bills = store.table("bills")
    return bills.group_by("meter_id").agg(last_day=end_day.max(), period_days=period_days)
