import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from meterwatch.detectors.interval.features.last_week import half_hourly_week, hourly_week
from meterwatch.detectors.interval.networks.week_images import rotations, timing_shifts

WEEK = np.arange(168)


def test_row_i_is_the_week_rotated_by_i():
    image = WEEK[rotations()]
    assert image.shape == (168, 168)
    assert image[0].tolist() == list(range(168))
    assert image[2].tolist() == [*range(2, 168), 0, 1]
    assert image[167].tolist() == [167, *range(167)]


def test_timing_shift_worked_by_hand():
    image = WEEK[timing_shifts(np.array([3, 0, 22]))]
    assert image[0].tolist() == list(range(168))
    assert image[1, :24].tolist() == [*range(3, 24), 0, 1, 2]
    assert image[1, 144:].tolist() == [*range(147, 168), 144, 145, 146]
    assert image[2].tolist() == image[1].tolist()
    # 3 + 0 + 22 hours is a day and one hour.
    assert image[3, 24:48].tolist() == [*range(25, 48), 24]


@settings(derandomize=True, max_examples=20)
@given(st.lists(st.integers(0, 23), min_size=1, max_size=20))
def test_each_row_rotates_the_days_of_the_row_above(shifts):
    days = timing_shifts(np.array(shifts)).reshape(-1, 7, 24)
    for above, row, shift in zip(days, days[1:], shifts, strict=False):
        assert (row == np.roll(above, -shift, axis=1)).all()


def test_our_shifts_are_the_same_each_time_and_start_at_every_hour():
    assert timing_shifts().shape == (168, 168)
    assert (timing_shifts() == timing_shifts()).all()
    assert set(timing_shifts()[:, 0]) == set(range(24))


def test_a_gap_takes_the_latest_earlier_reading_at_that_time():
    kwh = np.tile(np.arange(10, dtype=np.float32)[None, :, None], (1, 1, 48))
    kwh[0, 2:5, 7] = np.nan
    assert half_hourly_week(kwh).reshape(7, 48)[:, 7].tolist() == [1, 1, 5, 6, 7, 8, 9]
    assert hourly_week(kwh)[0, :5].tolist() == [6, 6, 6, 4, 6]


def test_a_time_never_read_takes_the_mean_and_not_zero():
    kwh = np.full((2, 10, 48), 0.5, np.float32)
    kwh[0, :, 7] = np.nan
    assert (half_hourly_week(kwh) == 0.5).all()
    assert np.isnan(kwh[0, :, 7]).all()
