"""The list of what the store holds. It has no times or machine paths: later stages depend on it."""

import re
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from meterwatch.data.readings import DAY
from meterwatch.data.series.resolutions import CONTEXT_DAYS

MANIFEST = "manifest.json"
CONTENTS = "contents.json"  # in a batch's folder: its entry for the manifest
BLOCK_DAYS = 28
"""The table of meters' days has a folder per block, numbered by `day // BLOCK_DAYS`."""


BATCH_ID = re.compile(r"(\d+)-[0-9a-f]{8}")


def number_of(batch_id: str) -> int:
    """0 for a file that was put in data/ by hand."""
    found = BATCH_ID.fullmatch(batch_id)
    return int(found[1]) if found else 0


class Part(BaseModel):
    file: str
    low: int  # the least and the greatest hash of its meters
    high: int
    readings: int


class StoredBatch(BaseModel):
    """One file of the user's, read. Its folder in the store is named `key`."""

    id: str
    file: str
    key: str
    logged: bool = False
    named_by_file: bool = False  # the file's name is its meter's id
    rows: dict[str, int] = {}  # by table
    meters: int = 0
    first: int | None = None  # UTC seconds, of readings and feeder supply
    last: int | None = None
    parts: list[Part] = []
    channels: bool = False  # some of its meters are stored by channel
    reach_days: int = 0  # how far beyond its own stamps it can change a meter's use
    doubt: str | None = None  # why the file would be refused if it were ingested now

    @property
    def files(self) -> list[str]:
        tables = [f"{table}.parquet" for table in self.rows if table != "readings"]
        return [*tables, *(part.file for part in self.parts)]

    def overlaps(self, first: int, last: int) -> bool:
        if self.first is None or self.last is None:
            return False
        return self.first <= last and first <= self.last


def compute_reach_days(batches: Sequence[StoredBatch]) -> list[int]:
    """Return, per batch, how many days beyond its own timestamps it can change a meter's use.

    A batch also bears on the rows of nearby batches that are classified by their context.
    """
    margin = CONTEXT_DAYS * DAY
    firsts = np.array([batch.first or 0 for batch in batches], np.int64)
    lasts = np.array([batch.last or 0 for batch in batches], np.int64)
    # A remainder from before format 3 has no `reach_days` for its single timestamp.
    needs_context = np.array(
        [bool(b.parts and (b.reach_days or b.first == b.last)) for b in batches], bool
    )
    started = np.searchsorted(np.sort(firsts[needs_context]), lasts + margin, "right")
    ended = np.searchsorted(np.sort(lasts[needs_context]), firsts - margin)
    return [
        max(batch.reach_days, CONTEXT_DAYS * bool(batch.parts and is_near))
        for batch, is_near in zip(batches, started > ended, strict=True)
    ]


class Manifest(BaseModel):
    batches: list[StoredBatch] = []  # in the order they were ingested
    meter_days: dict[int, str] = {}  # the folder of each block that has rows
    feeder_days: str | None = None  # the folder of that table
    peer_days: str | None = None
    timezone: str = "UTC"  # this and the next: the settings that the batches were read with
    max_kw: float | None = None
    watermark_day: int | None = None
    report_days: dict[str, int | None] = {}  # by batch id: when its undated inspections count from

    @property
    def newest(self) -> int:
        return max((number_of(batch.id) for batch in self.batches), default=0)

    @property
    def folders(self) -> list[str]:
        derived = [*self.meter_days.values(), self.feeder_days, self.peer_days]
        return [*(batch.key for batch in self.batches), *filter(None, derived)]
