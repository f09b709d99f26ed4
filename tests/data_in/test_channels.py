"""Channels, dials, declared intervals and versions, within a file and across batches."""

import datetime as dt
import random
import shutil

import numpy as np
import polars as pl
import pytest

from meterwatch.data.readings import DAY, Readings
from meterwatch.data.series.channels import Channel
from meterwatch.data.series.sums import sum_channels
from meterwatch.store import Store
from meterwatch.store.batches import refresh, withdraw
from tests.data_in.support import EXPORTS, START, checked, findings, frame_of, read, rows_of, stamps
from tests.support import take_in


def stored(workspace):
    return frame_of(Store(workspace.store).partitions())


def day_totals(workspace):
    return pl.concat(Store(workspace.store).meter_days(0, 10**5)).sort("meter_id", "date")


def nem12(suffix, value, config="E1E2", quality="A", updated="", minutes=30, serial="S1"):
    values = value if isinstance(value, list) else [value] * (1440 // minutes)
    return (
        f"200,NMI1,{config},1,{suffix},N1,{serial},kWh,{minutes},\n"
        f"300,20240312,{','.join(map(str, values))},{quality},,,{updated},\n"
    )


def test_a_resent_channel_replaces_only_itself_until_it_is_withdrawn(workspace):
    take_in(workspace, [EXPORTS / "nem12_both_channels.csv"])
    (resent,) = take_in(workspace, [EXPORTS / "nem12_only_E2_resent.csv"])
    assert (stored(workspace)["kwh"].sum(), resent.replaced) == (pytest.approx(12), 48)
    assert Store(workspace.store).census()["readings"].to_list() == [48]
    withdraw(workspace, "2")
    refresh(workspace)
    assert stored(workspace)["kwh"].sum() == pytest.approx(38.4)


def test_one_channel_alone_is_not_the_meters_use():
    found = checked(EXPORTS / "nem12_only_E2_resent.csv")
    assert (found.total_kwh, findings(found)) == (0, {"incomplete": 48, "partial_meters": 1})


def test_an_older_estimate_in_a_later_file_does_not_replace_an_actual(write):
    actual = write(nem12("E1", 0.5, "E1", updated="20240320010000"), "1.csv")
    estimate = write(nem12("E1", 0.1, "E1", "E52", "20240301010000"), "2.csv")
    assert read(actual, estimate).select("kwh", "estimated").unique().rows() == [(0.5, False)]


def test_export_may_come_in_a_file_of_its_own(write):
    export = write(nem12("B1", 0.25, "E1B1"), "1.csv")
    assert (checked(export).total_kwh, checked(export).export_kwh) == (0, 12)
    both = read(export, write(nem12("E1", 0.5, "E1B1"), "2.csv"))
    assert both.select("kwh", "export_kwh").unique().rows() == [(0.5, 0.25)]


def test_a_total_from_another_source_replaces_the_channels_and_does_not_add_to_them(write):
    channels = write(nem12("E1", 0.5) + nem12("E2", 0.25), "1.csv")
    total = write("nmi,timestamp,kwh\nNMI1,2024-03-11 14:30,2\n", "2.csv")
    assert read(channels, total)["kwh"].to_list() == [0.75, 2, *[0.75] * 46]
    assert read(total, channels)["kwh"].to_list() == [0.75] * 48


def test_two_meters_share_the_day_of_a_swap(write):
    old, new = [1] * 20 + [0] * 28, [0] * 20 + [2] * 28
    text = nem12("E1", old, "E1", serial="OLD") + nem12("E1", new, "E1", serial="NEW")
    assert read(write(text))["kwh"].to_list() == [1] * 20 + [2] * 28


def test_zeros_in_an_outage_are_no_measurement():
    found = checked(EXPORTS / "nem12_outage_79.csv")
    assert (found.total_kwh, found.estimated) == (24, 48)


def rows_by_tariff(*rows):
    lines = [f"A,{START + dt.timedelta(hours=hour)},{word},{kwh}" for hour, word, kwh in rows]
    return "\n".join(["meter,timestamp,tariff,kwh", *lines])


def test_tariffs_take_turns_but_a_circuit_must_be_there(write):
    rates = [(hour, "Peak" if hour < 3 else "Off-peak", 1 + hour % 2) for hour in range(6)]
    circuit = [(hour, "Controlled load", 0.5) for hour in range(5)]
    assert read(write(rows_by_tariff(*rates, *circuit)))["kwh"].to_list() == [
        1.5,
        2.5,
        1.5,
        2.5,
        1.5,
    ]


@pytest.mark.parametrize(
    "header", ["Peak kWh,Off-peak kWh", "L1 (kWh),L2 (kWh)", "Import T1 kWh,Import T2 kWh"]
)
def test_columns_of_one_meters_channels_are_summed(write, header):
    frame = read(
        write(f"date,{header}\n2024-01-01,1,2\n2024-01-02,0.5,1\n2024-01-03,1,\n", "A.csv")
    )
    assert frame.select("meter_id", "kwh").rows() == [("A", 3), ("A", 1.5)]


def test_a_dial_that_is_read_once_a_day_in_a_file_a_day(workspace, write):
    for day, dial in [(0, 100), (1, 107), (3, 120), (2, 112)]:
        text = rows_of([dial], "meter,date,Register (kWh)", start=START + dt.timedelta(days=day))
        take_in(workspace, [write(text)])
    assert stored(workspace)["kwh"].to_list() == day_totals(workspace)["kwh"].to_list() == [7, 5, 8]
    assert Store(workspace.store).census()["interval"].to_list() == [DAY]
    withdraw(workspace, "4")
    refresh(workspace)
    kept = day_totals(workspace)
    shutil.rmtree(workspace.store)
    refresh(workspace)
    assert kept.equals(day_totals(workspace))


@pytest.mark.parametrize(
    ("header", "values", "more"),
    [
        ("meter,time,kwh", [0.6, 0.6], [0.1] * 6),
        ("meter,time,kW", [1.2, 1.2], [1.2] * 6),
    ],
)
def test_a_first_day_of_five_minutes(write, header, values, more):
    later = rows_of(more * 48, header, 5, START + dt.timedelta(days=28))
    frame = read(write(rows_of(values * 24 * 28, header) + later))
    assert frame["kwh"].to_list() == pytest.approx([0.6] * 48 * 29)


def test_a_dial_that_changes_its_interval(write):
    header = "meter,time,Register (kWh)"
    later = rows_of([172 + at / 2 for at in range(145)], header, 30, START + dt.timedelta(days=3))
    assert read(write(rows_of(range(100, 172), header, 60) + later))["kwh"].to_list() == [1] * 144


@pytest.mark.parametrize("declared", ["end", "duration"])
def test_a_declared_interval_holds_from_its_first_row(write, declared):
    spans = [(0, 30), (30, 30), (60, 15), (75, 15)]
    lines = [f"meter,start,{declared},kW"]
    for start, length in spans:
        end = START + dt.timedelta(minutes=start + length)
        lines.append(
            f"A,{START + dt.timedelta(minutes=start)},{end if declared == 'end' else length},2"
        )
    frame = read(write("\n".join(lines)))
    assert (stamps(frame), frame["kwh"].to_list()) == (
        ["03-12 00:00", "03-12 00:30", "03-12 01:00"],
        [1, 1, 1],
    )


@pytest.mark.parametrize(
    ("day", "hours"),
    [
        ("2024-03-31", range(1, 24)),
        ("2024-03-31", [1, 2, *range(4, 25)]),
        ("2024-10-27", range(1, 26)),
    ],
)
@pytest.mark.parametrize("wide", [False, True])
def test_numbered_hours_when_clocks_change(write, day, hours, wide):
    text = "meter,date,hour,kwh\n" + "".join(f"A,{day},{hour},{1 + hour % 2}\n" for hour in hours)
    if wide:
        cells = [str(1 + hour % 2) if hour in hours else "" for hour in range(1, 26)]
        text = f"meter,date,{','.join(f'H{n}' for n in range(1, 26))}\nA,{day},{','.join(cells)}"
    frame = read(write(text), timezone="Europe/Madrid", minutes=60)
    assert frame["kwh"].to_list() == [1 + hour % 2 for hour in hours]
    assert set(frame["timestamp"].diff().drop_nulls()) == {dt.timedelta(hours=1)}


@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_of_batches_and_withdrawals_agrees_with_a_plain_ledger(seed):
    rng, batches = random.Random(seed), []
    for _ in range(12):
        if batches and rng.random() < 0.25:
            batches.pop(rng.randrange(len(batches)))
        else:
            series = {(rng.choice("AB"), rng.choice(["E1", "E2", "B1"])) for _ in range(4)}
            slots = sorted(rng.sample(range(6), rng.randint(1, 6)))
            version = rng.choice([0, 1, 2, 3])
            batches.append((sorted(series), slots, version, rng.choice([1, 2]), rng.randint(1, 9)))
        if batches:
            found = frame_of([sum_channels([as_piece(*batch) for batch in batches])])
            export = found["export_kwh"] if "export_kwh" in found else [0] * len(found)
            slots = found["timestamp"].dt.epoch("s") % DAY // 1800
            rows = list(zip(found["meter_id"], slots, found["kwh"], export, strict=True))
            assert rows == by_ledger(batches)


def as_piece(series, slots, version, split, kwh):
    """With `split` 2, each half-hour comes as two quarters. A lone one fixes the grid."""
    length = 1800 // split
    seconds = [10**4 * DAY + 1800 * slot + length * at for slot in slots for at in range(split)]
    pieces = [
        Readings(
            [Channel(meter, name == "B1", "NEM12", name, length, 2 * (name != "B1")).key],
            np.array([length]),
            np.array([0, len(seconds)]),
            np.array(seconds),
            np.full(len(seconds), kwh / split),
            revised=np.full(len(seconds), version),
        )
        for meter, name in series
    ]
    anchors = [
        Readings([Channel(meter, False, "NEM12", "E1", 1800, 2).key], *ANCHOR) for meter in "AB"
    ]
    return Readings.concatenate([*pieces, *anchors])


ANCHOR = np.array([1800]), np.array([0, 1]), np.array([10**4 * DAY + 1800 * 9]), np.array([1.0])


def by_ledger(batches):
    values, versions, newest = {}, {}, {}
    for series, slots, version, _, kwh in batches:
        for each in series:
            newest[each] = max(version, newest.get(each, 0))
            for key in ((*each, slot) for slot in slots):
                if (version or newest[each]) >= versions.get(key, 0):
                    values[key], versions[key] = kwh, version or newest[each]
    return [
        (m, s, values[m, "E1", s] + values[m, "E2", s], values.get((m, "B1", s), 0))
        for m in "AB"
        for s in range(6)
        if (m, "E1", s) in values and (m, "E2", s) in values
    ]
