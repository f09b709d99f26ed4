"""The steps that several flows share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from meterwatch.operations.workspaces import open_workspace
from meterwatch.settings.workspace import Workspace
from meterwatch.store import data_folder, dvc, git
from meterwatch.store.versioning import writing
from meterwatch_flows.events import emit_notifications
from meterwatch_flows.flows.runs import log, task


@contextmanager
def working_in(folder: Path, purpose: str) -> Iterator[Workspace]:
    """The workspace, locked. Pending notifications are then emitted as Prefect events."""
    workspace = open_workspace(folder)
    with writing(workspace, purpose):
        try:
            yield workspace
        finally:
            emit_notifications(workspace)


@task("{name}")
def stage(root: Path, name: str) -> bool:
    """Run a stage of dvc.yaml, unless DVC finds it up to date."""
    ran = dvc.run_stage(root, name)
    log(f"The stage {name} {'ran' if ran else 'is up to date'}.")
    return ran


@task("version data")
def version_data(root: Path) -> None:
    batches = data_folder.batches_in(Workspace(root))
    dvc.version_data(root, [(batch.file.path, batch.digest) for batch in batches])


@task("commit")
def commit(root: Path, message: str) -> str:
    revision = git.commit(root, message)
    log(f"{message}: commit {revision}")
    return revision


def refresh_store(root: Path) -> None:
    """Bring data.dvc and the store into line with data/."""
    version_data(root)
    stage(root, "plan")
    stage(root, "read")
