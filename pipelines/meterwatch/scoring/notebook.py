"""The notes of one set of models on a workspace's meters, on disk, and which of them still hold."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import meterwatch
from meterwatch.core.arrays import Arrays, Ints
from meterwatch.core.clock import wall_seconds, week_end
from meterwatch.core.files import file_hash, hash_of, read_json, replacing, write_json
from meterwatch.data.peers import Peers
from meterwatch.data.readings import DAY
from meterwatch.data.timeline import LATEST, NO_DAY
from meterwatch.detectors.evidence import Evidence
from meterwatch.detectors.notes import Notes
from meterwatch.scoring.scorer import Scorer
from meterwatch.store import Store
from meterwatch.store.manifest import StoredBatch, compute_reach_days
from meterwatch.trained import folder_hash

_RECORD, _PEERS = "record.json", "peers.parquet"
_SETTINGS_WITHOUT_SAY = {"review", "serving", "monitor", "cluster"}


@dataclass(frozen=True)
class Page:
    """The notes on the meters of one range of hashes."""

    meter_ids: list[str]
    circumstances: Ints  # as they were when the notes were made
    notes: Notes

    def select(self, meters: Ints) -> Page:
        ids = [self.meter_ids[meter] for meter in meters]
        return Page(ids, self.circumstances[meters], self.notes.select(meters))

    @staticmethod
    def concatenate(pages: list[Page]) -> Page:
        ids = [meter_id for page in pages for meter_id in page.meter_ids]
        circumstances = np.concatenate([np.empty(0, int), *(page.circumstances for page in pages)])
        return Page(ids, circumstances, Notes.concatenate([page.notes for page in pages]))


def circumstances(evidence: Evidence) -> Ints:
    """Per meter, a hash of what its notes depend on besides its readings and its peers' course."""
    events, visits = evidence.events, evidence.visits.timeline
    sent = evidence.received.drop_superseded()  # the same in recent readings as in all
    phases = sent.last_seconds() % np.maximum(np.where(sent.intervals < DAY, sent.intervals, 1), 1)
    groups = [str(each) for each in evidence.tables.peers.names(evidence.groups)]
    hashes = _row_hashes(sent.intervals, phases, groups, evidence.is_exempt)
    np.add.at(hashes, events.meters, _row_hashes(events.seconds, events.kinds))
    np.add.at(hashes, visits.meters, _row_hashes(visits.days))
    return hashes


def _row_hashes(*columns: Any) -> Ints:
    frame = pl.DataFrame([pl.Series(str(at), each) for at, each in enumerate(columns)])
    return frame.hash_rows().to_numpy(writable=True).view(np.int64)


