"""`check` on a real workspace: its store, its traffic log and its page."""

import datetime as dt
import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from meterwatch.data.frames import readings_to_frame
from meterwatch.data.readings import DAY
from meterwatch.errors import MeterwatchError
from meterwatch.monitor.arrivals import from_batches
from meterwatch.operations.drift import check
from meterwatch.operations.pruning import prune_reports
from meterwatch.readers import ReadOptions
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import simulate_fleet
from meterwatch.state.ingest_attempts import record_attempts
from meterwatch.store import Store
from meterwatch.store.traffic import Exchange, record
from meterwatch.store.validation.attempts import IngestAttempt
from tests.support import take_in
from tests.watch.support import METERS, WEEKS, Page, newcomers, times, trained_on


def now():
    return dt.datetime.now(dt.UTC)


def ingest(workspace, frame, **options):
    path = workspace.root / "incoming.parquet"
    frame.write_parquet(path)
    take_in(workspace, [path], ReadOptions(**options))


def send(workspace, readings, hours_ago=0):
    results = [{"meter_id": meter_id} for meter_id in readings.meter_ids]
    record(workspace, [Exchange(now() - dt.timedelta(hours=hours_ago), readings, results)])


def trained_with(workspace, trained):
    card = trained.card.model_copy(update={"batches": Store(workspace.store).batch_ids})
    return {card.detector: replace(trained, card=card)}


def next_week(**options):
    return simulate_fleet(METERS, 1, thieves=0, after_weeks=WEEKS, **options).readings


@pytest.fixture(scope="module")
def stocked(fleet, tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("stocked"))
    (workspace.root / "params.yaml").write_text("")
    ingest(workspace, readings_to_frame(fleet.readings))
    return workspace


@pytest.fixture
def workspace(stocked, tmp_path):
    return Workspace(shutil.copytree(stocked.root, tmp_path / "workspace"))


@pytest.fixture
def champions(workspace, champion):
    return trained_with(workspace, champion)


def test_it_needs_a_champion(workspace):
    with pytest.raises(MeterwatchError, match="promote"):
        check(workspace, {}, now())


def test_old_traffic_and_one_busy_meter_are_too_little(workspace, champions):
    send(workspace, newcomers(), hours_ago=30)
    for _ in range(30):
        send(workspace, newcomers(1))
    found = check(workspace, champions, now())
    assert found.verdict == "too_little_data"
    assert found.as_json()["detectors"]["interval"]["meters"] == 1


def test_a_week_of_traffic_is_scored_with_the_stored_history(workspace, champions):
    send(workspace, next_week())
    found = check(workspace, champions, now())
    (leads,) = (each for each in found.examinations["interval"].findings if each.name == "leads")
    assert (found.verdict, leads.meters, len(found.logged)) == ("stable", METERS, 0)


def test_only_batches_since_training_are_examined(workspace, champions):
    ingest(workspace, readings_to_frame(next_week(heated=1.0)))
    assert check(workspace, champions, now()).drifted == ["interval"]
    retrained = trained_with(workspace, champions["interval"])
    assert check(workspace, retrained, now()).verdict == "too_little_data"


@pytest.mark.parametrize("days", [70, 7])
def test_a_feed_of_nulls_is_a_fault_and_retrains_nothing(workspace, champions, days):
    readings = times(newcomers(), 3)
    gone = readings.seconds > readings.seconds.max() - days * DAY
    send(workspace, replace(readings, kwh=np.where(gone, np.nan, readings.kwh)))
    found = check(workspace, champions, now())
    assert (found.verdict, found.drifted, len(found.logged)) == ("data_fault", [], 0)
    assert "send nothing" in found.reasons[0]


def test_drift_hands_over_sound_traffic_once(workspace, champions):
    readings = times(newcomers(thieves=0.1), [1000] + [0] * 3 + [3] * 32)
    readings.kwh[-1] = -1
    send(workspace, readings)
    first = check(workspace, champions, now())
    assert first.verdict == "drift"
    assert first.logged.meter_ids == readings.meter_ids[1:]
    assert first.logged.kwh.min() == 0
    assert set(first.suspects) < set(readings.meter_ids)

    ingest(workspace, readings_to_frame(first.logged), table="readings", logged=True)
    assert check(workspace, champions, now()).data_key == first.data_key
    send(workspace, times(newcomers(prefix="MORE"), 3))
    assert check(workspace, champions, now()).data_key != first.data_key


