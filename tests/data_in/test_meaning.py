"""Units, registers, clocks and intervals, against values worked out by hand."""

import datetime as dt

import polars as pl
import pytest

from meterwatch.data.frames import readings_from_frame
from meterwatch.data.readings import DAY, MONTH
from meterwatch.errors import MeterwatchError
from meterwatch.settings import Settings
from tests.data_in.support import START, checked, findings, fleet_frame, read, rows_of, stamps

LONDON = Settings(timezone="Europe/London")


@pytest.mark.parametrize(
    ("header", "options", "kwh"),
    [
        ("meter,time,value", {}, [500, 123]),
        ("meter,time,Energy (Wh)", {}, [0.5, 0.123]),
        ("meter,time,Import k Wh", {}, [500, 123]),
        ("meter,time,Ativa (kW)", {}, [250, 61.5]),
        ("Unit,W\nmeter,time,value", {}, [0.25, 0.0615]),
        ("meter,time,power_kW", {}, [250, 61.5]),
        ("meter,time,Power [W]", {}, [0.25, 0.0615]),
        ("All values in Wh\nmeter,time,usage", {}, [0.5, 0.123]),
        ("Rated 5 kW\nmeter,time,usage", {}, [500, 123]),
        ("meter,time,kwh", {"unit": "wh"}, [0.5, 0.123]),
    ],
)
def test_units(write, header, options, kwh):
    assert read(write(rows_of([500, 123], header)), **options)["kwh"].to_list() == kwh


def test_columns_of_units_and_directions(write):
    frame = read(
        write("""NMI,Date,Time,Flow,Value,UOM,Quality
A,2024-03-12,00:00,Export,0.2,kWh,A
A,2024-03-12,00:00,Import,500,Wh,A
A,2024-03-12,00:00,Import,9,kVArh,A
A,2024-03-12,00:30,Import,0.7,kWh,E52
""")
    )
    assert frame.select("kwh", "export_kwh", "estimated").rows() == [
        (0.5, 0.2, False),
        (0.7, 0, True),
    ]


def test_units_and_directions_beside_slots(write):
    text = (
        "id,date,flow,unit,00:00,00:30\nA,2024-03-12,import,Wh,500,400\nA,2024-03-12,export,kWh,1,2"
    )
    assert read(write(text)).select("kwh", "export_kwh").rows() == [(0.5, 1), (0.4, 2)]


def test_meters_may_be_named_like_units(write):
    frame = read(write("timestamp,M3,W1,solar_2,temperature\n2024-03-12,1,2,3,4"))
    assert frame.select("meter_id", "kwh").rows() == [("M3", 1), ("W1", 2), ("solar_2", 3)]


def test_a_register_with_a_rollover_a_gap_a_dropout_and_a_swap(write):
    dial = [99997, 99998.5, 99999.5, 0.5, 2.5, "", 5.5, 6.5, 4000, 4001, 0, 4003, 4004, 12, 13.25]
    path = write(rows_of(dial, "meter,time,Register (kWh)"))
    frame = read(path)
    assert frame["kwh"].to_list() == [1.5, 1, 1, 2, 1, 1, 1, 1.25]
    assert stamps(frame)[3:5] == ["03-12 01:30", "03-12 03:00"]


@pytest.mark.parametrize("dial", [[5230.1, 5230.6, 5231.4], [0.4 * n for n in range(96)]])
def test_a_register_never_passes_as_use(write, dial):
    path = write(rows_of(dial))
    for reader in (read, checked):
        with pytest.raises(MeterwatchError, match="--values register"):
            reader(path)
    assert read(path, values="register")["kwh"].sum() == pytest.approx(dial[-1] - dial[0])
    assert read(path, values="interval")["kwh"].to_list() == dial


def test_one_register_among_ordinary_meters_is_set_aside(write):
    frame = fleet_frame(["A", "B", "C"])
    frame = frame.with_columns(
        kwh=pl.when(meter_id="C").then(pl.col("kwh").cum_sum()).otherwise("kwh")
    )
    found = checked(write(frame.write_csv()))
    assert (found.meters, found.readings, findings(found)) == (
        3,
        192,
        {"register": 96, "no_readings": 1},
    )


def test_use_is_not_taken_for_a_register(write):
    with pytest.raises(MeterwatchError, match="--values interval"):
        read(write(fleet_frame().write_csv()), values="register")


@pytest.mark.parametrize("values", [[0] * 96, [0.3] * 96, [0] * 48 + [0.3] * 48])
def test_flat_meters_pass(write, values):
    assert checked(write(rows_of(values))).readings == 96


