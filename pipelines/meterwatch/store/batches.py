"""Admitting and withdrawing batches, and keeping the store in step with data/."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from meterwatch.core.files import hash_of, read_json, write_text
from meterwatch.errors import MeterwatchError, unknown
from meterwatch.readers.fleet import refuse_unfit_names
from meterwatch.readers.formats.files import File
from meterwatch.readers.options import ReadOptions
from meterwatch.settings.workspace import Workspace
from meterwatch.store import data_folder, formats, remainder
from meterwatch.store.compaction import compact
from meterwatch.store.data_folder import RECORD, Batch, Digests, Record
from meterwatch.store.duplicates import DuplicateFinder, list_identical
from meterwatch.store.earlier_batches import read_again
from meterwatch.store.erasures import Erasures
from meterwatch.store.feeder_days import renew_feeder_days
from meterwatch.store.folders import discard
from meterwatch.store.manifest import CONTENTS, MANIFEST, Manifest, StoredBatch, number_of
from meterwatch.store.meter_days import renew_meter_days
from meterwatch.store.overlap import count_replaced
from meterwatch.store.peer_days import renew_peer_days
from meterwatch.store.snapshot import Store
from meterwatch.store.staging import StagedFile
from meterwatch.store.validation import data_docs
from meterwatch.store.validation.attempts import IngestAttempt
from meterwatch.store.validation.findings import Finding
from meterwatch.store.validation.together import MANY_FILES, Together
from meterwatch.store.watermarks import add_watermarks
from meterwatch.store.writing import write_batch


@dataclass(frozen=True)
class Admission:
    batch_id: str
    file: str
    rows: dict[str, int]  # by table
    meters: int
    new: bool = True
    replaced: int = 0  # earlier readings
    findings: list[Finding] = field(default_factory=list)

    @property
    def tables(self) -> list[str]:
        return list(self.rows)


def admit(
    workspace: Workspace,
    files: Iterable[StagedFile],
    options: ReadOptions | None = None,
    record_attempts: Callable[[list[IngestAttempt]], None] = lambda attempts: None,
    is_overridden: Callable[[StoredBatch], bool] = lambda batch: False,
) -> list[Admission]:
    """Validate the files and move them into data/: all of them, or none.

    `record_attempts` gets the new batches just before they move, and can prevent that by raising.
    `is_overridden` says whether records outside data/ could have replaced a row of a batch.
    The readings count once `refresh` has run. The caller holds the workspace's lock.
    """
    options = (options or ReadOptions()).with_defaults(workspace.settings)
    files, known = list(files), in_data(workspace)
    earlier = len(known)
    try:
        recorded = [_recorded(workspace, file, options) for file in files]
        # An erased meter's id is taken out of a batch's page, which must exist by then.
        is_many = len(recorded) > MANY_FILES and not Erasures.of(workspace).log
        together = Together(workspace.reports) if is_many else None
        finder = DuplicateFinder(workspace, recorded, is_overridden)
        admissions, attempts = [], []
        for file, batch in zip(files, recorded, strict=True):
            if same := finder.find_duplicate(known, file.is_discovered):
                admission = Admission(same.id, batch.file.name, same.rows, same.meters, new=False)
            else:
                admission, attempt = _add_batch(workspace, batch, known, together)
                attempts.append(attempt)
            admissions.append(admission)
            finder.batch_ids.append(admission.batch_id)
        if together:
            together.finish()
        added = known[earlier:]
        refuse_unfit_names([batch.file.stem for batch, stored in added if stored.named_by_file])
        record_attempts(attempts)
    except BaseException:
        for _, stored in known[earlier:]:
            discard(workspace, workspace.store / stored.key)
        raise
    Digests(workspace).remember([batch for batch, _ in added])
    workspace.data.mkdir(exist_ok=True)
    for batch, _ in added:
        batch.file.path.parent.rename(workspace.data / batch.id)
    if recorded and recorded[0].options.format:
        formats.remember(workspace, recorded[0].options.format)
    return admissions


def _recorded(workspace: Workspace, file: StagedFile, options: ReadOptions) -> Batch:
    options = formats.with_matching(workspace, File(file.copy, file.name), options)
    record = Record(file=file.name, options=options)
    write_text(file.copy.with_name(RECORD), record.text())
    return Batch("", File(file.copy, file.name), file.digest, options)


def _add_batch(
    workspace: Workspace,
    batch: Batch,
    known: list[tuple[Batch, StoredBatch]],
    together: Together | None,
) -> tuple[Admission, IngestAttempt]:
    """Number `batch`, read it into the store and append it to `known`."""
    taken = [data_folder.highest_number(workspace), *(number_of(each.id) for each, _ in known)]
    number = max(taken) + 1
    batch = replace(batch, id=f"{number:04}-{hash_of(batch.digest)[:8]}")
    if list_identical(batch, known):
        batch = replace(batch, repeat=number)
        record = Record(file=batch.file.name, options=batch.options, repeat=number)
        write_text(batch.file.path.with_name(RECORD), record.text())
    earlier = Store(workspace.store, Manifest(batches=[stored for _, stored in known]))
    stored, findings, checks = write_batch(workspace, batch, earlier, together=together)
    if erased := Erasures.of(workspace).among(remainder.meters_in(workspace, stored)):
        data_docs.redact(workspace.reports, erased)
        batch = remainder.cut_out(workspace, batch, stored, erased)
        discard(workspace, workspace.store / stored.key)
        stored = remainder.unpack(workspace, batch)
        findings = [
            *findings,
            Finding("erased", len(erased), "meters were erased, and are left out"),
        ]
    known.append((batch, stored))
    replaced = count_replaced(stored, earlier)
    name = batch.file.name
    return (
        Admission(batch.id, name, stored.rows, stored.meters, True, replaced, findings),
        IngestAttempt(name, "accepted", batch.id, checks=checks, findings=findings),
    )


def refresh(workspace: Workspace) -> None:
    """Make the store match data/, reading only the batches that it lacks."""
    before = Store(workspace.store).manifest
    batches = [stored for _, stored in in_data(workspace)]
    _refuse_erased(workspace, [batch for batch in batches if batch.key not in before.folders])
    manifest = _with_derived_tables(workspace, batches, before)
    manifest.timezone = workspace.settings.timezone
    manifest.max_kw = workspace.settings.reading.max_kw
    add_watermarks(workspace.store, manifest, before)
    if manifest == before and (workspace.store / MANIFEST).exists():
        return
    write_text(workspace.store / MANIFEST, manifest.model_dump_json(indent=1) + "\n")
    # What the last manifest names stays until the next change, for whoever is still reading it.
    _keep_only(workspace, [*manifest.folders, *before.folders])
    compact(workspace)


def discard_earlier_folders(workspace: Workspace) -> None:
    """Without waiting for the next change, as `refresh` does for the sake of readers."""
    _keep_only(workspace, Store(workspace.store).manifest.folders)


def _keep_only(workspace: Workspace, folders: list[str]) -> None:
    for path in workspace.store.iterdir():
        if path.name not in (MANIFEST, *folders):
            discard(workspace, path)


def _refuse_erased(workspace: Workspace, batches: list[StoredBatch]) -> None:
    """`admit` leaves them out, but a file can also be put in data/ by hand."""
    erasures = Erasures.of(workspace)
    for batch in batches:
        if erasures.among(remainder.meters_in(workspace, batch)):
            raise MeterwatchError(
                f"{batch.id} in data/ holds a meter that was erased. Run `meterwatch erase` for it "
                f"again, or run `meterwatch withdraw {batch.id}` and ingest the file."
            )


def in_data(workspace: Workspace) -> list[tuple[Batch, StoredBatch]]:
    """Each batch in data/, oldest first, read if it has not been yet."""
    return [(batch, _stored(workspace, batch)) for batch in data_folder.batches_in(workspace)]


def _with_derived_tables(
    workspace: Workspace, batches: list[StoredBatch], before: Manifest
) -> Manifest:
    if not (before.meter_days and all((workspace.store / n).is_dir() for n in before.folders)):
        before = Manifest()  # there is nothing whole to build on
    manifest = Manifest(batches=batches, meter_days=renew_meter_days(workspace, batches, before))
    manifest.feeder_days = renew_feeder_days(workspace, manifest, before)
    manifest.peer_days = renew_peer_days(workspace, manifest, before)
    return manifest


def _stored(workspace: Workspace, batch: Batch) -> StoredBatch:
    folder = workspace.store / batch.key(workspace.settings)
    if (folder / CONTENTS).exists():
        stored = StoredBatch(id=batch.id, **read_json(folder / CONTENTS))
        if all((folder / name).exists() for name in stored.files):
            return stored
    if batch.original:
        return remainder.unpack(workspace, batch)
    try:
        return read_again(workspace, batch)
    except MeterwatchError as error:
        raise MeterwatchError(
            f"{error} This file is in data/: `meterwatch withdraw {batch.id}` takes it out."
        ) from None


def list_batches(workspace: Workspace) -> list[StoredBatch]:
    """Oldest first."""
    return Store(workspace.store).manifest.batches


def withdraw(workspace: Workspace, batch_id: str) -> str:
    """Take a batch out of data/, by its id or its number, and return the id.

    Its readings go once `refresh` has run. The caller holds the workspace's lock.
    """
    folders = {folder.name: folder for folder in data_folder.batch_folders(workspace)}
    numbers = {str(number_of(name)): name for name in folders}
    paths = data_folder.loose_files(workspace) | folders
    batch_id = numbers.get(batch_id.lstrip("0"), batch_id)
    if batch_id not in paths:
        raise unknown("batch", batch_id, paths)
    data_folder.keep_numbers_taken(workspace)
    discard(workspace, paths[batch_id])
    return batch_id
