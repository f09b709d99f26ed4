"""Opening a workspace. Imports are late, because most commands find nothing to bring up to date."""

from pathlib import Path

from meterwatch.core.progress import say
from meterwatch.settings.workspace import FORMAT, Workspace


def open_workspace(directory: Path | str) -> Workspace:
    """Return the workspace in `directory`, after upgrading it if it has an older format."""
    workspace = Workspace.open(directory)
    if workspace.format < FORMAT:
        from meterwatch.migrations.upgrade import upgrade_workspace

        upgrade_workspace(workspace)
    return workspace


def open_workspace_for_scoring(directory: Path | str) -> Workspace:
    """Like `open_workspace`, but first read the batches again if their settings have changed."""
    from meterwatch.store.snapshot import StaleStoreError, open_store

    workspace = open_workspace(directory)
    try:
        open_store(workspace)
    except StaleStoreError as error:
        from meterwatch.store import batches
        from meterwatch.store.versioning import writing

        say(f"{error.change} Reading them again.")
        with writing(workspace, "the new reading of the batches"):
            batches.refresh(workspace)
    return workspace
