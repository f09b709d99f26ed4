import datetime as dt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meterwatch.core.clock import date_of, wall_seconds
from meterwatch.data.tables import Tables
from meterwatch.detectors.interval.detector import IntervalDetector
from meterwatch.detectors.interval.windows import Grid, half_hourly, window_days
from meterwatch.settings import Settings
from tests.interval.homes import as_readings, home


def window_of(readings, timezone="UTC"):
    readings = readings.measured()
    grid = Grid.of(readings, wall_seconds(readings.seconds, timezone))
    rows = grid.rows.find(np.array([0]), window_days(grid.rows.days[-1:]))
    return grid.kwh[rows[0]], date_of(grid.rows.days[-1])


def judged(*blocks):
    return IntervalDetector(Settings()).cases(as_readings(*blocks), Tables()).meters.tolist()


def test_finer_readings_are_summed_and_a_part_read_half_hour_is_missing():
    block = np.full((1, 96), np.nan)
    block[0, :5] = 1, 2, 3, np.nan, 5
    kwh, last = window_of(as_readings(block))
    np.testing.assert_array_equal(kwh[-1, :3], [3, np.nan, np.nan])
    assert np.isnan(kwh[:-1]).all()
    assert last == dt.date(2026, 1, 5)


def test_hours_are_split():
    kwh, _ = window_of(as_readings(np.arange(24.0)[None]))
    np.testing.assert_array_equal(kwh[-1, :6], [0, 0, 0.5, 0.5, 1, 1])


@settings(max_examples=25)
@given(seed=st.integers(0, 99), slots=st.sampled_from([24, 48, 96, 288]), days=st.integers(1, 100))
def test_training_and_scoring_see_the_same_window(seed, slots, days):
    block = home(seed, days, slots)
    block[np.random.default_rng(seed).random(block.shape) < 0.02] = np.nan
    np.testing.assert_array_equal(window_of(as_readings(block))[0], half_hourly(block[-84:]))


def test_the_spring_hour_is_missing():
    block = np.arange(96.0).reshape(2, 48)
    kwh, last = window_of(as_readings(block, start=dt.date(2026, 3, 28)), "Europe/London")
    assert last == dt.date(2026, 3, 30)
    np.testing.assert_array_equal(kwh[-2, :6], [48, 49, np.nan, np.nan, 50, 51])


def test_the_autumn_hour_counts_once():
    block = np.ones((2, 48))
    kwh, last = window_of(as_readings(block, start=dt.date(2026, 10, 24)), "Europe/London")
    assert last == dt.date(2026, 10, 25)
    np.testing.assert_array_equal(kwh[-1], np.ones(48))


def test_a_zone_far_from_utc_moves_the_last_day():
    kwh, last = window_of(as_readings(np.ones((1, 24))), "Asia/Kolkata")
    assert last == dt.date(2026, 1, 6)
    assert np.nansum(kwh[-1]) == 5.5
    assert np.nansum(kwh) == 24


def test_estimated_readings_count_as_not_read():
    estimated = np.arange(48) < 10
    kwh, _ = window_of(as_readings(np.ones((1, 48)), estimated=estimated))
    np.testing.assert_array_equal(np.isnan(kwh[-1]), estimated)


@pytest.mark.parametrize("slots", [24, 48, 96, 288])
def test_five_weeks_are_enough_and_a_day_less_is_not(slots):
    assert judged(home(days=34, slots=slots), home(days=35, slots=slots)) == [1]


def test_daily_empty_and_lately_unread_meters_are_not_judged():
    unread = home()
    unread[-12:-1] = np.nan
    assert judged(home(slots=1), np.full((84, 48), np.nan), unread, home()) == [3]
    assert judged(home(slots=1)) == []


def test_a_spliced_window_joins_the_weeks_before_an_onset_to_the_latest_four():
    (days,) = window_days(np.array([1000]), np.array([500]))
    assert days[-28:].tolist() == list(range(973, 1001))
    assert 493 <= days[55] < 500
    assert (np.diff(days) % 7 == 1).all()
