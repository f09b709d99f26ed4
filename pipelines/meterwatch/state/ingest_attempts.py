"""The table of files that were offered to an ingest: when, with what checks, and the outcome."""

import datetime as dt
from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from meterwatch.core.mentions import redacted
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import UtcDateTime, begin_read, begin_write, metadata
from meterwatch.store.validation.attempts import IngestAttempt, RuleResult
from meterwatch.store.validation.findings import Finding

attempts_table = sa.Table(
    "ingest_attempts",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("created_at", UtcDateTime, nullable=False),
    sa.Column("file_name", sa.String, nullable=False),
    sa.Column("outcome", sa.String, nullable=False),
    sa.Column("batch_id", sa.String, index=True),
    sa.Column("cause", sa.String),
    sa.Column("checks", sa.JSON, nullable=False),
    sa.Column("findings", sa.JSON(none_as_null=True)),
    sa.Column("inbox_copy", sa.String),
)
"""A row is written just before its batch enters data/, so an interrupted ingest can leave a row
without a batch, or two rows for one batch. The last row of a batch is in force."""
_columns = attempts_table.c


def insert_attempts(connection: sa.Connection, attempts: Iterable[IngestAttempt]) -> None:
    """Append `attempts` in their order. The database assigns their ids."""
    rows = [{k: v for k, v in asdict(attempt).items() if k != "id"} for attempt in attempts]
    if rows:
        connection.execute(attempts_table.insert(), rows)


def record_attempts(workspace: Workspace, attempts: Collection[IngestAttempt]) -> None:
    """Append `attempts` in one transaction."""
    if attempts:
        with begin_write(workspace) as connection:
            insert_attempts(connection, attempts)


def read_ingest_times(workspace: Workspace) -> dict[str, dt.datetime]:
    """Return when each batch was ingested, by batch id. Files put in data/ by hand have no time."""
    query = sa.select(_columns.batch_id, _columns.created_at).where(_columns.batch_id.is_not(None))
    with begin_read(workspace) as connection:
        return {row.batch_id: row.created_at for row in connection.execute(query.order_by("id"))}


def read_attempt(workspace: Workspace, attempt_id: int) -> IngestAttempt | None:
    return next(iter(_select_attempts(workspace, _columns.id == attempt_id)), None)


def read_accepted(workspace: Workspace, batch_ids: Collection[str]) -> dict[str, IngestAttempt]:
    """Return the attempt that created each of `batch_ids`, where one is on record."""
    attempts = _select_attempts(workspace, _columns.batch_id.in_(batch_ids))
    return {str(attempt.batch_id): attempt for attempt in reversed(attempts)}


def list_rejected(workspace: Workspace, limit: int | None = None) -> list[IngestAttempt]:
    """Return the newest `limit` rejections, newest first."""
    return _select_attempts(workspace, _columns.outcome != "accepted", limit)


def list_unresolved(workspace: Workspace) -> list[IngestAttempt]:
    """Return the inbox's rejections, newest first, until a user deletes the rejected copy."""
    attempts = _select_attempts(workspace, _columns.inbox_copy.is_not(None))
    by_copy = {str(attempt.inbox_copy): attempt for attempt in attempts}
    return [a for name, a in by_copy.items() if (workspace.inbox / "refused" / name).exists()]


def redact_attempts(workspace: Workspace, meter_ids: Collection[str]) -> None:
    """Remove `meter_ids` from the file names and causes of all attempts."""
    names = ("file_name", "cause", "inbox_copy")
    with begin_write(workspace) as connection:
        query = sa.select(_columns.id, *(_columns[name] for name in names))
        for attempt_id, *texts in connection.execute(query).all():
            if (remaining := [text and redacted(text, meter_ids) for text in texts]) != texts:
                update = attempts_table.update().where(_columns.id == attempt_id)
                connection.execute(update.values(dict(zip(names, remaining, strict=True))))


def _select_attempts(
    workspace: Workspace, condition: sa.ColumnElement[bool], limit: int | None = None
) -> list[IngestAttempt]:
    query = attempts_table.select().where(condition).order_by(_columns.id.desc()).limit(limit)
    with begin_read(workspace) as connection:
        return [_to_attempt(**row) for row in connection.execute(query).mappings()]


def _to_attempt(checks: list[Any], findings: list[Any] | None, **columns: Any) -> IngestAttempt:
    return IngestAttempt(
        **columns,
        checks=[RuleResult(**check) for check in checks],
        findings=findings and [Finding(**finding) for finding in findings],
    )
