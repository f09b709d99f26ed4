import datetime as dt
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meterwatch.data.readings import DAY, HOUR, MONTH, Readings
from meterwatch.monitor.periods import measure_periods
from meterwatch.settings import Settings
from tests.watch.support import series

nan = np.nan


def measured(readings, count=2, ends=None, **settings):
    ends = readings.last_seconds() if ends is None else ends
    return measure_periods(readings, ends, count, Settings(**settings))


def test_weeks_count_back_from_the_last_reading():
    periods = measured(series([1, 2, 3, 4, 5, 6, 7, 10, nan, 20, nan, -5, 30, 20], DAY), count=3)
    np.testing.assert_allclose(periods.daily_kwh[0], [20, 4, nan])
    np.testing.assert_allclose(periods.missing[0], [2 / 7, 0, nan])
    np.testing.assert_allclose(periods.impossible[0], [1 / 5, 0, nan])


def test_nothing_is_missing_before_a_meter_was_installed():
    assert measured(series([1, 2, 3], DAY)).missing[0, 0] == 0


@pytest.mark.parametrize(
    ("week", "dead"),
    [([1, 2, 3, 4, 5, 6, 0], 1), ([3] * 7, 1), ([0, 0, 0, 0, 0, 0, 1], 0)],
)
def test_dead_means_zeros_at_the_end_or_one_value_throughout(week, dead):
    assert measured(series(week, DAY)).dead[0, 0] == dead


def test_a_meter_that_has_fallen_silent_is_dead():
    readings = series(np.arange(1, 8), DAY)
    periods = measured(readings, ends=readings.last_seconds() + 7 * DAY)
    assert periods.dead[0].tolist() == [1, 0]


def test_each_calendar_month_is_one_period():
    months = np.arange("2020-01", "2024-05", dtype="M8[M]").astype("M8[s]").astype(np.int64)
    kwh = 30.0 * np.arange(1, 53)
    periods = measured(replace(series(kwh, MONTH), seconds=months), count=52)
    np.testing.assert_allclose(periods.daily_kwh[0], np.arange(52, 0, -1))
    assert not periods.missing.any()


def test_hours_are_those_of_the_wall_clock():
    kwh = np.ones((7, 24))
    kwh[:, 0:4] = 0  # 10:00 to 14:00 in Brisbane
    start = int(dt.datetime(2026, 3, 2, tzinfo=dt.UTC).timestamp())
    periods = measured(series(kwh, HOUR, start), timezone="Australia/Brisbane")
    assert np.flatnonzero(periods.hourly_kw[0, 0] == 0).tolist() == [10, 11, 12, 13]
    assert periods.midday_dip[0, 0] == pytest.approx(4 / 5)


values = st.lists(st.sampled_from([nan, -1, 0, 0.5, 2, 1e9]), max_size=400)
meters = st.tuples(values, st.sampled_from([900, HOUR, DAY, 7 * DAY, MONTH]))


@given(meters, meters)
def test_a_meter_is_measured_alike_whatever_stands_beside_it(first, second):
    alone = measured(series(*second, meter_id="B"))
    together = measured(Readings.concatenate([series(*first), series(*second, meter_id="B")]))
    for name, expected in vars(alone).items():
        np.testing.assert_array_equal(getattr(together, name)[1:], expected)
