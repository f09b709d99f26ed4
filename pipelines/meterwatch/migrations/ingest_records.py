"""Importing the ingest records that formats 1 and 2 kept in files, pages and file times."""

import datetime as dt
import html
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from meterwatch.core.files import read_json
from meterwatch.settings.workspace import Workspace
from meterwatch.state.ingest_attempts import insert_attempts
from meterwatch.store.data_folder import RECORD, batch_folders
from meterwatch.store.validation.attempts import IngestAttempt, RuleResult, redact_cell
from meterwatch.store.validation.findings import Finding

_TABLE = re.compile(r"<h2>(\w+)</h2><table>(.*?)</table>", re.DOTALL)
_RULE = re.compile(
    r'<td class="text-\w+"><td>([^<]*)(?:<br><b>But ([^<]*)\.</b>)?<td class="badge">(\w+)'
)
_CAUSE = re.compile(r"</p><p>(.*?)</p>", re.DOTALL)


def import_ingest_records(connection: sa.Connection, workspace: Workspace) -> None:
    """Insert a row for each batch in data/ and for each rejected file, oldest first."""
    index_path = workspace.reports / "data_docs/index.json"
    entries = read_json(index_path) if index_path.exists() else []
    pages = {batch_id: _read_page(index_path.with_name(page)) for page, *_, batch_id in entries}
    rejected = [
        _to_rejection(_read_page(index_path.with_name(page)), timestamp, file_name, outcome)
        for page, timestamp, file_name, outcome, _ in entries
        if outcome != "accepted"
    ]
    for copy in _read_inbox_copies(workspace):
        # The Data Docs, newest first, list the same rejection.
        same = (i for i, a in enumerate(rejected) if a.file_name == copy.file_name)
        if (index := next((i for i in same if not rejected[i].inbox_copy), None)) is None:
            rejected.append(copy)
        else:
            rejected[index] = replace(rejected[index], inbox_copy=copy.inbox_copy)
    attempts = [*_read_accepted(workspace, pages), *rejected]
    insert_attempts(connection, sorted(attempts, key=lambda attempt: attempt.created_at))


def list_ingest_record_files(workspace: Workspace) -> list[Path]:
    """Return the files that the import makes obsolete. The Data Docs keep their own index."""
    return sorted(workspace.state.glob("findings/*.json"))


def _read_accepted(workspace: Workspace, pages: dict[str, str]) -> Iterator[IngestAttempt]:
    for directory in batch_folders(workspace):
        record, findings_path = (
            directory / RECORD,
            workspace.state / f"findings/{directory.name}.json",
        )
        if record.is_file():
            findings = read_json(findings_path) if findings_path.exists() else None
            yield IngestAttempt(
                read_json(record)["file"],
                "accepted",
                directory.name,
                checks=_parse_checks(pages.get(directory.name, "")),
                findings=findings and [Finding(**finding) for finding in findings],
                created_at=_get_modification_time(record),
            )


def _read_inbox_copies(workspace: Workspace) -> Iterator[IngestAttempt]:
    for path in sorted(workspace.inbox.glob("refused/*"), reverse=True):
        if (cause_path := path.with_name(f"{path.name}.txt")).is_file():
            yield IngestAttempt(
                path.name.partition("-")[2],
                "refused",
                cause=redact_cell(cause_path.read_text("utf-8", "replace").strip()),
                inbox_copy=path.name,
                created_at=_get_modification_time(cause_path),
            )


def _to_rejection(page: str, timestamp: str, file_name: str, outcome: str) -> IngestAttempt:
    checks, paragraph = _parse_checks(page), _CAUSE.search(page)
    faults = " ".join(f"{check.fault}." for check in checks if check.fault)
    return IngestAttempt(
        file_name,
        "refused" if outcome == "refused" else "unreadable",
        cause=faults or (html.unescape(paragraph[1]) if paragraph else None),
        checks=checks,
        created_at=dt.datetime.fromisoformat(timestamp.replace(" UTC", "Z")),
    )


def _parse_checks(page: str) -> list[RuleResult]:
    return [
        RuleResult(table.lower(), name, html.unescape(expectation), html.unescape(fault) or None)
        for table, rows in _TABLE.findall(page)
        for expectation, fault, name in _RULE.findall(rows)
    ]


def _read_page(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _get_modification_time(path: Path) -> dt.datetime:
    return dt.datetime.fromtimestamp(path.stat().st_mtime, dt.UTC)
