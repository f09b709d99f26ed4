import datetime as dt
import re
import shutil
import subprocess
import sys
from unittest.mock import Mock

import fsspec
import polars as pl
import pytest

from meterwatch.core.files import file_hash
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.readings import DAY, Readings
from meterwatch.data.series import whole
from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.store import Store, data_folder, parts, snapshot, staging
from meterwatch.store.batches import list_batches, refresh, withdraw
from tests.data_in.support import START, checked, fleet_frame, frame_of, rows_of
from tests.support import take_in

LATER = START + dt.timedelta(days=2)


def daily_files(write, days):
    rows = fleet_frame(slots=48 * days).group_by(pl.col("timestamp").dt.date())
    return sorted(write(each.write_csv(), f"{date}.csv") for (date,), each in rows)


def test_segments_change_no_reading_and_follow_withdrawals(workspace, write):
    take_in(workspace, daily_files(write, 22))
    segments = workspace.cache / "segments"
    assert len(list(segments.iterdir())) == 2  # of 16 batches, and of 4
    withdraw(workspace, "7")
    refresh(workspace)
    quick, census = stored(workspace), Store(workspace.store).census()
    assert len(list(segments.iterdir())) == 2
    shutil.rmtree(workspace.cache)
    assert rows_of(quick) == rows_of(stored(workspace)) and quick.height == 2 * 21 * 48
    assert sorted(census.rows()) == sorted(Store(workspace.store).census().rows())


def test_the_latest_days_are_each_meters_own(workspace, ingest):
    ingest(pl.concat([fleet_frame(("A", "B"), 48 * 40), fleet_frame(("gone",), 48 * 5)]))
    latest = frame_of(Store(workspace.store).latest(["A", "gone"], 10))
    counts = dict(latest["meter_id"].value_counts().rows())
    assert counts.keys() == {"A", "gone"}
    assert counts["gone"] == 48 * 5 and 48 * 10 <= counts["A"] < 48 * 20


def test_one_bad_file_among_many_is_named_and_none_is_stored(workspace, write):
    files = daily_files(write, 12)
    bad = pl.read_csv(files[5]).with_columns(pl.col("kwh") * 1000)
    bad.write_csv(files[5])
    with pytest.raises(MeterwatchError, match=files[5].name):
        take_in(workspace, files)
    assert not list(workspace.store.iterdir())
    assert "refused" in (workspace.reports / "data_docs/index.html").read_text()


def stored(workspace):
    return frame_of(Store(workspace.store).partitions())


def files_of(workspace):
    paths = [*workspace.data.rglob("*"), *workspace.store.rglob("*")]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def test_a_later_reading_replaces_an_earlier_one_until_it_is_withdrawn(workspace, ingest):
    first = fleet_frame()
    ingest(first)
    before, snapshot = files_of(workspace), Store(workspace.store)
    assert not ingest(first, "the same again.csv").new
    assert files_of(workspace) == before

    corrected = first[[5, 7]].with_columns(kwh=1.0)
    assert ingest(corrected).replaced == 2
    assert stored(workspace)["kwh"].to_list() == first["kwh"].scatter([5, 7], 1.0).to_list()
    assert Store(workspace.store).census()["readings"].sum() == len(first)
    assert Store(workspace.store).fingerprint != snapshot.fingerprint

    reading = Store(workspace.store)
    withdraw(workspace, "2")
    refresh(workspace)
    assert stored(workspace).equals(fleet_frame())
    assert Store(workspace.store).fingerprint == snapshot.fingerprint
    assert frame_of(reading.partitions())["kwh"][5] == 1  # a reader is not cut off by one change
    with pytest.raises(MeterwatchError, match="Unknown batch"):
        withdraw(workspace, "../store")


def test_a_file_copied_in_early_is_hashed_once_and_left_where_it_was(workspace, write, monkeypatch):
    path, hashing = write(fleet_frame().write_csv(), "readings.csv"), Mock(wraps=file_hash)
    for module in (data_folder, staging):
        monkeypatch.setattr(module, "file_hash", hashing)
    take_in(workspace, [path])
    (batch,) = data_folder.batches_in(workspace)
    assert hashing.call_count == 1
    assert (batch.file.name, batch.digest) == (path.name, file_hash(path, "md5"))


