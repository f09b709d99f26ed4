from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from meterwatch.core.clock import date_of
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.readings import DAY, HOUR
from meterwatch.data.tables import Tables
from meterwatch.detectors.balance.detector import balance
from meterwatch.settings import Settings
from meterwatch.simulate import simulate_fleet
from meterwatch.trained import probability

THIEF = "SIM-000004"


@pytest.fixture(scope="module")
def honest():
    return simulate_fleet(50, 12, thieves=0)


def run(fleet, until=None, **settings):
    date = None if until is None else date_of(until // DAY - 1)
    return balance(fleet.as_of(date, "UTC"), Settings(**settings), 0.002)


def day_of_row(fleet):
    return (fleet.readings.seconds - fleet.readings.seconds.min()) // DAY


def rows_of(fleet, *meter_ids):
    return np.repeat(np.isin(fleet.readings.meter_ids, meter_ids), fleet.readings.counts)


def scaled(fleet, rows, share=0.6):
    kwh = np.where(rows, (fleet.readings.kwh * share).round(3), fleet.readings.kwh)
    return replace(fleet, readings=replace(fleet.readings, kwh=kwh))


def changed(fleet, name, *columns, **named):
    table = getattr(fleet.tables, name).with_columns(*columns, **named)
    return replace(fleet, tables=replace(fleet.tables, **{name: table}))


@pytest.mark.parametrize("timezone", ["UTC", "Asia/Kolkata", "America/New_York"])
def test_a_long_standing_thief_is_named_with_the_energy_hidden(honest, timezone):
    rows = rows_of(honest, THIEF)
    found = run(scaled(honest, rows), timezone=timezone)
    assert list(found.suspects) == [THIEF]
    suspect = found.suspects[THIEF]
    assert suspect.explanation.lost_kwh == pytest.approx(
        0.4 * honest.readings.kwh[rows].sum(), rel=0.1
    )
    assert probability(suspect.score, 0.02) > 0.9
    assert suspect.explanation.attack == "scale"
    assert found.checked == set(honest.readings.meter_ids)
    assert found.unexplained.is_empty()


def test_partitions_make_no_difference(honest):
    class Scattered(MemoryFleet):
        def partitions(self, meter_ids=None):
            return (self.readings.select(np.arange(first, 50, 7)) for first in range(7))

    fleet = scaled(honest, rows_of(honest, THIEF))
    assert run(Scattered(fleet.readings, fleet.tables)).suspects == run(fleet).suspects


def test_theft_that_has_ended_or_not_yet_begun_is_not_named(honest):
    day, start = day_of_row(honest), honest.readings.seconds.min()
    ended, recent = (
        scaled(honest, rows_of(honest, THIEF) & each) for each in (day < 56, day >= 42)
    )
    assert not run(ended).suspects
    assert list(run(ended, until=start + 56 * DAY).suspects) == [THIEF]
    assert "last 4 weeks" in run(recent).suspects[THIEF].explanation.reasons[1]
    assert not run(recent, until=start + 42 * DAY).suspects


@pytest.mark.parametrize("moved", [1, 4, 12])
def test_a_wrong_map_accuses_nobody(honest, moved):
    shifted = changed(honest, "meters", pl.col("feeder_id").shift(moved).fill_null("SIM-F0002"))
    found = run(shifted)
    assert not found.suspects
    assert found.checked


def test_gaps_and_estimates_accuse_nobody(honest):
    day = day_of_row(honest)
    lost = (rows_of(honest, THIEF) & (day > 10)) | (rows_of(honest, "SIM-000030") & (day % 5 == 0))
    gappy = replace(honest, readings=honest.readings.where(~lost))
    estimated = scaled(replace(honest, readings=replace(honest.readings, estimated=lost)), lost)
    for fleet in (gappy, estimated):
        found = run(fleet)
        assert not found.suspects
        assert set(honest.readings.meter_ids) - found.checked == {THIEF}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (pl.col("kwh") + 1.5, "look for a tap"),
        (pl.col("kwh") * 1.3, "does not follow"),
        (pl.col("timestamp") + pl.duration(seconds=HOUR), "does not follow"),
    ],
)
def test_a_loss_that_follows_no_meter_is_reported_and_accuses_nobody(honest, fault, reason):
    found = run(changed(honest, "feeders", fault))
    assert not found.suspects
    assert sorted(found.unexplained["feeder_id"]) == ["SIM-F0001", "SIM-F0002"]
    assert all(reason in each for each in found.unexplained["reason"])


def test_a_dead_meter_is_not_named_and_neither_are_its_neighbours(honest):
    assert not run(scaled(honest, rows_of(honest, THIEF), 0)).suspects


def test_a_year_of_daily_supply_is_enough():
    fleet = simulate_fleet(20, 52, thieves=0)
    by_day = fleet.tables.feeders.group_by("feeder_id", pl.col("timestamp").dt.truncate("1d")).sum()
    fleet = replace(fleet, tables=replace(fleet.tables, feeders=by_day))
    assert list(run(scaled(fleet, rows_of(fleet, THIEF))).suspects) == [THIEF]


def test_without_supply_or_most_meters_or_when_switched_off_nothing_is_checked(honest):
    few = replace(honest, readings=honest.readings.select(np.arange(10)))
    for found in (
        run(replace(honest, tables=Tables(honest.tables.meters))),
        run(few),
        run(honest, until=0),
        run(honest, balance={"enabled": False}),
    ):
        assert not found.checked
        assert found.unexplained.is_empty()
