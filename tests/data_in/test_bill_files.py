"""Bills and the details of inspections, as files have them."""

import json

import polars as pl
import pytest
from pydantic import ValidationError

from meterwatch.data.bills import periods, with_use
from meterwatch.errors import MeterwatchError
from meterwatch.readers import ReadOptions
from meterwatch.readers.fleet import open_fleet
from meterwatch_serving.requests import Meter
from tests.data_in.support import EXPORTS, checked

SAMPLE = (EXPORTS / "bills_with_swap.csv").read_text()


def read(tmp_path, text, **options):
    (tmp_path / "export.csv").write_text(text)
    with open_fleet([tmp_path / "export.csv"], ReadOptions(**options)) as fleet:
        return fleet.tables


def totals(tables):
    return dict(periods(with_use(tables.bills)).group_by("meter_id").agg(pl.sum("billed")).rows())


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE,
        SAMPLE.upper().replace(",", ";"),
        "Bills of 2023\n\n" + SAMPLE + "\n\n",
        "\n".join([SAMPLE.splitlines()[0], *SAMPLE.splitlines()[:0:-1]]),
    ],
    ids=["as sent", "capitals and semicolons", "a title", "newest first"],
)
def test_the_sample_gives_its_totals(tmp_path, text):
    assert totals(read(tmp_path, text, table="bills")) == {"00417": 4415, "00562": 1350}
    assert read(tmp_path, text).bills["remark"].count() == 5


def test_units_tariffs_and_other_columns(tmp_path):
    text = "meter_id,end,Peak (Wh),Off-peak (Wh),Status,stated\nA,2024-01-31,1500,500,Paid,shop\n"
    (row,) = read(tmp_path, text, table="bills").bills.to_dicts()
    assert (row["kwh"], row["status"], row["stated_as_given"]) == (2, "Paid", "shop")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("meter_id,end,remark\nA,2024-01-31,x", "no column for kwh or for dial"),
        ("meter_id,end,kwh\nA,,5", "Give the bill its last day"),
        ("meter_id,start,end,kwh\nA,2024-03-01,2024-01-31,5", "starts after"),
        ("meter_id,end,kwh,Read type\nA,2024-01-31,5,Q7", "--quality WORD=actual"),
        ("meter_id,end,kwh\nA,2024-01-31,five", "not a number"),
    ],
)
def test_a_doubtful_bill_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(MeterwatchError, match=cause):
        read(tmp_path, text, table="bills")


def test_an_inspection_may_tell_its_kind_and_recovery(tmp_path):
    text = "Meter,Date,Outcome,Kind,Recovered kWh,Amount\nA,2024-01-31,theft,Bypass,900,180.5\n"
    assert read(tmp_path, text).inspections.row(0)[3:] == ("Bypass", 900, 180.5)


def make_bills(meter_count, month_count, extra_rows=lambda meter, month: ()):
    """Return a CSV with a 100 kWh "Day" row per bill, each followed by its `extra_rows`."""
    rows = [
        f"M{meter},2024-{month:02}-28,{rate},{kwh}"
        for meter in range(meter_count)
        for month in range(1, month_count + 1)
        for rate, kwh in [("Day", 100), *extra_rows(meter, month)]
    ]
    return "\n".join(["meter_id,end,Rate,kwh", *rows])


@pytest.mark.parametrize(
    ("text", "header", "expected_kwh"),
    [
        ((EXPORTS / "two_registers_by_row.csv").read_text(), "Register", 1210),
        ((EXPORTS / "ledger_reversal.csv").read_text(), "Bill type", 1610),
        (make_bills(20, 1, lambda meter, month: [("Night", 30)]), "Rate", 2600),
        (make_bills(50, 6, lambda meter, month: [("Night", 100)] * (meter == 7)), "Rate", 30_600),
    ],
    ids=["registers", "ledger", "one month", "one meter of many"],
)
def test_parts_of_a_bill_are_rejected_and_the_suggested_option_sums_them(
    tmp_path, text, header, expected_kwh
):
    with pytest.raises(MeterwatchError, match=f"would be replaced.*--column 'channel={header}'"):
        read(tmp_path, text, table="bills")
    tables = read(tmp_path, text, table="bills", columns={"channel": header})
    assert sum(totals(tables).values()) == expected_kwh


@pytest.mark.parametrize(("meter_count", "corrected_meters"), [(10, 10), (50, 1)])
def test_bulk_corrections_need_the_option(tmp_path, meter_count, corrected_meters):
    text = make_bills(meter_count, 6, lambda meter, _: [("Day", 90)] * (meter < corrected_meters))
    with pytest.raises(MeterwatchError, match=r"no column labels them.*--corrections"):
        read(tmp_path, text, table="bills")
    assert totals(read(tmp_path, text, table="bills", corrections=True))["M0"] == 540


def test_a_line_without_kwh_does_not_replace_its_bill(tmp_path):
    text = make_bills(2, 6, lambda meter, month: [("Day", 0)] * (meter == 1 and month > 3))
    with pytest.raises(MeterwatchError, match="3 of 15 bills would be replaced"):
        read(tmp_path, text, table="bills")


def test_exact_duplicates_and_scattered_corrections_are_accepted(tmp_path):
    text = make_bills(20, 12, lambda meter, month: [("Day", 90 if month == meter else 100)])
    found = totals(read(tmp_path, text, table="bills"))
    assert (found["M0"], found["M5"]) == (1200, 1190)


def test_a_request_with_parts_of_a_bill_is_rejected():
    bills = [{"end": f"2024-0{month}-28", "kwh": 100, "rate": "Day"} for month in range(1, 7)]
    nights = [bill | {"kwh": 30, "rate": "Night"} for bill in bills]

    def parse_bills(rows):
        return Meter.model_validate_json(json.dumps({"meter_id": "A", "bills": rows})).bills

    with pytest.raises(ValidationError, match=r"6 of 12 bills.*'rate' tells them apart"):
        parse_bills([*bills, *nights])
    assert len(parse_bills([*bills, *bills, bills[0] | {"kwh": 90}])) == 13
    assert len(parse_bills([bill | {"serial": bill["rate"]} for bill in bills + nights])) == 12


def test_one_long_period_per_meter_is_not_taken_for_readings(write):
    text = "meter_id,start,end,kwh\nA,2026-03-01,2026-03-30,300\nB,2026-03-02,2026-03-31,280\n"
    with pytest.raises(MeterwatchError, match="--table bills"):
        checked(write(text, "night.csv"))
    assert checked(write(text, "night.csv"), table="bills").rows == {"bills": 2}
    assert checked(write(text, "bills.csv")).rows == {"bills": 2}
