"""Things that go wrong around a workspace."""

import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from meterwatch.core import processes
from meterwatch.core.files import read_json, write_json
from meterwatch.errors import MeterwatchError
from meterwatch.registry import champions
from meterwatch.store.versioning import UNFINISHED
from meterwatch.trained import TrainedModel
from meterwatch_flows import api
from tests.support import copy_of, run, start


def leads(workspace):
    return api.score(workspace.root, detector="interval").leads


def damage(folder):
    largest = max(folder.iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-100])


def test_a_damaged_model_is_fetched_again_or_else_refused(workspace_copy):
    before, folder = (
        leads(workspace_copy),
        champions.load_champions(workspace_copy)["interval"].folder,
    )
    damage(folder)
    assert_frame_equal(leads(workspace_copy), before)
    for copy in [folder, *workspace_copy.state.glob("artifacts/**/artifacts/model")]:
        damage(copy)
    with pytest.raises(MeterwatchError, match="is damaged"):
        leads(workspace_copy)


def test_a_file_with_a_late_row_scores_as_a_sorted_one(promoted_workspace, fleet_folder, tmp_path):
    rows = pl.read_parquet(fleet_folder / "readings.parquet")
    late = rows.filter(meter_id=rows["meter_id"][len(rows) // 2]).tail(1)
    rest = rows.join(late, on=["meter_id", "timestamp"], how="anti", maintain_order="left")
    files = {"sorted": [rows], "late": [rest, late]}
    listed = {}
    for name, frames in files.items():
        (tmp_path / name).mkdir()
        for at, frame in enumerate(frames):
            frame.write_parquet(tmp_path / name / f"{at}.parquet")
        listed[name] = api.score(promoted_workspace.root, [tmp_path / name]).leads
    assert_frame_equal(listed["late"], listed["sorted"])


def test_a_model_for_other_features_is_refused(workspace_copy):
    card = champions.load_champions(workspace_copy)["interval"].folder / "model.json"
    write_json(card, read_json(card) | {"features_version": 0})
    with pytest.raises(MeterwatchError, match="needs features version 0"):
        TrainedModel.load(card.parent)


def test_a_moved_workspace_loads_its_own_models(workspace_copy, tmp_path):
    before = leads(workspace_copy)
    moved = copy_of(workspace_copy, tmp_path / "moved é")
    shutil.rmtree(workspace_copy.root)
    shutil.rmtree(moved.state / "models")
    assert_frame_equal(leads(moved), before)


def test_a_newer_workspace_is_refused(tmp_path):
    write_json(tmp_path / "meterwatch.json", {"format": 99})
    assert "Upgrade Meterwatch" in run(tmp_path, "status", fails=True).stderr


def test_scoring_goes_on_while_the_registry_is_down(workspace_copy):
    before = leads(workspace_copy)
    workspace_copy.registry.write_bytes(b"not a database" * 100)
    assert_frame_equal(leads(workspace_copy), before)
    with pytest.raises(MeterwatchError, match="model registry at"):
        api.rollback(workspace_copy.root, "interval", "why not")


def test_a_dead_database_is_named_without_its_password(workspace_copy):
    uri = f"postgresql+psycopg://mw:hunter2@127.0.0.1:{processes.free_port()}/mlflow"
    said = run(workspace_copy.root, "status", fails=True, MLFLOW_TRACKING_URI=uri).stderr
    assert "model registry at postgresql" in said
    assert "hunter2" not in said


@pytest.mark.story
def test_a_second_writer_waits_and_says_why_while_scoring_goes_on(workspace_copy, tmp_path):
    inspection = tmp_path / "visit.csv"
    inspection.write_text("meter_id,date,outcome\nSIM-000001,2026-04-01,no_access\n")
    workspace_copy.scratch.mkdir()
    (workspace_copy.scratch / UNFINISHED).touch()  # this and the cut files are what a kill leaves
    for name in (".dvc/tmp/rwlock", ".git/index.lock", "data.dvc", "dvc.lock"):
        (workspace_copy.root / name).write_text("{")
    with workspace_copy.lock("`meterwatch train`"):
        second = start(workspace_copy.root, "ingest", inspection)
        assert "Waiting for `meterwatch train`" in second.stderr.readline()
        run(workspace_copy.root, "score", "--out", "leads.csv")
        assert second.poll() is None
    _, said = second.communicate(timeout=300)
    assert second.returncode == 0, said
    assert pl.read_csv(workspace_copy.root / "leads.csv").height


WATCH_SOCKETS = """
import os, sys

def note(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        place = arguments[0 if "get" in event else 1]
        host = place[0] if isinstance(place, tuple) else place
        if "get" in event or isinstance(place, tuple):
            with open(os.environ["HOSTS_SEEN"], "a") as seen:
                print(host.decode() if isinstance(host, bytes) else host, file=seen)
            if host not in ("127.0.0.1", b"127.0.0.1", "::1", "localhost"):
                raise OSError("the test allows only loopback")

sys.addaudithook(note)
"""


@pytest.mark.faults
def test_the_demo_connects_to_nothing_but_loopback(tmp_path, monkeypatch):
    from meterwatch import USAGE_REPORTING_OFF

    for name in [*USAGE_REPORTING_OFF, "CI", "PYTEST_CURRENT_TEST"]:  # the tools heed those too
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "sitecustomize.py").write_text(WATCH_SOCKETS)
    seen = tmp_path / "hosts"
    demo = run(tmp_path, "demo", PYTHONPATH=str(tmp_path), HOSTS_SEEN=str(seen))
    assert "interval version 2 is the champion" in demo.stdout
    assert "serve --workspace" in demo.stdout.splitlines()[-1]
    assert {"127.0.0.1"} <= set(seen.read_text().split()) <= {"127.0.0.1", "::1", "localhost"}
