"""Reviews, drift checks and backtests, each with the values that its page is rendered from."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import UtcDateTime, begin_read, begin_write, metadata

ReportKind = Literal["reviews", "monitor", "backtests"]
"""Also the directory of its exports, and a segment of its console URL."""
IMPORTED_HTML = "imported_html"
"""The only key in the `data` of a report that an upgrade imported from a saved page."""

reports_table = sa.Table(
    "reports",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("created_at", UtcDateTime, nullable=False),
    sa.Column("title", sa.String, nullable=False),
    sa.Column("verdict", sa.String),
    sa.Column("summary", sa.String, nullable=False),
    sa.Column("data", sa.JSON, nullable=False),
    sa.Index("ix_reports_kind_name", "kind", "name"),
)
_columns = reports_table.c


@dataclass(frozen=True, kw_only=True)
class ReportHeader:
    kind: ReportKind
    name: str
    """A later report with the same `kind` and `name` supersedes this one."""
    created_at: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC))
    title: str
    verdict: str | None
    summary: str


@dataclass(frozen=True, kw_only=True)
class Report(ReportHeader):
    data: dict[str, Any]
    """JSON values. A table row about a meter is an object with a `meter_id`, so erase finds it."""


def format_review_name(detector: str, version_number: int) -> str:
    return f"{detector}-{version_number}"


def format_timestamp_name(timestamp: dt.datetime) -> str:
    return f"{timestamp.astimezone(dt.UTC):%Y-%m-%dT%H%M%S}"


def get_export_path(workspace: Workspace, kind: ReportKind, name: str) -> Path:
    return workspace.reports / kind / f"{name}.html"


def append_report(workspace: Workspace, report: Report) -> None:
    with begin_write(workspace) as connection:
        connection.execute(reports_table.insert(), vars(report))


def read_report(workspace: Workspace, kind: ReportKind, name: str) -> Report | None:
    """Return the latest report of this `kind` and `name`, or None."""
    with begin_read(workspace) as connection:
        row = connection.execute(_select_latest(Report, kind=kind, name=name).limit(1)).first()
    return Report(**row._asdict()) if row else None


def list_report_headers(
    workspace: Workspace, kind: ReportKind, limit: int, name: str | None = None
) -> list[ReportHeader]:
    """Return the latest `limit` reports of this `kind`, and `name` if given, newest first."""
    query = _select_latest(ReportHeader, kind=kind, **({"name": name} if name else {}))
    with begin_read(workspace) as connection:
        return [ReportHeader(**row._asdict()) for row in connection.execute(query.limit(limit))]


def delete_old_reports(workspace: Workspace, kind: ReportKind, cutoff: dt.datetime) -> None:
    """Delete the reports of this `kind` created before `cutoff`, and their exports."""
    with begin_write(workspace) as connection:
        delete = reports_table.delete().where(_columns.kind == kind, _columns.created_at < cutoff)
        deleted_names = set(connection.scalars(delete.returning(_columns.name)))
        kept_names = set(connection.scalars(sa.select(_columns.name).filter_by(kind=kind)))
        # Before the commit, so that a kill cannot leave an export that no row would prune.
        for name in deleted_names - kept_names:
            get_export_path(workspace, kind, name).unlink(missing_ok=True)


def rewrite_report_data(connection: sa.Connection, rewrite: Callable[[Report], Report]) -> None:
    """Replace the `data` of every report with that of `rewrite(report)`. Only erase does this."""
    for report_id in connection.scalars(sa.select(_columns.id)).all():
        row = connection.execute(_select_latest(Report, id=report_id)).one()
        if (data := rewrite(Report(**row._asdict())).data) != row.data:
            connection.execute(reports_table.update().filter_by(id=report_id).values(data=data))


def _select_latest(result_type: type[ReportHeader], **filters: Any) -> sa.Select[*tuple[Any, ...]]:
    """Select the fields of `result_type` from the rows that equal `filters`, newest first."""
    query = sa.select(*(_columns[column.name] for column in fields(result_type)))
    return query.filter_by(**filters).order_by(_columns.id.desc())
