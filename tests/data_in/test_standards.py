"""NEM12, Green Button, and the layouts of public data sets."""

import os
from pathlib import Path

import pytest

from meterwatch.errors import MeterwatchError
from tests.data_in.support import EXPORTS, checked, read, stamps


def channel(suffix, unit, minutes, value, quality="A"):
    values = ",".join([str(value)] * (1440 // minutes))
    details = f"200,NMI1,E1E2B1Q1,1,{suffix},N1,S1,{unit},{minutes},"
    return f"{details}\n300,20240312,{values},{quality},,,,\n"


NEM12 = (
    "100,NEM12,202403130000,FROM,TO\n"
    + channel("E1", "kWh", 30, 0.5, "V")
    + "400,1,1,S14,1,\n400,2,47,A,,\n400,48,48,N,,\n"
    + channel("E2", "Wh", 15, 100)
    + channel("B1", "kWh", 30, 0.25)
    + channel("Q1", "kVArh", 30, 9)
    + "900\n"
)


def test_nem12_sums_imports_and_keeps_market_time(write):
    frame = read(write(NEM12))
    assert frame["kwh"].to_list() == pytest.approx([0.7] * 47)  # the last has null data on E1
    assert frame["export_kwh"].to_list() == [0.25] * 47
    assert frame["estimated"].arg_true().to_list() == [0]
    assert stamps(frame)[0] == "03-11 14:00"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NEM12.replace("0.5,", "", 1), "line 3"),
        (NEM12.replace("0.5,", "0.5,0.5,", 1), "line 3"),
        (NEM12[: NEM12.index("0.25") + 50], "line 10"),
        (NEM12.replace("400,2,47,A,,\n", ""), "line 3 has quality V"),
        (NEM12.replace("kWh", "kW", 1), "line 2"),
        (NEM12.replace(",", ";"), "without its commas"),
    ],
    ids=["short", "long", "cut", "no quality", "power", "saved"],
)
def test_broken_nem12(write, text, message):
    with pytest.raises(MeterwatchError, match=message):
        read(write(text))


def entry(own, content, *related):
    links = [
        ("self", own),
        ("up", own.rpartition("/")[0]),
        *(("related", each) for each in related),
    ]
    tags = "".join(f'<link rel="{rel}" href="{href}"/>' for rel, href in links)
    return f"<entry>{tags}<content>{content}</content></entry>"


def green_channel(number, values, uom=72, flow=1, power=0, seconds=3600):
    own = f"UsagePoint/42/MeterReading/{number}"
    readings = "".join(
        f"<IntervalReading><ReadingQuality><quality>{8 if at else 0}</quality></ReadingQuality>"
        f"<timePeriod><duration>{seconds}</duration><start>{1710201600 + seconds * at}</start>"
        f"</timePeriod><value>{value}</value></IntervalReading>"
        for at, value in enumerate(values)
    )
    kind = (
        f"<ReadingType><uom>{uom}</uom><flowDirection>{flow}</flowDirection>"
        f"<powerOfTenMultiplier>{power}</powerOfTenMultiplier></ReadingType>"
    )
    return (
        entry(f"{own}/IntervalBlock/1", f"<IntervalBlock>{readings}</IntervalBlock>")
        + entry(own, "<MeterReading/>", f"{own}/IntervalBlock", f"ReadingType/{number}")
        + entry(f"ReadingType/{number}", kind)
    )


def test_green_button_follows_its_links(write):
    feed = (
        green_channel(1, [9, 9], uom=73)
        + green_channel(2, [500_000, 250_000], power=-3)
        + green_channel(3, [0, 100], flow=19)
        + green_channel(4, [750], seconds=86400)
        + entry("UsagePoint/42", "<UsagePoint/>", "UsagePoint/42/MeterReading")
    )
    frame = read(write(f'<feed xmlns="http://www.w3.org/2005/Atom">{feed}</feed>'))
    assert stamps(frame) == ["03-12 00:00", "03-12 01:00"]
    assert frame.drop("timestamp").rows() == [("42", 0.5, False, 0), ("42", 0.25, True, 0.1)]


def test_energy_plus(write):
    text = """Date/Time,Electricity:Facility [kW](Hourly),Heating:Electricity [kW](Hourly),Misc
 01/02  01:00:00,1.5,0.2,1
 01/02  02:00:00,1.25,0.1,1
"""
    frame = read(write(text, "USA_IL.725300_BASE.csv"))
    assert stamps(frame) == ["01-02 00:00", "01-02 01:00"]
    assert frame.drop("timestamp").rows()[1] == ("USA_IL.725300_BASE", 1.25)


@pytest.mark.skipif("METERWATCH_DATA" not in os.environ, reason="needs the real data")
@pytest.mark.parametrize(
    ("name", "meters", "interval"),
    [
        ("homes/london.parquet", 25, "PT30M"),
        ("homes/nsw.parquet", 77, "PT30M"),
        ("homes/london_daily.parquet", 996, "P1D"),
        ("idb/readings_train.parquet", 32505, "P1M"),
        ("sgcc/january_2014.csv", 18104, "P1D"),
        ("layouts/sgcc_original_header.csv", 1, "P1D"),
        ("layouts/london_original.csv", 1, "PT30M"),
        ("layouts/nem12/Example_NEM12_ManyNMIs.zip", 99, "PT5M"),
        ("layouts/green_button/intervals_APUC000000_electric.xml", 1, "PT1H"),
    ],
)
def test_real_files_pass(name, meters, interval):
    found = checked(Path(os.environ["METERWATCH_DATA"], name))
    assert (found.meters, found.intervals) == (meters, {interval: meters})


def green_feed(write, *channels):
    return write(f'<feed xmlns="http://www.w3.org/2005/Atom">{"".join(channels)}</feed>')


def with_field(channel, name, code):
    return channel.replace("<uom>", f"<{name}>{code}</{name}><uom>")


def test_green_button_maxima_are_not_totals(write):
    maxima = with_field(green_channel(2, [900, 800], seconds=86400), "dataQualifier", 8)
    totals = green_channel(1, [9000, 8000], seconds=86400)
    assert read(green_feed(write, totals, maxima))["kwh"].to_list() == [9, 8]


def test_green_button_phases_without_a_total_are_summed(write):
    phases = (with_field(green_channel(n, [500, 250]), "phase", n) for n in (128, 64, 32))
    assert read(green_feed(write, *phases))["kwh"].to_list() == [1.5, 0.75]


def test_green_button_net_values_serve_where_there_are_no_others(write):
    frame = read(green_feed(write, green_channel(1, [500, -250], flow=4)))
    assert frame.select("kwh", "export_kwh").rows() == [(0.5, 0), (0, 0.25)]


def test_green_button_customers_in_separate_files_stay_apart(write):
    text = (EXPORTS / "green_button_flow_0.xml").read_text()
    paths = [write(text.replace("Customer/1/", f"Customer/{n}/"), f"{n}.xml") for n in (1, 2)]
    assert sorted(set(read(*paths)["meter_id"])) == ["1/01", "2/01"]
