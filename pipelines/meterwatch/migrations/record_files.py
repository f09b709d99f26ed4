"""Importing the records that format 2 kept as files into the state database.

Tokens, sessions, jobs, decisions, notifications, the monitor's history, shadow results and reports.
"""

import datetime as dt
import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_URL, uuid5

import polars as pl
import sqlalchemy as sa

from meterwatch.core.files import read_json
from meterwatch.errors import MeterwatchError
from meterwatch.registry.log import Decision, to_row
from meterwatch.settings.workspace import Workspace
from meterwatch.state import (
    decisions,
    jobs,
    monitor,
    notifications,
    reports,
    sessions,
    shadow,
    tokens,
)

Rows = Iterator[dict[str, Any]]

_OBSOLETE_PATTERNS = (
    *("tokens.json", "decisions.jsonl", "intended-*.json", "retrains.json", "last_check.json"),
    *("sessions", "jobs", "notices", "shadow"),
    *("tokens.lock", "tokens.holder", "jobs.lock", "jobs.holder"),
)


def import_record_files(connection: sa.Connection, workspace: Workspace) -> None:
    """Insert the records of `workspace` in the caller's transaction. No file is changed."""
    for pattern, read_rows, table in _SOURCES:
        for path in sorted(workspace.root.glob(pattern)):
            try:
                rows = list(read_rows(workspace, path))
            except (ValueError, KeyError, TypeError, pl.exceptions.PolarsError) as error:
                raise MeterwatchError(
                    f"{path} is damaged, so the workspace cannot be upgraded. Restore the file "
                    "from a backup, or delete it to upgrade without its records."
                ) from error
            if rows:
                connection.execute(table.insert(), rows)


def list_record_files(workspace: Workspace) -> list[Path]:
    """Return the files and directories to delete once the import is committed.

    The owner's token and the pages under reports/ stay.
    """
    return sorted(path for pattern in _OBSOLETE_PATTERNS for path in workspace.state.glob(pattern))


def _read_tokens(workspace: Workspace, path: Path) -> Rows:
    for token in read_json(path):
        yield tokens.NamedToken.model_validate(token).model_dump()


def _read_session(workspace: Workspace, path: Path) -> Rows:
    yield {"digest": path.name, "token_digest": path.read_text(), "created_at": _get_mtime(path)}


def _read_job(workspace: Workspace, path: Path) -> Rows:
    """A job that was running belonged to a server of the earlier release, and counts as failed."""
    job = read_json(path)
    started_at, is_running = dt.datetime.fromisoformat(job["at"]), job["state"] == "running"
    yield {
        "kind": job["kind"],
        "by": job["by"],
        **{name: job["arguments"].get(name) for name in jobs.ARGUMENT_NAMES},
        "started_at": started_at,
        "renewed_at": started_at,
        "outcome": "failed" if is_running else job["state"],
        "message": jobs.LEASE_EXPIRED_MESSAGE if is_running else job["message"],
    }


def _read_decisions(workspace: Workspace, path: Path) -> Rows:
    for line in path.read_bytes().splitlines():
        yield to_row(Decision.model_validate_json(line))


def _read_notification(workspace: Workspace, path: Path) -> Rows:
    """The event id is the one that format 2 derived, so Prefect gets no event twice."""
    yield {
        **vars(notifications.Notification(**read_json(path))),
        "event_id": uuid5(NAMESPACE_URL, f"{workspace.id}/{path.name}"),
        "created_at": dt.datetime.fromtimestamp(int(path.stem) / 1e9, dt.UTC),
    }


def _read_last_check(workspace: Workspace, path: Path) -> Rows:
    yield {"at": dt.datetime.fromisoformat(read_json(path))}


def _read_retrainings(workspace: Workspace, path: Path) -> Rows:
    for data_key, timestamp in dict(read_json(path)).items():
        yield {"data_key": data_key, "at": dt.datetime.fromisoformat(timestamp)}


def _read_shadow_runs(workspace: Workspace, path: Path) -> Rows:
    pair = _parse_version_pair(path)
    for source, counts in dict(read_json(path)).items():
        for date, count in counts.items():
            yield pair | {
                "source": source,
                "date": dt.date.fromisoformat(date),
                "meter_count": count,
            }


def _read_shadow_leads(workspace: Workspace, path: Path) -> Rows:
    pair = _parse_version_pair(path)
    for lead in pl.read_parquet(path.read_bytes()).select(shadow.LEAD_COLUMNS).to_dicts():
        yield pair | lead


def _parse_version_pair(path: Path) -> dict[str, Any]:
    return shadow.VersionPair(*path.stem.rsplit("-", 2))._asdict()


def _read_report(workspace: Workspace, path: Path) -> Rows:
    """Format 2 kept only the page, so its markup is stored. A page without a heading is skipped."""
    page = path.read_text("utf-8", "replace")
    if not (body := re.search(r"(?s)<h1>.*?(?=</main>|</body>|\Z)", page)):
        return

    def extract_text(pattern: str) -> str:
        match = re.search(pattern, page, re.DOTALL)
        return " ".join(html.unescape(match[1]).split()) if match else ""

    try:
        created_at = dt.datetime.strptime(f"{path.stem}Z", "%Y-%m-%dT%H%M%S%z")
    except ValueError:  # a review is named by its version
        created_at = _get_mtime(path)
    yield {
        "kind": path.parent.name,
        "name": path.stem,
        "created_at": created_at,
        "title": extract_text(r"<title>(.*?) · Meterwatch"),
        "verdict": extract_text(r'<h1>[^<]*<span class="(\w+)"') or None,
        "summary": extract_text(r"</h1>\s*<p>(.*?)</p>"),
        "data": {reports.IMPORTED_HTML: body[0]},
    }


def _get_mtime(path: Path) -> dt.datetime:
    return dt.datetime.fromtimestamp(path.stat().st_mtime, dt.UTC)


_SOURCES = (
    (".meterwatch/tokens.json", _read_tokens, tokens.tokens_table),
    (".meterwatch/sessions/[!.]*", _read_session, sessions.sessions_table),
    (".meterwatch/jobs/*.json", _read_job, jobs.jobs_table),
    (".meterwatch/decisions.jsonl", _read_decisions, decisions.decisions_table),
    (".meterwatch/intended-*.json", _read_decisions, decisions.intents_table),
    (".meterwatch/notices/*.json", _read_notification, notifications.notifications_table),
    (".meterwatch/last_check.json", _read_last_check, monitor.checks_table),
    (".meterwatch/retrains.json", _read_retrainings, monitor.retrainings_table),
    (".meterwatch/shadow/*.json", _read_shadow_runs, shadow.runs_table),
    (".meterwatch/shadow/*.parquet", _read_shadow_leads, shadow.leads_table),
    ("reports/reviews/*.html", _read_report, reports.reports_table),
    ("reports/monitor/*.html", _read_report, reports.reports_table),
    ("reports/backtests/*.html", _read_report, reports.reports_table),
)
"""A glob relative to the workspace's root, the reader of each match, and the rows' table."""
