import datetime as dt

import numpy as np
import pytest

from meterwatch.data.readings import Readings, offsets_of
from meterwatch.settings.workspace import Workspace
from meterwatch.store.traffic import Exchange, recent_results, recent_traffic, record, traffic_path

NOW = dt.datetime.now(dt.UTC)
LONG_AGO = NOW - dt.timedelta(days=999)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "params.yaml").write_text("serving: {retention_days: 10, max_recorded_mb: 1}")
    return Workspace(tmp_path)


def exchange(meter_id, first, kwh, days_ago=0.0, interval=1800, status="clear", estimated=None):
    seconds = (first + np.arange(len(kwh))) * interval
    flags = None if estimated is None else np.array(estimated)
    readings = Readings(
        [meter_id], np.array([interval]), offsets_of([len(kwh)]), seconds, np.array(kwh), flags
    )
    result = {"meter_id": meter_id, "status": status}
    return Exchange(NOW - dt.timedelta(days=days_ago), readings, [result])


def test_nothing_recorded_is_no_meters_and_no_file(workspace):
    assert len(recent_traffic(workspace, LONG_AGO)) == 0
    assert not traffic_path(workspace).exists()


def test_a_meters_requests_merge_and_the_later_reading_wins(workspace):
    later = exchange("A", 1, [-5.0, 1e9], status="lead", estimated=[True, False])
    record(workspace, [later, exchange("A", 0, [1.0, 2.0], days_ago=1), exchange("B", 0, [])])

    readings = recent_traffic(workspace, LONG_AGO)

    assert readings.meter_ids == ["A", "B"]
    assert readings.counts.tolist() == [3, 0]
    assert readings.seconds.tolist() == [0, 1800, 3600]
    assert readings.kwh.tolist() == [1.0, -5.0, 1e9]
    assert readings.estimated.tolist() == [False, True, False]
    assert [result["status"] for result in recent_results(workspace, LONG_AGO)] == ["lead", "clear"]


def test_gaps_are_kept_but_never_replace_a_reading(workspace):
    record(workspace, [exchange("A", 0, [1.0], days_ago=1), exchange("A", 0, [np.nan, np.nan])])
    np.testing.assert_array_equal(recent_traffic(workspace, LONG_AGO).kwh, [1.0, np.nan])


def test_readings_of_another_interval_replace_the_earlier_ones(workspace):
    record(workspace, [exchange("A", 0, [1.0, 2.0], 1), exchange("A", 5, [9.0], interval=86400)])
    readings = recent_traffic(workspace, LONG_AGO)
    assert (readings.intervals.tolist(), readings.kwh.tolist()) == ([86400], [9.0])


def test_recent_means_by_arrival(workspace):
    record(workspace, [exchange("old", 10**6, [1.0], days_ago=3), exchange("new", 0, [1.0])])
    assert recent_traffic(workspace, NOW - dt.timedelta(days=2)).meter_ids == ["new"]


def test_expired_requests_leave_the_file(workspace):
    record(workspace, [exchange("expired-meter", 0, [1.0], days_ago=11), exchange("B", 0, [1.0])])
    assert recent_traffic(workspace, LONG_AGO).meter_ids == ["B"]
    assert b"expired-meter" not in traffic_path(workspace).read_bytes()
    assert traffic_path(workspace).stat().st_mode & 0o077 == 0


def test_past_the_size_limit_the_oldest_go(workspace):
    for number in range(100):
        record(workspace, [exchange(f"{number:03}", 0, [0.5] * 4000, days_ago=1 - number / 100)])
    kept = recent_traffic(workspace, LONG_AGO).meter_ids
    assert 15 < len(kept) < 32
    assert kept == [f"{number:03}" for number in range(100 - len(kept), 100)]
    assert traffic_path(workspace).stat().st_size < 1.2e6
