import datetime as dt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from meterwatch.core.clock import day_of
from meterwatch.detectors.interval.features.weekly import GROUPS, NAMES, weekly_features
from tests.interval.homes import as_windows, home

SUNDAY = day_of(dt.date(2026, 1, 11))


def features(week, last_day=SUNDAY):
    row = weekly_features({"kwh": as_windows(week), "last_day": np.array([last_day])})[0]
    return dict(zip(NAMES, row.tolist(), strict=True))


def stepped_week():
    """Base, morning, midday and evening at 0.1, 0.2, 0.3 and 0.5 kWh; doubled at the weekend."""
    day = np.repeat([0.1, 0.2, 0.3, 0.5], [12, 8, 14, 14])  # 14 kWh
    return np.outer([1, 1, 1, 1, 1, 2, 2], day)


def test_the_groups_are_the_papers():
    assert [len(names) for names in GROUPS.values()] == [60, 38, 22]
    assert len(set(NAMES)) == 120


def test_values_worked_out_by_hand():
    expected = {
        "week_all_day_sum": 126,
        "week_all_day_mean": 0.375,
        "weekdays_all_day_sum": 70,
        "weekend_morning_sum": 6.4,
        "weekdays_evening_max": 0.5,
        "weekend_base_min": 0.2,
        "week_midday_mean": 0.3 * 9 / 7,
        "sat_load_factor": 14 / 24,
        "week_all_day_load_factor": 0.375,
        "week_base_load_factor": 9 / 14,
        "weekend_evening_load_factor": 1,
        "weekdays_min_to_mean": 4.8 / 14,
        "weekend_midday_to_base": 3,
        "weekend_mean_to_week": 14 / 9,
        "weekdays_sum_to_week": 5 / 9,
        "share_from_0.25_kw": 276 / 336,
        "share_from_1.0_kw": 126 / 336,
        "share_from_2.0_kw": 28 / 336,
        "share_from_mean": 142 / 336,
        "first_max_position": 274 / 336,
        "last_max_position": 335 / 336,
        "first_min_position": 0,
        "last_min_position": 203 / 336,
        "median": 0.3,
    }
    found = features(stepped_week())
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_the_weekend_follows_the_calendar():
    found = features(np.roll(stepped_week(), -2, axis=0), SUNDAY + 2)
    assert found["weekend_all_day_sum"] == pytest.approx(56)


@settings(max_examples=25)
@given(seed=st.integers(0, 999), gaps=st.sampled_from([0, 0.1]))
def test_the_distribution_agrees_with_numpy_and_scipy(seed, gaps):
    week = home(seed, 7) + np.random.default_rng(seed).random((7, 48)) / 1e3
    week[np.random.default_rng(seed).random((7, 48)) < gaps] = np.nan
    read = week[~np.isnan(week)]
    centred = week.ravel() - read.mean()
    expected = {
        "week_all_day_mean": read.mean(),
        "variance": read.var(),
        "quartile_1": np.quantile(read, 0.25),
        "quartile_3": np.quantile(read, 0.75),
        "skewness": stats.skew(read),
        "kurtosis": stats.kurtosis(read),
        "entropy": stats.entropy(np.histogram(read, 10)[0]),
        "autocorrelation_2_days": np.nansum(centred[96:] * centred[:-96]) / 240 / read.var(),
    }
    found = features(week)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("value", [0, 0.3, np.nan])
def test_what_has_no_value_is_nan_and_never_infinite(value):
    found = features(np.full((7, 48), value))
    assert np.isnan(found["skewness"])
    assert not np.isinf(list(found.values())).any()
