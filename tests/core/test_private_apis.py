"""Each private API that the product leans on, so that a library's upgrade fails here first."""

import inspect
import sqlite3

import bentoml

from meterwatch.core.files import write_text
from meterwatch.registry.address import shared_uri
from meterwatch.registry.connection import tracking_uri
from meterwatch.settings.workspace import Workspace
from meterwatch.store import dvc
from meterwatch_flows import api
from meterwatch_flows.orchestration import deliver_events


def test_dvc_takes_a_hash_without_reading_the_file(tmp_path):
    root, told = api.init(tmp_path / "workspace"), "ab" + "0" * 30
    write_text(root / "data/a.csv", "not what the hash says")
    dvc.version_data(root, [(root / "data/a.csv", told)])
    assert list(root.glob(f".dvc/cache/**/ab/{told[2:]}"))


def test_prefect_can_be_made_to_deliver_its_events():
    from prefect.events.worker import EventsWorker

    assert "timeout" in inspect.signature(EventsWorker.drain_all).parameters
    deliver_events()


def test_bentoml_builds_its_app_where_the_guard_wraps_it():
    assert list(inspect.signature(bentoml.Service.to_asgi).parameters) == ["self", "is_main"]


def test_mlflow_creates_its_database_with_the_paths_that_a_move_rewrites(tmp_path):
    workspace = Workspace(tmp_path)
    tracking_uri(workspace)
    moved = Workspace(tmp_path / "moved")
    moved.root.mkdir()
    workspace.state.rename(moved.state)
    tracking_uri(moved)
    query = "SELECT artifact_location FROM experiments"
    assert "/moved/" in sqlite3.connect(moved.registry).execute(query).fetchone()[0]


def test_mlflow_keeps_the_uri_that_it_was_given_apart_from_the_environment(monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///ours.db")
    assert shared_uri() == "sqlite:///ours.db"
    try:
        mlflow.set_tracking_uri("sqlite:///theirs.db")
        assert shared_uri() == "sqlite:///ours.db"
    finally:
        mlflow.set_tracking_uri(None)