def test_logged_readings_lose_whatever_the_order(workspace, ingest):
    ingest(rows_of([1, 2]))
    assert ingest(rows_of([900, 700, 800]), logged=True).replaced == 0
    assert stored(workspace)["kwh"].to_list() == [1, 2, 800]


def test_logged_half_hours_do_not_displace_a_daily_history(workspace, ingest):
    daily = fleet_frame(["A"], slots=9, minutes=1440)
    ingest(daily)
    ingest(fleet_frame(["A"], start=START + dt.timedelta(days=9)), logged=True)
    assert stored(workspace).equals(daily)


def test_files_of_one_name_in_different_folders_are_not_one_meter(workspace, write):
    paths = [write(f"date,kwh\n2024-01-01,{kwh}\n", f"{kwh}/usage.csv") for kwh in (1, 2)]
    with pytest.raises(MeterwatchError, match="don't tell meters apart"):
        take_in(workspace, paths)
    assert not list_batches(workspace)


def test_one_bad_file_keeps_all_out(workspace, write):
    refresh(workspace)
    before = files_of(workspace)
    with pytest.raises(MeterwatchError, match=r"bad\.csv is refused.*negative"):
        take_in(workspace, [write(rows_of([1, 2])), write(rows_of([-1, -2]), "bad.csv")])
    assert files_of(workspace) == before
    assert not any(workspace.scratch.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        rows_of([1]).replace("A,", "A" * 200 + ","),
        rows_of([1]).replace("A,", "1.2E+11,"),
        rows_of(range(50)),
        rows_of(range(9)) + rows_of(range(9, 0, -1)),
        rows_of([2, 1] * 9) + rows_of([2, 1] * 3, start=START + dt.timedelta(minutes=13)),
        rows_of([""]),
        "meter_id,price_per_kwh\nA,-1\n",
    ],
    ids=["long id", "rounded id", "register", "duplicates", "interval", "coverage", "price"],
)
def test_the_suites_refuse_what_check_does(workspace, write, text):
    with pytest.raises(MeterwatchError, match="is refused") as by_check:
        checked(write(text))
    with pytest.raises(MeterwatchError) as by_suites:
        take_in(workspace, [write(text)])
    assert str(by_check.value).endswith(str(by_suites.value))
    (page,) = workspace.reports.glob("data_docs/*-refused.html")
    assert "text-danger" in page.read_text().partition("</style>")[2]


def test_a_unit_error_is_refused_until_the_unit_is_given(workspace, ingest):
    ingest(fleet_frame())
    in_wh = fleet_frame(start=LATER, seed=1).with_columns(pl.col("kwh") * 1000)
    with pytest.raises(MeterwatchError, match="unit is likely wrong"):
        ingest(in_wh)
    with pytest.raises(MeterwatchError, match="--any-scale"):
        ingest(fleet_frame(start=LATER), unit="Wh")
    ingest(in_wh, unit="Wh")
    assert stored(workspace)["kwh"].max() <= 2
    assert ingest(fleet_frame(start=LATER).with_columns(pl.col("kwh") / 10)).new  # theft passes
    assert ingest(in_wh, any_scale=True).new


def test_data_docs_hold_no_readings_and_load_nothing(workspace, ingest):
    ingest(rows_of([0.987654, 0.123456]).replace("A,", "<b>secret,"))
    pages = "".join(page.read_text() for page in workspace.reports.glob("data_docs/*"))
    assert "range_impossible" in pages
    assert not re.search(r"https?:|<script|secret|987654|123456", pages)


