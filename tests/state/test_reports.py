"""Reports as rows: rendering, pruning and erasure."""

import datetime as dt
import os
from dataclasses import replace

import polars as pl

from meterwatch.evaluation.yields import Yield
from meterwatch.ml.metrics import Estimate
from meterwatch.operations import traces
from meterwatch.operations.pruning import prune_reports
from meterwatch.pages.backtest import build_backtest_report
from meterwatch.pages.monitor import build_drift_report
from meterwatch.pages.reports import render_report_page, save_report
from meterwatch.registry import log
from meterwatch.registry.aliases import Version
from meterwatch.state import jobs
from meterwatch.state.database import export_database
from meterwatch.state.notifications import Notification, send_notification
from meterwatch.state.reports import list_report_headers, read_report

NOW = dt.datetime(2026, 6, 1, tzinfo=dt.UTC)


def build_backtest(meter_ids):
    episodes = pl.DataFrame({"meter_id": meter_ids}).with_columns(
        status=pl.lit("lead"),
        opened=dt.date(2026, 3, 1),
        closed=pl.lit(None, pl.Date),
        attack=pl.lit("scale"),
        onset=dt.date(2026, 2, 1),
        lost_kwh=float("nan"),
    )
    yields = [Yield("<list>", 2, 1, Estimate(100.0, 20.0, float("inf")), None, None)]
    return build_backtest_report(episodes, 10, [], yields, None)


def test_stored_report_renders_same_page_as_its_export(workspace):
    report = build_backtest(["<b>A1", "A2"])
    export = save_report(workspace, report).read_text()
    assert read_report(workspace, "backtests", report.name) == report
    assert render_report_page(read_report(workspace, "backtests", report.name)) == export
    assert "&lt;b&gt;A1" in export and "<list>" not in export


def test_pruning_uses_row_times_and_keeps_export_of_later_review(workspace):
    old_time = NOW - dt.timedelta(days=91)
    old_check, new_check = (build_drift_report("stable", [], {}, at) for at in (old_time, NOW))
    old_path, new_path = (save_report(workspace, check) for check in (old_check, new_check))
    os.utime(new_path, (0, 0))
    prune_reports(workspace, NOW)
    assert (old_path.exists(), new_path.exists()) == (False, True)
    assert [check.created_at for check in list_report_headers(workspace, "monitor", 9)] == [NOW]

    review = replace(old_check, kind="reviews", name="interval-1", data={"imported_html": "<h1>"})
    save_report(workspace, review)
    path = save_report(workspace, replace(review, created_at=NOW, verdict="failed"))
    assert read_report(workspace, "reviews", "interval-1").verdict == "failed"
    prune_reports(workspace, NOW)
    assert path.exists()
    assert len(list_report_headers(workspace, "reviews", 9)) == 1


def test_erase_removes_meter_id_from_report_data_and_free_text(workspace, tmp_path):
    report, text = build_backtest(["GONE-1", "GONE-10"]), "It missed GONE-1."
    save_report(workspace, report)
    decision = log.Decision(
        detector="interval", action="rejected", version=Version(1, "a"), by="Ann", reason=text
    )
    log.record_intent(workspace, decision)
    log.append(workspace, decision)
    job_id = jobs.create_job(workspace, "promote", "Ann", {"reason": text})
    jobs.end_job(workspace, job_id, "failed", text)
    send_notification(workspace, Notification("data_fault", "GONE-1.csv was rejected.", text))

    traces.remove(workspace, {"GONE-1"})
    rows = read_report(workspace, "backtests", report.name).data["rows"]
    assert [row["meter_id"] for row in rows] == ["GONE-10"]
    assert log.read(workspace)[0].reason == "It missed erased."
    export_database(workspace, tmp_path / "export.db")
    stored = (tmp_path / "export.db").read_bytes()
    assert stored.count(b"GONE-1") == stored.count(b"GONE-10") == 1
