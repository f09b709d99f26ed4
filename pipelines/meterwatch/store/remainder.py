"""What remains of a batch once some meters are erased from it.

A meter cannot be cut out of every kind of file. So in data/, the file gives way to a zip of the
batch's own folder in the store, less those meters. Such a batch is unpacked, and not read.
"""

import zipfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from meterwatch.core.files import file_hash, write_text
from meterwatch.core.mentions import redacted
from meterwatch.data.series.channels import meters_of
from meterwatch.data.series.packing import unpack as unpack_series
from meterwatch.readers.formats.files import File
from meterwatch.readers.options import ReadOptions
from meterwatch.settings.workspace import Workspace
from meterwatch.store.data_folder import DIGEST, RECORD, Batch, Record, remainder_name
from meterwatch.store.folders import put_in_store, scratch_in
from meterwatch.store.manifest import CONTENTS, Part, StoredBatch


def meters_in(workspace: Workspace, stored: StoredBatch) -> Iterator[str]:
    """Those in any of its tables. Some may come twice."""
    for name in stored.files:
        path = workspace.store / stored.key / name
        if "meter_id" in pq.read_schema(path).names:
            keys = pl.read_parquet(path, columns=["meter_id"], glob=False)["meter_id"]
            yield from meters_of(keys.drop_nulls().unique().to_list())


def cut_out(
    workspace: Workspace, batch: Batch, stored: StoredBatch, meter_ids: Collection[str]
) -> Batch:
    """Replace the batch's file with its remainder. The change of its record is the one step that
    counts, so a kill leaves one or the other, and at most a file that `sweep` removes."""
    folder = batch.file.path.parent
    with scratch_in(workspace) as scratch:
        archive = scratch / "remainder.zip"
        _pack(_without(workspace.store / stored.key, stored, meter_ids, scratch), scratch, archive)
        digest = file_hash(archive, DIGEST)
        path = archive.replace(folder / remainder_name(digest))
    record = Record(
        file=redacted(batch.file.name, meter_ids),
        options=ReadOptions(logged=batch.options.logged),
        remainder=digest,
        original=batch.original or batch.identity(stored.named_by_file),
        repeat=batch.repeat,
    )
    write_text(folder / RECORD, record.text())
    file = File(path, record.file)
    rest = replace(
        batch, file=file, digest=digest, options=record.options, original=record.original
    )
    sweep(rest)
    return rest


def sweep(batch: Batch) -> None:
    """Remove what an interrupted `cut_out` left in the batch's folder."""
    folder = batch.file.path.parent
    for path in folder.iterdir():
        ours = batch.original or path.match(remainder_name("*")) or path.suffix == ".partial"
        if ours and path not in (batch.file.path, folder / RECORD):
            path.unlink()


def unpack(workspace: Workspace, batch: Batch) -> StoredBatch:
    key = batch.key(workspace.settings)
    with scratch_in(workspace) as scratch, zipfile.ZipFile(batch.file.path) as archive:
        stored = StoredBatch.model_validate_json(archive.read(CONTENTS))
        stored = stored.model_copy(update={"id": batch.id, "key": key, "file": batch.file.name})
        archive.extractall(scratch / key, stored.files)
        write_text(scratch / key / CONTENTS, stored.model_dump_json(exclude={"id"}))
        put_in_store(workspace, scratch / key)
    return stored


def _without(
    source: Path, stored: StoredBatch, meter_ids: Collection[str], target: Path
) -> StoredBatch:
    """Write the batch's files to `target` less these meters, and describe them."""
    written = (_part_without(source, part, meter_ids, target) for part in stored.parts)
    parts, rows = list(filter(None, written)), {}
    counted = pl.DataFrame(schema={"meter_id": pl.String, "readings": pl.Int64})
    for part in parts:
        index = pl.read_parquet(target / part.file, columns=counted.columns, glob=False)
        ids = pl.Series(meters_of(index["meter_id"].to_list()))
        counted = pl.concat([counted, index.with_columns(meter_id=ids)], how="vertical_relaxed")
    counted, others = counted.unique("meter_id"), set[str]()
    if parts:
        rows["readings"] = int(counted["readings"].sum())
    for table in (name for name in stored.rows if name != "readings"):
        frame = pl.read_parquet(source / f"{table}.parquet", glob=False)
        if "meter_id" in frame.columns:
            frame = frame.filter(~pl.col("meter_id").is_in(list(meter_ids)))
            others.update(frame["meter_id"])
        if frame.height:
            frame.write_parquet(target / f"{table}.parquet")
            rows[table] = frame.height
    return stored.model_copy(
        update={"id": "", "file": "", "key": "", "parts": parts, "rows": rows}
        | {"meters": counted.height or len(others), "named_by_file": False}
        | {"doubt": stored.doubt and redacted(stored.doubt, meter_ids)}
    )


def _part_without(
    source: Path, part: Part, meter_ids: Collection[str], target: Path
) -> Part | None:
    """Keeps its row groups, by whose hashes a meter is found. None if nothing remains."""
    hashes, readings = [], 0
    with (
        pq.ParquetFile(source / part.file) as old,
        pq.ParquetWriter(target / part.file, old.schema_arrow, compression="lz4") as new,
    ):
        for group in map(old.read_row_group, range(old.num_row_groups)):
            owners = meters_of(group["meter_id"].to_pylist())
            kept = group.filter(pa.array([each not in meter_ids for each in owners]))
            if len(kept):
                new.write_table(kept)
                hashes += kept["hash"].to_pylist()
                readings += len(unpack_series(kept).kwh)
    if not hashes:
        return None
    return Part(file=part.file, low=min(hashes), high=max(hashes), readings=readings)


def _pack(stored: StoredBatch, folder: Path, archive: Path) -> None:
    (folder / CONTENTS).write_text(stored.model_dump_json(), encoding="utf-8")
    with zipfile.ZipFile(archive, "w") as packed:
        for name in (CONTENTS, *stored.files):
            packed.write(folder / name, name)
