"""A workspace stored by a release opens, whole, in every later one. Never remake these archives.

Each holds simulated meters, its champions, and in `leads.csv` what they scored when it was stored.
"""

import sys
import tarfile
from pathlib import Path

import polars as pl
import pytest

from meterwatch.migrations import format_2
from meterwatch.settings.workspace import FORMAT, Workspace
from meterwatch.state.database import begin_read
from meterwatch.state.inspections import select_recorded_rows
from meterwatch.state.lead_actions import read_actions
from meterwatch.state.lead_events import read_lead_events
from meterwatch.state.lead_queue import read_leads
from meterwatch.state.tokens import select_tokens
from meterwatch.store import batches
from meterwatch.store.versioning import TEMPLATE
from meterwatch_flows import api
from tests.support import run

pytestmark = pytest.mark.story
THROUGH_MLFLOW = """
import glob, mlflow, pandas
mlflow.set_tracking_uri("sqlite:///.meterwatch/mlflow.db")
readings = pandas.read_parquet(glob.glob("data/*/readings.parquet")[0])
readings["timestamp"] = readings["timestamp"].dt.tz_localize(None)
for name in ("interval", "history"):
    print(len(mlflow.pyfunc.load_model(f"models:/{name}@champion").predict(readings)))
"""


def unpacked(number, folder):
    with tarfile.open(Path(__file__).parent / f"stored/format-{number}.tar.xz") as stored:
        stored.extractall(folder, filter="data")
    root = folder / "workspace"
    run(root, "score", "--out", "again.csv")
    return root, pl.read_csv(root / "leads.csv"), pl.read_csv(root / "again.csv")


def check_it_takes_new_data(root):
    before = len(batches.list_batches(Workspace(root)))
    (root / "visit.csv").write_text("meter_id,outcome\nSIM-000001,no_access\n")
    run(root, "ingest", "visit.csv")
    assert f"{before + 1} batches" in run(root, "status").stdout


def check_its_models_load_through_mlflow(root, meters):
    """Registered models hold their own copy of the shim, which imports some of our modules."""
    answered = run(root, "-c", THROUGH_MLFLOW, program=sys.executable).stdout.split()
    assert answered == [str(meters)] * 2


def test_format_1_keeps_its_champions_and_lead_ids(tmp_path):
    root, then, now = unpacked(1, tmp_path)
    assert Workspace(root).format == FORMAT
    assert sorted(now["meter_id"]) == sorted(then["meter_id"])
    assert set(now["model_version"].drop_nulls()) == {1}
    leads = then.filter(status="lead").join(now, "meter_id", suffix="_now")
    suspects = leads.filter(pl.col("status_now").is_in(["lead", "watch"]))
    assert suspects.height == 3
    assert suspects["lead_id"].equals(suspects["lead_id_now"])
    events = read_lead_events(Workspace(root))
    assert set(events["lead_id"]) == set(leads["lead_id"])
    closed = leads.filter(pl.col("status_now") != "lead")
    assert set(events.drop_nulls("why")["lead_id"]) == set(closed["lead_id"])
    check_it_takes_new_data(root)
    assert [each.action for each in api.decisions(root, "interval")] == ["promoted"]
    check_its_models_load_through_mlflow(root, then.height)


def test_format_2_upgrade_keeps_queued_outcome_and_is_safe_to_repeat(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "stored/format-2.tar.xz") as stored:
        stored.extractall(tmp_path, filter="data")
    workspace = Workspace(tmp_path / "workspace")
    workspace_id = workspace.id
    events = pl.read_parquet(workspace.state / "leads/journal.parquet")
    meter_id = pl.read_csv(workspace.root / "leads.csv").filter(status="lead")["meter_id"].item()
    workspace.inbox.mkdir()
    queued = pl.DataFrame({"meter_id": [f" {meter_id}"], "date": [None], "outcome": ["theft"]})
    name = "inspections-20270101T120000000000-0a1b2c3d.parquet"
    queued.cast({"date": pl.Date}).write_parquet(workspace.inbox / name)

    def interrupt(workspace):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(format_2, "list_record_files", interrupt)  # after the commit
        api.status(workspace.root)
    api.status(workspace.root)

    assert (workspace.format, workspace.id) == (FORMAT, workspace_id)
    assert read_lead_events(workspace).equals(events)
    states = dict(read_leads(workspace)["meter_id", "state"].rows())
    assert (states.pop(meter_id), list(states.values())) == ("inspected", ["dismissed"])
    assert read_actions(workspace).height == 2
    assert not [*workspace.inbox.iterdir(), *workspace.state.glob("leads")]
    assert (workspace.root / "dvc.yaml").read_text() == (TEMPLATE / "dvc.yaml").read_text()


def test_format_2_keeps_its_champions_leads_and_what_people_did(tmp_path):
    root, then, now = unpacked(2, tmp_path)
    kept = ["meter_id", "status", "lead_id", "model_version"]
    listed = pl.col("status").is_in(["lead", "confirmed", "dismissed"])
    assert now.filter(listed)[kept].rows() == then.filter(listed)[kept].rows()
    assert now.filter(listed)["status"].n_unique() == 3
    assert sorted(now["meter_id"]) == sorted(then["meter_id"])
    assert read_actions(Workspace(root))["text"].to_list() == ["crew 1", "an empty home"]
    assert [each.reason for each in api.decisions(root, "interval")] == ["first model"]
    check_it_takes_new_data(root)
    check_its_models_load_through_mlflow(root, then.height)


def test_format_3_keeps_mixed_fleet_and_database_records(tmp_path):
    root, stored, rescored = unpacked(3, tmp_path)
    workspace = Workspace(root)
    columns = ["meter_id", "status", "lead_id", "model_version"]
    assert sorted(rescored[columns].rows()) == sorted(stored[columns].rows())
    actions = read_actions(workspace)
    assert (actions.height, actions["text"][1:3].to_list()) == (6, ["crew 1", "an empty home"])
    with begin_read(workspace) as connection:
        outcomes = select_recorded_rows(connection)["outcome"].to_list()
        assert [token.name for token in select_tokens(connection)] == ["desk"]
    assert outcomes == ["fault", "theft", "honest", "honest"]
    assert [each.reason for each in api.decisions(root, "history")] == ["first model"]
    check_it_takes_new_data(root)
    check_its_models_load_through_mlflow(root, meters=33)  # those with interval readings
