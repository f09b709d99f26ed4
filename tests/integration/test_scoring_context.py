"""What every caller of the scoring path sees of a workspace."""

import datetime as dt
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from meterwatch.errors import MeterwatchError
from meterwatch.operations.contexts import load_context
from meterwatch.state.inspections import load_fleet
from meterwatch.state.lead_actions import record_action
from meterwatch.store import Store
from meterwatch.store.versioning import writing
from meterwatch_flows import api, jobs
from tests.support import change_settings, run, take_in

DVC = str(Path(sys.executable).with_name("dvc"))


def test_score_fleet_fails_if_executor_omits_meter(workspace_copy):
    context = load_context(workspace_copy, load_fleet(workspace_copy), detector="history")

    def omit_first(context):
        return [frame[1:] for frame in context.score_partitions(context.fleet.partitions())]

    with pytest.raises(MeterwatchError, match="omitted 1 and repeated 0 of 150"):
        context.score_fleet(omit_first)


@pytest.mark.story
def test_list_has_unread_meter_and_explain_shows_dismissal(workspace_copy, tmp_path):
    (tmp_path / "meters.csv").write_text("meter_id,category\nUNREAD,home\n")
    take_in(workspace_copy, [tmp_path / "meters.csv"])
    rows = api.score(workspace_copy.root).leads
    assert rows.filter(meter_id="UNREAD")["status"].to_list() == ["insufficient_data"]

    lead = rows.filter(status="lead").head(1)
    record_action(workspace_copy, lead, "dismissed", "desk", "an empty home")
    result = api.explain(workspace_copy.root, lead["meter_id"].item()).verdict
    assert (result.status, result.reasons[0]) == ("dismissed", "an empty home")


@pytest.mark.story
def test_meters_with_only_empty_cells_get_one_row_on_every_path(workspace_copy, tmp_path):
    stamps = [f"2026-04-20 {hour:02}:00,2026-04-20 {hour + 1:02}:00" for hour in range(9)]
    rows = [f"{name},{stamp}," for name in ("EMPTY", "BILLED") for stamp in stamps]
    rows += [
        f"READ{index},{stamp},{1 + i % 3}" for index in range(5) for i, stamp in enumerate(stamps)
    ]
    (tmp_path / "hours.csv").write_text("\n".join(["meter_id,start,end,kwh", *rows]))
    (tmp_path / "bills.csv").write_text("meter_id,end,months,kwh\nBILLED,2026-04-01,1,300\n")
    take_in(workspace_copy, [tmp_path / "hours.csv", tmp_path / "bills.csv"])
    for as_of in (None, None, dt.date(2026, 12, 1)):  # the second scoring uses the cache
        meter_ids = api.score(workspace_copy.root, as_of=as_of).leads["meter_id"]
        assert len(meter_ids) == 157
        assert {"EMPTY", "BILLED"} <= set(meter_ids)


@pytest.mark.story
def test_changed_timezone_reads_batches_again(workspace_copy, tmp_path):
    (tmp_path / "local.csv").write_text(
        "meter_id,timestamp,kwh\nLOCAL,2026-02-01 00:00,1\nLOCAL,2026-02-01 00:30,2\n"
    )
    take_in(workspace_copy, [tmp_path / "local.csv"])
    path = workspace_copy.root / "params.yaml"
    path.write_text(path.read_text().replace("timezone: UTC", "timezone: Asia/Tokyo"))
    api.score(workspace_copy.root)
    first = Store(workspace_copy.store).census().filter(meter_id="LOCAL")["first"].item()
    assert f"{first:%F %R}" == "2026-01-31 15:00"


@pytest.mark.story
def test_nightly_scoring_does_not_wait_for_writer(workspace_copy):
    script = f"from {jobs.__name__} import WORK; WORK['score']('.')"
    with writing(workspace_copy, "a training"):
        run(workspace_copy.root, "-c", script, program=sys.executable)
    assert pl.read_csv(workspace_copy.reports / "leads.csv").height == 150


@pytest.mark.story
def test_training_uses_reported_outcomes_and_open_leads_and_clone_rebuilds_examples(
    workspace_copy, tmp_path
):
    root, truth_path = workspace_copy.root, "build/history/examples/boosted/truth.parquet"
    change_settings(root, history={"injected_examples": 1000})
    before = pl.read_parquet(root / truth_path)
    leads = api.score(root).leads.filter(status="lead").join(before, "meter_id", "semi")
    thief_id = before.join(leads, "meter_id", "anti")["meter_id"][0]
    api.record_inspections(root, [{"meter_id": thief_id, "outcome": "theft"}])

    api.train(root, "history")

    truth = pl.read_parquet(root / truth_path)
    assert thief_id not in truth["meter_id"]
    assert set(truth.filter("suspect")["meter_id"]) == set(leads["meter_id"]) != set()
    run(tmp_path, "clone", root, "clone", program="git")
    clone = tmp_path / "clone"
    run(clone, "remote", "add", "--local", "--default", "own", root / ".dvc/cache", program=DVC)
    run(clone, "pull", "data.dvc", program=DVC)
    run(clone, "repro", "examples@history", program=DVC)
    assert_frame_equal(pl.read_parquet(clone / truth_path), truth)
