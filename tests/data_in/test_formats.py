"""What the reader does not understand stops it, and an option or a format file settles it."""

import shutil

import pytest
import yaml

from meterwatch.core.files import write_json
from meterwatch.errors import MeterwatchError
from meterwatch.readers import ReadOptions
from meterwatch.readers.draft import draft_format
from meterwatch.settings import Settings
from meterwatch.settings.workspace import FORMAT, MARKER
from meterwatch.store import Store
from meterwatch.store.batches import list_batches, refresh
from meterwatch.store.validation.check import check
from tests.data_in.support import EXPORTS, checked, findings, frame_of, rows_of
from tests.support import take_in


def with_column(name, *cells):
    """Four half-hours of 2, 1, 2 and 1 kWh for each cell."""
    header = f"meter,time,kwh,{name}"
    return "".join(rows_of([f"{kwh},{cell}" for kwh in (2, 1, 2, 1)], header) for cell in cells)


@pytest.mark.parametrize(
    ("text", "message", "options", "figures"),
    [
        (
            with_column("CT ratio", 20),
            "'CT ratio' looks like a multiplier",
            {"columns": {"multiplier": "CT ratio"}},
            (120, 0, 0),
        ),
        (with_column("Faktor", 20), "--ignore", {"ignore": ["Faktor"]}, (6, 0, 0)),
        ("Multiplier: 40\n" + rows_of([2, 1]), "--multiplier", {"multiplier": 40}, (120, 0, 0)),
        (
            with_column("VEE flag", "E"),
            "looks like a quality",
            {"columns": {"estimated": "VEE flag"}},
            (6, 0, 4),
        ),
        (
            with_column("Art", "geschätzt"),
            "'Art' marks some",
            {"columns": {"estimated": "Art"}},
            (6, 0, 4),
        ),
        (
            with_column("quality", "Z9"),
            "'Z9' is not a known quality",
            {"qualities": {"z9": "estimated"}},
            (6, 0, 4),
        ),
        (
            with_column("Einheit", "Wh"),
            "gives a unit",
            {"columns": {"unit": "Einheit"}},
            (0.006, 0, 0),
        ),
        (
            with_column("flow", "import", "R"),
            "'R' is not a known direction",
            {"directions": {"R": "export"}},
            (6, 6, 0),
        ),
        (
            with_column("Art", "Bezug", "Einspeisung"),
            "as export",
            {"columns": {"direction": "Art"}},
            (6, 6, 0),
        ),
        (
            with_column("Zw", 1, 2),
            "'Zw' tells apart",
            {"columns": {"channel": "Zw"}, "directions": {"*": "import"}},
            (12, 0, 0),
        ),
        (
            with_column("Generation", 1),
            "fed into",
            {"columns": {"export_kwh": "Generation"}},
            (6, 4, 0),
        ),
        (
            with_column("Controlled load kWh", 1),
            "another channel",
            {"columns": {"kwh": ["kwh", "Controlled load kWh"]}},
            (10, 0, 0),
        ),
        (rows_of([2, 1] * 9 + [-1, -2, -1]), "--values net", {"values": "net"}, (27, 4, 0)),
        (
            "date,T1,T2\n2024-01-01,1,2",
            "channels or meters",
            {"columns": {"kwh": ["T1", "T2"]}},
            (3, 0, 0),
        ),
        (
            "Kind,Production\n" + rows_of([2, 1]),
            "Production=export",
            {"directions": {"Production": "export"}},
            (0, 3, 0),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_doubt_stops_the_reader_until_it_is_settled(write, text, message, options, figures):
    with pytest.raises(MeterwatchError, match=message):
        checked(write(text))
    found = checked(write(text), **options)
    assert (found.total_kwh, found.export_kwh, found.estimated) == figures


@pytest.mark.parametrize(
    ("name", "cell"), [("CT ratio", 1), ("Power factor", 0.9), ("Flag", ""), ("Tariff", "Std")]
)
def test_a_column_that_changes_nothing_does_not_stop_it(write, name, cell):
    assert checked(write(with_column(name, cell))).total_kwh == 6


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (with_column("Zw", "D", "R"), {"corrections": True}),
        (with_column("Export kWh", 1), {"columns": {"kwh": "Export kWh"}}),
        ("date,Import T1 kWh,Export T1 kWh\n2024-01-01,1,2", {"meter_columns": True}),
        (rows_of([1], "meter,time,Production kWh"), {"columns": {"kwh": "Production kWh"}}),
        (rows_of(["1,2"], "meter,time,E1,B1"), {"columns": {"kwh": ["E1", "B1"]}}),
        (with_column("Kind", "Grid export energy"), {}),
    ],
    ids=["corrections", "column", "meter-columns", "generation", "suffixes", "label"],
)
def test_no_option_stores_export_as_use(write, text, options):
    with pytest.raises(MeterwatchError, match=r"tells apart|not use|as export"):
        checked(write(text), **options)


@pytest.mark.parametrize(
    ("file", "option", "value"),
    [
        ("nem12_swap_day.csv", "unit", "Wh"),
        ("nem12_swap_day.csv", "timezone", "Australia/Sydney"),
        ("green_button_flow_0.xml", "stamps", "end"),
        ("green_button_two_customers.xml", "meter", "A"),
        ("octopus.csv", "stamps", "end"),
        ("esb_kw.csv", "meter", "A"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(file, option, value):
    with pytest.raises(MeterwatchError, match=f"--{option} cannot apply"):
        checked(EXPORTS / file, **{option: value})


@pytest.mark.parametrize("file", ["nem12_swap_day.csv", "discom_multiplying_factor.csv"])
def test_what_params_says_of_all_files_gives_way_to_a_format(file):
    found = check([EXPORTS / file], ReadOptions(), Settings(reading={"dates": "month-first"}))
    assert found.total_kwh == checked(EXPORTS / file).total_kwh


def test_a_stamp_of_1970_is_set_aside(write):
    found = checked(write(rows_of([2, 1]) + "A,1970-01-01 00:00:00,5\n"))
    assert (found.total_kwh, findings(found)) == (3, {"reset_clock": 1})


def test_a_file_without_a_header(write):
    format = """
        header_row: 0
        separator: "~"
        header: [kind, id, day, slot, way, wh]
        rows: {kind: D}
        columns: {meter_id: id, date: day, time: slot, direction: way, kwh: wh}
        directions: {01: import, No: export}
        minutes: 30
        unit: Wh
    """
    text = "D~A~20240312~1~01~500\nD~A~20240312~1~No~100\nD~A~20240312~2~01~250\nT~3\n"
    found = checked(write(text), format=write(format, "source.yaml"))
    assert (found.total_kwh, found.export_kwh, found.interval) == (0.75, 0.1, "PT30M")


@pytest.mark.parametrize(
    ("text", "message"),
    [("colums: {}", "colums"), ("unit: [", "not valid YAML"), ("", "not a format")],
)
def test_a_fault_in_a_format_is_named(write, text, message):
    with pytest.raises(MeterwatchError, match=message):
        ReadOptions(format=write(text, "source.yaml"))


def test_a_draft_is_corrected_once_and_the_workspace_remembers_it(workspace, write):
    first = write(with_column("flow", "D", "R"))
    draft = draft_format([first], ReadOptions(), Settings())
    assert yaml.safe_load(draft)["directions"] == {"D": "?", "R": "?"}
    with pytest.raises(MeterwatchError, match=r"Correct directions\.D"):
        ReadOptions(format=write(draft, "source.yaml"))
    corrected = draft.replace("D: '?'", "D: import").replace("R: '?'", "R: export")
    take_in(workspace, [first], ReadOptions(format=write(corrected, "source.yaml")))
    assert not take_in(workspace, [first])[0].new
    take_in(workspace, [write(first.read_text().replace("03-12", "03-13"), "next.csv")])

    # Each batch has kept its own copy.
    for folder in (workspace.store, workspace.root / "formats"):
        shutil.rmtree(folder)
    refresh(workspace)
    totals = frame_of(Store(workspace.store).partitions()).select("kwh", "export_kwh").sum()
    assert totals.row(0) == (12, 12)


def test_a_format_without_a_header_is_remembered_by_its_files(workspace, write):
    format = write("unit: Wh\ncolumns: {kwh: Wert}", "source.yaml")
    take_in(workspace, [write(rows_of([500], "meter,time,Wert"))], ReadOptions(format=format))
    take_in(workspace, [write(rows_of([500, 250], "meter,time,Wert"))])
    assert frame_of(Store(workspace.store).partitions())["kwh"].to_list() == [0.5, 0.25]


def test_an_upgrade_keeps_batches_that_would_now_be_refused(workspace, write):
    workspace.data.mkdir()
    (workspace.data / "doubtful.csv").write_text(with_column("CT ratio", 20))
    (workspace.data / "unreadable.csv").write_text("200,NMI1,E1,1,E1,,,kWh,30,\n300,20240312,1,A")
    write_json(workspace.root / MARKER, {"format": 1})
    refresh(workspace)
    write_json(workspace.root / MARKER, {"format": FORMAT})
    shutil.rmtree(workspace.store)
    refresh(workspace)
    doubtful, unreadable = list_batches(workspace)
    assert (doubtful.rows, unreadable.rows) == ({"readings": 4}, {})
    assert "CT ratio" in doubtful.doubt

    (workspace.data / "new.csv").write_text(with_column("CT ratio", 40))
    with pytest.raises(MeterwatchError, match="CT ratio"):
        refresh(workspace)


def test_data_docs_list_every_file_newest_first(workspace, write):
    take_in(workspace, [write(rows_of([2, 1]), "good.csv")])
    with pytest.raises(MeterwatchError):
        take_in(workspace, [write(rows_of([2, "0.98765x"]), "<b>bad.csv")])
    docs = workspace.reports / "data_docs"
    index = (docs / "index.html").read_text()
    assert index.index("&lt;b&gt;bad.csv") < index.index("unreadable<") < index.index("good.csv")
    pages = "".join(page.read_text() for page in docs.glob("*.html"))
    assert "There is a usable reading." in pages
    assert "row 3" in pages
    assert "98765" not in pages
    assert "<b>bad" not in pages