class Notebook:
    """The caller holds the lock on notes."""

    def __init__(self, folder: Path, scorer: Scorer, store: Store, pages: int) -> None:
        self._folder, self._store = folder, store
        self._timezone = scorer.settings.timezone
        self._watermark_day = store.watermark_day or NO_DAY
        models = {name: folder_hash(each.folder) for name, each in scorer.models.items()}
        settings = scorer.settings.model_dump(exclude=_SETTINGS_WITHOUT_SAY)
        self._key = hash_of(models, settings, pages, _code_hash())
        record = read_json(folder / _RECORD) if (folder / _RECORD).exists() else {}
        self._record = record if record.get("key") == self._key else None
        self._touched, self._all_touched = self._touches()

    @property
    def is_due(self) -> bool:
        """Notes are written again once a week, or when old days have changed."""
        if self._record is None:
            return True
        day = self._record["day"]
        changed = min(self._all_touched, self._touched["day"].quantile(0.01) or LATEST)
        changed = min(changed, int(self._peers_changed.min()))
        is_new_week = week_end(self._watermark_day - 1) != week_end(day - 1)
        return bool(is_new_week or changed < week_end(day - 1) - 7)

    def read(self, number: int) -> Page:
        """Each meter's notes, up to the first day that a batch has touched since."""
        if self._record is None:
            return Page.concatenate([])
        try:
            arrays = dict(np.load(self._folder / f"{number}.npz"))
        except FileNotFoundError:
            return Page.concatenate([])
        ids = pl.Series("meter_id", arrays.pop("meter_ids"), pl.String)
        touched = ids.to_frame().join(self._touched, "meter_id", "left", maintain_order="left")
        untouched = touched["day"].fill_null(LATEST).clip(upper_bound=self._all_touched) - 1
        through = np.minimum(arrays.pop("through"), untouched.to_numpy())
        tables: dict[str, Arrays] = {}
        hashes = arrays.pop("circumstances")
        for name, values in arrays.items():
            table, _, column = name.partition("/")
            tables.setdefault(table, {})[column] = values
        return Page(ids.to_list(), hashes, Notes(through, tables))

    def recall(self, page: Page, evidence: Evidence) -> Notes:
        """The notes that hold for these meters."""
        position = {meter_id: meter for meter, meter_id in enumerate(page.meter_ids)}
        meters = np.array([position.get(each, -1) for each in evidence.meter_ids], np.int64)
        meters[np.append(page.circumstances, 0)[meters] != circumstances(evidence)] = -1
        notes = page.notes.select(meters)
        through = np.minimum(notes.through, self._peers_changed[evidence.groups].min(axis=1) - 1)
        # A change bears on the reading before it, which an outage may now explain.
        through = evidence.read.latest_day(np.arange(len(meters)), through) - 1
        # A longer period's end can still move, and an unknown interval can still become known.
        is_daily = np.ones(len(meters), bool)
        for level in evidence.readings.levels:
            is_daily &= (level.counts == 0) | ((level.intervals > 0) & (level.intervals <= DAY))
        return Notes(np.where(is_daily, np.maximum(through, NO_DAY), NO_DAY), notes.tables)

    @contextmanager
    def rewriting(self) -> Iterator[None]:
        """Pages that are written in the block replace all others, if it ends well."""
        if self._draft.exists():
            shutil.rmtree(self._draft)
        yield
        with replacing(self._draft / _PEERS) as path:
            self._store.tables.peers.table.write_parquet(path)
        batches = {
            _name(batch): int(self._first_days(batch, np.array([batch.first or 0]))[0])
            for batch in self._batches
        }
        write_json(
            self._draft / _RECORD,
            {"key": self._key, "day": self._watermark_day, "batches": batches},
        )
        (self._folder / _RECORD).unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._draft.rename(self._folder)

    def write(self, number: int, page: Page) -> None:
        arrays = {
            "meter_ids": np.array(page.meter_ids, str),
            "circumstances": page.circumstances,
            "through": page.notes.through,
        }
        for name, table in page.notes.tables.items():
            arrays |= {f"{name}/{column}": values for column, values in table.items()}
        with replacing(self._draft / f"{number}.npz") as path, path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    @property
    def _draft(self) -> Path:
        return self._folder.with_suffix(".partial")

    @property
    def _batches(self) -> list[StoredBatch]:
        return [batch for batch in self._store.manifest.batches if batch.parts]

    def _touches(self) -> tuple[pl.DataFrame, int]:
        """The first `day` that batches added since have touched for each `meter_id`, and the first
        that withdrawn ones had."""
        rows = [pl.DataFrame(schema={"meter_id": pl.String, "day": pl.Int64})]
        if self._record is None:
            return rows[0], NO_DAY
        then = dict(self._record["batches"])
        for batch in self._batches:
            if then.pop(_name(batch), None) is None:
                index = pl.concat(self._store.index(batch))
                rows.append(
                    index.select("meter_id", day=self._first_days(batch, index["first"].to_numpy()))
                )
        touched = pl.concat(rows).group_by("meter_id").agg(pl.min("day"))
        return touched, min(then.values(), default=LATEST)

    def _first_days(self, batch: StoredBatch, seconds: Ints) -> Ints:
        """The first local days that the batch can change, where its readings start at these."""
        return wall_seconds(seconds, self._timezone) // DAY - self._reach_days[batch.id]

    @cached_property
    def _reach_days(self) -> dict[str, int]:
        batch_ids = [batch.id for batch in self._batches]
        return dict(zip(batch_ids, compute_reach_days(self._batches), strict=True))

    @cached_property
    def _peers_changed(self) -> Ints:
        kept = self._record and (self._folder / _PEERS).read_bytes()
        return self._store.tables.peers.changed_from(
            Peers(pl.read_parquet(kept)) if kept else Peers()
        )


def _name(batch: StoredBatch) -> str:
    return f"{batch.id} {batch.key}"


@cache
def _code_hash() -> str:
    """Polars counts too, since its hashes of rows may change with its version."""
    library = Path(meterwatch.__file__).parent
    files = (
        path
        for part in ("data", "detectors", "ml", "scoring")
        for path in library.glob(f"{part}/**/*.py")
    )
    return hash_of(sorted(map(file_hash, files)), pl.__version__)
