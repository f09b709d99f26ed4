"""However the same readings are laid out, spelled and packed, they come back the same."""

import datetime as dt
import gzip
import tempfile
import zipfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from meterwatch.data.series import whole
from meterwatch.errors import MeterwatchError
from meterwatch.readers.fleet import open_fleet
from meterwatch.readers.formats import delimited, typed
from meterwatch.readers.source import Scattered
from tests.data_in.support import checked, fleet_frame, frame_of, read

DATES = ["%Y-%m-%d", "%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%Y/%-m/%-d", "%d-%b-%y", "%Y%m%d"]
TIMES = ["%H:%M", "%H:%M:%S", "%-I:%M %p", "%H:%M:%S.0000000"]
HEADERS = [
    ("meter_id", "timestamp", "kwh"),
    ("Meter ID", "Date Time", "Usage (kWh)"),
    ("LCLID", "DATETIME", "KWH/hh (per half hour) "),
    ("meterNumber", "intervalStart", "energyKwh"),
]


def long(cells, names):
    return cells.select("id", pl.format("{} {}", "date", "time"), "kwh").rename(
        dict(zip(("id", "date", "kwh"), names, strict=True))
    )


def date_and_time(cells, names):
    return cells.select("kwh", "time", "date", "id").rename({"id": names[0], "kwh": names[2]})


def column_per_date(cells, names):
    stamped = cells.with_columns(stamp=pl.format("{} {}", "date", "time"))
    return stamped.pivot("stamp", index="id", values="kwh", sort_columns=True).rename(
        {"id": names[0]}
    )


def column_per_slot(cells, names):
    return cells.pivot("time", index=["id", "date"], values="kwh").rename({"id": names[0]})


def column_per_meter(cells, names):
    stamped = cells.with_columns(pl.format("{} {}", "date", "time").alias(names[1]))
    return stamped.pivot("id", index=names[1], values="kwh")


