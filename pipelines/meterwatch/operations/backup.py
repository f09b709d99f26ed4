"""`meterwatch backup`: a consistent, private copy of a workspace, which is itself a workspace."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from meterwatch.core.files import copy_sqlite_database
from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import MARKER, Workspace
from meterwatch.state.database import export_database, get_marker_path
from meterwatch.store.versioning import writing

_PURPOSE = "`meterwatch backup`"
_TRANSIENT_STATE = (
    *("*.lock", "*.holder", "*.log", "digests.json"),
    *("**/*.db-wal", "**/*.db-shm", "**/*.db-journal"),
    *("mlflow-pages.url", "prefect/login.json"),  # addresses of the running servers
)
"""Patterns, relative to the state directory, of files that only running processes need."""


def write_backup(workspace: Workspace, directory: Path) -> Path:
    """Copy `workspace` into `directory`, which must be new or empty, and return its full path.

    Ingests, training runs and decisions wait until the copy is complete. Servers keep answering.
    The workspace's marker is written last, so an interrupted copy cannot be opened.
    """
    backup = Workspace(directory.resolve())
    if backup.root.is_relative_to(workspace.root):
        raise MeterwatchError(
            f"{backup.root} is inside the workspace. Name a directory outside it."
        )
    if backup.root.exists() and (not backup.root.is_dir() or any(backup.root.iterdir())):
        raise MeterwatchError(f"{backup.root} is in use. Name a new or empty directory.")
    backup.root.mkdir(parents=True, exist_ok=True)
    backup.root.chmod(0o700)
    try:
        with writing(workspace, _PURPOSE), workspace.lock(_PURPOSE, "registry"):
            for source in _walk_workspace(workspace):
                _copy_entry(workspace, source, backup.root / source.relative_to(workspace.root))
            backup.database.touch(0o600)
            export_database(workspace, backup.database)
            _copy_entry(workspace, workspace.root / MARKER, backup.root / MARKER)
    except BaseException:
        shutil.rmtree(backup.root, ignore_errors=True)
        raise
    return backup.root


def _walk_workspace(workspace: Workspace) -> Iterator[Path]:
    """Yield the directories and files to copy, parents first. Symbolic links are followed."""
    excluded = {
        *(workspace.cache, workspace.models, workspace.scratch, workspace.root / ".dvc/tmp"),
        *(workspace.root / MARKER, workspace.database, get_marker_path(workspace)),
    }

    def is_included(path: Path) -> bool:
        if path in excluded or path.match(".*.partial"):
            return False
        return not path.is_relative_to(workspace.state) or not any(
            map(path.relative_to(workspace.state).full_match, _TRANSIENT_STATE)
        )

    def raise_unless_deleted(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for parent, directories, files in os.walk(
        workspace.root, onerror=raise_unless_deleted, followlinks=True
    ):
        directories[:] = [name for name in directories if is_included(Path(parent, name))]
        yield from filter(is_included, (Path(parent, name) for name in (*directories, *files)))


def _copy_entry(workspace: Workspace, source: Path, target: Path) -> None:
    """Copy one directory entry durably, with access for its owner only."""
    if source.is_dir():
        target.mkdir(mode=0o700)
    elif source.is_file():
        with suppress(FileNotFoundError):  # a report or an inbox file, deleted since the listing
            mode = source.stat().st_mode & 0o700
            if source.suffix == ".db" and source.is_relative_to(workspace.state):
                copy_sqlite_database(source, target)
            else:
                shutil.copy2(source, target)
            target.chmod(mode)
            with target.open("rb") as file:
                os.fsync(file.fileno())
