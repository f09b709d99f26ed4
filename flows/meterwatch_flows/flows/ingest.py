"""Flows that add data to a workspace, or take it out."""

from pathlib import Path

from meterwatch.errors import MeterwatchError
from meterwatch.operations.ingest import ingest_files
from meterwatch.readers import ReadOptions
from meterwatch.settings.workspace import Workspace
from meterwatch.store import batches
from meterwatch.store.batches import Admission
from meterwatch.store.staging import StagedFile, staging
from meterwatch_flows.flows.runs import flow, keep_table, log, task
from meterwatch_flows.flows.tasks import commit, refresh_store, working_in
from meterwatch_flows.inbox import InboxProcessor


@task("validate and admit")
def admit(
    root: Path, files: list[StagedFile], options: ReadOptions, record_rejection: bool
) -> list[Admission]:
    admissions = ingest_files(Workspace(root), files, options, record_rejection)
    for each in admissions:
        state = f"replaces {each.replaced:,} readings" if each.new else "was there already"
        log(f"Batch {each.batch_id} has {each.meters:,} meters and rows {each.rows}, and {state}.")
        log(*(f"{finding.name}: {finding.count:,}" for finding in each.findings))
    rows = [
        {"batch": each.batch_id, "table": table, "rows": count, "meters": each.meters}
        for each in admissions
        for table, count in each.rows.items()
    ]
    keep_table(root, "batches", rows)
    return admissions


@flow("ingest")
def ingest(
    workspace: Path, files: list[StagedFile], options: ReadOptions, record_rejection: bool = True
) -> list[Admission]:
    """Validate files, version them, and bring them into the store."""
    with working_in(workspace, "`meterwatch ingest`") as opened:
        admissions = admit(opened.root, files, options, record_rejection)
        refresh_store(opened.root)
        commit(opened.root, f"Ingest {', '.join(each.batch_id for each in admissions)}")
    return admissions


def ingest_file(
    workspace: Workspace, path: Path, options: ReadOptions, record_rejection: bool = True
) -> Admission:
    """Ingest from inside another flow, which holds the workspace's lock."""
    with staging(workspace, [path]) as staged:
        return ingest(workspace.root, staged.result(), options, record_rejection)[0]


@flow("withdraw")
def withdraw(workspace: Path, batch_id: str) -> str:
    """Take a batch out of the data. Earlier commits still have it."""
    with working_in(workspace, "`meterwatch withdraw`") as opened:
        batch_id = batches.withdraw(opened, batch_id)
        refresh_store(opened.root)
        commit(opened.root, f"Withdraw {batch_id}")
    return batch_id


@flow("ingest-inbox")
def ingest_inbox(workspace: Path) -> None:
    """Ingest the files dropped in inbox/. A refused one moves to inbox/refused/, with the cause,
    and fails the run once the others are in. After any other failure, the next run tries again."""
    with working_in(workspace, "the inbox's ingest") as opened:
        if refused := empty_inbox(opened):
            raise MeterwatchError(f"Files refused: {refused}. See {opened.inbox / 'refused'}.")


def empty_inbox(workspace: Workspace) -> int:
    """From inside a flow, which holds the workspace's lock. Gives how many files were refused."""
    return InboxProcessor(
        workspace,
        lambda path: ingest_file(workspace, path, ReadOptions(), record_rejection=False),
        lambda batch_id: withdraw(workspace.root, batch_id),
    ).process_files()
