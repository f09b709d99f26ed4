import json

import polars as pl
import pytest
from typer.testing import CliRunner

from meterwatch.errors import MeterwatchError
from meterwatch_flows.cli import app
from tests.data_in.support import fleet_frame, rows_of
from tests.support import take_in


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def test_check_needs_no_workspace_and_changes_nothing(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write(rows_of([500, 0, ""], "Punkt,time,Wert"))
    options = ["--column", "meter_id=Punkt", "--column", "kwh=Wert", "--unit", "Wh"]
    found = json.loads(run("check", path, "--json", *options))
    assert [found[key] for key in ("meters", "readings", "total_kwh", "interval")] == [
        1,
        2,
        0.5,
        "PT30M",
    ]
    assert [finding["name"] for finding in found["findings"]] == ["empty", "zeros"]
    assert "kwh = 'Wert'" in run("check", path, *options)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "option", [["--unit", "volts"], ["--column", "kwh"], ["--timezone", "Mars"]]
)
def test_a_wrong_option_is_named(write, option):
    with pytest.raises(MeterwatchError, match=option[0]):
        run("check", write(rows_of([1])), *option)


def test_batches_are_listed_and_check_compares_with_them(workspace, write):
    (admitted,) = take_in(workspace, [write(rows_of([2, 1]))])
    assert f"{admitted.batch_id}  readings.csv: 2 readings" in run(
        "batches", "--workspace", workspace.root
    )
    with pytest.raises(MeterwatchError, match="unit is likely wrong"):
        run("check", write(rows_of([2000, 1000])), "--workspace", workspace.root)


def test_check_shows_rows_outcomes_and_who_can_be_judged(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pl.concat([fleet_frame(["long"], slots=48 * 7 * 12), fleet_frame(["short"])])
    visits = write("meter,date,outcome\nA,2024-01-05,theft\nB,2024-02-01,honest\n", "visits.csv")
    shown = run("check", write(frame.write_csv()), visits, "--write-format", "source.yaml")
    for line in ("2024-03-12T00:30:00+00:00", "1 honest, 1 theft", "2024-01-05 to 2024-02-01"):
        assert line in shown
    found = json.loads(run("check", "readings.csv", "--json", "--format", "source.yaml"))
    assert (found["judged"]["interval"], found["judged"]["indicator"]) == (1, 0)
