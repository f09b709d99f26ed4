"""Reading a batch again that an earlier release accepted, and that this one may refuse."""

from contextlib import suppress

from meterwatch.core.files import read_json, write_json, write_text
from meterwatch.core.progress import say
from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import FORMAT, Workspace
from meterwatch.store.data_folder import Batch
from meterwatch.store.folders import put_in_store, scratch_in
from meterwatch.store.manifest import CONTENTS, StoredBatch
from meterwatch.store.writing import write_batch

DOUBTED = "doubted_batches.json"
"""The files that the upgrade found in doubt. Git keeps it, so the store can be made again."""


def read_again(workspace: Workspace, batch: Batch) -> StoredBatch:
    """Such a batch stays, with the doubt on record. Any other that is refused raises."""
    try:
        return write_batch(workspace, batch)[0]
    except MeterwatchError as error:
        if not _was_accepted(workspace, batch):
            raise
        doubt = str(error)
    fix = f"To settle it, run `meterwatch withdraw {batch.id}` and ingest the file again."
    with suppress(MeterwatchError):
        stored = write_batch(workspace, batch, doubt=doubt)[0]
        say(f"Batch {batch.id} is kept, but may be misread. {doubt} {fix}")
        return stored
    say(f"Batch {batch.id} stays in data/, but its rows no longer count. {doubt} {fix}")
    key = batch.key(workspace.settings)
    stored = StoredBatch(id=batch.id, file=batch.file.name, key=key, doubt=doubt)
    with scratch_in(workspace) as scratch:
        write_text(scratch / key / CONTENTS, stored.model_dump_json(exclude={"id"}))
        put_in_store(workspace, scratch / key)
    return stored


def _was_accepted(workspace: Workspace, batch: Batch) -> bool:
    path = workspace.root / DOUBTED
    doubted = read_json(path) if path.exists() else {}
    if doubted.get(batch.id) == batch.digest:
        return True
    # Before its upgrade ends, all that a workspace holds was put there under the earlier release.
    if upgrading := workspace.format < FORMAT:
        write_json(path, doubted | {batch.id: batch.digest})
    return upgrading