@settings(max_examples=60)
@given(
    layout=st.sampled_from(
        [long, date_and_time, column_per_date, column_per_slot, column_per_meter]
    ),
    names=st.sampled_from(HEADERS),
    date=st.sampled_from(DATES),
    time=st.sampled_from(TIMES),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"]),
    null=st.sampled_from(["", "Null", "NaN", "-"]),
    above=st.sampled_from(
        ["", "\ufeff", "Meter export\nMade on Monday, 14 March, by Ann, Bo, and Cy\n\n"]
    ),
    below=st.sampled_from(["", "\n\n", "End of report\n"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    pad=st.sampled_from(["", " "]),
    seed=st.integers(0, 99),
)
def test_layouts_and_spellings(
    layout, names, date, time, marks, null, above, below, newline, pad, seed
):
    truth = fleet_frame(slots=48, minutes=60, seed=seed)
    truth = truth.with_columns(pl.when(pl.int_range(pl.len()) != seed).then("kwh"))
    number = pl.col("kwh").cast(pl.String).str.replace(".", marks[1], literal=True)
    cells = truth.select(
        id="meter_id",
        date=pl.col("timestamp").dt.strftime(date),
        time=pl.col("timestamp").dt.strftime(time),
        kwh=pad + number.fill_null(null) + pad,
    )
    text = (
        above + layout(cells, names).write_csv(separator=marks[0], quote_style="necessary") + below
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.csv")
        path.write_bytes(text.replace("\n", newline).encode())
        assert_frame_equal(read(path), truth.drop_nulls())


def zipped(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("README.txt", "Not data.")
        archive.writestr("b/2.csv.gz", gzip.compress(frame[50:].write_csv().encode()))
        archive.writestr("b/1.csv", frame[:50].write_csv())


def file_per_meter(frame, path):
    path.mkdir()
    for (meter,), rows in frame.group_by("meter_id"):
        rows.drop("meter_id").write_csv(path / f"{meter}.csv")


@pytest.mark.parametrize(
    "save",
    [
        pl.DataFrame.write_parquet,
        pl.DataFrame.write_ndjson,
        lambda frame, path: frame.write_excel(path),
        lambda frame, path: frame.to_pandas().astype({"meter_id": "category"}).to_parquet(path),
        lambda frame, path: frame.to_pandas().to_csv(path),
        lambda frame, path: frame.with_columns(pl.col("timestamp").dt.epoch("s")).write_csv(path),
        lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
        lambda frame, path: frame.cast({"kwh": pl.Decimal(9, 3)}).write_parquet(path),
        lambda frame, path: frame.select(
            "meter_id",
            "kwh",
            date=pl.col("timestamp").dt.date(),
            time=pl.col("timestamp").dt.time(),
        ).write_parquet(path),
        lambda frame, path: frame.select(
            "meter_id",
            "kwh",
            date=pl.col("timestamp").dt.date(),
            time=pl.col("timestamp").dt.time(),
        ).write_excel(path),
        zipped,
        file_per_meter,
    ],
)
def test_containers(save, tmp_path):
    truth = fleet_frame()
    save(truth, tmp_path / "export.xlsx")  # the content decides, not the name
    assert_frame_equal(read(tmp_path / "exp*"), truth)


@pytest.mark.parametrize("order", ["meter", "time", "none", "one row late"])
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_each_meter_comes_whole_and_once_in_any_order(order, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(whole, "ROWS_PER_PARTITION", 300)
    monkeypatch.setattr(whole, "ROWS_PER_RUN", 500)
    monkeypatch.setattr(typed, "CELLS_PER_CHUNK", 3 * 170)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 9000)
    truth = fleet_frame([f"M{n:02}" for n in range(15)])
    truth = truth.with_columns(pl.when(pl.col("meter_id") != "M03").then("kwh"))
    rows = {
        "meter": truth,
        "time": truth.sort("timestamp"),
        "none": truth.sample(fraction=1, shuffle=True, seed=0),
        "one row late": pl.concat([truth[1:], truth[:1]]),
    }[order]
    getattr(rows, f"write_{kind}")(tmp_path / "fleet")
    with open_fleet([tmp_path / "fleet"]) as fleet:
        if order != "meter":
            with pytest.raises(Scattered):
                list(fleet.partitions(grouped=True))
        partitions = list(fleet.partitions(grouped=order == "meter"))
    assert len(partitions) > 2
    assert sorted(m for each in partitions for m in each.meter_ids) == sorted(
        set(truth["meter_id"])
    )
    assert_frame_equal(frame_of(partitions), truth.drop_nulls())


@pytest.mark.parametrize("cut", [96, 100])
def test_several_parquet_files(tmp_path, cut):
    truth = fleet_frame()
    truth[:cut].write_parquet(tmp_path / "1.parquet")
    truth[cut:].with_columns(estimated=None).write_parquet(tmp_path / "2.parquet")
    assert_frame_equal(read(tmp_path).drop("estimated"), truth)


def test_the_order_of_dates_is_settled_by_the_end_of_a_long_file(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2000)
    truth = fleet_frame(["A"], slots=13 * 24, minutes=60, start=dt.datetime(2024, 2, 1))
    assert_frame_equal(read(write(truth.write_csv(datetime_format="%d/%m/%Y %H:%M"))), truth)


def test_ragged_rows_keep_their_place_across_blocks(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    truth = fleet_frame()
    header, *lines = truth.write_csv().splitlines()
    lines = [line + [",", "", ",,"][at % 3] for at, line in enumerate(lines)]
    assert_frame_equal(read(write("\n".join([header + ",town", *lines]))), truth)
    lines[150] = lines[150].replace("2024", "soon")
    with pytest.raises(MeterwatchError, match="row 152, column 'timestamp'"):
        read(write("\n".join([header + ",town", *lines])))


@settings(max_examples=80)
@given(st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(data):
    frame = fleet_frame(slots=4)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export")
        data.draw(st.sampled_from([frame.write_csv, frame.write_ndjson, frame.write_parquet]))(path)
        content = path.read_bytes()
        at = data.draw(st.integers(0, len(content)))
        scrap = data.draw(st.sampled_from([b"", b'"', b",", b";", b"\n", b"\xff", b"9" * 30, b"-"]))
        path.write_bytes(
            content[:at] + scrap + content[at + data.draw(st.sampled_from([0, 1, 9, 9999])) :]
        )
        try:
            assert checked(path).readings <= len(frame)
        except MeterwatchError as error:
            assert "export" in str(error)
