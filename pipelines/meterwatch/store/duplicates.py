"""Deciding whether a file that was ingested before is a duplicate, or reverts later batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from meterwatch.data.tables import KEYS
from meterwatch.settings.workspace import Workspace
from meterwatch.store import remainder
from meterwatch.store.data_folder import Batch
from meterwatch.store.manifest import Manifest, StoredBatch
from meterwatch.store.snapshot import Store

KnownBatches = Sequence[tuple[Batch, StoredBatch]]
"""The batches in data/, oldest first."""

_REPLACEMENT_KEYS = {
    "meters": KEYS["meters"],
    "inspections": KEYS["inspections"],
    "feeders": KEYS["feeders"],
    "bills": ["meter_id", "end"],
}
"""By table. An event's key is its whole row, so replacing an event changes nothing."""


def list_identical(file: Batch, known: KnownBatches) -> list[int]:
    """Return the indexes in `known` of the batches with the bytes and the options of `file`."""
    return [index for index, (batch, stored) in enumerate(known) if _is_same(file, batch, stored)]


@dataclass
class DuplicateFinder:
    """Examines the `files` of one ingest, in their order."""

    workspace: Workspace
    files: Sequence[Batch]
    is_overridden: Callable[[StoredBatch], bool]
    """Whether records outside data/ could have replaced a row of a batch."""
    batch_ids: list[str] = field(default_factory=list)
    """The batch of each file examined so far, new or not. The caller appends to it."""

    def find_duplicate(self, known: KnownBatches, is_discovered: bool) -> StoredBatch | None:
        """Return the batch that makes the next file redundant, or None if it must be stored.

        That is the latest identical batch, unless a later one could have replaced any of its rows.
        Batches that follow the file in `files` do not count, since they would replace those rows
        again. `is_discovered` says that the file was found in a directory or by a glob: listing
        such a file again is no request to undo corrections that were ingested from elsewhere.
        """
        index = len(self.batch_ids)
        file, following = self.files[index], self.files[index + 1 :]
        if not (identical := list_identical(file, known)):
            return None
        stored, later = known[identical[-1]][1], known[identical[-1] + 1 :]
        rescan_ids = self._select_rescan_ids(file, known, identical) if is_discovered else None
        is_replaced = any(
            (rescan_ids is None or other.id in rescan_ids)
            and _may_overlap(stored, other)
            and not any(_is_same(next_file, batch, other) for next_file in following)
            and self._shares_keys(stored, other)
            for batch, other in later
        )
        return (
            None if is_replaced or (rescan_ids is None and self.is_overridden(stored)) else stored
        )

    def _select_rescan_ids(
        self, file: Batch, known: KnownBatches, identical: list[int]
    ) -> set[str] | None:
        """Return the ids of the batches that a discovered `file` may revert, or None for all.

        A file that was listed before reverts other versions of its own name, and the reverts that
        precede it in this ingest. A copy of a preceding file reverts the files between the two.
        """
        if any(known[index][0].file.name == file.file.name for index in identical):
            preceding = set(self.batch_ids)
            return {
                batch.id
                for batch, _ in known
                if batch.file.name == file.file.name or (batch.repeat and batch.id in preceding)
            }
        copy_ids = {known[index][0].id for index in identical}
        copies = [index for index, batch_id in enumerate(self.batch_ids) if batch_id in copy_ids]
        return set(self.batch_ids[copies[-1] + 1 :]) if copies else None

    def _shares_keys(self, earlier: StoredBatch, later: StoredBatch) -> bool:
        """Return whether the batches share a row's key, or for readings a meter and a period."""
        stores = [Store(self.workspace.store, Manifest(batches=[b])) for b in (earlier, later)]
        for table in earlier.rows.keys() & later.rows.keys() & _REPLACEMENT_KEYS.keys():
            old, new = (store.frame(store.manifest.batches[0].key, table) for store in stores)
            # An undated inspection may count from any date.
            keys = [
                name
                for name in _REPLACEMENT_KEYS[table]
                if all(name in rows.columns and not rows[name].has_nulls() for rows in (old, new))
            ]
            if old.join(new, keys, "semi").height:
                return True
        return _overlaps_in_time(earlier, later) and not set(
            remainder.meters_in(self.workspace, earlier)
        ).isdisjoint(remainder.meters_in(self.workspace, later))


def _may_overlap(earlier: StoredBatch, later: StoredBatch) -> bool:
    """A test on the manifest alone. The order of logged and ingested batches does not matter."""
    tables = earlier.rows.keys() & later.rows.keys() & _REPLACEMENT_KEYS.keys()
    return earlier.logged == later.logged and (bool(tables) or _overlaps_in_time(earlier, later))


def _overlaps_in_time(earlier: StoredBatch, later: StoredBatch) -> bool:
    if not (earlier.parts and later.parts) or later.first is None or later.last is None:
        return False
    return earlier.overlaps(later.first, later.last)


def _is_same(batch: Batch, other: Batch, stored: StoredBatch) -> bool:
    if other.original:
        return other.original in (batch.identity(False), batch.identity(True))
    same_table = batch.options.table is None or batch.options.table in stored.rows
    named = stored.named_by_file
    return (
        batch.digest == other.digest
        and same_table
        and batch.identity(named) == other.identity(named)
    )
