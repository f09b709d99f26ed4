"""One history per meter: each day comes from the finest data that covers it."""

import datetime as dt
import random
import shutil
from itertools import chain, pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from meterwatch.core.clock import day_of
from meterwatch.data.billed import totals
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.frames import readings_from_frame
from meterwatch.data.readings import DAY, MONTH, Readings
from meterwatch.data.series.merge import prepend_history
from meterwatch.data.series.sums import sum_channels
from meterwatch.data.tables import SCHEMAS, Tables
from meterwatch.data.timeline import LATEST
from meterwatch.detectors.evidence import Evidence
from meterwatch.detectors.history.billing import bill_series
from meterwatch.pages.leads import evidence_plots
from meterwatch.readers import ReadOptions
from meterwatch.readers.fleet import open_fleet
from meterwatch.settings import Settings
from meterwatch.store import Store, batches
from meterwatch.store.meter_days import EVER
from tests.data_in.support import tables_in

START = dt.datetime(2024, 1, 1)
FIRST_DAY = day_of(START.date())
COLUMNS = ["meter_id", "timestamp", "kwh"]


def make_half_hours(days, kwh=12.0, meter_id="A"):
    """Return the rows of `days`, counted from `START`. Each day adds up to `kwh`."""
    return [
        (meter_id, START + dt.timedelta(day, minutes=30 * slot), kwh / 48 * (0.5 + slot % 2))
        for day in days
        for slot in range(48)
    ]


def make_daily_totals(days, kwh=12.0, meter_id="A"):
    return [(meter_id, START + dt.timedelta(day), float(kwh)) for day in days]


def to_frame(rows):
    return pl.DataFrame(rows, COLUMNS, orient="row")


def merge_batches(*row_lists):
    return sum_channels([readings_from_frame(to_frame(rows)) for rows in row_lists])


def make_tables(write, bills):
    """`bills` are (first day, last day, kWh) of meter A."""
    lines = [
        f"A,{START.date() + dt.timedelta(first - 1)},{START.date() + dt.timedelta(last)},{kwh}"
        for first, last, kwh in bills
    ]
    return tables_in(write("\n".join(["meter_id,start,end,kwh", *lines])), table="bills")


def get_daily_kwh(days):
    """Return the kWh of each day in one meter's `days`, asserting that none is covered twice."""
    days, by_day = days.measured(), {}
    for last, length, kwh in zip(days.days - FIRST_DAY, days.lengths, days.daily_kwh, strict=True):
        period = range(last + 1 - length, last + 1)
        assert not by_day.keys() & set(period)
        by_day |= dict.fromkeys(period, kwh)
    return by_day


def compute_expected_kwh(read_kwh, bills):
    """The plain model: a bill's energy, less that of the days read, is shared by its other days."""
    expected = dict(read_kwh)
    for first, last, kwh in bills:
        period = range(first, last + 1)
        unread = [day for day in period if day not in read_kwh]
        remainder = kwh - sum(read_kwh.get(day, 0) for day in period)
        expected |= {day: remainder / len(unread) for day in unread}
    return expected


def simulate_alternations(rng, day_count, meter_id="A"):
    """Return each day's rows, the true kWh of each day, and that of the days with readings."""
    true_kwh = [round(rng.uniform(10, 14), 2) for _ in range(day_count)]
    rows_by_day, read_kwh = [], {}
    while len(rows_by_day) < day_count:
        make_rows = rng.choice([make_half_hours, make_daily_totals, None])
        # An isolated daily total has no known length, so a run of them has at least two.
        for day in range(len(rows_by_day), len(rows_by_day) + rng.choice([2, 3, 5, 9, 20])):
            if day < day_count:
                has_rows = make_rows and (day < day_count - 1 or rows_by_day[-1])
                rows_by_day.append(make_rows([day], true_kwh[day], meter_id) if has_rows else [])
                read_kwh |= {day: true_kwh[day]} if has_rows else {}
    return rows_by_day, true_kwh, read_kwh


