"""Several workspaces on one MLflow and one Prefect."""

import shutil

import pytest

from meterwatch.core import processes
from meterwatch.core.files import read_json, write_json
from meterwatch.registry import champions
from meterwatch.registry.connection import connected
from meterwatch.settings.workspace import Workspace
from meterwatch.state.notifications import (
    Notification,
    read_pending_notifications,
    send_notification,
)
from meterwatch.store import git
from meterwatch_flows import api
from meterwatch_flows.orchestration import orchestrated
from tests.support import copy_of


@pytest.fixture
def pair(tmp_path):
    return [Workspace(api.init(tmp_path / region / "workspace")) for region in ("north", "south")]


def share(workspace, tmp_path, monkeypatch):
    database = shutil.copy(workspace.registry, tmp_path / "shared.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")


def code(workspace):
    return champions.load_champions(workspace)["interval"].card.code


def test_each_workspace_has_its_own_champion(
    pair, promoted_workspace, new_version, tmp_path, monkeypatch
):
    share(promoted_workspace, tmp_path, monkeypatch)
    for workspace, label in zip(pair, ("north", "south"), strict=True):
        assert champions.load_champions(workspace) == {}
        assert new_version(workspace, label).version == 1
        api.promote(workspace.root, "interval", label, force=True)
    assert list(map(code, pair)) == ["north", "south"]
    with connected(promoted_workspace) as mlflow:
        first = mlflow.get_model_version_by_alias("interval", "champion")
        assert first.tags["workspace"] == promoted_workspace.id
    assert all(list(each.state.glob("artifacts/**/model.json")) for each in pair)


def test_workspaces_that_shared_a_model_without_an_owner_keep_its_champion(
    workspace_copy, pair, new_version, tmp_path, monkeypatch
):
    first, second = workspace_copy, copy_of(workspace_copy, tmp_path / "second")
    write_json(
        second.root / "meterwatch.json", read_json(second.root / "meterwatch.json") | {"id": "b"}
    )
    git.commit(second.root, "Another workspace")
    share(first, tmp_path, monkeypatch)
    with connected(first) as mlflow:
        mlflow.delete_registered_model_tag("interval", "workspace")
        mlflow.delete_model_version_tag("interval", "1", "workspace")
    assert champions.load_champions(pair[0]) == {}
    inherited = code(first)
    new_version(first, "newer")
    api.promote(first.root, "interval", "ours alone", force=True)
    assert (code(first), code(second)) == ("newer", inherited)
    assert [each.reason for each in api.decisions(second.root, "interval")] == ["first model"]


def test_another_workspace_s_own_registry_is_never_taken_as_shared(
    pair, promoted_workspace, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{promoted_workspace.registry}")
    with connected(pair[0]) as mlflow:
        assert not mlflow.search_registered_models()


def test_deployments_of_workspaces_with_one_folder_name_differ(pair):
    from meterwatch_flows.deployments import deployment_name

    assert len({deployment_name(each, "score") for each in pair}) == 2


@pytest.mark.story
def test_a_notice_waits_until_prefect_has_it_and_a_refused_file_fails_its_run(pair, monkeypatch):
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from meterwatch.errors import MeterwatchError
    from meterwatch_flows import inbox
    from meterwatch_flows.events import emit_notifications
    from meterwatch_flows.flows.ingest import ingest_inbox

    workspace = pair[0]
    send_notification(workspace, Notification("drift", "it moved"))
    dead = f"http://127.0.0.1:{processes.free_port()}/api"
    with temporary_settings({PREFECT_API_URL: dead}):
        emit_notifications(workspace)
    assert len(read_pending_notifications(workspace)) == 1

    workspace.inbox.mkdir()
    (workspace.inbox / "nonsense.csv").write_text("a,b\n1,2\n")
    monkeypatch.setattr(inbox, "SETTLE_SECONDS", -1)
    with orchestrated(workspace, "the test"), get_client(sync_client=True) as prefect:
        with pytest.raises(MeterwatchError, match="refused: 1"):
            ingest_inbox(workspace.root)
        assert {run.state_name for run in prefect.read_flow_runs()} == {"Failed"}
        events = [each.event for each in prefect.read_events(limit=50).events]
    assert (events.count("meterwatch.drift"), events.count("meterwatch.data_fault")) == (1, 1)
    assert not read_pending_notifications(workspace)
