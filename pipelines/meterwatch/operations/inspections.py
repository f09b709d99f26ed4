"""Validating reported inspections, and committing them to the state database."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
import sqlalchemy as sa

from meterwatch.core.clock import date_of
from meterwatch.data.tables import RETRACTED, known_from
from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.column import normalize_text
from meterwatch.readers.rules import IDS
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import begin_write
from meterwatch.state.inspections import (
    index_undated_batches,
    inspections_table,
    select_inspections,
)
from meterwatch.state.lead_actions import insert_actions
from meterwatch.state.lead_events import select_lead_meters
from meterwatch.store import Store
from meterwatch.store.erasures import Erasures


class InvalidInspectionError(MeterwatchError):
    """The `field` of the report at `index` is wrong, for the given `reason`."""

    def __init__(self, index: int, field: str, reason: str) -> None:
        super().__init__(f"Nothing was recorded. Correct {field} in report {index + 1}: {reason}")
        self.index, self.field, self.reason = index, field, reason


def record_inspections(
    workspace: Workspace, reports: Sequence[Mapping[str, Any]], by: str
) -> list[str]:
    """Commit all `reports` in their order, or none. They are in force when this returns.

    Args:
        workspace: The workspace whose database takes them.
        reports: Each has every column of the inspections table and a `lead_id`, None where not
            given. The outcome `retracted` takes back the meter's inspection of that `date`.
        by: The name that goes on record.

    Returns:
        Each report's meter id.

    Raises:
        InvalidInspectionError: For a report that could not be stored or could never apply.
    """
    now = dt.datetime.now(dt.UTC)
    today = now.astimezone(ZoneInfo(workspace.settings.timezone)).date()
    with begin_write(workspace) as connection:
        store = Store(workspace.store)
        shared_values: dict[str, Any] = {
            "recorded_at": now,
            "recorded_by": by,
            "batch_number": store.manifest.newest,
            "reported": today if store.watermark_day is None else date_of(store.watermark_day),
            "is_retraction": False,
        }
        has_undated = any(r["date"] is None or r["outcome"] == RETRACTED for r in reports)
        undated_batches = index_undated_batches(workspace) if has_undated else {}
        meter_ids = _resolve_meter_ids(connection, workspace, reports)
        for index, (meter_id, report) in enumerate(zip(meter_ids, reports, strict=True)):
            if report["date"] and report["date"] > today + dt.timedelta(days=1):
                raise InvalidInspectionError(index, "date", "This date has not come yet.")
            if "\0" in (report["kind"] or ""):
                raise InvalidInspectionError(index, "kind", "It holds a NUL character.")
            row = {**report, "meter_id": meter_id} | shared_values
            if report["outcome"] == RETRACTED:
                row |= _find_retracted(connection, workspace, meter_id, report["date"], index)
            if row["date"] is None:
                row["replaced_batch_number"] = undated_batches.get((meter_id, row["reported"]))
            connection.execute(inspections_table.insert(), row)
        texts = [f"{r['outcome']} on {r['date']}" if r["date"] else r["outcome"] for r in reports]
        actions = pl.DataFrame({"meter_id": meter_ids, "text": texts})
        insert_actions(connection, actions, "reported", by, next(reversed(store.batch_ids), None))
    return meter_ids


def _resolve_meter_ids(
    connection: sa.Connection, workspace: Workspace, reports: Sequence[Mapping[str, Any]]
) -> list[str]:
    """Return each report's meter id, spelled and checked as an id in a file would be."""
    lead_ids = [
        report["lead_id"] for report in reports if (report["lead_id"] or "\0").isprintable()
    ]
    lead_meters, erasures = select_lead_meters(connection, lead_ids), Erasures.of(workspace)
    given_ids = normalize_text(
        pl.Series([report["meter_id"] for report in reports], dtype=pl.String)
    )
    meter_ids: list[str] = []
    for index, (meter_id, report) in enumerate(zip(given_ids, reports, strict=True)):
        if (lead_id := report["lead_id"]) is not None:
            if lead_id not in lead_meters:
                raise InvalidInspectionError(index, "lead_id", "No lead has this id.")
            if meter_id not in ("", lead_meters[lead_id]):
                raise InvalidInspectionError(index, "lead_id", "This lead is about another meter.")
            meter_id = lead_meters[lead_id]
        if not meter_id:
            raise InvalidInspectionError(index, "meter_id", "It is blank.")
        meter_ids.append(meter_id)
    rows, erased_ids = pl.DataFrame({"meter_id": meter_ids}), erasures.among(meter_ids)
    for rule in IDS:
        if not rule.holds(rows):
            index = next(i for i in range(rows.height) if not rule.holds(rows[i]))
            raise InvalidInspectionError(index, "meter_id", f"It breaks this rule: {rule.wanted}")
    for index, meter_id in enumerate(meter_ids):
        if meter_id in erased_ids:
            raise InvalidInspectionError(index, "meter_id", "This meter was erased.")
    return meter_ids


def _find_retracted(
    connection: sa.Connection, workspace: Workspace, meter_id: str, date: dt.date | None, index: int
) -> dict[str, Any]:
    """Return the key of the inspection that counts from `date`, or of the last undated one."""
    inspections = select_inspections(connection, workspace, [meter_id]).filter(meter_id=meter_id)
    is_match = known_from(inspections) == date if date else pl.col("date").is_null()
    matches = inspections.filter(is_match).select("date", "reported", "outcome")
    if matches.is_empty():
        reason = f"The meter has no inspection {f'of {date}' if date else 'without a date'}."
        raise InvalidInspectionError(index, "date", reason)
    return matches.row(-1, named=True) | {"is_retraction": True}