def split_into_batches(rng, rows_by_day, sizes):
    row_lists, day = [], 0
    while day < len(rows_by_day):
        size = rng.choice(sizes)
        row_lists.append([row for rows in rows_by_day[day : day + size] for row in rows])
        day += size
    return [rows for rows in row_lists if rows]


@pytest.mark.parametrize("seed", range(40))
def test_daily_totals_match_a_plain_model_under_random_alternations(seed, write):
    rng = random.Random(seed)
    rows_by_day, true_kwh, read_kwh = simulate_alternations(rng, 120)
    row_lists = split_into_batches(rng, rows_by_day, rng.choice([[1], [1, 2, 7, 30], [120]]))
    rng.shuffle(row_lists)
    bills = [(first, first + 39, sum(true_kwh[first : first + 40])) for first in range(0, 120, 40)]
    readings, tables = merge_batches(*row_lists), make_tables(write, bills)

    days = Evidence(readings, tables, Settings()).days
    assert get_daily_kwh(days) == pytest.approx(compute_expected_kwh(read_kwh, bills), abs=1e-3)
    for level in readings.levels:
        assert (level.kwh < 1).all() if level.intervals[0] == 1800 else (level.kwh >= 10).all()

    cutoff = rng.randrange(120)
    date = START.date() + dt.timedelta(cutoff)
    past = Evidence(readings.ended_by(day_of(date), "UTC"), tables.as_of(date, "UTC"), Settings())
    expected = compute_expected_kwh(
        {day: kwh for day, kwh in read_kwh.items() if day <= cutoff},
        [bill for bill in bills if bill[1] <= cutoff],
    )
    assert get_daily_kwh(days.ended_by(day_of(date), "UTC")) == pytest.approx(expected, abs=1e-3)
    assert get_daily_kwh(past.days) == pytest.approx(expected, abs=1e-3)


def read_stored(workspace):
    store = Store(workspace.store)
    days = pl.concat([pl.DataFrame(schema=SCHEMAS["meter_days"]), *store.meter_days(*EVER)])
    return days.sort("meter_id", "date"), store.census().sort("meter_id"), store.manifest


def test_a_rebuilt_store_equals_one_built_batch_by_batch(workspace, ingest):
    rng, day_count = random.Random(0), 40
    meters = {name: simulate_alternations(rng, day_count, name) for name in "ABCDEFGH"}
    rows_by_day = [[row for m in meters.values() for row in m[0][day]] for day in range(day_count)]
    for rows in split_into_batches(rng, rows_by_day, [1, 1, 3, 12]):
        assert ingest(to_frame(rows)).replaced == 0
    days, census, manifest = read_stored(workspace)
    for name, (_, _, read_kwh) in meters.items():
        own = days.filter(meter_id=name)
        stored_kwh = dict(zip(own["date"].to_physical() - FIRST_DAY, own["kwh"], strict=True))
        assert stored_kwh == pytest.approx(read_kwh)
        assert (census.filter(meter_id=name)["last"].item().date() - START.date()).days == max(
            read_kwh
        )

    for directory in (workspace.cache, workspace.store):
        shutil.rmtree(directory)
        batches.refresh(workspace)
        rebuilt_days, rebuilt_census, rebuilt_manifest = read_stored(workspace)
        assert_frame_equal(rebuilt_days, days)
        assert_frame_equal(rebuilt_census, census)
        assert rebuilt_manifest == manifest


@pytest.mark.parametrize("in_one_file", [False, True])
@pytest.mark.parametrize("day", [5, 10, 13], ids=["same day", "next day", "after a gap"])
def test_a_lone_daily_total_is_not_a_half_hour(in_one_file, day):
    half_hours, total = make_half_hours(range(10)), make_daily_totals([day])
    readings = merge_batches(*([half_hours + total] if in_one_file else [half_hours, total]))
    assert readings.kwh.max() < 1
    assert (readings.coarser.intervals.tolist(), readings.coarser.kwh.tolist()) == ([DAY], [12])


