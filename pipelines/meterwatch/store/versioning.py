"""A workspace as a git and DVC repository: making one, and being its one writer."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from meterwatch.core.files import write_text
from meterwatch.errors import MeterwatchError
from meterwatch.settings import parse_settings
from meterwatch.settings.workspace import MARKER, Workspace
from meterwatch.store import dvc, git

TEMPLATE = Path(__file__).with_name("template")
UNFINISHED = "unfinished"
"""Stays in the scratch folder unless the writer ends well."""
_OURS = (MARKER, ".git", ".gitignore", ".dvc", "dvc.yaml", "params.yaml", "data", "store", "build")

_writing_to: ContextVar[Workspace | None] = ContextVar("writing_to", default=None)


def create(folder: Path, timezone: str = "UTC") -> Workspace:
    parse_settings({"timezone": timezone}, "--timezone")
    root = folder.resolve()
    if taken := [name for name in _OURS if (root / name).exists()]:
        problem = "is a workspace already" if MARKER in taken else f"already holds {taken[0]}"
        raise MeterwatchError(f"{root} {problem}. Name a new or empty folder.")
    workspace = Workspace(root)
    workspace.data.mkdir(parents=True)
    root.chmod(0o700)
    params = (TEMPLATE / "params.yaml").read_text()
    write_text(root / "params.yaml", params.replace("timezone: UTC", f"timezone: {timezone}"))
    shutil.copyfile(TEMPLATE / "dvc.yaml", root / "dvc.yaml")
    shutil.copyfile(TEMPLATE / "gitignore", root / ".gitignore")
    git.init(root)
    dvc.init(root)
    dvc.version_data(root)
    workspace.write_marker()
    git.commit(root, "Start the workspace")
    return workspace


@contextmanager
def writing(workspace: Workspace, purpose: str) -> Iterator[None]:
    """Hold the workspace's lock, and first clear away whatever a killed writer left."""
    if _writing_to.get() == workspace:
        yield
        return
    with workspace.lock(purpose):
        _recover(workspace)
        workspace.scratch.mkdir()
        (workspace.scratch / UNFINISHED).touch()
        token = _writing_to.set(workspace)
        try:
            yield
        finally:
            _writing_to.reset(token)
        shutil.rmtree(workspace.scratch)


def _recover(workspace: Workspace) -> None:
    git.clear_locks(workspace.root)
    dvc.clear_locks(workspace.root)
    if (workspace.scratch / UNFINISHED).exists():
        # DVC rewrites these in place, so they may be cut short. It brings older ones up to date.
        for name in ("dvc.lock", "data.dvc"):
            git.restore(workspace.root, name)
    shutil.rmtree(workspace.scratch, ignore_errors=True)
