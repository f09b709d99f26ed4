"""POST /v1/score, on a real server beside a real workspace."""

import datetime as dt
import json
import subprocess
import sys

import numpy as np
import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.endpoint_rig import as_meters
from meterwatch.data.frames import readings_to_frame
from meterwatch.scoring.results import COLUMNS
from meterwatch.store import Store
from meterwatch.store.traffic import recent_results, recent_traffic
from meterwatch_flows import api
from tests.support import eventually


def as_json(leads, order):
    rows = json.loads(leads.select(*COLUMNS).write_json())
    return [{row["meter_id"]: row for row in rows}[meter_id] for meter_id in order]


def lead_fields(results):
    return [{name: result[name] for name in COLUMNS} for result in results]


def scored_as_file(workspace, readings, folder):
    readings_to_frame(readings).write_parquet(folder / "readings.parquet")
    return as_json(
        api.score(workspace.root, [folder / "readings.parquet"]).leads, readings.meter_ids
    )


def stored(workspace, meter_ids=None):
    return next(Store(workspace.store).partitions(meter_ids))


def test_it_gives_the_values_that_score_gives(score, served_workspace, strangers, tmp_path):
    results = score(*as_meters(strangers.readings))
    expected = scored_as_file(served_workspace, strangers.readings, tmp_path)
    assert lead_fields(results) == expected
    assert {result["status"] for result in results} >= {"lead", "clear"}
    assert all(result["evidence"] == ["readings"] for result in results)


def test_a_known_meters_last_days_are_enough(score, served_workspace):
    readings = stored(served_workspace).select(np.arange(20))
    whole, recent = score(*as_meters(readings)), score(*as_meters(readings, last_days=2))
    assert lead_fields(recent) == lead_fields(whole)
    judged = [(a, b) for a, b in zip(whole, recent, strict=True) if a["detector"]]
    assert len(judged) > 10
    assert all("stored_readings" in set(b["evidence"]) - set(a["evidence"]) for a, b in judged)


def test_nothing_stored_after_the_request_is_used(score, served_workspace):
    (meter,) = as_meters(stored(served_workspace).select(np.array([0])))
    (result,) = score(meter | {"kwh": meter["kwh"][: 48 * 3]})
    assert result["status"] == "insufficient_data"


def test_an_exempt_meter_stays_exempt(score, served_workspace, meter):
    exempt = Store(served_workspace.store).tables.meters.filter(
        pl.col("category").is_in(served_workspace.settings.exempt_categories)
    )["meter_id"][0]
    results = score(
        meter | {"meter_id": exempt, "attributes": {"category": "residential"}},
        meter | {"attributes": {"category": "Hospital"}},
    )
    assert [(each["status"], each["evidence"]) for each in results] == [("exempt", ["meters"])] * 2


def test_one_meter_never_affects_another(score, meter):
    (alone,) = score(meter)
    short = meter | {"meter_id": "short", "kwh": [0.1, None], "attributes": {"rooms": "many"}}
    results = score(short, meter, meter | {"meter_id": "empty", "kwh": []}, meter)
    assert results[1] == results[3] == alone
    assert results[0]["status"] == results[2]["status"] == "insufficient_data"


def test_impossible_and_estimated_values_are_gaps(score, meter):
    kwh, count = meter["kwh"], len(meter["kwh"])

    def changed(values, **more):
        return score(
            meter | {"kwh": [*kwh[:-60], *values, *kwh[-10:]], **more}, detector="interval"
        )

    estimated = [count - 60 <= slot < count - 10 for slot in range(count)]
    assert changed([-1, 1e300] * 25) == changed([None] * 50)
    assert changed([0] * 50, estimated=estimated) == changed([None] * 50) != changed([0] * 50)


