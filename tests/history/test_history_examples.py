import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from meterwatch.core.arrays import concatenate
from meterwatch.data import split
from meterwatch.data.fleet import MemoryFleet, with_peers
from meterwatch.data.readings import DAY, MONTH
from meterwatch.detectors.base import TRUTH, Request
from meterwatch.detectors.history.detector import HistoryDetector
from meterwatch.settings import Settings
from tests.history.meters import homes, inspected_fleet, readings_of, table

THEFTS = np.arange(20) % 2 == 0
FEW = {"min_inspections": 5, "injected_examples": 200}


def examples(fleet, purpose="train", training=None, **options):
    detector = HistoryDetector(Settings(history=FEW | options, training=training or {}))
    assert detector.obstacle(fleet) is None
    chunks = list(detector.examples(fleet, Request(purpose)))
    truth = pl.concat(chunk.truth for chunk in chunks)
    assert truth.schema == TRUTH
    return concatenate([chunk.arrays for chunk in chunks]), truth


@pytest.mark.parametrize(
    ("interval", "date", "seen"),
    [
        (DAY, dt.date(2025, 1, 21), 20),
        (MONTH, dt.date(2025, 7, 1), 6),
        (MONTH, dt.date(2025, 7, 30), 6),  # July's bill runs past the visit
        (MONTH, dt.date(2026, 3, 1), 14),  # February is whole in 28 days
    ],
)
def test_nothing_from_the_day_of_an_inspection_on_reaches_its_case(interval, date, seen):
    kwh = homes(20, 30)
    arrays, truth = examples(inspected_fleet(kwh, THEFTS, interval, date))
    kwh[:, seen:] = 999
    changed, _ = examples(inspected_fleet(kwh, THEFTS, interval, date))
    for name in ("days", "months", "read", "last_day"):
        np.testing.assert_equal(arrays[name], changed[name])
    grid = arrays["days" if interval == DAY else "as_billed"]
    assert (np.isfinite(grid).sum(1) == seen).all()
    assert set(truth["source"]) == {"inspected"}


def test_undated_inspection_labels_only_days_until_it_was_reported():
    fleet, reported = inspected_fleet(homes(20, 30), THEFTS), dt.date(2025, 1, 20)
    inspections = fleet.tables.inspections.with_columns(reported=reported)
    arrays, truth = examples(replace(fleet, tables=replace(fleet.tables, inspections=inspections)))
    assert (np.isfinite(arrays["days"]).sum(1) == 20).all()
    assert set(truth.select("through", "undated").rows()) == {(reported, True)}


@pytest.mark.parametrize("labels", ["inspected", "injected"])
def test_examples_exclude_shared_outages_and_outlier_timestamps(labels):
    kwh = np.hstack([homes(20, 30), np.full((20, 60), np.nan), np.full((20, 1), 999)])
    kwh[:, 10:13] = 0
    fleet = with_peers(inspected_fleet(kwh, THEFTS), "UTC")
    arrays, truth = examples(fleet, labels=labels)
    assert set(truth["source"]) == {labels}
    assert truth["through"].max() == dt.date(2025, 1, 30)
    assert np.nanmin(arrays["days"][~truth["theft"].to_numpy()]) > 0


def test_only_thefts_and_honest_findings_of_meters_that_are_not_exempt_are_labels():
    fleet = inspected_fleet(homes(20, 30), THEFTS, category=["School"] + ["home"] * 19)
    others = table(
        "inspections",
        meter_id=["M1", "M2", "M3", "M4", "stranger"],
        date=[None, None, dt.date(2031, 1, 1), dt.date(2020, 1, 1), None],
        outcome=["fault", "no_access", "theft", "theft", "theft"],
    )
    visits = pl.concat([fleet.tables.inspections[[0, *range(5, 20)]], others])
    _, truth = examples(replace(fleet, tables=replace(fleet.tables, inspections=visits)))
    assert set(truth["meter_id"]) == {f"M{number}" for number in range(5, 20)}


def test_the_cap_on_meters_spares_inspections():
    fleet, cap = inspected_fleet(homes(20, 30), THEFTS), {"max_meters": 10}
    assert examples(fleet, training=cap)[1].height == 20
    uninspected = MemoryFleet(fleet.readings)
    assert examples(uninspected, training=cap)[1]["meter_id"].n_unique() == 10


@pytest.mark.parametrize("interval", [DAY, MONTH])
def test_with_few_inspections_it_injects_into_meters_not_known_to_steal(interval):
    fleet = inspected_fleet(homes(20, 30).round(), np.arange(20) < 2, interval)
    arrays, truth = examples(fleet)
    assert set(truth["source"]) == {"injected"}
    assert set(truth["meter_id"]) == {f"M{number}" for number in range(2, 20)}
    assert truth.filter("theft")["hidden_share"].min() >= 0.05
    assert truth.filter("theft")["kind"].n_unique() == 7
    grid = arrays["days" if interval == DAY else "as_billed"]
    np.testing.assert_equal(grid, grid.round())  # the meter's resolution is kept
    assert truth.equals(examples(fleet)[1])


def test_a_review_gets_test_meters_only():
    for fleet in (inspected_fleet(homes(20, 30), THEFTS), MemoryFleet(readings_of(homes(20, 30)))):
        assert split.is_test(examples(fleet, "review")[1]["meter_id"]).all()


def test_obstacles_name_what_is_lacking():
    week, month = (MemoryFleet(readings_of(homes(20, days))) for days in (7, 30))
    assert "there are 0" in HistoryDetector(Settings()).obstacle(week)
    insisting = HistoryDetector(Settings(history={"labels": "inspected"}))
    assert "50 thefts" in insisting.obstacle(month)
