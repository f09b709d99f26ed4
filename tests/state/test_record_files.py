"""Importing format 2's record files. Release 0.2 wrote the archive: never remake it."""

import datetime as dt
import shutil
import tarfile
from pathlib import Path

import pytest
import sqlalchemy as sa
from starlette.requests import Request

from meterwatch.core.files import read_json
from meterwatch.errors import MeterwatchError
from meterwatch.evaluation import shadow
from meterwatch.migrations.record_files import import_record_files, list_record_files
from meterwatch.operations import traces
from meterwatch.pages.reports import render_report_body
from meterwatch.registry import log
from meterwatch.registry.aliases import Version
from meterwatch.settings.operation import ServingSettings
from meterwatch.state import jobs, monitor
from meterwatch.state.database import begin_read, begin_write, list_tables
from meterwatch.state.decisions import decisions_table
from meterwatch.state.notifications import mark_delivered, read_pending_notifications
from meterwatch.state.reports import list_report_headers, read_report
from meterwatch_serving import tokens
from meterwatch_serving.authentication import Authenticator

RECORDED_AT = dt.datetime(2026, 3, 1, 12, 0, 0, 123456, tzinfo=dt.UTC)
FIRST, SECOND = Version(1, "a" * 16), Version(2, "b" * 16)


@pytest.fixture
def expected(workspace):
    """Extract the files into `workspace`, and return the values that release 0.2 handed out."""
    with tarfile.open(Path(__file__).with_name("format-2-records.tar.xz")) as archive:
        archive.extractall(workspace.root.parent, filter="data")
    for path in workspace.state.glob("sessions/*"):
        path.touch()  # format 2 dates a session by its file
    with begin_write(workspace) as connection:  # in PostgreSQL, tests share the archive's schema
        for table in list_tables():
            if table.name != "revision":
                connection.execute(table.delete())
    return read_json(workspace.root / "expected.json")


def run_import(workspace):
    with begin_write(workspace) as connection:
        import_record_files(connection, workspace)


def test_records_survive_import_and_deletion_of_files(workspace, expected):
    old_paths = list_record_files(workspace)
    run_import(workspace)
    for path in old_paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    remaining = {path.stem for path in workspace.state.iterdir()}
    assert remaining <= {workspace.database.stem, "database", "setup"}

    server = Authenticator(workspace, ServingSettings())
    assert server.holder(expected["token"]).role == "analyst"
    assert server.holder(expected["revoked_token"]) is None
    cookie = (b"cookie", f"{server.cookie_name}={expected['cookie']}".encode())
    assert server.by_any_means(Request({"type": "http", "headers": [cookie]})).name == "night desk"

    recent = jobs.list_recent_jobs(workspace, ["train", "promote", "score"])
    assert [(job.kind, job.state, job.message) for job in recent] == [
        ("score", "failed", jobs.LEASE_EXPIRED_MESSAGE),
        ("promote", "failed", "It failed the gate."),
        ("train", "done", ""),
    ]
    assert recent[1].arguments == {"detector": "interval", "version": 2, "reason": "better"}

    assert [
        (row.at, row.version, row.replaced, row.by, row.reason) for row in log.read(workspace)
    ] == [
        (RECORDED_AT, FIRST, None, "Zoë", "first\nmodel"),
        (RECORDED_AT, SECOND, FIRST, "Ann", "better"),
    ]
    with begin_read(workspace) as connection:
        registries = connection.scalars(sa.select(decisions_table.c.registry)).all()
    assert sorted(registries) == ["c" * 16, "embedded", "embedded"]
    assert log.read_intent(workspace, "interval").reason == "too early"

    pending = read_pending_notifications(workspace)
    assert list(map(str, pending)) == expected["event_ids"]
    mark_delivered(workspace, list(pending)[:1])
    assert [row.text for row in read_pending_notifications(workspace).values()] == ["alias moved"]

    assert monitor.read_last_check_time(workspace) == RECORDED_AT
    next_week = RECORDED_AT + dt.timedelta(days=7)
    assert "already" in monitor.get_retraining_skip_reason(workspace, "key", next_week)
    assert "cooldown" in monitor.get_retraining_skip_reason(workspace, "other", RECORDED_AT)
    assert monitor.get_retraining_skip_reason(workspace, "other", next_week) is None

    results = shadow.results(workspace, "interval", SECOND, FIRST)
    assert results.runs == expected["shadow_runs"]
    assert dict(results.leads["meter_id", "change"].rows()) == {
        "A1": "add",
        "A2": "keep",
        "A3": "drop",
    }


def test_saved_pages_become_reports_that_erase_can_edit(workspace, expected):
    run_import(workspace)
    shutil.rmtree(workspace.reports)
    review = read_report(workspace, "reviews", "interval-1")
    assert (review.title, review.verdict) == ("Review of interval: passed", "passed")
    assert review.summary.endswith("The challenger may be promoted.")
    (check,) = list_report_headers(workspace, "monitor", 9)
    assert (check.verdict, check.created_at.isoformat()) == ("drift", "2027-01-07T17:08:49+00:00")
    (backtest,) = list_report_headers(workspace, "backtests", 9)
    assert (backtest.verdict, "opened 21 leads" in backtest.summary) == (None, True)

    def render_bodies():
        reports = (read_report(workspace, row.kind, row.name) for row in (review, backtest))
        return "".join(map(render_report_body, reports))

    erased_ids, before = {"SIM-000001", "SIM-000101"}, render_bodies()
    traces.remove(workspace, erased_ids)
    after = render_bodies()
    assert all(meter_id in before and meter_id not in after for meter_id in erased_ids)
    assert after.count("<tr") == before.count("<tr") - sum(map(before.count, erased_ids))


def test_damaged_file_is_named_and_nothing_is_imported(workspace, expected):
    (workspace.state / "retrains.json").write_text("{")
    with pytest.raises(MeterwatchError, match=r"retrains\.json is damaged"):
        run_import(workspace)
    assert tokens.list_tokens(workspace) == []