def test_a_request_can_bring_a_detectors_evidence(score, strangers, meter):
    tables = strangers.tables
    feeder_id = tables.meters.filter(meter_id=meter["meter_id"])["feeder_id"][0]
    days = json.loads(tables.feeder_days.filter(feeder_id=feeder_id).write_json())
    events = [{"timestamp": "2026-03-01T10:00:00", "code": "cover_open"}]
    carried = meter | {"attributes": {"feeder_id": feeder_id}, "events": events}

    result, repeated = score(carried, carried, feeder_days=days, detector="indicator")

    assert result == repeated
    assert result["detector"] == "indicator"
    assert {"events", "feeders"} <= set(result["evidence"])


def test_daily_readings_go_to_the_history_detector(score):
    daily = {"meter_id": "D", "start": "2026-01-05", "interval": "P1D", "kwh": [9.5, 8.0] * 49}
    (result,) = score(daily)
    assert (result["detector"], result["scored_through"]) == ("history", "2026-04-12")


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    meter_id=st.sampled_from(["SIM-000001", "*", "^.*$", "'; --", "../é\x00"]),
    start=st.sampled_from(["1971-01-01T00:00+14:00", "2026-04-01T00:07:13.5", "2180-06-01"]),
    interval=st.sampled_from(["PT1M", "PT20M", "PT30M", "PT6H", "P1D", "P1W", "P1M"]),
    pattern=st.lists(st.sampled_from([None, 0, -1, 1e-320, 0.3, 400, 1e308]), max_size=4),
    attributes=st.dictionaries(
        st.sampled_from(["", "*", "^a.*$", "tariff", "rank"]),
        st.sampled_from([None, True, 3, 2.5e18, "", "inf", "nan"]),
    ),
)
def test_odd_but_valid_meters_get_a_verdict(score, meter_id, start, interval, pattern, attributes):
    kwh = pattern * (1000 if interval.startswith("PT") else 50)
    meter = {"meter_id": meter_id, "start": start, "interval": interval, "kwh": kwh}
    (result,) = score(meter | {"attributes": attributes}, record=False)
    assert result["meter_id"] == meter_id
    assert (result["probability"] is None) == (result["status"] == "insufficient_data")


def test_only_what_was_sent_is_recorded(score, served_workspace):
    since = dt.datetime.now(dt.UTC)
    first, second = as_meters(stored(served_workspace).select(np.arange(2)), last_days=1)
    score(first, record=False)
    (result,) = score(second | {"kwh": [0.5, None, -7]})

    traffic = eventually(lambda: recent_traffic(served_workspace, since))

    assert traffic.meter_ids == [second["meter_id"]]
    np.testing.assert_array_equal(traffic.kwh, [0.5, np.nan, -7])
    assert recent_results(served_workspace, since) == [result]


def test_the_edge_screen_gets_a_verdict_from_stored_history(url, served_workspace, tmp_path):
    readings = readings_to_frame(stored(served_workspace).select(np.array([0]))).tail(9 * 48)
    stamps = pl.col("timestamp").dt.strftime("%Y-%m-%dT%H:%M:%S")
    command = [sys.executable, "-m", "meterwatch_serving.edge", "--endpoint", url]
    command += ["--rule", "paper"]  # which sends any meter
    lines = readings.select("meter_id", stamps, "kwh").write_ndjson()
    done = subprocess.run(command, input=lines, capture_output=True, text=True, cwd=tmp_path)
    verdict = json.loads(done.stdout.splitlines()[-1])
    assert verdict["status"] in ("lead", "clear")
    assert "stored_readings" in verdict["evidence"]


def test_metrics_cover_latency_results_refusals_and_the_version(http, score, meter):
    (result,) = score(meter, detector="interval")
    http.get("/made-up-path")
    text = http.get("/metrics").text
    assert 'bentoml_service_request_duration_seconds_bucket{endpoint="/v1/score"' in text
    assert f'meterwatch_results_total{{status="{result["status"]}"}}' in text
    assert 'meterwatch_refusals_total{code="404"}' in text
    assert f'meterwatch_model_version{{detector="interval"}} {result["model_version"]}' in text
    assert "made-up-path" not in text