def test_the_store_is_made_again_from_data_alone(workspace, ingest, tmp_path):
    ingest(rows_of([500, 200]), "batch.json", unit="Wh")
    fleet_frame().write_parquet(workspace.data / "readings.parquet")
    refresh(workspace)
    copy = Workspace(tmp_path / "clone")
    shutil.copytree(workspace.data, copy.data)
    (copy.root / "params.yaml").write_text("{}")
    refresh(copy)
    assert (copy.store / "manifest.json").read_bytes() == (
        workspace.store / "manifest.json"
    ).read_bytes()
    assert stored(copy).filter(meter_id="A")["kwh"].to_list() == [0.5, 0.2]
    assert list_batches(copy)[0].id == "readings.parquet"

    (copy.root / "params.yaml").write_text("timezone: Asia/Tokyo")
    refresh(Workspace(copy.root))
    assert stored(copy)["timestamp"].min() == START - dt.timedelta(hours=9)

    script = (
        "import sys, pathlib, meterwatch.settings.workspace as w, meterwatch.store.batches as b;"
        "b.refresh(w.Workspace(pathlib.Path(sys.argv[1])));"
        "sys.exit('great_expectations' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, copy.root], check=True)


def test_files_that_differ_only_in_their_meter_name_are_both_taken(workspace, ingest):
    for name in ("A.csv", "B.csv"):
        ingest("date,kwh\n2024-01-01,0\n", name)
    assert stored(workspace)["meter_id"].to_list() == ["A", "B"]


def test_partitions_over_many_parts_and_from_a_uri(workspace, ingest, monkeypatch):
    monkeypatch.setattr(whole, "ROWS_PER_PARTITION", 1000)
    monkeypatch.setattr(parts, "READINGS_PER_GROUP", 300)
    monkeypatch.setattr(snapshot, "READINGS_PER_PARTITION", 1500)
    ids = [f"M{n:02}" for n in range(40)]
    old, new = fleet_frame(ids[:30]), fleet_frame(ids[10:], start=LATER)
    ingest(old)
    batch = ingest(new).batch_id
    truth = pl.concat([old, new]).sort("meter_id", "timestamp")
    fsspec.filesystem("memory").put(str(workspace.store), "/copy", recursive=True)
    store = Store("memory://copy")
    assert len(store.partition_keys()) == 4
    assert frame_of(map(store.partition, store.partition_keys())).equals(truth)
    assert frame_of(store.partitions(["M15", "unknown"])).equals(truth.filter(meter_id="M15"))
    assert frame_of(store.partitions(batches=[batch])).equals(new)
    assert list(store.partitions([])) == []
    every = Readings.concatenate(list(store.partitions()))
    assert store.census().sort("meter_id").equals(MemoryFleet(every).census().sort("meter_id"))


def test_daily_totals_do_not_mix_with_half_hours(workspace, ingest):
    fine = fleet_frame(["A"], slots=48 * 8)
    ingest(fine)
    assert ingest(fleet_frame(["A"], slots=8, minutes=1440)).replaced == 0
    assert stored(workspace).equals(fine)


def test_a_daily_meter_that_arrives_a_day_at_a_time(workspace, ingest):
    for day in (START, START + dt.timedelta(days=1)):
        ingest(rows_of([9], start=day))
    store = Store(workspace.store)
    assert (
        next(store.partitions()).intervals.tolist() == store.census()["interval"].to_list() == [DAY]
    )


def test_a_later_file_of_meters_keeps_the_attributes_it_lacks(workspace, ingest):
    ingest("meter_id,feeder_id,category\nA,F1,school\nB,F1,home\n")
    ingest("meter_id,category\nA,\n")
    assert Store(workspace.store).tables.meters.rows() == [
        ("A", "F1", None, None),
        ("B", "F1", "home", None),
    ]


def test_feeder_days_leave_out_gaps_and_grow_a_day_at_a_time(workspace, ingest):
    def day(number, missing=0):
        frame = fleet_frame(["A", "B"], 48, start=START + dt.timedelta(days=number))
        return frame.with_columns(kwh=1.0, export_kwh=0.25)[missing:]

    ingest("meter_id,feeder_id\nA,F\nB,F\n")
    ingest(rows_of([80, 81, 79, 80], "feeder_id,date,kwh", minutes=1440).replace("A,", "F,"))
    ingest(pl.concat([day(0), day(1, missing=12)]))
    ingest(day(2, missing=2))
    days = Store(workspace.store).tables.feeder_days
    assert days.rows() == [("F", dt.date(2024, 3, 12), 80, 72), ("F", dt.date(2024, 3, 14), 79, 72)]
    shutil.rmtree(workspace.store)
    refresh(workspace)
    assert Store(workspace.store).tables.feeder_days.equals(days)
