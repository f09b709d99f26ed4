"""Format 2's files of lead events, actions, lists, samples and queued inspections."""

import datetime as dt
from pathlib import Path

import polars as pl
import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from meterwatch.core.clock import date_of
from meterwatch.core.files import read_json
from meterwatch.readers.cells.column import normalize_text
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import insert_frame
from meterwatch.state.inspections import inspections_table
from meterwatch.state.lead_actions import lead_actions_table
from meterwatch.state.lead_events import lead_events_table
from meterwatch.state.scorings import listed_meters_table, sample_draws_table, scorings_table
from meterwatch.store import Store

_QUEUED_PATTERN = "inspections-????????T????????????-*.parquet"
"""How the endpoint named the outcomes that it left in the inbox."""


def list_lead_files(workspace: Workspace) -> list[Path]:
    """Return the paths that `import_lead_files` makes obsolete."""
    return [workspace.state / "leads", *workspace.inbox.glob(_QUEUED_PATTERN)]


def import_lead_files(connection: sa.Connection, workspace: Workspace) -> None:
    directory = workspace.state / "leads"
    for name, table in (
        ("journal", lead_events_table),
        ("acts", lead_actions_table),
        ("samples", sample_draws_table),
    ):
        insert_frame(connection, table, _read_rows(directory / f"{name}.parquet"))
    _import_latest_list(connection, directory)
    _import_queued_inspections(connection, workspace)


def _import_latest_list(connection: sa.Connection, directory: Path) -> None:
    """Earlier lists only served cursors, and no paging outlasts an upgrade."""
    paths = sorted(
        directory.glob("list-*.parquet"), key=lambda path: int(path.stem[len("list-") :])
    )
    if not paths:
        return
    summary_path = directory / "scoring.json"
    summary = read_json(summary_path) if summary_path.exists() else None
    published_at = dt.datetime.fromisoformat(summary["at"]) if summary else _get_mtime(paths[-1])
    findings = {
        name: _read_rows(directory / f"{name}.parquet").to_dicts()
        for name in ("unexplained", "common_causes")
    }
    insert = scorings_table.insert().values(
        started_at=published_at,
        published_at=published_at,
        counts=summary["counts"] if summary else {},
        **to_jsonable_python(findings, inf_nan_mode="null"),
    )
    scoring_id = connection.execute(insert.returning(scorings_table.c.id)).scalar_one()
    parts = [_read_rows(paths[-1]), _read_rows(directory / "others.parquet")]
    # The two files were written one after the other, so a kill could leave them overlapping.
    rows = pl.concat(parts, how="diagonal_relaxed").unique("meter_id", keep="first")
    if rows["rank"].is_duplicated().any():
        rows = rows.sort("rank").with_columns(rank=pl.int_range(1, pl.len() + 1))
    insert_frame(connection, listed_meters_table, rows.with_columns(scoring_id=scoring_id))


def _import_queued_inspections(connection: sa.Connection, workspace: Workspace) -> None:
    store = Store(workspace.store)
    for path in sorted(workspace.inbox.glob(_QUEUED_PATTERN)):
        recorded_at = _get_mtime(path)
        day = store.watermark_day
        rows = _read_rows(path)
        rows = rows.with_columns(
            meter_id=normalize_text(rows["meter_id"]),  # as their ingest would have
            recorded_at=recorded_at,
            recorded_by=pl.lit("unknown"),  # the lead actions name who reported it
            batch_number=store.manifest.newest,
            reported=recorded_at.date() if day is None else date_of(day),
            is_retraction=False,
        )
        insert_frame(connection, inspections_table, rows)


def _read_rows(path: Path) -> pl.DataFrame:
    return pl.read_parquet(path.read_bytes()) if path.exists() else pl.DataFrame()


def _get_mtime(path: Path) -> dt.datetime:
    return dt.datetime.fromtimestamp(path.stat().st_mtime, dt.UTC)