@pytest.mark.parametrize(
    ("text", "options", "starts"),
    [
        (rows_of([2, 1], "meter,Interval End,kwh"), {}, ["03-11 23:30", "03-12 00:00"]),
        (rows_of([2, 1], "meter,Time (end),kwh"), {}, ["03-11 23:30", "03-12 00:00"]),
        (
            "id,date,end time,kwh\nA,2024-03-12,23:30,2\nA,2024-03-12,00:00,1",
            {},
            ["03-12 23:00", "03-12 23:30"],
        ),
        (rows_of([2, 1]), {"stamps": "end"}, ["03-11 23:30", "03-12 00:00"]),
        (rows_of([2]), {"stamps": "end", "minutes": 15}, ["03-11 23:45"]),
        (
            "id,date,time,kwh\nA,2024-03-12,23:00,2\nA,2024-03-12,24:00,1",
            {},
            ["03-12 22:00", "03-12 23:00"],
        ),
        ("id,date,12:00,24:00\nA,2024-03-12,2,1", {}, ["03-12 00:00", "03-12 12:00"]),
        (
            "id,date,8:00,16:00,0:00\nA,2024-03-12,2,1,2",
            {},
            ["03-12 00:00", "03-12 08:00", "03-12 16:00"],
        ),
        ("id,period end,kwh\nA,2024-02-29,2\nA,2024-03-31,1", {}, ["02-01 00:00", "03-01 00:00"]),
        ("id,start,end,kwh\nA,2024-03-12 01:00,2024-03-12 01:30,2", {}, ["03-12 01:00"]),
        (
            "id,time,kwh\nA,2024-03-12T01:00:00+05:30,2\nA,2024-03-11T20:00Z,1",
            {},
            ["03-11 19:30", "03-11 20:00"],
        ),
    ],
)
def test_stamps(write, text, options, starts):
    assert stamps(read(write(text), **options)) == starts


def test_numbered_slots(write):
    header = ",".join(f"hh_{slot}" for slot in range(48))
    frame = read(write(f"LCLid,day,{header}\nA,2024-03-12,{','.join(['2', '1'] * 24)}"))
    assert (stamps(frame)[47], frame["kwh"][47]) == ("03-12 23:30", 1)


@pytest.mark.parametrize("day", [dt.datetime(2024, 3, 30), dt.datetime(2024, 10, 26)])
@pytest.mark.parametrize(
    "arranged", [lambda f: f, pl.DataFrame.reverse, lambda f: pl.concat([f, f])]
)
def test_days_of_23_and_25_hours(write, day, arranged):
    truth = fleet_frame(start=day)
    utc = pl.col("timestamp").dt.replace_time_zone("UTC")
    wall = truth.with_columns(utc.dt.convert_time_zone("Europe/London").dt.replace_time_zone(None))
    assert read(write(arranged(wall).write_csv()), settings=LONDON).equals(truth)


def test_readings_in_the_skipped_hour_show_that_the_zone_is_wrong(write):
    truth = fleet_frame(start=dt.datetime(2024, 3, 30))
    path = write(truth.write_csv())
    with pytest.raises(MeterwatchError, match=r"2024-03-31 01:00.*--timezone"):
        read(path, settings=LONDON)
    assert read(path, settings=LONDON, timezone="UTC").equals(truth)


def test_a_day_may_start_in_the_skipped_hour(write):
    path = write(rows_of([3, 1, 2], minutes=1440, start=dt.datetime(2017, 10, 14)))
    frame = read(path, timezone="America/Sao_Paulo")
    assert stamps(frame) == ["10-14 03:00", "10-15 03:00", "10-16 02:00"]


def test_each_meter_has_its_own_interval():
    months = [dt.datetime(2023, month, 1) for month in (1, 2, 3, 5, 6)]
    frame = pl.concat(
        [
            fleet_frame(["quarters"], minutes=15).sample(fraction=0.4, seed=0),
            fleet_frame(["days"], minutes=1440),
            fleet_frame(["months"], slots=5).with_columns(timestamp=pl.Series(months)),
            fleet_frame(["once"], slots=1),
        ]
    )
    assert readings_from_frame(frame).intervals.tolist() == [900, DAY, MONTH, 0]


def test_a_meter_that_changes_its_interval_does_not_seem_to_halve(write):
    later = START + dt.timedelta(days=3)
    text = rows_of([1] * 144) + rows_of([0.5] * 288, minutes=15, start=later)
    found = checked(write(text))
    assert (found.interval, found.readings, found.total_kwh) == ("PT30M", 288, 288)


def test_a_drifting_clock_is_put_right_and_a_stray_reading_set_aside(write):
    truth = fleet_frame(["A"])
    drifted = truth.with_columns(
        pl.col("timestamp") + pl.duration(seconds=pl.int_range(96) % 7 - 3)
    )
    assert read(write(drifted.write_csv() + "A,2024-03-12 12:43:27,5\n")).equals(truth)


def test_repeats_and_impossible_values(write):
    again = "A,2024-03-12 00:00,2\nA,2024-03-12 00:30,3\nA,2024-03-12 01:00,\n"
    found = checked(write(rows_of([2, 1, 2, -1, 1e9, 0, 2, 1, 2, 1]) + again))
    assert (found.readings, found.total_kwh) == (8, 13)
    assert findings(found) == {
        "empty": 1,
        "gaps": 2,
        "zeros": 1,
        "duplicates": 1,
        "corrected": 1,
        "negative": 1,
        "too_large": 1,
    }
