"""Which zeros of daily meters count as a shared outage."""

import numpy as np
import polars as pl
import pytest

from meterwatch.data.days import days_table
from meterwatch.data.fleet import MemoryFleet, with_peers
from meterwatch.data.peer_days import LEAD_IN, peer_days
from meterwatch.data.tables import Tables
from meterwatch.detectors.evidence import Evidence
from meterwatch.settings import Settings
from tests.history.meters import homes, readings_of, table

METER_COUNT, DAY_COUNT, FEEDER_SIZE = 2000, 40, 100
METERS = table(
    "meters",
    meter_id=[f"M{index}" for index in range(METER_COUNT)],
    feeder_id=[f"F{index // FEEDER_SIZE}" for index in range(METER_COUNT)],
)


def simulate_daily_kwh(zero_rate, seed=0):
    """Return (meters, days) of kWh, each zero with probability `zero_rate`, independently."""
    kwh = homes(METER_COUNT, DAY_COUNT, seed)
    return np.where(np.random.default_rng(seed).random(kwh.shape) < zero_rate, 0, kwh)


def compute_outage_mask(kwh):
    """Return which cells of `kwh` are absent from the days that detectors read."""
    fleet = with_peers(MemoryFleet(readings_of(kwh), Tables(METERS)), "UTC")
    days = Evidence(fleet.readings, fleet.tables, Settings()).days
    mask = np.ones(kwh.shape, bool)
    mask[np.repeat(np.arange(len(kwh)), days.counts), days.days - days.days.min()] = False
    return mask


@pytest.mark.parametrize("zero_rate", [0.01, 0.05, 0.3])
def test_independent_zeros_are_not_outages(zero_rate):
    assert compute_outage_mask(simulate_daily_kwh(zero_rate)).mean() < 0.001


@pytest.mark.parametrize("first_day", [1, 20])
@pytest.mark.parametrize(
    ("zero_rate", "affected"),
    [(0, slice(4)), (0.05, slice(FEEDER_SIZE)), (0.05, slice(None, None, 3))],
    ids=["four meters", "a feeder", "a third of the fleet"],
)
def test_simultaneous_zeros_are_an_outage(zero_rate, affected, first_day):
    kwh, outage_days = simulate_daily_kwh(zero_rate), slice(first_day, first_day + 5)
    kwh[affected, first_day - 1] = 5
    kwh[affected, outage_days] = 0
    mask = compute_outage_mask(kwh)
    assert mask[affected, outage_days].all()
    assert mask[:, first_day + 10 :].mean() < 0.001


def test_a_row_depends_only_on_its_day_and_the_lead_in():
    days = days_table(readings_of(simulate_daily_kwh(0.02)), "UTC")
    expected = peer_days(days, METERS).sort("group")
    assert expected["stops"].max() > 0
    dates = days["date"].unique().sort()
    for index in range(LEAD_IN, DAY_COUNT):
        window = days.filter(pl.col("date").is_between(dates[index - LEAD_IN], dates[index]))
        actual = peer_days(window, METERS).filter(date=dates[index]).sort("group")
        assert actual["stops"].equals(expected.filter(date=dates[index])["stops"])
