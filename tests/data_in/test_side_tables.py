import datetime as dt

import pytest

from meterwatch.errors import MeterwatchError
from meterwatch.settings import Settings
from tests.data_in.support import checked, read, rows_of, tables_in


def test_meters_keep_codes_as_text_and_quantities_as_numbers(write):
    text = (
        "Meter ID;Feeder;Price (EUR/kWh);Post Code;Max Load\n007;01;0,25;0151;1.200,5\n8;2;;2000;\n"
    )
    assert tables_in(write(text)).meters.to_dicts()[0] == {
        "meter_id": "007",
        "feeder_id": "01",
        "category": None,
        "price_per_kwh": 0.25,
        "post_code": "0151",
        "max_load": 1200.5,
    }


def test_inspections_with_words_that_params_remembers(write):
    defaults = {
        "outcomes": {"Hook Found": "theft"},
        "columns": {"date": "Visited", "kwh": "Absent"},
    }
    text = "Meter,Visited,Result\nA,13/01/2024,HOOK FOUND\nB,,No access\nC,01/02/2024,Honest\nD,,\n"
    assert tables_in(write(text), Settings(reading=defaults)).inspections.rows() == [
        ("A", dt.date(2024, 1, 13), "theft"),
        ("B", None, "no_access"),
        ("C", dt.date(2024, 2, 1), "honest"),
    ]


def test_an_inspection_does_not_lose_its_date_to_an_unusual_header(write):
    with pytest.raises(MeterwatchError, match="--column date="):
        checked(write("meter,Date of check,outcome\nA,2024-01-01,theft\n"))


def test_events_are_stamped_in_the_workspace_zone(write):
    path = write("Meter,Date,Time,Event\nA,1 Jul 2024,1:05 PM,cover_open\n")
    assert tables_in(path, Settings(timezone="Europe/London")).events.rows() == [
        ("A", dt.datetime(2024, 7, 1, 12, 5, tzinfo=dt.UTC), "cover_open")
    ]


def test_feeders_have_units_too(write):
    feeders = tables_in(write(rows_of([200, 100], "Feeder,Time,Supply (MW)"))).feeders
    assert feeders["kwh"].to_list() == [100_000, 50_000]


@pytest.mark.parametrize("dates", ["2014/1/10,2014/1/9", "01/10/2014,1/9/2014", "41649,41648"])
def test_sgcc_gives_readings_and_inspections(write, dates):
    path = write(f"CONS_NO,{dates},FLAG\nA,2,1,1\nB,,,0\nTotal,2,1,1\n")
    options = {"dates": "month-first"}
    assert read(path, **options)["kwh"].to_list() == [1, 2]
    assert tables_in(path, **options).inspections.rows() == [
        ("A", None, "theft"),
        ("B", None, "honest"),
    ]
    assert checked(path, **options).meters == 2
