"""From bills as issued to use per day, and from there to leads."""

import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meterwatch.core.clock import date_of
from meterwatch.data.bills import periods, with_use
from meterwatch.data.fleet import MemoryFleet, billed_fleet
from meterwatch.data.frames import readings_from_frame
from meterwatch.data.tables import Tables, combine, empty
from meterwatch.detectors import catalog
from meterwatch.detectors.base import Request
from meterwatch.detectors.evidence import Evidence
from meterwatch.ml.metrics import roc_auc
from meterwatch.scoring.episodes import list_nights
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.simulate.bills import billed_tables
from meterwatch.training import replay as training_replay
from meterwatch.training.local import train_in_memory
from tests.scoring.support import replay_readings, score_readings

DETECTOR = catalog.detector("history", Settings())


def day(number):
    return dt.date(2023, 1, 10) + dt.timedelta(int(number))


def bills(*rows):
    dated = [row | {k: day(row[k]) for k in ("start", "end") if k in row} for row in rows]
    return combine("bills", [pl.DataFrame([{"meter_id": "A"} | row for row in dated])])


def rates(table):
    known = periods(with_use(table)).filter(~pl.col("unknown"))
    return (known["kwh"] / known["days"]).to_list()


def dial(end, old, new, **more):
    return {"end": end, "old_reading": old, "new_reading": new, **more}


FLAT = {
    "lengths": [{"end": 0, "kwh": 1}, {"end": 28, "kwh": 280}, {"end": 211, "kwh": 1830}],
    "months": [{"end": 0, "months": 2, "kwh": 610}, {"end": 70, "months": 2, "kwh": 700}],
    "rollover": [dial(0, 1, 99_800), dial(50, 99_800, 300), dial(80, 300, 600)],
    "one dial": [{"end": end, "new_reading": 10 * end} for end in (0, 30, 90)],
    "multiplier": [dial(end, end / 4 - 10, end / 4, multiplier=40) for end in (40, 80, 120)],
    "catch-up": [
        dial(0, 0, 5),
        dial(30, 5, 55, estimated=True),
        dial(60, 55, 605),
        dial(61, 605, 615),
    ],
    "credit": [
        dial(0, 0, 5),
        dial(30, 5, 905, estimated=True),
        dial(60, 905, 605),
        dial(61, 605, 615),
    ],
    "credit through zero": [
        *(dial(-10, 0, 99_400), dial(0, 99_400, 99_500)),
        *(dial(30, 99_500, 200, estimated=True), dial(40, 200, 99_900)),
    ],
    "swap": [
        *(dial(0, 0, 70, serial="a"), dial(30, 70, 170, serial="a")),
        *(dial(30, 0, 200, serial="b"), dial(60, 200, 500, serial="b")),
    ],
    "re-issue": [{"end": e, "kwh": kwh} for e, kwh in ((0, 1), (30, 9999), (60, 300), (30, 300))],
    "overlap": [{"start": 0, "end": 40, "kwh": 400}, {"start": 20, "end": 80, "kwh": 600}],
    "missing, with starts": [
        {"start": 0, "end": 40, "kwh": 400},
        {"start": 90, "end": 99, "kwh": 90},
    ],
    "missing, with dials": [dial(0, 0, 5), dial(30, 5, 305), dial(90, 605, 905)],
    "kwh beats dials": [dial(end, 0, 7, kwh=300, serial=str(end)) for end in (0, 30, 60)],
}


@pytest.mark.parametrize("name", FLAT)
def test_ten_kwh_a_day_reads_as_ten(name):
    assert rates(bills(*FLAT[name])) == pytest.approx([10, 10])


@pytest.mark.parametrize("kwh", [300, 600])
def test_a_long_gap_is_a_missing_bill_or_a_late_one_whichever_fits(kwh):
    rows = [{"end": end, "kwh": 300} for end in (0, 30, 60)]
    assert rates(bills(*rows, {"end": 120, "kwh": kwh})) == pytest.approx([10] * 3)


@given(st.lists(st.tuples(st.integers(20, 190), st.integers(0, 3), st.booleans()), max_size=12))
def test_estimates_and_rollovers_change_no_rate_and_later_bills_no_earlier_one(steps):
    rows, end, old = [dial(0, 95_000, 95_000)], 0, 95_000
    for days, error, estimated in steps:
        end += days
        new = 95_000 + 10 * end + estimated * 300 * (error - 1)
        rows.append(dial(end, old % 10**5, new % 10**5, estimated=estimated))
        old = new
    actual = sum(not estimated for *_, estimated in steps)
    assert rates(bills(*rows)) == pytest.approx([10] * actual)
    whole = periods(with_use(bills(*rows)))
    assert periods(with_use(bills(*rows[:3]))).equals(whole.head(3))


