import datetime as dt
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meterwatch.core import clock
from meterwatch.data.days import meter_days
from meterwatch.data.readings import DAY, HOUR, MONTH
from meterwatch.detectors import series_features
from meterwatch.detectors.history.attributes import attributes_of
from meterwatch.detectors.history.features import TOPICS, histories, history_features
from tests.history.meters import START, readings_of, table

NAN = np.nan


def test_a_day_is_scaled_up_over_a_small_gap_and_dropped_over_a_large_one():
    hours = np.ones((3, 24))
    hours[1, :4], hours[2, :5] = NAN, NAN
    summed = meter_days(readings_of(hours.ravel(), HOUR), "UTC")
    assert summed.kwh.tolist() == [24, 24]
    assert (summed.seconds // DAY - clock.day_of(START)).tolist() == [0, 1]


def test_estimates_are_gaps_and_weekly_readings_keep_their_length():
    daily = replace(readings_of([1, 2, 3]), estimated=np.array([False, True, False]))
    assert meter_days(daily, "UTC").kwh.tolist() == [1, 3]
    assert meter_days(readings_of([1, 2, 3], 7 * DAY), "UTC").lengths.tolist() == [7, 7, 7]


@pytest.mark.parametrize(
    "zone", ["Europe/London", "America/Santiago", "America/Havana", "Asia/Kolkata", "Pacific/Apia"]
)
def test_days_are_local_through_clock_changes(zone):
    readings = readings_of(np.ones(48 * 370), HOUR // 2)
    days, halves = np.unique(clock.wall_seconds(readings.seconds, zone) // DAY, return_counts=True)
    summed = meter_days(readings, zone)
    found = dict(zip(summed.seconds // DAY, summed.kwh, strict=True))
    assert [found[day] for day in days[1:-1]] == halves[1:-1].tolist()


def test_the_grids_end_with_the_last_total_and_keep_gaps():
    daily = histories(meter_days(readings_of([3] * 30 + [1] * 14 + [NAN] * 15 + [1]), "UTC"))
    assert np.isnan(daily["days"][0, -16:-1]).all()
    assert daily["months"][0, -2:] == pytest.approx([3 * 30.4375, 30.4375])
    assert daily["read"][0, -3:].tolist() == [0, 1, 0.5]

    monthly = histories(meter_days(readings_of([10, 20, NAN, 40], MONTH), "UTC"))
    np.testing.assert_equal(monthly["as_billed"][0, -5:], [NAN, 10, 20, NAN, 40])
    assert np.isnan(monthly["days"]).all()
    assert clock.date_of(monthly["last_day"][0]) == dt.date(2025, 4, 1)


def test_a_series_is_described_as_worked_out_by_hand():
    out = np.full((1, len(series_features.NAMES)), NAN, np.float32)
    series_features.describe(
        np.array([[NAN, 8, 8, 8, NAN, NAN, 4, 2, 0, 0, 2]], np.float32), 11, 3, 1, out, 0
    )
    found = dict(zip(series_features.NAMES, out[0], strict=True))
    expected = {
        "mean": 4,
        "lowest": 0,
        "highest": 8,
        "last": 2,
        "spread": 11**0.5,
        "distinct": 4 / 8,
        "roughness": 10 / 7 / 4,
        "next_alike": 64 / 88,
        "last_half": 1 / 4,
        "zeros": 2 / 8,
        "longest_zeros": 2,
        "last_zeros": 0,
        "longest_repeats": 2,
        "trend": -54 / 42 * 8 / 4,
        "fall_at": 5,
        "fall_ratio": 1.6 / 8,
        "span": 10,
        "missing": 2 / 10,
        "gaps": 1,
        "longest_gap": 2,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(st.sampled_from([0, 0.01, 3, 7.5, 1e5, NAN]), min_size=1, max_size=200),
    st.sampled_from([DAY, MONTH]),
)
def test_a_meters_features_do_not_depend_on_its_neighbours(kwh, interval):
    def features(rows):
        return history_features(histories(meter_days(readings_of(rows, interval), "UTC")))

    among = features([np.arange(len(kwh)), kwh, np.ones(len(kwh))])
    assert among.shape == (3, len(TOPICS))
    np.testing.assert_equal(features([kwh])[0], among[1])


def test_one_value_spelled_in_two_ways_is_one_attribute_value():
    ids = ["a", "b", "c"]
    typed = table("meters", meter_id=ids, zone=[3, 4, None], tariff=["A", "b", None])
    text = table("meters", meter_id=ids, zone=["03", "4.0", ""], tariff=[" a", "B", None])
    first, second = (attributes_of(["b", "stranger", "a", "c"], each, ()) for each in (typed, text))
    for name in ("attribute:zone", "attribute:tariff"):
        assert first[name]["code"].tolist() == second[name]["code"].tolist()
        assert (first[name]["code"] == 0).tolist() == [False, True, False, True]
    assert "attribute:zone" not in attributes_of(ids, typed, ["zone"])
