"""`meterwatch backup`, the loss of the original, and a restore."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from polars.testing import assert_frame_equal

from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.state.inspections import read_inspections
from meterwatch_flows import api
from meterwatch_serving import tokens
from meterwatch_serving.launch import client, running_endpoint
from tests.support import run


def get_leads(url, token):
    with client(url) as http:
        response = http.get("/v1/leads", headers={"Authorization": f"Bearer {token}"})
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.story
def test_a_restored_workspace_has_the_same_leads_outcomes_tokens_and_decisions(
    workspace_copy, tmp_path
):
    root, backup = workspace_copy.root, tmp_path / "backup"
    meter_id = api.score(root).leads["meter_id"][0]
    api.record_inspections(root, [{"meter_id": meter_id, "outcome": "theft"}], by="Ann")
    token = tokens.add(workspace_copy, "crew", "analyst")
    scores, decisions = api.score(root).leads, api.decisions(root)
    inspections = read_inspections(workspace_copy)
    with running_endpoint(workspace_copy) as url:
        run(root, "backup", backup)
        leads = get_leads(url, token)

    shutil.rmtree(root)
    restored = Workspace.open(shutil.copytree(backup, tmp_path / "restored"))
    with running_endpoint(restored) as url:
        assert get_leads(url, token) == leads
    assert leads["leads"] and meter_id in inspections["meter_id"]
    assert_frame_equal(read_inspections(restored), inspections)
    assert api.decisions(restored.root) == decisions != []
    assert_frame_equal(api.score(restored.root).leads, scores)
    run(restored.root, "fsck", program="git")


def test_a_backup_is_private_has_no_caches_and_holds_only_committed_rows(tmp_path):
    workspace = Workspace(api.init(tmp_path / "workspace"))
    for directory in (workspace.cache, workspace.models):
        directory.mkdir(parents=True)
        (directory / "cached").touch()
    (workspace.root / "dvc.lock").write_text("schema: '2.0'\n")
    with closing(sqlite3.connect(workspace.registry)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE runs (name); INSERT INTO runs VALUES ('done')"
        )
        database.execute("INSERT INTO runs VALUES ('uncommitted')")
        backup = Workspace.open(api.backup(workspace.root, tmp_path / "backup"))

    paths = [backup.root, *backup.root.rglob("*")]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
    assert sorted(path.name for path in backup.state.iterdir()) == ["mlflow.db", "state.db"]
    assert not backup.cache.exists() and (backup.root / "dvc.lock").exists()
    with closing(sqlite3.connect(backup.registry)) as database:
        assert database.execute("SELECT name FROM runs").fetchall() == [("done",)]

    for directory, cause in ((backup.root, "in use"), (workspace.root / "copy", "inside")):
        with pytest.raises(MeterwatchError, match=cause):
            api.backup(workspace.root, directory)
    assert Workspace.open(backup.root).id == workspace.id