def test_monthly_readings_count_per_day_too():
    starts = pl.date_range(dt.date(2023, 1, 1), dt.date(2024, 1, 1), "1mo", eager=True)
    rows = {"meter_id": "A", "timestamp": starts[:-1].cast(pl.Datetime)}
    frame = pl.DataFrame(rows | {"kwh": 10.0 * starts.diff().dt.total_days()[1:]})
    months = DETECTOR.cases(readings_from_frame(frame), Tables()).arrays["months"][0, -12:]
    assert months == pytest.approx(304.375)


@pytest.fixture(scope="module")
def fleet():
    return billed_fleet(billed_tables(1200, 156))


@pytest.fixture(scope="module")
def scorer(fleet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("billed")
    trained = train_in_memory(fleet, Settings(), "history", "boosted", folder, 1)
    return Scorer({"history": type(trained).load(folder)}, Settings())


@pytest.fixture(scope="module")
def others():
    return billed_fleet(billed_tables(500, 156, seed=1))


def test_it_finds_each_kind_of_loss_and_gives_that_kinds_reasons(scorer, others):
    visits = others.tables.inspections
    earlier = others.tables.bills.join(visits.select("meter_id", "date"), "meter_id")
    known = earlier.filter(pl.col("end") < pl.col("date")).drop("date")
    tables = replace(others.tables, bills=known, inspections=empty("inspections"))
    found = {each.meter_id: each for each in score_readings(scorer, others.readings, tables)}
    chances = np.array([found[meter].probability or 0 for meter in visits["meter_id"]])
    assert roc_auc(chances, (visits["outcome"] == "theft").to_numpy()) > 0.85
    misuse = [found[meter] for meter in visits.filter(kind="tariff misuse")["meter_id"]]
    leads = [each for each in misuse if each.status == "lead"]
    assert len(leads) >= len(misuse) / 2
    assert np.mean([each.attack == "tariff_misuse" for each in leads]) > 0.7
    assert np.mean(["tariff" in each.reasons[0] for each in leads]) > 0.7
    assert np.mean([each.lost_kwh is None for each in leads]) > 0.7
    assert all(each.worth_kwh > 0 for each in found.values() if each.status == "lead")


def test_four_bills_are_enough(scorer, others):
    few = others.tables.bills.group_by("meter_id").head(4)
    results = score_readings(scorer, others.readings, Tables(bills=few))
    assert np.mean([each.probability is not None for each in results]) >= 0.95


def test_a_thief_who_has_stopped_is_not_listed_again_for_old_bills(scorer):
    fleet = billed_fleet(billed_tables(600, 260, seed=2))
    early = (pl.col("outcome") == "theft") & (pl.col("date") < dt.date(2024, 10, 1))
    caught = set(fleet.tables.inspections.filter(early)["meter_id"])
    statuses = [
        r.status
        for r in score_readings(scorer, fleet.readings, fleet.tables)
        if r.meter_id in caught
    ]
    assert len(statuses) > 10 and statuses.count("confirmed") >= 0.9 * len(statuses)


def test_a_replay_of_bills_gives_what_scoring_as_of_a_date_gives(scorer, others):
    some = MemoryFleet(others.readings.select(np.arange(80)), others.tables)
    episodes = replay_readings(scorer, some.readings, some.tables)[0]
    assert episodes.height
    for date in (dt.date(2024, 8, 1), dt.date(2025, 3, 1)):
        past = some.as_of(date, "UTC")
        results = score_readings(scorer, next(past.partitions()), past.tables)
        held = episodes.filter(pl.col("opened") <= date, (pl.col("closed") > date).fill_null(True))
        assert {r.meter_id for r in results if r.status == "lead"} == set(held["meter_id"])


def test_a_meters_first_few_bills_do_not_set_the_threshold():
    bills = pl.DataFrame(
        {"meter_id": meter_id, "start": day(30 * n), "end": day(30 * n + 30), "kwh": 300}
        for meter_id, count in {"new": 5, "old": 20}.items()
        for n in range(count)
    )
    fleet = billed_fleet(Tables(bills=combine("bills", [bills])))
    evidence = Evidence(fleet.readings, fleet.tables, Settings())
    nights = DETECTOR.typical_nights(evidence, list_nights(evidence))
    firsts = [date_of(nights.days[nights.meters == meter][0]) for meter in range(2)]
    assert [round((first - day(0)).days / 30) for first in firsts] == [5, 12]


def test_the_replay_in_training_ends_on_the_strength_that_scoring_gives(scorer):
    months = pl.datetime_range(dt.date(2024, 1, 1), dt.date(2024, 12, 1), "1mo", eager=True)
    rng = np.random.default_rng(0)
    rows = (
        pl.DataFrame(
            {"meter_id": f"M{meter}", "timestamp": months, "kwh": rng.uniform(50, 400, 12)}
        )
        for meter in range(30)
    )
    fleet = MemoryFleet(readings_from_frame(pl.concat(rows)))
    trained = scorer.models["history"]
    truth = pl.DataFrame(
        {"meter_id": fleet.readings.meter_ids, "source": "injected", "theft": False}
    )
    replayed = training_replay.replay(fleet, truth, DETECTOR, trained.judge())["last"]
    scores = trained.judge()(DETECTOR.cases(fleet.readings, fleet.tables).arrays)
    assert len(scores) == 30 and sorted(replayed) == pytest.approx(sorted(scores))


def test_nothing_from_the_day_of_a_visit_on_reaches_its_example(fleet):
    def examples(tables):
        (chunk,) = DETECTOR.examples(MemoryFleet(fleet.readings, tables), Request("review"))
        return chunk.arrays

    visits, tables = fleet.tables.inspections.select("meter_id", "date"), fleet.tables
    since = (pl.col("end") >= pl.col("date")).fill_null(False)
    marked = tables.bills.join(visits, "meter_id", "left").with_columns(
        remark=pl.when(since).then(pl.lit("caught")).otherwise("remark"),
        new_reading=pl.col("new_reading") + 50 * since,
    )
    stamp = pl.col("date").cast(pl.Datetime("us", "UTC"))
    events = visits.select("meter_id", timestamp=stamp, code=pl.lit("cut off"))
    after = examples(replace(tables, bills=marked.drop("date"), events=events))
    assert not after["note:event"]["codes"].any()
    for name, values in examples(tables).items():
        assert values.tobytes() == after[name].tobytes(), name


def test_training_refuses_to_discard_most_labels(fleet):
    early = fleet.tables.inspections.with_columns(pl.col("date").dt.offset_by("-5y"))
    tables = replace(fleet.tables, inspections=early)
    said = DETECTOR.obstacle(MemoryFleet(fleet.readings, tables))
    assert f"discard {early.height} of {early.height} inspections" in said
    assert "before the meter had history enough" in said


def add_half_hours(meter_ids, tables, start):
    """Return two weeks of half-hours from `start`, at the mean rate of each meter's bills."""
    rates = periods(with_use(tables.bills)).filter(~pl.col("unknown"), pl.col("end") >= start)
    rates = rates.group_by("meter_id").agg(kwh=(pl.col("kwh") / pl.col("days") / 48).first())
    stamps = pl.datetime_range(start, start + dt.timedelta(14), "30m", closed="left", eager=True)
    rows = pl.DataFrame({"meter_id": meter_ids}).join(rates, "meter_id")
    rows = rows.join(stamps.alias("timestamp").to_frame(), how="cross")
    variation = 0.5 + pl.col("timestamp").dt.minute() / 30
    return readings_from_frame(rows.with_columns(pl.col("kwh") * variation))


def get_lead_ids(scorer, readings, tables):
    return {r.meter_id for r in score_readings(scorer, readings, tables) if r.status == "lead"}


def test_old_half_hours_and_a_future_bill_end_no_lead(scorer, others):
    lead_ids = get_lead_ids(scorer, others.readings, others.tables)
    readings = add_half_hours(sorted(lead_ids), others.tables, dt.date(2022, 3, 1))
    assert len(readings) >= 5
    assert get_lead_ids(scorer, readings, others.tables) == set(readings.meter_ids)

    bills = others.tables.bills
    future = bills.unique("meter_id").with_columns(end=dt.date(2052, 1, 1))
    tables = replace(others.tables, bills=pl.concat([bills, future]))
    assert get_lead_ids(scorer, others.readings, tables) == lead_ids


def test_a_replay_of_bills_around_readings_gives_what_scoring_as_of_a_date_gives(scorer, others):
    readings = add_half_hours(others.readings.meter_ids[:80], others.tables, dt.date(2024, 7, 10))
    episodes = replay_readings(scorer, readings, others.tables)[0]
    assert episodes.height
    for date in (dt.date(2024, 7, 15), dt.date(2024, 8, 1), dt.date(2025, 3, 1)):
        past = MemoryFleet(readings, others.tables).as_of(date, "UTC")
        held = episodes.filter(pl.col("opened") <= date, (pl.col("closed") > date).fill_null(True))
        assert get_lead_ids(scorer, next(past.partitions()), past.tables) == set(held["meter_id"])


def test_bills_carry_a_meter_until_its_readings_begin(scorer, others):
    meter = others.readings.meter_ids[0]
    stamps = pl.datetime_range(dt.datetime(2025, 6, 1), dt.datetime(2025, 6, 5), eager=True)
    readings = readings_from_frame(
        pl.DataFrame({"meter_id": meter, "timestamp": stamps, "kwh": 5.0})
    )
    arrays = DETECTOR.cases(readings, others.tables).arrays
    assert np.isfinite(arrays["days"]).sum() == 5 and np.isfinite(arrays["months"]).sum() > 12
    assert score_readings(scorer, readings, others.tables)[0].probability is not None
