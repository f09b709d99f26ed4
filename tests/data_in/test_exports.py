"""Files in the shapes that utilities export, against the figures in exports/expected.csv."""

import csv
import re

import pytest

from meterwatch.errors import MeterwatchError
from meterwatch.readers import ReadOptions
from meterwatch.readers.draft import draft_format
from meterwatch.settings import Settings
from tests.data_in.support import EXPORTS, checked

EXPECTED = list(csv.DictReader((EXPORTS / "expected.csv").read_text().splitlines()))
DELIMITED = [row for row in EXPECTED if re.fullmatch(r"(?!nem12).*\.csv", row["file"])]


def each_of(rows):
    return pytest.mark.parametrize("sample", rows, ids=[row["file"] for row in rows])


def options_of(sample):
    pairs = re.findall(r"--(\w+) (\S+)", sample["options"])
    columns = dict(value.split("=") for name, value in pairs if name == "column")
    return {name: value for name, value in pairs if name != "column"} | {"columns": columns}


def assert_right(found, sample):
    counts = int(sample["meters"]), int(sample["estimated"]), sample["first"]
    assert (found.meters, found.estimated, found.first) == counts
    totals = float(sample["total_kwh"]), float(sample["export_kwh"])
    assert (found.total_kwh, found.export_kwh) == pytest.approx(totals, abs=6e-4)


@each_of(EXPECTED)
def test_a_sample_gives_its_figures(sample):
    assert_right(checked(EXPORTS / sample["file"], **options_of(sample)), sample)


@each_of(DELIMITED[1::2])
def test_with_a_title_capitals_and_tabs(sample, write):
    text = (EXPORTS / sample["file"]).read_text(encoding="utf-8-sig")
    rows = csv.reader(text.upper().splitlines(), delimiter=";" if ";" in text else ",")
    path = write("Meter export\r\n\r\n" + "".join("\t".join(row) + "\r\n" for row in rows))
    assert_right(checked(path, **options_of(sample)), sample)


@each_of([row for row in DELIMITED if row["file"] != "eiep13a.csv"])
def test_without_its_format_a_sample_is_right_or_refused(sample, write):
    """An added column makes the header one that no shipped format has."""
    text = (EXPORTS / sample["file"]).read_text(encoding="utf-8-sig")
    mark, lines = ";" if ";" in text else ",", text.splitlines()
    top = next(at for at, line in enumerate(lines) if line.count(mark) >= lines[-1].count(mark) - 1)
    top = 2 if sample["file"] == "enedis_w.csv" else max(top, 5 * ("green" in sample["file"]))
    lines[top:] = [f"Town{mark}{lines[top]}", *(f"Ely{mark}{line}" for line in lines[top + 1 :])]
    try:
        found = checked(write("\n".join(lines)), ignore=["Town"], **options_of(sample))
    except MeterwatchError as error:
        assert "--" in str(error)
    else:
        assert found.sheets[0].format is None
        assert_right(found, sample)


@each_of(DELIMITED[::4])
def test_a_written_format_reads_its_sample_without_options(sample, write):
    path = EXPORTS / sample["file"]
    draft = draft_format([path], ReadOptions(**options_of(sample)), Settings())
    assert_right(checked(path, format=write(draft, "source.yaml")), sample)
