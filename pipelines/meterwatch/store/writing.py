"""Reading one batch into a folder of the store."""

import polars as pl

from meterwatch.core.files import replacing, write_text
from meterwatch.data.series.channels import Channel, has_channels
from meterwatch.data.series.resolutions import CONTEXT_DAYS, is_interval_certain
from meterwatch.data.series.rows import hashes_of
from meterwatch.data.series.sums import reach_days
from meterwatch.readers.fleet import FileFleet
from meterwatch.readers.summary import Partition
from meterwatch.settings.workspace import Workspace
from meterwatch.store.data_folder import Batch
from meterwatch.store.folders import put_in_store, scratch_in
from meterwatch.store.manifest import CONTENTS, Part, StoredBatch
from meterwatch.store.parts import write_part
from meterwatch.store.snapshot import Store
from meterwatch.store.validation.against_store import compare_with_store
from meterwatch.store.validation.attempts import RuleResult
from meterwatch.store.validation.findings import Finding
from meterwatch.store.validation.profile import profile_of
from meterwatch.store.validation.suites import recorded, validate
from meterwatch.store.validation.together import Together


def write_batch(
    workspace: Workspace,
    batch: Batch,
    earlier: Store | None = None,
    doubt: str | None = None,
    together: Together | None = None,
) -> tuple[StoredBatch, list[Finding], list[RuleResult]]:
    """The folder appears only if the batch is valid. It counts once a manifest names it.

    With a `doubt`, which is why the reader refused the batch, it is read leniently. With
    `together`, the caller finishes the validation, and discards the folder if that fails.
    """
    key = batch.key(workspace.settings)
    with scratch_in(workspace) as scratch:
        folder = scratch / key
        parts: list[Part] = []
        reaches: list[int] = []  # of the parts that have channels
        needs_context: list[bool] = []  # per part

        def keep(partition: Partition, summary: pl.DataFrame) -> None:
            readings = partition.channels.flatten()
            needs_context.append(not is_interval_certain(readings).all())
            if has_channels(readings.meter_ids):
                reaches.append(max(reach_days(Channel.of(key)) for key in readings.meter_ids))
            low, high = hashes_of([readings.meter_ids[0], readings.meter_ids[-1]]).tolist()
            part = Part(
                file=f"{len(parts)}.parquet", low=low, high=high, readings=len(readings.kwh)
            )
            with replacing(folder / part.file) as path:
                write_part(path, readings, summary)
            parts.append(part)

        options = batch.options.model_copy(update={"lenient": doubt is not None})
        with recorded(batch.id, batch.file.name, workspace.reports):
            fleet = FileFleet([batch.file], options, workspace.settings, scratch)
            found = profile_of(fleet, keep)
        if earlier:
            compare_with_store(found, earlier, options, workspace.settings)
        if together:
            checks = together.add(found, batch.id, batch.file.name)
        else:
            checks = validate(found, batch.id, batch.file.name, workspace.reports)
        for table, frame in found.side_tables.items():
            with replacing(folder / f"{table}.parquet") as path:
                frame.write_parquet(path)
        first, last = found.span(stored=True) or (None, None)
        stored = StoredBatch(
            id=batch.id,
            file=batch.file.name,
            key=key,
            logged=batch.options.logged,
            named_by_file=bool(fleet.ids_from_names),
            rows=found.rows,
            meters=found.meters,
            first=first,
            last=last,
            parts=parts,
            channels=bool(reaches),
            reach_days=max([*reaches, CONTEXT_DAYS * any(needs_context)]),
            doubt=doubt,
        )
        write_text(folder / CONTENTS, stored.model_dump_json(exclude={"id"}))
        put_in_store(workspace, folder)
    return stored, found.findings, checks
