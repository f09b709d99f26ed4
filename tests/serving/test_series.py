import datetime as dt
import json
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meterwatch_serving.conversion import as_sent
from meterwatch_serving.requests import Meter

LONDON = "Europe/London"


def sent(start, interval, kwh, zone=LONDON, **more):
    body = {"meter_id": "A", "start": start, "interval": interval, "kwh": kwh, **more}
    return as_sent([Meter.model_validate_json(json.dumps(body))], zone)


def shown(readings, zone=LONDON):
    stamps = [dt.datetime.fromtimestamp(second, ZoneInfo(zone)) for second in readings.seconds]
    return [f"{stamp:%m-%d %H:%M}" for stamp in stamps]


def test_hours_advance_in_elapsed_time_through_a_clock_change():
    readings = sent("2026-10-25T00:00:00", "PT1H", [1, None, 3, 4])
    assert shown(readings) == ["10-25 00:00", "10-25 01:00", "10-25 01:00", "10-25 02:00"]
    np.testing.assert_array_equal(readings.kwh, [1, np.nan, 3, 4])


def test_an_offset_overrules_the_zone():
    assert shown(sent("2026-07-01T00:00:00Z", "PT30M", [1])) == ["07-01 01:00"]


def test_wall_clock_slots_skip_the_hour_that_does_not_exist():
    readings = sent("2026-03-29T00:00:00", "PT1H", [1, None, 3], clock="wall")
    assert shown(readings) == ["03-29 00:00", "03-29 02:00"]
    assert readings.kwh.tolist() == [1, 3]


@pytest.mark.parametrize("start", ["2026-10-24", "2026-10-23T23:00:00Z"])
def test_days_follow_the_calendar(start):
    assert shown(sent(start, "P1D", [1, 2, 3])) == ["10-24 00:00", "10-25 00:00", "10-26 00:00"]


def test_a_day_without_a_midnight_is_kept():
    readings = sent("2026-03-07", "P1D", [1, 2, 3], "America/Havana")
    assert shown(readings, "America/Havana") == ["03-07 00:00", "03-08 01:00", "03-09 00:00"]


def test_months_keep_their_day_where_they_have_it():
    readings = sent("2026-01-31", "P1M", [1, 2, 3])
    assert shown(readings) == ["01-31 00:00", "02-28 00:00", "03-31 00:00"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    start=st.datetimes(dt.datetime(2000, 1, 1), dt.datetime(2040, 1, 1)),
    interval=st.sampled_from(["PT5M", "PT30M", "PT1H", "P1D", "P1W", "P1M"]),
    zone=st.sampled_from(["UTC", LONDON, "Australia/Lord_Howe", "America/Santiago"]),
    clock=st.sampled_from(["elapsed", "wall"]),
)
def test_time_only_moves_forward(start, interval, zone, clock):
    readings = sent(start.isoformat(), interval, [1] * 800, zone, clock=clock)
    assert (np.diff(readings.seconds) > 0).all()
    assert len(readings.kwh) == 800 or clock == "wall"
