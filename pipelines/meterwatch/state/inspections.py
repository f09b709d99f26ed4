"""Inspections: those that people report, merged with those in ingested files.

Rows are only appended. A later row corrects or retracts an earlier one of the same meter and date.
"""

import datetime as dt
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from meterwatch.core.files import replacing, stamp_of
from meterwatch.data.fleet import Fleet, FleetWith
from meterwatch.data.tables import DETAILS, combine, known_from
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import (
    UtcDateTime,
    begin_read,
    begin_write,
    insert_frame,
    metadata,
    read_frame,
)
from meterwatch.store import Store
from meterwatch.store.erasures import without_erased
from meterwatch.store.manifest import MANIFEST, StoredBatch, number_of
from meterwatch.store.snapshot import open_store

inspections_table = sa.Table(
    "inspections",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("recorded_at", UtcDateTime, nullable=False),
    sa.Column("recorded_by", sa.Text, nullable=False),
    # The newest batch at that time. The row follows that batch's rows, and precedes later ones.
    sa.Column("batch_number", sa.Integer, nullable=False),
    sa.Column("meter_id", sa.Text, nullable=False, index=True),
    sa.Column("date", sa.Date),
    sa.Column("reported", sa.Date),  # the watermark, from which an undated inspection counts
    # For a row that replaces an undated row of a file: that file's batch. Withdrawing readings can
    # move the day from which the file counts, and this row's `reported` then moves with it.
    sa.Column("replaced_batch_number", sa.Integer),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("kind", sa.Text),
    sa.Column("recovered_kwh", sa.Float),
    sa.Column("recovered_amount", sa.Float),
    sa.Column("is_retraction", sa.Boolean, nullable=False),
)

CHANGE_START = pl.coalesce("onset", pl.col("scored_through") - dt.timedelta(weeks=12))
"""When a lead's change began. One without an onset is taken to reach back twelve weeks."""

type MeterFilter = Collection[str] | sa.Select[Any] | None
"""Meter ids, a query that gives them, or None for all meters."""


def load_fleet(workspace: Workspace, store: Store | None = None) -> Fleet:
    """Return the fleet of `store`, by default the workspace's, with every inspection in force."""
    store = store or open_store(workspace)
    with begin_read(workspace) as connection:
        recorded = select_recorded_rows(connection)
    return _join_inspections(store, recorded)


def load_snapshot_fleet(workspace: Workspace) -> Fleet:
    """Return the fleet as training sees it: with the snapshot in place of the database."""
    store, path = open_store(workspace), workspace.outcome_snapshot
    return _join_inspections(store, pl.read_parquet(path.read_bytes())) if path.exists() else store


def read_inspections(workspace: Workspace) -> pl.DataFrame:
    """Return the inspections in force, without loading the store's other tables."""
    with begin_read(workspace) as connection:
        return select_inspections(connection, workspace)


def select_inspections(
    connection: sa.Connection, workspace: Workspace, meters: MeterFilter = None
) -> pl.DataFrame:
    """Return the inspections in force. Those of other meters than `meters` may be incomplete."""
    return _merge_rows(_load_ingested_rows(workspace), select_recorded_rows(connection, meters))


def index_undated_batches(workspace: Workspace) -> dict[tuple[str, dt.date], int]:
    """Return the batch number of each ingested, undated row, by its meter and day `reported`."""
    undated = _load_ingested_rows(workspace).filter(pl.col("date").is_null())
    return {(row["meter_id"], row["reported"]): row["batch_number"] for row in undated.to_dicts()}


def select_recorded_rows(connection: sa.Connection, meters: MeterFilter = None) -> pl.DataFrame:
    """Return the database's rows about `meters`, oldest first, superseded ones included."""
    query = inspections_table.select().order_by(inspections_table.c.id)
    if meters is not None:
        query = query.where(inspections_table.c.meter_id.in_(meters))
    return read_frame(connection, query)


