"""`erase` in a workspace with inbox deliveries, rejected files and a reverted batch."""

import pytest

from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.store import Store, dvc, git
from meterwatch_flows import api, inbox
from tests.data_in.test_inbox import process_inbox
from tests.story.test_erase import traces
from tests.support import take_in


def test_no_trace_remains_and_the_revert_stays_in_force(tmp_path, monkeypatch):
    workspace = Workspace(api.init(tmp_path / "workspace"))
    monkeypatch.setattr(inbox, "SETTLE_SECONDS", -1)
    workspace.inbox.mkdir()
    for feeder in ("F1", "F2", "F1"):
        text = f"meter_id,feeder_id\nGONE-1,F0\nKEPT-1,{feeder}\n"
        (workspace.inbox / "meters.csv").write_text(text)
        process_inbox(workspace)
    (tmp_path / "GONE-1.csv").write_text("a,b\n1,2\n")
    with pytest.raises(MeterwatchError):
        take_in(workspace, [tmp_path / "GONE-1.csv"])
    dvc.version_data(workspace.root)
    git.commit(workspace.root, "Ingest")

    api.erase(workspace.root, ["GONE-1"], "asked")

    assert traces(workspace.root, "GONE-1") == []
    store = Store(workspace.store)
    assert len({batch.key for batch in store.manifest.batches}) == 3
    assert store.table("meters").select("meter_id", "feeder_id").rows() == [("KEPT-1", "F1")]
    (tmp_path / "meters.csv").write_text(text)
    assert not take_in(workspace, [tmp_path / "meters.csv"])[0].new
