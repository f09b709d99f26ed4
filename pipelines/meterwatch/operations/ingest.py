"""Admitting files to data/, with each attempt recorded in the state database."""

from collections.abc import Iterable
from functools import partial

from meterwatch.readers.options import ReadOptions
from meterwatch.settings.workspace import Workspace
from meterwatch.state.ingest_attempts import record_attempts
from meterwatch.state.inspections import has_later_rows
from meterwatch.store import batches
from meterwatch.store.batches import Admission
from meterwatch.store.staging import StagedFile
from meterwatch.store.validation.attempts import RejectedFileError


def ingest_files(
    workspace: Workspace,
    files: Iterable[StagedFile],
    options: ReadOptions | None = None,
    record_rejection: bool = True,
) -> list[Admission]:
    """Validate `files`, record the new ones and move them into data/: all of them, or none.

    The caller holds the workspace's lock. With `record_rejection` False, it also decides whether
    to record the attempt of a `RejectedFileError`.
    """
    try:
        return batches.admit(
            workspace,
            files,
            options,
            partial(record_attempts, workspace),
            partial(has_later_rows, workspace),
        )
    except RejectedFileError as error:
        if record_rejection:
            record_attempts(workspace, [error.attempt])
        raise
