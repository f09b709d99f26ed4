"""What a list was worth, and which rows a crew gets."""

import datetime as dt

import polars as pl
import pytest

from meterwatch.data.tables import Tables, combine
from meterwatch.errors import MeterwatchError
from meterwatch.evaluation.yields import fleet_rate, yield_of
from meterwatch.scoring.ranking import best, for_crews, ranked
from meterwatch.scoring.results import RANKED, Result, as_frame
from meterwatch.settings import Settings
from meterwatch.settings.operation import LeadSettings

JUNE = dt.date(2024, 6, 1)
METERS = combine("meters", [pl.DataFrame({"meter_id": ["L0"], "district": ["North"]})])


def visits(*rows):
    dated = [(m, JUNE + dt.timedelta(days), outcome, kwh) for m, days, outcome, kwh in rows]
    names = ["meter_id", "date", "outcome", "recovered_kwh"]
    return Tables(METERS, pl.DataFrame(dated, names, orient="row"))


def listed(meter_ids):
    return pl.DataFrame({"meter_id": list(meter_ids), "opened": JUNE, "closed": JUNE})


def test_only_the_first_visit_after_a_listing_counts():
    tables = visits(
        *(("A", 5, "theft", 300.0), ("A", 9, "honest", None), ("B", 5, "honest", None)),
        *(("C", -1, "theft", 9.0), ("D", 5, "no_access", None), ("E", 91, "theft", 9.0)),
        ("F", 0, "theft", None),
    )
    found = yield_of("ours", listed("ABCDEFG"), tables, Settings(leads={"price_per_kwh": 0.5}))
    assert (found.listed, found.visits) == (7, 3)
    assert found.hits == pytest.approx((66.67, 20.77, 93.85), abs=0.01)
    assert (found.kwh.value, found.money.value) == pytest.approx((20_000, 10_000))


def test_the_fleets_rate_weighs_the_sample_and_the_leads():
    tables = visits(*((str(n), 1, "theft" if n < 11 else "honest", None) for n in range(60)))
    leads = yield_of("ours", listed(map(str, range(10))), tables, Settings())
    sample = yield_of("sample", listed(map(str, range(10, 60))), tables, Settings())
    assert fleet_rate(sample, leads, 10, 1000).value == pytest.approx(0.99 * 2 + 0.01 * 100)


def scored(settings):
    leads = [Result(f"L{n}", "lead", 0.5, lost_kwh=10.0 * n) for n in range(300)]
    leads[0].worth_kwh = 10_000
    clear = [Result(f"C{n}", "clear", n / 1e5) for n in range(2000)]
    return ranked(as_frame([*leads, *clear], RANKED), METERS, settings)


def test_the_top_rows_keep_the_random_samples_share():
    leads = scored(LeadSettings(random_sample=0.05, visit_cost=1000))
    drawn, top = leads["random_sample"].sum(), best(leads, 40)
    assert (top.height, top["random_sample"].sum()) == (40, round(40 * drawn / (300 + drawn)))
    assert top["meter_id"][:2].to_list() == ["L0", "L299"]
    assert leads["worth_visit"].to_list() == [True] * 101 + [False] * 2199


def test_the_list_carries_the_named_columns_and_the_last_inspection():
    tables = visits(("L0", 9, "no_access", None), ("L0", 1, "honest", None))
    row = for_crews(scored(LeadSettings()), tables, LeadSettings(columns=["District"])).row(0)
    assert row[-3:] == (dt.date(2024, 6, 10), "no_access", "North")
    with pytest.raises(MeterwatchError, match="adress"):
        for_crews(scored(LeadSettings()), tables, LeadSettings(columns=["adress"]))
