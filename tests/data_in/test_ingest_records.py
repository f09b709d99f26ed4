"""What an ingest records in the state database, and its import from format 2."""

import shutil
from dataclasses import asdict, replace

import pytest

from meterwatch.core.files import write_json, write_text
from meterwatch.errors import MeterwatchError
from meterwatch.migrations.ingest_records import import_ingest_records, list_ingest_record_files
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import begin_write
from meterwatch.state.ingest_attempts import (
    attempts_table,
    list_rejected,
    list_unresolved,
    read_accepted,
    read_ingest_times,
    redact_attempts,
)
from tests.data_in.support import rows_of
from tests.support import take_in


@pytest.fixture
def batch_id(workspace, write):
    """Ingests one file, after one that breaks a rule and one that cannot be read."""
    for name, values in (("M77.csv", [-1, -2]), ("text.csv", ["secret"])):
        with pytest.raises(MeterwatchError):
            take_in(workspace, [write(rows_of(values), name)])
    return take_in(workspace, [write(rows_of([1, 0, 2]))])[0].batch_id


def test_records_survive_a_copy_and_hold_no_cell_or_erased_id(workspace, batch_id, tmp_path):
    copy = shutil.copytree(workspace.root, tmp_path / "copy", copy_function=shutil.copyfile)
    shutil.rmtree((copy := Workspace(copy)).reports)
    attempt = read_accepted(copy, [batch_id])[batch_id]
    assert read_ingest_times(copy) == read_ingest_times(workspace) == {batch_id: attempt.created_at}
    assert [(finding.name, finding.count) for finding in attempt.findings] == [("zeros", 1)]

    unreadable, refused = list_rejected(copy)
    assert "the cell is not a number" in unreadable.cause
    assert "range_impossible" in [check.name for check in refused.checks if check.fault]
    redact_attempts(copy, ["M77"])
    assert list_rejected(copy)[1].file_name == "erased.csv"
    content = copy.database.read_bytes()
    assert b"M77" not in content and b"secret" not in content


def test_the_files_of_format_2_import_as_the_same_records(workspace, batch_id):
    expected = read_accepted(workspace, [batch_id])[batch_id]
    unreadable, refused = list_rejected(workspace)
    findings_path = workspace.state / "findings" / f"{batch_id}.json"
    write_json(findings_path, list(map(asdict, expected.findings)))
    for suffix in ("", ".txt"):
        write_text(workspace.inbox / f"refused/17-M77.csv{suffix}", "text")

    with begin_write(workspace) as connection:
        connection.execute(attempts_table.delete())
        import_ingest_records(connection, workspace)

    imported = read_accepted(workspace, [batch_id])[batch_id]
    assert replace(imported, id=expected.id, created_at=expected.created_at) == expected
    modified = (workspace.data / batch_id / "batch.json").stat().st_mtime
    assert imported.created_at.timestamp() == pytest.approx(modified, abs=1e-3)
    rejected = {attempt.file_name: attempt for attempt in list_rejected(workspace)}
    assert rejected.keys() == {"text.csv", "M77.csv"}
    assert rejected["text.csv"].cause == unreadable.cause
    assert rejected["M77.csv"].checks == refused.checks
    assert list_unresolved(workspace) == [rejected["M77.csv"]]
    assert list_ingest_record_files(workspace) == [findings_path]
