"""Folders enter and leave the store whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from meterwatch.core.files import replacing
from meterwatch.settings.workspace import Workspace


@contextmanager
def scratch_in(workspace: Workspace) -> Iterator[Path]:
    """On the workspace's own disk, so that what is made there can be moved in one step."""
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    workspace.scratch.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=workspace.scratch) as folder:
        yield Path(folder)


def put_in_store(workspace: Workspace, folder: Path) -> None:
    workspace.store.mkdir(exist_ok=True)
    discard(workspace, workspace.store / folder.name)
    folder.rename(workspace.store / folder.name)


def put_table(workspace: Workspace, folder: str, table: str, rows: pl.DataFrame) -> None:
    with scratch_in(workspace) as scratch:
        with replacing(scratch / folder / f"{table}.parquet") as path:
            rows.write_parquet(path)
        put_in_store(workspace, scratch / folder)


def discard(workspace: Workspace, path: Path) -> None:
    """Moved away first, so that an interrupted deletion leaves no half of it behind."""
    if path.exists():
        with scratch_in(workspace) as scratch:
            shutil.move(path, scratch)
