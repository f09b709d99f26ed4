"""Reading the store."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from meterwatch.core.files import hash_of
from meterwatch.data.bill_peers import BillPeers
from meterwatch.data.billed import with_billed, without_readings
from meterwatch.data.fleet import CENSUS, Fleet
from meterwatch.data.peers import Peers
from meterwatch.data.readings import DAY, Readings, fits_hours
from meterwatch.data.series.rows import hashes_of
from meterwatch.data.series.sums import sum_channels
from meterwatch.data.series.whole import hash_ranges
from meterwatch.data.tables import KEYS, Tables, combine, empty
from meterwatch.errors import MeterwatchError
from meterwatch.settings import Settings
from meterwatch.settings.workspace import CACHE, Workspace
from meterwatch.store import segments
from meterwatch.store.census import TOTALS, add_up, as_census
from meterwatch.store.manifest import BLOCK_DAYS, MANIFEST, Manifest, StoredBatch, number_of
from meterwatch.store.parts import EVER, Wanted, overlaps, read_index, read_part
from meterwatch.store.segments import SIZES, Segment, segments_of

READINGS_PER_PARTITION = 4_000_000


def open_store(workspace: Workspace) -> Store:
    """Return the workspace's store, after checking that it was read with today's settings."""
    store = Store(workspace.store)
    store.check_settings(workspace.settings)
    return store


class StaleStoreError(MeterwatchError):
    """A setting that decides how files are read has changed since they were read."""

    def __init__(self, change: str) -> None:
        super().__init__(f"{change} `meterwatch score` reads them again.")
        self.change = change


class Store(Fleet):
    """The store as it was when this object was made. `folder` may be an fsspec URI."""

    def __init__(self, folder: Path | str, manifest: Manifest | None = None) -> None:
        self.folder = folder
        self.manifest = manifest or self._read_manifest()

    def check_settings(self, settings: Settings) -> None:
        """Raise `StaleStoreError` if the batches were read with other `settings`."""
        for name, stored, current in (
            ("timezone", self.manifest.timezone, settings.timezone),
            ("reading.max_kw", self.manifest.max_kw, settings.reading.max_kw),
        ):
            if self.manifest.batches and stored != current:
                raise StaleStoreError(
                    f"The batches were read with {name} {stored}, and params.yaml now has "
                    f"{current}."
                )

    @property
    def fingerprint(self) -> str:
        """Changes when, and only when, what the store holds does."""
        return hash_of([batch.model_dump() for batch in self.manifest.batches])

    @property
    def batch_ids(self) -> list[str]:
        """In the order they were ingested."""
        return [batch.id for batch in self.manifest.batches]

    @cached_property
    def tables(self) -> Tables:
        feeders, peers = self.manifest.feeder_days, self.manifest.peer_days
        tables: dict[str, Any] = {name: self.table(name) for name in KEYS}
        return Tables(
            **tables,
            bill_peers=BillPeers(tables["bills"], tables["meters"]),
            feeder_days=self.frame(feeders, "feeder_days") if feeders else empty("feeder_days"),
            peers=Peers(self.frame(peers, "peer_days")) if peers else Peers(),
        )

    @property
    def watermark_day(self) -> int | None:
        return self.manifest.watermark_day

    def table(self, name: str) -> pl.DataFrame:
        if name == "inspections":
            return combine(name, [self.inspection_rows]).drop("batch_number", strict=False)
        batches = self._by_precedence(None)
        return combine(name, [self.frame(each.key, name) for each in batches if name in each.rows])

    @cached_property
    def inspection_rows(self) -> pl.DataFrame:
        """Every ingested inspection, oldest first, with its `batch_number` and day `reported`."""
        frames = [empty("inspections")]
        for batch in self.manifest.batches:
            if "inspections" in batch.rows:
                frames.append(
                    self.frame(batch.key, "inspections").with_columns(
                        batch_number=pl.lit(number_of(batch.id), pl.Int64),
                        reported=pl.lit(self.manifest.report_days.get(batch.id)).cast(pl.Date),
                    )
                )
        return pl.concat(frames, how="diagonal_relaxed")

    def frame(self, folder: str, table: str) -> pl.DataFrame:
        with self._open(f"{folder}/{table}.parquet") as file:
            return pl.read_parquet(file)

    def meter_days(self, first: int, last: int) -> Iterator[pl.DataFrame]:
        """The stored `MeterDays` of these local days, both included, four weeks at a time."""
        for block, folder in self.manifest.meter_days.items():
            if first // BLOCK_DAYS <= block <= last // BLOCK_DAYS:
                rows = self.frame(folder, "meter_days")
                yield rows.filter(pl.col("date").cast(pl.Int32).is_between(first, last))

    def index(self, batch: StoredBatch) -> Iterator[pl.DataFrame]:
        """What each part of a batch says of its meters."""
        for part in batch.parts:
            with self._open(f"{batch.key}/{part.file}") as file:
                yield read_index(file)

    def census(self) -> pl.DataFrame:
        return self._census

    def list_meter_ids(self) -> pl.Series:
        unread_ids = pl.Series(self.unread_meter_ids, dtype=pl.String)
        return pl.concat([self.census()["meter_id"], unread_ids]).unique()

    @cached_property
    def _census(self) -> pl.DataFrame:
        census = as_census(self.index_totals())
        return with_billed(census, self.tables.bills) if self._has_bills else census

    @cached_property
    def unread_meter_ids(self) -> list[str]:
        """The meters without a reading: those with only bills, or only empty cells."""
        read_ids = self.index_totals()["meter_id"]
        meter_ids = self.meter_totals["meter_id"]
        if self._has_bills:
            meter_ids = pl.concat([meter_ids, self.tables.bills["meter_id"].unique()])
        return meter_ids.filter(~meter_ids.is_in(read_ids.implode())).unique().sort().to_list()

    @property
    def _has_bills(self) -> bool:
        return any("bills" in batch.rows for batch in self.manifest.batches)

    def index_totals(self) -> pl.DataFrame:
        """Return the rows of `meter_totals` that have a reading."""
        return self.meter_totals.filter(pl.col("readings") > 0)

    @cached_property
    def meter_totals(self) -> pl.DataFrame:
        """A row per meter, from the indexes. Where batches overlap, `readings` is too high."""
        known = None
        for segment, folder in self._sources:
            for new in self._totals(segment, folder):
                known = new if known is None else add_up(pl.concat([known, new]))
        return pl.DataFrame(schema=TOTALS) if known is None else known

    def _totals(self, segment: Segment, folder: Path | None) -> Iterator[pl.DataFrame]:
        if folder:
            with suppress(FileNotFoundError):
                yield pl.read_parquet((folder / segments.CENSUS).read_bytes())
                return
        for batch in segment.batches:
            has_readings = pl.col("readings") > 0
            rows = pl.concat(self.index(batch)).select(*CENSUS, batches=has_readings.cast(pl.Int64))
            yield rows.with_columns(pl.when(has_readings).then(pl.col("first", "last")))

    def partition_keys(self, batches: Collection[str] | None = None) -> list[list[int]]:
        """Ranges of meters' hashes that hold a few million readings each."""
        parts = [part for batch in self._by_precedence(batches) for part in batch.parts]
        if not parts:
            return []
        ranges = hash_ranges(sum(part.readings for part in parts), READINGS_PER_PARTITION)
        return [[each.start, each.stop] for each in ranges]

    def partition(self, key: Sequence[int], batches: Collection[str] | None = None) -> Readings:
        return self._drop_unread_meters(self._read(range(*key), batches))

    def _drop_unread_meters(self, readings: Readings) -> Readings:
        """Whether a read gives them depends on the parts' layout, so they are listed apart."""
        if readings.counts.all() or not self.unread_meter_ids:
            return readings
        is_unread = pl.Series(readings.meter_ids).is_in(self.unread_meter_ids).to_numpy()
        return readings.select(np.flatnonzero(~is_unread))

    def partitions(
        self, meter_ids: Collection[str] | None = None, batches: Collection[str] | None = None
    ) -> Iterator[Readings]:
        """All meters or those named, with the readings of all batches or of those named."""
        names = None if meter_ids is None else set(meter_ids)
        for wanted in self._plan(names, batches):
            readings = self._drop_unread_meters(self._read(wanted, batches))
            if names is not None and not names.issuperset(readings.meter_ids):
                readings = readings.select(np.flatnonzero([m in names for m in readings.meter_ids]))
            if len(readings):
                yield readings
        if batches is None:
            yield from without_readings(
                [m for m in self.unread_meter_ids if names is None or m in names]
            )

    def _plan(self, names: set[str] | None, batches: Collection[str] | None) -> list[Wanted]:
        keys = self.partition_keys(batches)
        if names is None or not keys:
            return [range(*key) for key in keys]
        hashes = np.unique(hashes_of(list(names)))
        meters = max(batch.meters for batch in self._by_precedence(batches))
        count = min(len(keys), len(keys) * len(hashes) // meters + 1)
        return list(np.array_split(hashes, count))

    def recent(self, wanted: Wanted, since: int) -> Readings:
        """The readings of these meters from this UTC second on. Earlier ones are not loaded."""
        reach = max((batch.reach_days for batch in self.manifest.batches), default=0)
        readings = self._drop_unread_meters(self._read(wanted, None, since - reach * DAY))
        return readings.since(since, np.arange(len(readings))) if reach else readings

    def latest(self, meter_ids: Collection[str], days: int) -> Iterator[Readings]:
        left, lasts = set(meter_ids), self.census()["last"].dt.epoch("s")
        behind = int(lasts.median() or 0) - 7 * DAY  # type: ignore[arg-type]
        for wanted in self._plan(left, None):
            readings = self.recent(wanted, behind - days * DAY)
            kept = fits_hours(readings.intervals) & (readings.measured().last_seconds() >= behind)
            kept &= np.array([meter_id in left for meter_id in readings.meter_ids], bool)
            if len(some := readings if kept.all() else readings.select(np.flatnonzero(kept))):
                left -= set(some.meter_ids)
                yield some
        if left:
            yield from self.partitions(left)

    def pieces(self, wanted: Wanted) -> list[Readings]:
        """The rows of these meters as the batches have them, before any are merged."""
        return [self._piece(*source, wanted, EVER) for source in self._sources]

    def _read(self, wanted: Wanted, batches: Collection[str] | None, since: int = EVER) -> Readings:
        pieces, logged = [], 0
        for segment, folder in self._sources if batches is None else self._sources_of(batches):
            if segment.last >= since and len(piece := self._piece(segment, folder, wanted, since)):
                pieces.append(piece)
                logged += segment.batches[0].logged
                if len(segment.batches) > 1:  # or a lone piece would be taken as merged already
                    pieces.append(Readings.concatenate([]))
        return sum_channels(pieces, logged) if pieces else Readings.concatenate([])

    def _piece(self, segment: Segment, folder: Path | None, wanted: Wanted, since: int) -> Readings:
        if folder:
            with suppress(FileNotFoundError):  # compacted further since this object was made
                return Readings.concatenate([*segments.read_files(folder, segment, wanted, since)])
        own = []
        for batch in segment.batches:
            for part in batch.parts:
                if overlaps(wanted, part.low, part.high):
                    with self._open(f"{batch.key}/{part.file}") as file:
                        own.append(read_part(file, wanted, since))
        return Readings.concatenate(own)

    @cached_property
    def _sources(self) -> list[tuple[Segment, Path | None]]:
        return self._sources_of(None)

    def _sources_of(self, ids: Collection[str] | None) -> list[tuple[Segment, Path | None]]:
        """Weakest first: each cached segment with its folder, and each other batch by itself."""
        root, newest = Path(self.folder).parent / CACHE / segments.FOLDER, self.manifest.newest
        chosen = [batch for batch in self.manifest.batches if ids is None or batch.id in ids]

        def found(segment: Segment, sizes: Sequence[int]) -> Iterator[tuple[Segment, Path | None]]:
            if (root / segment.name).is_dir():
                yield segment, root / segment.name
            elif len(segment.batches) == 1:
                yield segment, None
            else:
                for smaller in segments_of(segment.batches, sizes[1:], newest):
                    yield from found(smaller, sizes[1:])

        sources = [each for s in segments_of(chosen, SIZES, newest) for each in found(s, SIZES)]
        return sorted(sources, key=lambda source: not source[0].batches[0].logged)

    def _by_precedence(self, ids: Collection[str] | None) -> list[StoredBatch]:
        """Weakest first: what the endpoint logged loses to what was ingested."""
        chosen = [batch for batch in self.manifest.batches if ids is None or batch.id in ids]
        return sorted(chosen, key=lambda batch: not batch.logged)

    def _open(self, name: str) -> IO[bytes]:
        if "://" not in str(self.folder):
            return (Path(self.folder) / name).open("rb")
        import fsspec

        filesystem, root = fsspec.url_to_fs(str(self.folder))
        return filesystem.open(f"{root}/{name}", "rb", cache_type="none")

    def _read_manifest(self) -> Manifest:
        try:
            with self._open(MANIFEST) as file:
                return Manifest.model_validate_json(file.read())
        except FileNotFoundError:
            return Manifest()