def test_a_champion_trained_on_the_drift_finds_it_stable(workspace, champions):
    send(workspace, times(newcomers(), 3))
    logged = check(workspace, champions, now()).logged
    ingest(workspace, readings_to_frame(logged), table="readings", logged=True)
    assert (
        check(workspace, trained_with(workspace, champions["interval"]), now()).verdict == "stable"
    )


def test_earlier_traffic_does_not_dilute_a_fresh_change(workspace, champions):
    send(workspace, newcomers(100))
    assert check(workspace, champions, now()).verdict == "stable"
    send(workspace, times(newcomers(prefix="MORE"), 3))
    assert "since the last check" in check(workspace, champions, now()).reasons[0]


def test_new_inspections_make_history_due_unless_the_data_is_faulty(workspace, fleet, tmp_path):
    champions = trained_with(
        workspace, trained_on(Store(workspace.store), "history", "boosted", tmp_path / "model")
    )
    before = check(workspace, champions, now())
    ingest(
        workspace,
        pl.DataFrame({"meter_id": fleet.readings.meter_ids[:3], "outcome": "theft"}),
        table="inspections",
    )
    after = check(workspace, champions, now())
    assert (before.new_inspections, after.new_inspections) == ([], ["history"])
    assert before.data_key != after.data_key
    send(workspace, times(newcomers(), 1000))
    assert not check(workspace, champions, now()).new_inspections


def test_the_page_and_the_json_name_no_meter(workspace, champions):
    send(workspace, times(newcomers(), 3))
    found = check(workspace, champions, now())
    page, text = Page(found.page.read_text()), json.dumps(found.as_json(), allow_nan=False)
    assert found.page.is_relative_to(workspace.reports)
    assert found.reasons[0] in page.text
    assert "Mean kW through the day" in page.text
    assert page.is_inert()
    assert "NEW-" not in page.text + text


@pytest.mark.parametrize("factor", [2, 0.25])
def test_a_whole_fleet_rescaled_is_a_fault(workspace, champions, factor):
    ingest(workspace, readings_to_frame(times(next_week(), factor)))
    found = check(workspace, champions, now())
    assert (found.verdict, found.drifted) == ("data_fault", [])
    assert f"read {factor} times what they did" in found.reasons[0]


def test_known_history_sent_doubled_is_a_fault(workspace, champions, fleet):
    send(workspace, times(fleet.readings, 2))
    assert check(workspace, champions, now()).verdict == "data_fault"


def test_traffic_that_came_daily_and_stopped_is_a_fault(workspace, champions):
    for days in (6, 5, 4):
        send(workspace, newcomers(weeks=1), hours_ago=24 * days)
    found = check(workspace, champions, now())
    assert found.verdict == "data_fault"
    assert "endpoint traffic has stopped" in found.reasons[0]
    send(workspace, newcomers())
    assert check(workspace, champions, now()).verdict == "stable"


def test_files_that_came_nightly_and_stopped_are_a_fault(workspace, champions):
    week = readings_to_frame(next_week())
    for _, night in list(week.group_by(pl.col("timestamp").dt.date(), maintain_order=True))[:2]:
        ingest(workspace, night)
    attempts = [
        IngestAttempt("night.csv", "accepted", batch_id, created_at=now() - dt.timedelta(days=days))
        for days, batch_id in enumerate(reversed(Store(workspace.store).batch_ids))
    ]
    record_attempts(workspace, attempts)
    assert check(workspace, champions, now() + dt.timedelta(days=1)).verdict == "stable"
    found = check(workspace, champions, now() + dt.timedelta(days=4))
    assert "ingested readings has stopped" in found.reasons[0]


def test_a_batch_of_one_dial_reading_a_meter_is_examined(tmp_path, champion):
    workspace = Workspace(tmp_path)
    (tmp_path / "params.yaml").write_text("")
    dials = readings_to_frame(newcomers(3, 1)).with_columns(
        pl.col("kwh").cum_sum().over("meter_id")
    )
    last = pl.col("timestamp") == pl.col("timestamp").max()
    ingest(workspace, dials.filter(~last), values="register")
    trained = trained_with(workspace, champion)["interval"]
    ingest(workspace, dials.filter(last), values="register")
    (arrival,) = from_batches(Store(workspace.store), trained, 100)
    assert len(arrival.readings) == 3
    assert (arrival.ends == arrival.readings.last_seconds()).all()


def test_old_pages_are_pruned(workspace, champions):
    page = check(workspace, champions, now()).page
    prune_reports(workspace, now() + dt.timedelta(days=89))
    assert page.exists()
    prune_reports(workspace, now() + dt.timedelta(days=91))
    assert not page.exists()
