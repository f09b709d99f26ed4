"""A file that could be read in two ways, or none, stops with the place, the cause and the fix."""

import gzip
import io
import zipfile

import pytest

from meterwatch.errors import MeterwatchError
from meterwatch.readers.formats import files
from tests.data_in.support import checked, fleet_frame, read, rows_of, stamps

HEAD = "meter_id,timestamp,kwh\n"
TWO_METERS_AS_ONE = fleet_frame().with_columns(meter_id=0).write_csv()


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (
            HEAD + "A,01/02/2024,2\nA,01/03/2024,1",
            "row 2, column 'timestamp'.*--dates",
            {"dates": "day-first"},
        ),
        (HEAD + "A,24-01-13,2\nA,24-01-14,1", "more than one order", {"dates": "year-first"}),
        (HEAD + "A,13/01,2", "--year", {"year": 2024}),
        (rows_of(['"1,234"', 7]), "row 2, column 'kwh'.*--decimal", {"decimal": "point"}),
        ("id;date;kwh\nA;2024-01-01;1.234", "--decimal", {"decimal": "comma"}),
        (
            "id,date,usage,consumption\nA,2024-01-01,1,2",
            "--column kwh=",
            {"columns": {"kwh": "usage"}},
        ),
        (
            "Zählpunkt,date,kwh\nA,2024-01-01,1",
            "unless it is 'Zählpunkt'",
            {"columns": {"meter_id": "zählpunkt"}},
        ),
        ("id,date,kwh\nZoë,2024-01-01,1".encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (rows_of([1]).encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        ("id,date,kwh,timezone\nA,2024-01-01,1,CET", "--timezone", {"timezone": "CET"}),
        (rows_of([2], "id,time,kW"), "--minutes", {"minutes": 30}),
        (TWO_METERS_AS_ONE, "--corrections", {"corrections": True}),
        ("id,result\nA,1", "--outcome", {"outcomes": {"1": "honest"}}),
        ("id,category,flag\nA,home,1", "--table", {"table": "meters"}),
        ("id,date (CET),kwh\nA,2024-01-01,1", "--timezone", {"timezone": "CET"}),
        ("date,north\n2024-01-01,1", "--meter-columns", {"meter_columns": True}),
        (
            "Zeit;Wert\n13.01.2024;0,5",
            "'Zeit', 'Wert'",
            {"columns": {"date": "Zeit", "kwh": "Wert"}},
        ),
        ("id,colour\nA,red", "--table", {"table": "meters"}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_the_option_in_the_message_settles_it(write, content, message, options):
    path = write(content, "export.csv")
    with pytest.raises(MeterwatchError, match=f"export.csv.*{message}"):
        checked(path)
    assert checked(path, **options).meters == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEAD, "no rows"),
        ("A,2024-01-01 00:00,0.5\nA,2024-01-01 00:30,0.5", "no column for timestamp"),
        (rows_of([1, "ERR"]), "row 3, column 'kwh': 'ERR' is not a number"),
        (rows_of([0.5, 0.6, '"0,7"']), "row 4.*decimal point"),
        (rows_of([1, "0,5", 1]), "row 3 has more cells"),
        (rows_of(["0,5", "0,6"]), "row 2 has more cells"),
        (HEAD + 'A,2024-01-01,1\n"A,2024-01-02,1\nA,2024-01-03,1\n', "row 3 has a quote"),
        (rows_of([1, 2, 1]) + "A;2024-03-13;1\n", "row 5.*another separator"),
        (HEAD + "A,13/01/2024,1\nA,14/01/2024,2\nA,01/15/2024,1", "row 4.*order"),
        (HEAD + "A,2024-02-30,1", "not a date"),
        (HEAD + "A,2024-01-01 00:00Z,1\nA,2024-01-01 00:30,1", "row 3.*offset"),
        (HEAD + "A,2024-01-01,1\n,2024-01-02,1", "row 3, column 'meter_id'"),
        (HEAD + "1.23457E+12,2024-01-01,1", "rounded"),
        (rows_of([1, -1, -2, 1]), "negative"),
        (rows_of(["", "Null"]), "no usable reading"),
        (rows_of([1], "id,time,Usage (therms)"), "--column kwh="),
        ("date,Piek kWh,Dal kWh\n2024-01-01,1,2", "--column kwh="),
        (b"PAR1 and no more", "damaged"),
        (gzip.compress(rows_of([1]).encode())[:-9], "damaged"),
        ('<!DOCTYPE f [<!ENTITY a "a">]><feed>&a;</feed>', "DTD"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_faults_are_named(write, content, message):
    with pytest.raises(MeterwatchError, match=f"readings.csv.*{message}"):
        checked(write(content))


def test_the_dates_option_gives_the_order(write):
    path = write(HEAD + "A,01/02/2024,2")
    assert stamps(read(path, dates="day-first")) == ["02-01 00:00"]
    assert stamps(read(path, dates="month-first")) == ["01-02 00:00"]


def zip_of(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner", content)
    return packed.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, zip_of])
def test_archives_have_limits(write, pack, monkeypatch):
    monkeypatch.setattr(files, "FREE_BYTES", 1000)
    with pytest.raises(MeterwatchError, match="unpacks to more than"):
        checked(write(pack(b"0" * 5_000_000)))
    with pytest.raises(MeterwatchError, match="nested too deep"):
        checked(write(pack(pack(pack(pack(rows_of([1]).encode()))))))


def test_a_missing_file(tmp_path):
    with pytest.raises(MeterwatchError, match="does not exist"):
        checked(tmp_path / "none*.csv")