def has_later_rows(workspace: Workspace, batch: StoredBatch) -> bool:
    """Return whether a row recorded after `batch` could have replaced one of its inspections."""
    if "inspections" not in batch.rows:
        return False
    with begin_read(workspace) as connection:
        recorded = select_recorded_rows(connection)
    later = recorded.filter(pl.col("batch_number").cum_max() >= number_of(batch.id))
    ingested = combine("inspections", [Store(workspace.store).frame(batch.key, "inspections")])
    pairs = later.select("meter_id", "date").join(ingested.select("meter_id", "date"), "meter_id")
    # An undated inspection may count from any date.
    return bool((pairs["date"] == pairs["date_right"]).fill_null(True).any())


def join_outcomes(leads: pl.DataFrame, inspections: pl.DataFrame) -> pl.DataFrame:
    """Add to `leads` the `outcome` and date `inspected` of the last visit since each change."""
    conclusive = inspections.filter(pl.col("outcome") != "no_access").select(
        "meter_id", "outcome", inspected=known_from(inspections).fill_null(dt.date.max)
    )
    latest = conclusive.sort("inspected", maintain_order=True).unique("meter_id", keep="last")
    joined = leads.join(latest, "meter_id", "left", maintain_order="left")
    return joined.with_columns(
        pl.when(pl.col("inspected") >= CHANGE_START).then(pl.col("outcome", "inspected"))
    )


def write_snapshot(workspace: Workspace) -> None:
    """Write the database's rows into data/, where DVC versions them with the readings.

    Rows that only the old snapshot has, as in a clone, are first put back into the database.
    The caller holds the workspace's lock.
    """
    path = workspace.outcome_snapshot
    with begin_write(workspace) as connection:
        rows = select_recorded_rows(connection)
        previous = pl.read_parquet(path.read_bytes()) if path.exists() else rows.clear()
        lost = without_erased(workspace, previous.join(rows, ["recorded_at", "meter_id"], "anti"))
        first_id = min([0, *rows["id"].head(1)]) - lost.height
        restored = lost.sort("id").with_columns(id=first_id + pl.int_range(pl.len()))
        insert_frame(connection, inspections_table, restored)
    if not (rows := pl.concat([restored, rows])).equals(previous):
        with replacing(path) as temporary_path:
            rows.write_parquet(temporary_path)


def _join_inspections(store: Store, recorded: pl.DataFrame) -> Fleet:
    inspections = _merge_rows(store.inspection_rows, recorded)
    return FleetWith(store, replace(store.tables, inspections=inspections))


def _merge_rows(ingested: pl.DataFrame, recorded: pl.DataFrame) -> pl.DataFrame:
    """Put both kinds of row in their order of arrival, and keep those that are in force."""
    unused_details = [name for name in DETAILS if not recorded[name].count()]
    if recorded["replaced_batch_number"].count() and ingested.height:
        days = ingested.select("reported", replaced_batch_number="batch_number").unique()
        recorded = recorded.update(days, "replaced_batch_number")
    bookkeeping = ("id", "recorded_at", "recorded_by", "replaced_batch_number")
    recorded = recorded.drop(*bookkeeping, *unused_details)
    # Withdrawing the newest batch lowers the number that later rows get.
    recorded = recorded.with_columns(pl.col("batch_number").cum_max())
    rows = pl.concat([ingested, recorded], how="diagonal_relaxed")
    rows = rows.sort("batch_number", maintain_order=True).drop("batch_number")
    return combine("inspections", [rows])


def _load_ingested_rows(workspace: Workspace) -> pl.DataFrame:
    return _read_ingested_rows(workspace.store, stamp_of(workspace.store / MANIFEST))


@lru_cache(maxsize=1)
def _read_ingested_rows(store_directory: Path, manifest_signature: object) -> pl.DataFrame:
    """`manifest_signature` only keys the cache."""
    return Store(store_directory).inspection_rows