@pytest.mark.parametrize("in_one_file", [False, True])
@pytest.mark.parametrize("day", [5, 10, 13], ids=["correction", "next day", "after a gap"])
def test_a_lone_half_hour_is_not_a_daily_total(in_one_file, day):
    half_hours, lone = make_half_hours(range(10)), make_daily_totals([day], kwh=0.7)
    readings = merge_batches(*([half_hours + lone] if in_one_file else [half_hours, lone]))
    assert readings.coarser is None
    assert readings.kwh[readings.seconds == (FIRST_DAY + day) * DAY].tolist() == [0.7]


@pytest.mark.parametrize("make_rows", [make_half_hours, make_daily_totals])
@pytest.mark.parametrize("month_count", [3, 8])
@pytest.mark.parametrize("in_one_file", [False, True])
def test_monthly_readings_follow_finer_ones(make_rows, month_count, in_one_file):
    starts = [dt.datetime(2024, month, 1) for month in range(2, 3 + month_count)]
    months = [[("A", a, 12.0 * (b - a).days)] for a, b in pairwise(starts)]
    row_lists = [make_rows(range(31)), *months]
    readings = merge_batches(*([[*chain(*row_lists)]] if in_one_file else row_lists))
    assert readings.coarser.intervals.tolist() == [MONTH]
    expected = dict.fromkeys(range((starts[-1] - START).days), 12)
    assert get_daily_kwh(totals(readings, Tables(), "UTC")) == pytest.approx(expected)


@pytest.mark.parametrize("header", ["kwh", "kW", "end", "import,export", "register"])
def test_a_file_keeps_half_hours_and_daily_totals_whatever_its_values_mean(write, header):
    frame = to_frame(make_half_hours(range(8)) + make_daily_totals(range(8, 16)))
    hours = pl.when(pl.col("kwh") < 1).then(0.5).otherwise(24)
    options = {}
    if header == "kW":
        frame = frame.with_columns(pl.col("kwh") / hours).rename({"kwh": "kW"})
    elif header == "end":
        frame = frame.with_columns(
            pl.col("timestamp") + pl.duration(minutes=(60 * hours).cast(int))
        )
        options = {"stamps": "end"}
    elif header == "register":
        frame = frame.with_columns(pl.col("kwh").cum_sum().shift(fill_value=0) + 1000)
        options = {"values": "register"}
    elif header == "import,export":
        frame = frame.with_columns(export_kwh=pl.col("kwh") / 4)
    with open_fleet([write(frame.write_csv())], ReadOptions(**options), Settings()) as fleet:
        readings = Readings.concatenate(list(fleet.partitions()))
    by_day = get_daily_kwh(totals(readings, Tables(), "UTC"))
    assert [by_day[day] for day in range(15)] == pytest.approx([12] * 15)


def test_lone_daily_totals_follow_half_hours_in_channels(workspace, ingest):
    frame = to_frame(make_half_hours(range(8), kwh=6))
    ingest(frame.select("meter_id", "timestamp", **dict.fromkeys(["L1 (kWh)", "L2 (kWh)"], "kwh")))
    for day in (8, 9):
        ingest(to_frame(make_daily_totals([day])))
        assert read_stored(workspace)[0]["kwh"].to_list() == [12] * (day + 1)


@pytest.mark.parametrize("billed_kwh", [400, 469, 700])
def test_a_bill_that_disagrees_with_the_readings_leaves_a_short_gap_unfilled(write, billed_kwh):
    readings = merge_batches(make_daily_totals(range(39)))
    days = totals(readings, make_tables(write, [(0, 39, billed_kwh)]), "UTC")
    assert get_daily_kwh(days) == dict.fromkeys(range(39), 12)


def make_quarterly_bills(count, kwh=1080):
    return [(first, first + 89, kwh) for first in range(0, 90 * count, 90)]


