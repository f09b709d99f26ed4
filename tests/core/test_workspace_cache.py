from concurrent.futures import ThreadPoolExecutor

import pytest

from meterwatch.settings.workspace import Workspace
from tests.workspace_cache import copy_cached_workspace


def mark_workspace(root):
    """Create an empty workspace with a random id, which identifies this build."""
    Workspace(root).write_marker()


def test_workspace_is_built_once_until_a_source_file_changes(tmp_path):
    source = tmp_path / "repository/pipelines/module.py"
    source.parent.mkdir(parents=True)

    def get_build_id(name):
        arguments = tmp_path, mark_workspace, tmp_path / name, tmp_path / "repository"
        return copy_cached_workspace(*arguments).id

    source.write_text("threshold = 1")
    with ThreadPoolExecutor() as executor:
        build_ids = set(executor.map(get_build_id, ["first", "second"]))
    assert len(build_ids) == 1
    source.write_text("threshold = 2")
    assert get_build_id("third") not in build_ids
    assert len(list((tmp_path / "entries").iterdir())) == 1


def test_failed_build_is_not_cached(tmp_path):
    def fail_build(root):
        mark_workspace(root)
        raise RuntimeError("training failed")

    for name in ("first", "second"):
        with pytest.raises(RuntimeError, match="training failed"):
            copy_cached_workspace(tmp_path, fail_build, tmp_path / name, tmp_path)
