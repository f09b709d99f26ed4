import numpy as np
import pytest

from meterwatch_serving.edge import CALIBRATED_LIMIT
from meterwatch_serving.edge.rules import DAY, day_levels, fall, paper_escalates


@pytest.mark.parametrize(
    ("same_time", "escalated"),
    [
        ([1, 1, 1, 1, 1, 1, 1, 1], False),
        ([5, 4, 5, 4, 5, 4, 5, 5], False),  # three falls
        ([5, 4, 5, 4, 5, 4, 5, 4], True),  # four
        ([1, 1, 1, 1, 1, 1, 1, 0.62], False),  # 1 / (7.62 / 8) = 1.0499
        ([1, 1, 1, 1, 1, 1, 1, 0.61], True),  # 1 / (7.61 / 8) = 1.0512
        ([0, 0, 0, 0, 0, 0, 0, 0], False),
    ],
)
def test_the_papers_rule(same_time, escalated):
    assert paper_escalates(np.array(same_time, float)) == escalated


def levels_of(days):
    kwh = np.ravel(days)
    read = np.flatnonzero(~np.isnan(kwh))
    return day_levels(read * (DAY // len(days[0])), kwh[read])


def test_a_fall_is_counted_in_spreads_of_the_days_before():
    # Hourly kWh are kW. The past never varied, so its spread is the least allowed: 0.05.
    levels = levels_of([[0.99] * 24] * 7 + [[0.49] * 24])
    assert fall(levels) == pytest.approx(np.log(1.0 / 0.5) / 0.05)


def test_gaps_and_rises_are_no_fall():
    usual = [0.2] * 12 + [1.0] * 12
    assert fall(levels_of([usual] * 8 + [[0.2] * 12 + [np.nan] * 12])) == 0
    assert fall(levels_of([usual] * 8 + [[2.0] * 24])) < 0


def test_a_week_of_past_is_needed():
    assert fall(levels_of([[1.0] * 24] * 6 + [[0.0] * 24])) < CALIBRATED_LIMIT
