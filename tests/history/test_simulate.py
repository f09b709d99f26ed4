from importlib import import_module

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from meterwatch.core.files import file_hash
from meterwatch.data import split
from meterwatch.data.readings import DAY
from meterwatch.data.tables import SCHEMAS, TABLES
from meterwatch.errors import MeterwatchError
from meterwatch.simulate import simulate_fleet, true_thieves, write_fleet


def hashes(folder):
    return {path.name: file_hash(path) for path in folder.iterdir()}


def mean_kwh(readings):
    return np.add.reduceat(readings.kwh, readings.offsets[:-1]) / readings.counts


def test_a_seed_gives_the_same_bytes_and_another_seed_does_not(tmp_path):
    for name, seed in (("first", 1), ("again", 1), ("other", 2)):
        write_fleet(tmp_path / name, 30, 2, seed)
    first = hashes(tmp_path / "first")
    assert set(first) == {f"{table}.parquet" for table in TABLES[:-1]}
    assert first == hashes(tmp_path / "again")
    assert first["readings.parquet"] != hashes(tmp_path / "other")["readings.parquet"]


def test_the_files_hold_the_fleet_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("meterwatch.simulate.READINGS_PER_ROW_GROUP", 1)
    write_fleet(tmp_path, 60, 3)
    fleet = simulate_fleet(60, 3)
    readings = pl.read_parquet(tmp_path / "readings.parquet")
    assert readings["meter_id"].dtype == pl.String
    assert np.array_equal(readings["kwh"], fleet.readings.kwh)
    assert np.array_equal(readings["timestamp"].dt.epoch("s"), fleet.readings.seconds)
    for name in TABLES[1:-1]:
        table = getattr(fleet.tables, name)
        assert_frame_equal(pl.read_parquet(tmp_path / f"{name}.parquet"), table)
        assert SCHEMAS[name].items() <= dict(table.schema).items()


def test_it_is_labelled_as_simulated_and_looks_like_homes(fleet):
    assert all(meter_id.startswith("SIM-") for meter_id in fleet.readings.meter_ids)
    assert set(fleet.tables.meters["origin"]) == {"simulated"}
    assert 5 < np.median(mean_kwh(fleet.readings)) * 48 < 15
    assert 0.99 < fleet.readings.counts.mean() / (12 * 7 * 48) < 1


def test_inspections_tell_the_truth_and_every_fold_has_a_theft(fleet):
    thieves = set(true_thieves(150, 12)["meter_id"])
    inspections = fleet.tables.inspections
    caught = inspections.filter(outcome="theft")["meter_id"]
    assert set(caught) == thieves & set(inspections["meter_id"])
    assert set(split.folds(caught)) == set(range(split.FOLDS))


def test_feeders_lose_a_few_percent_unless_someone_steals():
    def loss(thieves):
        days = simulate_fleet(25, 4, thieves=thieves).tables.feeder_days
        return 1 - days["metered_kwh"].sum() / days["supplied_kwh"].sum()

    assert 0.02 < loss(0) < 0.05 < loss(0.3)


def test_a_later_fleet_has_the_same_homes_and_thieves_and_heating_triples_use():
    first = simulate_fleet(50, 4, thieves=0).readings
    later = simulate_fleet(50, 4, thieves=0, after_weeks=4).readings
    heated = simulate_fleet(50, 4, thieves=0, after_weeks=4, heated=1).readings
    assert later.seconds.min() == first.seconds.min() + 28 * DAY
    assert np.corrcoef(mean_kwh(first), mean_kwh(later))[0, 1] > 0.9
    assert mean_kwh(heated) / mean_kwh(later) == pytest.approx(3, rel=0.02)
    assert_frame_equal(true_thieves(50, 8), true_thieves(50, 2, after_weeks=8))


def test_one_meter_for_one_week_is_a_fleet_and_none_is_refused():
    assert len(simulate_fleet(1, 1).readings) == 1
    with pytest.raises(MeterwatchError, match="set meters between 1 and"):
        simulate_fleet(0, 1)


def sum_by_day(path):
    rows = pl.read_parquet(path).group_by("meter_id", date=pl.col("timestamp").dt.date())
    return rows.agg(pl.sum("kwh"))


def read_day_kinds(directory):
    """Return `meter_id`, `date` and `kind` for each day that a file in `directory` covers."""
    bills = pl.read_parquet(directory / "bills.parquet")
    days = {
        "half-hourly": sum_by_day(directory / "readings.parquet"),
        "daily": sum_by_day(directory / "daily_readings.parquet"),
        "billed": bills.with_columns(date=pl.date_ranges("start", "end")).explode("date"),
    }
    return pl.concat(
        rows.select("meter_id", "date", kind=pl.lit(kind)) for kind, rows in days.items()
    ).sort("meter_id", "date")


@pytest.mark.parametrize("seed", range(3))
def test_mixed_fleet_has_thieves_and_honest_meters_for_every_pair_of_kinds(tmp_path, seed):
    write_fleet(tmp_path, 100, 16, seed, mixed=True)
    days = read_day_kinds(tmp_path)
    assert not days.select("meter_id", "date").is_duplicated().any()
    meters = days.group_by("meter_id").agg(initial=pl.first("kind"), final=pl.last("kind"))
    assert meters.height == 100
    is_thief = pl.col("meter_id").is_in(
        true_thieves(100, 16, seed, mixed=True)["meter_id"].implode()
    )
    for selection in (is_thief, ~is_thief):
        assert meters.filter(selection).select("initial", "final").n_unique() == 3 * 3


@pytest.mark.parametrize("after_weeks", [0, 4])
def test_mixed_fleet_reports_the_energy_of_the_half_hourly_fleet(
    tmp_path, monkeypatch, after_weeks
):
    monkeypatch.setattr(import_module("meterwatch.simulate.feeders"), "GAPS_A_DAY", 0)
    monkeypatch.setattr("meterwatch.simulate.READINGS_PER_ROW_GROUP", 1)
    for name, mixed in (("plain", False), ("mixed", True)):
        write_fleet(tmp_path / name, 90, 10, thieves=0, after_weeks=after_weeks, mixed=mixed)
    assert hashes(tmp_path / "mixed")["feeders.parquet"] == file_hash(
        tmp_path / "plain/feeders.parquet"
    )
    expected = sum_by_day(tmp_path / "plain/readings.parquet")
    for name in ("readings", "daily_readings"):
        days = sum_by_day(tmp_path / f"mixed/{name}.parquet")
        days = days.join(expected, ["meter_id", "date"], "left")
        assert days["kwh"].to_list() == pytest.approx(days["kwh_right"].to_list())
    bills = pl.read_parquet(tmp_path / "mixed/bills.parquet")
    bills = bills.filter(pl.col("start") >= expected["date"].min())
    assert bills.height > 10
    for meter_id, start, end, kwh in bills.iter_rows():
        days = expected.filter(pl.col("date").is_between(start, end), meter_id=meter_id)
        assert kwh == pytest.approx(days["kwh"].sum())


def test_mixed_fleet_in_memory_is_rejected():
    with pytest.raises(MeterwatchError, match="call write_fleet"):
        simulate_fleet(30, 2, mixed=True)
