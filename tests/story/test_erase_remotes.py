"""`erase` against DVC remotes that are unreachable, on disk and on loopback."""

import socket

import pytest
from dvc.repo import Repo

from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.store import dvc, git
from meterwatch.store.erasures import Erasures
from meterwatch_flows import api
from tests.support import take_in


def set_remote(workspace, url):
    with Repo(str(workspace.root)) as repo, repo.config.edit() as config:
        config["remote"]["backup"] = {"url": str(url)}


def find_files_with(directory, text):
    return [p for p in directory.rglob("*") if p.is_file() and text.encode() in p.read_bytes()]


@pytest.mark.parametrize("failure", ["not mounted", "connection refused"])
def test_erase_fails_while_a_remote_is_unreachable_and_finishes_when_repeated(tmp_path, failure):
    workspace, remote = Workspace(api.init(tmp_path / "workspace")), tmp_path / "remote"
    (tmp_path / "meters.csv").write_text("meter_id,feeder_id\nERASED-1,F\nKEPT-1,F\n")
    take_in(workspace, [tmp_path / "meters.csv"])
    set_remote(workspace, remote)
    dvc.version_data(workspace.root)
    git.commit(workspace.root, "Ingest")
    with Repo(str(workspace.root)) as repo:
        repo.push([str(workspace.root / "data.dvc")], remote="backup")

    with socket.socket() as reserved:  # bound and not listening, so connections are refused
        reserved.bind(("127.0.0.1", 0))
        if failure == "connection refused":
            set_remote(workspace, f"http://127.0.0.1:{reserved.getsockname()[1]}/remote")
        remote.rename(tmp_path / "offline")
        with pytest.raises(MeterwatchError, match=r"unreachable.*erasure is unfinished"):
            api.erase(workspace.root, ["ERASED-1"], "asked")
    assert [entry.finished for entry in Erasures.of(workspace).log] == [False]

    (tmp_path / "offline").rename(remote)
    set_remote(workspace, remote)
    assert find_files_with(remote, "ERASED-1")
    api.erase(workspace.root, ["ERASED-1"], "asked")
    assert find_files_with(remote, "ERASED-1") == []
    assert [entry.finished for entry in Erasures.of(workspace).log] == [True]
