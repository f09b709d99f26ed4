"""The inbox's flow with real git, DVC and Prefect, while those fail."""

import pytest
from prefect import get_client
from prefect.states import Failed

from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.state.ingest_attempts import list_rejected
from meterwatch.store import Store
from meterwatch_flows import api, inbox
from meterwatch_flows.flows.ingest import ingest_inbox
from meterwatch_flows.orchestration import own_server
from meterwatch_flows.up import MIN_RETRY_SECONDS, InboxTrigger
from tests.support import run

pytestmark = pytest.mark.story


def test_failures_of_dvc_and_git_are_retried_with_backoff(tmp_path, monkeypatch):
    workspace = Workspace(api.init(tmp_path / "workspace"))
    root, dvc_config = workspace.root, workspace.root / ".dvc/config.local"
    monkeypatch.setattr(inbox, "SETTLE_SECONDS", -1)
    workspace.inbox.mkdir()
    (workspace.inbox / "meters.csv").write_text("meter_id,feeder_id\nA,F1\n")

    with own_server(workspace), get_client(sync_client=True) as client:
        dvc_config.write_text("[unknown_section]\n")
        with pytest.raises(MeterwatchError, match="DVC stopped"):
            ingest_inbox(root)
        dvc_config.unlink()
        run(root, "config", "commit.cleanup", "invalid", program="git")
        with pytest.raises(MeterwatchError, match="`git commit` failed"):
            ingest_inbox(root)
        run(root, "config", "--unset", "commit.cleanup", program="git")

        # No runner serves this deployment, so the test decides how each run ends.
        deployment_id = client.create_deployment(client.create_flow_from_name("inbox"), "inbox")
        trigger, start_times = InboxTrigger(workspace, client, deployment_id), []
        for now in range(0, 4 * MIN_RETRY_SECONDS, 5):
            trigger.poll(now)
            for flow_run in client.read_flow_runs():
                if flow_run.state.is_scheduled():
                    start_times.append(now)
                    client.set_flow_run_state(flow_run.id, Failed(), force=True)
        assert start_times == [0, 5 + MIN_RETRY_SECONDS, 10 + 3 * MIN_RETRY_SECONDS]

        ingest_inbox(root)

    assert not inbox.has_pending_files(workspace)
    assert list_rejected(workspace) == []
    store = Store(workspace.store)
    assert (len(store.batch_ids), store.table("meters")["meter_id"].to_list()) == (1, ["A"])
    assert run(root, "status", "--porcelain", program="git").stdout == ""
    assert store.batch_ids[0] in run(root, "log", "-1", program="git").stdout
    assert "nfiles: 2" in run(root, "show", "HEAD:data.dvc", program="git").stdout
