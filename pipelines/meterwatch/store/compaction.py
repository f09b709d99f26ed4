"""Making the segments that the store's batches call for, and deleting the others."""

import shutil

from meterwatch.core.executors import in_threads
from meterwatch.core.files import replacing
from meterwatch.core.progress import say
from meterwatch.data.readings import DAY
from meterwatch.settings.workspace import Workspace
from meterwatch.store import segments
from meterwatch.store.manifest import Manifest
from meterwatch.store.segments import Segment, segments_of
from meterwatch.store.snapshot import Store

LONG_BATCH = 120 * DAY
"""A batch that spans more is worth a segment of its own, since a night needs only its end."""


def compact(workspace: Workspace, long_batches: bool = False) -> None:
    """Each segment appears whole, so this is safe to kill."""
    root = workspace.cache / segments.FOLDER
    with workspace.lock("the compaction of batches", "segments"):
        manifest = Store(workspace.store).manifest
        wanted = segments_of(manifest.batches, segments.SIZES, manifest.newest)
        for segment in wanted:
            is_long = segment.last - (segment.batches[0].first or 0) > LONG_BATCH
            is_due = len(segment.batches) > 1 or (long_batches and is_long)
            if is_due and not (root / segment.name).exists():
                try:
                    _write(workspace, segment)
                except OSError as error:  # such as a full disk, which must not cost the night
                    say(f"Batches were not compacted, so reading is slower: {error.strerror}.")
                    break
        names = {segment.name for segment in wanted}
        for path in root.glob("*"):
            if path.name not in names:
                shutil.rmtree(path)  # whoever is reading it goes back to the batches


def _write(workspace: Workspace, segment: Segment) -> None:
    source = Store(workspace.store, Manifest(batches=list(segment.batches)))
    folder = workspace.cache / segments.FOLDER / f"{segment.name}.partial"

    def write(hashes: range) -> None:
        segments.write_file(folder, hashes, source.pieces(hashes))

    for _ in in_threads(write, segment.ranges):
        pass
    with replacing(folder / segments.CENSUS) as path:
        source.meter_totals.write_parquet(path)
    folder.rename(folder.with_suffix(""))
