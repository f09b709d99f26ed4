"""The watermark, and the dates that it gives to undated inspections."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meterwatch.core.clock import date_of
from meterwatch.data.watermark import compute_watermark_day
from meterwatch.state.inspections import read_inspections
from meterwatch.store import Store, batches
from tests.state.support import create_bare_workspace, record_outcome
from tests.support import take_in

TODAY = 20_000
START = dt.date(2026, 1, 1)


@given(st.lists(st.integers(-3000, 30_000), max_size=40), st.integers(1, 40), st.integers(0, 300))
def test_minority_of_wrong_clocks_does_not_move_watermark(offsets, majority, billed_count):
    daily_days = TODAY + np.array([0] * (len(offsets) + majority) + offsets)
    billed_days = TODAY - np.arange(billed_count) * 7 % 90
    period_days = np.repeat([0, 90], [len(daily_days), billed_count])
    assert compute_watermark_day(np.append(daily_days, billed_days), period_days) == TODAY


def test_late_bills_of_majority_do_not_hold_watermark_back():
    last_days = np.array([*[TODAY] * 30, *(TODAY - 30 - np.arange(70) % 30)])
    assert compute_watermark_day(last_days, np.repeat([0, 30], [30, 70])) == TODAY


@pytest.mark.parametrize("pilot_count", [0, 30])
def test_billed_fleet_watermark_ignores_future_bills_and_stale_daily_meters(pilot_count):
    last_days = [*(TODAY - np.arange(90)), *[TODAY + 9000] * 20, *[TODAY - 1000] * pilot_count]
    period_days = np.repeat([90, 0], [110, pilot_count])
    assert TODAY - 14 <= compute_watermark_day(np.array(last_days), period_days) <= TODAY


@pytest.fixture
def workspace(tmp_path_factory):
    return create_bare_workspace(tmp_path_factory.mktemp("workspace"))


@pytest.fixture
def ingest_rows(workspace, tmp_path):
    def ingest_rows(rows):
        path = tmp_path / f"{len(Store(workspace.store).batch_ids)}.csv"
        pl.DataFrame(rows).write_csv(path)
        take_in(workspace, [path])
        return Store(workspace.store)

    return ingest_rows


def make_readings(meter_indexes, first_day, day_count=10):
    return [
        {"meter_id": f"M{index}", "timestamp": START + dt.timedelta(day), "kwh": 5 + day * 7 % 3}
        for index in meter_indexes
        for day in range(first_day, first_day + day_count)
    ]


def test_watermark_follows_active_meters_after_most_are_removed(ingest_rows):
    ingest_rows(make_readings(range(10), 0))
    for first_day in range(10, 150, 10):
        store = ingest_rows(make_readings(range(4), first_day))
    assert date_of(store.watermark_day) == START + dt.timedelta(149)


def test_frequent_files_from_minority_of_wrong_clocks_do_not_move_watermark(ingest_rows):
    ingest_rows(make_readings(range(10), 0))
    for hour in range(16):
        timestamp = dt.datetime(2027, 1, 10, hour)
        store = ingest_rows(
            [{"meter_id": f"M{i}", "timestamp": timestamp, "kwh": 1} for i in range(4)]
        )
    assert date_of(store.watermark_day) == START + dt.timedelta(9)


@pytest.mark.parametrize(("report", "expected"), [("retracted", []), ("honest", ["honest"])])
def test_correction_of_undated_file_row_survives_withdrawal_of_readings(
    ingest_rows,
    workspace,
    report,
    expected,
):
    ingest_rows(make_readings(range(9), 0))
    ingest_rows(make_readings(range(9), 10))
    ingest_rows([{"meter_id": "M8", "outcome": "theft"}])
    record_outcome(workspace, "M8", None, report)
    batches.withdraw(workspace, "2")
    batches.refresh(workspace)
    assert read_inspections(workspace)["outcome"].to_list() == expected


def test_undated_inspections_count_from_watermark_and_keep_earlier_theft(ingest_rows):
    ingest_rows(make_readings(range(9), 0))
    ingest_rows(make_readings(range(4), 3000))
    ingest_rows([{"meter_id": "M8", "outcome": outcome} for outcome in ("theft", "no_access")])
    ingest_rows([{"meter_id": "M8", "outcome": "no_access"}])
    ingest_rows(make_readings(range(9), 10))
    store = ingest_rows([{"meter_id": "M8", "outcome": "honest"}])
    assert store.tables.inspections.select("outcome", "reported").rows() == [
        ("theft", START + dt.timedelta(9)),
        ("no_access", START + dt.timedelta(9)),
        ("honest", START + dt.timedelta(19)),
    ]
