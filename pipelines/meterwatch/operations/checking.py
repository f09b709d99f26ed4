"""What `meterwatch check` finds in files, with how many meters each detector could judge."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from meterwatch.core.files import write_text
from meterwatch.data.readings import Readings
from meterwatch.data.tables import Tables, combine
from meterwatch.detectors import catalog
from meterwatch.errors import MeterwatchError
from meterwatch.readers import ReadOptions
from meterwatch.readers.draft import draft_format
from meterwatch.settings import Settings
from meterwatch.settings.workspace import Workspace
from meterwatch.store import Store
from meterwatch.store.formats import with_remembered
from meterwatch.store.validation.check import Check, check


def check_files(paths: Sequence[Path], options: ReadOptions, workspace: Workspace | None) -> Check:
    """Raises where `ingest` would refuse the files."""
    options, settings = _as_ingest_would(options, workspace)
    store = Store(workspace.store) if workspace else None
    return check(paths, options, settings, store, partial(_judged, settings, store))


def write_format(
    paths: Sequence[Path], options: ReadOptions, workspace: Workspace | None, out: Path
) -> None:
    if out.exists():
        raise MeterwatchError(f"{out} exists already. Name a new file for --write-format.")
    write_text(out, draft_format(paths, *_as_ingest_would(options, workspace)))


def _as_ingest_would(
    options: ReadOptions, workspace: Workspace | None
) -> tuple[ReadOptions, Settings]:
    if workspace is None:
        return options, Settings()
    return with_remembered(workspace, options), workspace.settings


def _judged(
    settings: Settings, store: Store | None, readings: Readings, added: dict[str, pl.DataFrame]
) -> dict[str, int]:
    """On these readings alone, beside the workspace's tables and those in the files."""
    tables = store.tables if store else Tables()
    joined = {name: combine(name, [getattr(tables, name), rows]) for name, rows in added.items()}
    tables = replace(tables, **joined)  # type: ignore[arg-type]
    return {
        name: len(catalog.detector(name, settings).cases(readings, tables).meters)
        for name in catalog.DETECTORS
    }
