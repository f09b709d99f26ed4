"""Where a meter's id ends up outside the data: in lists of leads, in the inbox and in reports."""

import tempfile
from collections.abc import Collection
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from meterwatch.core.files import write_text
from meterwatch.core.mentions import mentions, redacted
from meterwatch.pages.reports import drop_meters_from_html, drop_meters_from_report
from meterwatch.registry import champions
from meterwatch.registry.versions import open_registry
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import begin_read, begin_write, list_tables, vacuum_database
from meterwatch.state.decisions import decisions_table, intents_table
from meterwatch.state.inspections import inspections_table, write_snapshot
from meterwatch.state.jobs import jobs_table
from meterwatch.state.lead_actions import lead_actions_table
from meterwatch.state.notifications import notifications_table
from meterwatch.state.reports import rewrite_report_data
from meterwatch.store.validation import data_docs

_NAME_NO_METER = ("monitor",)
_REWRITTEN = ("reviews", "data_docs")
_FREE_TEXT_COLUMNS = (
    decisions_table.c.reason,
    intents_table.c.reason,
    lead_actions_table.c.text,  # a comment on one meter may name another
    inspections_table.c.kind,
    jobs_table.c.reason,
    jobs_table.c.message,
    notifications_table.c.text,
    notifications_table.c.page,  # for a rejected file, the cause
)


def find_recorded_meters(workspace: Workspace, meter_ids: Collection[str]) -> dict[str, set[str]]:
    """Return, by table of the state database, those of `meter_ids` that it has rows about."""
    with begin_read(workspace) as connection:
        found = {
            column.table.name: set(
                connection.scalars(sa.select(column).where(column.in_(meter_ids)))
            )
            for column in _list_meter_id_columns()
        }
    return {name: ids for name, ids in found.items() if ids}


def _list_meter_id_columns() -> list[sa.Column[str]]:
    return [table.c.meter_id for table in list_tables() if "meter_id" in table.c]


def reports_with(workspace: Workspace, meters: Collection[str]) -> list[Path]:
    """Those that can only be deleted, since they may plot readings. `score` makes them again."""
    skipped = [workspace.reports / name for name in (*_NAME_NO_METER, *_REWRITTEN)]
    paths = (path for path in workspace.reports.rglob("*") if path.parent not in skipped)
    return sorted(path for path in paths if _names(path, meters))


def users_files_with(workspace: Workspace, meters: Collection[str]) -> list[Path]:
    """Lists that were written into the workspace's folder, and files that wait in the inbox."""
    lists = (p for kind in ("csv", "parquet", "html") for p in workspace.root.glob(f"*.{kind}"))
    return sorted(path for path in (*lists, *workspace.inbox.rglob("*")) if _names(path, meters))


def remove(workspace: Workspace, meters: Collection[str]) -> None:
    _redact_records(workspace, meters)
    if workspace.outcome_snapshot.exists():
        write_snapshot(workspace)
    for path in reports_with(workspace, meters):
        path.unlink()
    data_docs.redact(workspace.reports, meters)
    for page in workspace.reports.glob("reviews/*"):
        _rewrite_review(page, meters)
    if detectors := champions.named(workspace):
        with open_registry(workspace) as registry:
            for name, version in ((n, v) for n in detectors for v in registry.versions(n)):
                with tempfile.TemporaryDirectory(dir=workspace.scratch) as copies:
                    for page in registry.attached_reviews(name, version.number, Path(copies)):
                        if _rewrite_review(page, meters):
                            registry.replace_review(name, version.number, page)
    # The runs of deleted versions keep their pages too.
    for page in workspace.state.glob("artifacts/**/reviews/*.html"):
        _rewrite_review(page, meters)


def _redact_records(workspace: Workspace, meter_ids: Collection[str]) -> None:
    """Delete the state database's rows about `meter_ids`, and remove them from its other text."""
    with begin_write(workspace) as connection:
        for column in _list_meter_id_columns():
            connection.execute(sa.delete(column.table).where(column.in_(meter_ids)))
        rewrite_report_data(connection, lambda report: drop_meters_from_report(report, meter_ids))
        for column in _FREE_TEXT_COLUMNS:
            for text in set(connection.scalars(sa.select(column).where(column.is_not(None)))):
                if (replacement := redacted(text, meter_ids)) != text:
                    update = sa.update(column.table).where(column == text)
                    connection.execute(update.values({column: replacement}))
    vacuum_database(workspace)


def _rewrite_review(page: Path, meters: Collection[str]) -> bool:
    text = page.read_text("utf-8", "replace")
    if changed := (rest := drop_meters_from_html(text, meters)) != text:
        write_text(page, rest)
    return changed


def _names(path: Path, meters: Collection[str]) -> bool:
    if not path.is_file():
        return False
    return bool(path.suffix == ".parquet" and _held(path, meters)) or mentions(path, meters)


def _held(path: Path, meters: Collection[str]) -> set[str]:
    try:
        ids = pl.read_parquet(path, columns=["meter_id"], glob=False)["meter_id"]
    except pl.exceptions.PolarsError:  # a user's file, of some other kind
        return set()
    return set(ids.cast(pl.String).unique()).intersection(meters)