def test_days_among_bills_are_summed_into_bills_for_the_history_model(write):
    tables = make_tables(write, [(first, first + 79, 960) for first in range(0, 640, 80)])
    readings = merge_batches(make_daily_totals([*range(100, 114), *range(240, 400)]))
    series = bill_series(totals(readings, tables, "UTC"), np.full((1, 36), np.nan))
    is_known = ~np.isnan(series["bill_days"])
    assert series["bill_days"][is_known].tolist() == [80] * 8
    assert series["bill_kwh"][is_known].tolist() == [960] * 8


def test_last_day_and_silence_follow_bills_after_readings(write):
    tables = make_tables(write, make_quarterly_bills(8))
    evidence = Evidence(merge_batches(make_half_hours(range(100, 114))), tables, Settings())
    assert evidence.last_days.tolist() == [FIRST_DAY + 719]
    meters, days = np.zeros(3, int), FIRST_DAY + np.array([95, 120, 200])
    assert evidence.steps(meters, days).tolist() == [91, 0, 91]
    last_read_days = np.full(3, FIRST_DAY + 113)
    assert evidence.is_superseded(meters, days, last_read_days).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("first_kwh", "later_kwh", "is_faulty"), [(12, 0, True), (0, 0, True), (0, 9, False)]
)
def test_a_fault_follows_the_meter_from_half_hours_to_daily_totals(first_kwh, later_kwh, is_faulty):
    half_hours = make_half_hours(range(10)) + make_half_hours(range(10, 20), first_kwh)
    readings = merge_batches(half_hours, make_daily_totals(range(20, 40), later_kwh))
    faults = Evidence(readings, Tables(), Settings()).faults
    assert (faults.on(np.array([0]), np.array([LATEST]))[0] >= 0) == is_faulty


def test_future_rows_do_not_move_the_last_day(write):
    bills, future_day = make_quarterly_bills(8), 28 * 365
    tables = make_tables(write, [*bills, (720, future_day, 1080)])
    readings = merge_batches(make_half_hours([future_day])[:3])
    evidence = Evidence(readings, tables, Settings())
    assert evidence.last_days.tolist() == [FIRST_DAY + 719]
    assert evidence.days.days.max() == evidence.heard.days.max() == FIRST_DAY + 719

    readings = merge_batches(make_half_hours(range(10)), make_daily_totals([future_day], 0.2))
    assert Evidence(readings, Tables(), Settings()).last_days.tolist() == [FIRST_DAY + 9]


def test_a_recent_bill_does_not_excuse_a_wrong_clock(write):
    readings = merge_batches(make_half_hours(range(100)) + make_half_hours([150])[:3])
    evidence = Evidence(readings, make_tables(write, make_quarterly_bills(1)), Settings())
    assert evidence.last_days.tolist() == [FIRST_DAY + 99]


@pytest.mark.parametrize("make_stored", [make_half_hours, make_daily_totals])
@pytest.mark.parametrize("make_sent", [make_half_hours, make_daily_totals])
def test_a_request_gets_the_stored_history_of_any_resolution(make_stored, make_sent):
    stored = merge_batches(make_daily_totals(range(10), 7), make_stored(range(10, 30), 8))
    sent = merge_batches(make_sent(range(20, 23), 9))
    joined = prepend_history(stored, sent, int(sent.seconds[0]))
    expected = dict(enumerate([7] * 10 + [8] * 10 + [9] * 3))
    assert get_daily_kwh(totals(joined, Tables(), "UTC")) == pytest.approx(expected)


def test_the_census_and_the_plots_follow_a_meter_past_its_half_hours():
    readings = merge_batches(make_half_hours(range(10)), make_daily_totals(range(10, 400)))
    (row,) = MemoryFleet(readings).census().to_dicts()
    assert (row["interval"], row["readings"]) == (1800, 480 + 390)
    assert (row["last"] - row["first"]).days == 399
    assert len(evidence_plots(readings, totals(readings, Tables(), "UTC"), 0, None, "UTC")) == 1
