"""What the endpoint was sent and what it answered, kept for a while so that drift can be seen."""

import datetime as dt
import json
import sqlite3
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from meterwatch.data.readings import DAY, Readings, offsets_of
from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.store.erasures import Erasures

_SETUP = """
PRAGMA page_size = 16384;  -- rows are large, and each page written is a system call
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS traffic (
    arrived REAL, meter_id TEXT, interval INTEGER, result TEXT,
    steps BLOB, kwh BLOB, estimated BLOB, export_kwh BLOB
);
CREATE INDEX IF NOT EXISTS by_arrival ON traffic (arrived);
CREATE INDEX IF NOT EXISTS by_meter ON traffic (meter_id, arrived);
"""
_BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_DELETE_OLDEST = """
DELETE FROM traffic WHERE rowid IN (SELECT rowid FROM traffic ORDER BY arrived LIMIT 10)
"""


@dataclass(frozen=True)
class Exchange:
    """One request's readings as they were sent, and a result for each of its meters."""

    arrived: dt.datetime
    readings: Readings
    results: Sequence[Mapping[str, Any]]


def record(workspace: Workspace, exchanges: Iterable[Exchange]) -> None:
    """Add these, all or none, and delete what is past the age or the size in the settings."""
    limits = workspace.settings.serving
    with _database(workspace) as database:
        database.execute("BEGIN IMMEDIATE")  # an erasure is now either on record, or yet to delete
        rows = [row for exchange in exchanges for row in _rows(exchange)]
        erased = Erasures.of(workspace).among(row[1] for row in rows)
        kept = (row for row in rows if row[1] not in erased)
        database.executemany("INSERT INTO traffic VALUES (?, ?, ?, ?, ?, ?, ?, ?)", kept)
        database.execute("DELETE FROM traffic WHERE arrived < ?", [_oldest_kept(workspace)])
        while database.execute(_BYTES_IN_USE).fetchone()[0] > limits.max_recorded_mb * 1e6:
            database.execute(_DELETE_OLDEST)


def recent_traffic(workspace: Workspace, since: dt.datetime) -> Readings:
    """The readings that arrived from `since` on, plausible or not, whatever their own dates.

    A meter's requests are merged, and the later reading wins. Here alone a gap has a row, with
    NaN for its kWh, so that a feed that sends nothing but gaps can be seen.
    """
    rows = _arrived_since(workspace, since, "meter_id, interval, steps, kwh, estimated, export_kwh")
    return Readings.concatenate([_merged(sent) for _, sent in groupby(rows, itemgetter(0))])


def recent_results(workspace: Workspace, since: dt.datetime) -> list[dict[str, Any]]:
    """The last answer given about each meter from `since` on, as JSON held it."""
    latest = dict(_arrived_since(workspace, since, "meter_id, result"))
    return [json.loads(result) for result in latest.values()]


def meters_by_day(workspace: Workspace) -> dict[int, int]:
    """How many distinct meters arrived on each UTC day that is still on record."""
    query = f"SELECT CAST(arrived / {DAY} AS INT), count(DISTINCT meter_id) FROM traffic GROUP BY 1"
    return dict(_selected(workspace, query))


def recorded_meters(workspace: Workspace, among: Collection[str]) -> set[str]:
    known = _selected(workspace, "SELECT DISTINCT meter_id FROM traffic")
    return {meter_id for (meter_id,) in known if meter_id in among}


def forget(workspace: Workspace, meter_ids: Collection[str]) -> None:
    """SQLite overwrites what it deletes, but its log keeps old pages until it is emptied."""
    if not traffic_path(workspace).exists():
        return
    with _database(workspace) as database:
        database.executemany("DELETE FROM traffic WHERE meter_id = ?", [[m] for m in meter_ids])
        database.commit()
        database.execute("VACUUM")
        if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise MeterwatchError("The endpoint's traffic is being read. Run the command again.")


def traffic_path(workspace: Workspace) -> Path:
    return workspace.state / "traffic.db"


@contextmanager
def _database(workspace: Workspace) -> Iterator[sqlite3.Connection]:
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    traffic_path(workspace).touch(mode=0o600)
    with closing(sqlite3.connect(traffic_path(workspace), timeout=30)) as database, database:
        database.executescript(_SETUP)
        yield database


def _oldest_kept(workspace: Workspace) -> float:
    return time.time() - workspace.settings.serving.retention_days * DAY


def _arrived_since(workspace: Workspace, since: dt.datetime, columns: str) -> Iterator[Any]:
    return _selected(
        workspace,
        f"SELECT {columns} FROM traffic INDEXED BY by_meter WHERE arrived >= ? "
        "ORDER BY meter_id, arrived, rowid",
        max(since.timestamp(), _oldest_kept(workspace)),
    )


def _selected(workspace: Workspace, query: str, *values: float) -> Iterator[Any]:
    if traffic_path(workspace).exists():
        with _database(workspace) as database:
            yield from database.execute(query, values)


def _rows(exchange: Exchange) -> Iterator[tuple[Any, ...]]:
    readings = exchange.readings
    for meter, result in enumerate(exchange.results):
        rows = readings.rows(meter)
        steps = np.diff(readings.seconds[rows], prepend=0).astype("<i8")
        yield (
            exchange.arrived.timestamp(),
            readings.meter_ids[meter],
            int(readings.intervals[meter]),
            json.dumps(result, default=str),
            zlib.compress(steps.tobytes(), 1),
            *(
                None if column is None else column[rows].astype(dtype).tobytes()
                for column, dtype in [
                    (readings.kwh, "<f8"),
                    (readings.estimated, "?"),
                    (readings.export_kwh, "<f8"),
                ]
            ),
        )


def _readings(row: tuple[Any, ...]) -> Readings:
    meter_id, interval, steps, kwh, estimated, export_kwh = row
    seconds = np.frombuffer(zlib.decompress(steps), "<i8").cumsum()
    return Readings(
        [meter_id],
        np.array([interval]),
        offsets_of([len(seconds)]),
        seconds,
        np.frombuffer(kwh, "<f8").copy(),
        None if estimated is None else np.frombuffer(estimated, "?").copy(),
        None if export_kwh is None else np.frombuffer(export_kwh, "<f8").copy(),
    )


def _merged(rows: Iterable[tuple[Any, ...]]) -> Readings:
    """One meter's requests as one. Readings of different lengths don't mix: the later stay."""
    requests = map(_readings, rows)
    merged = next(requests)
    for later in requests:
        same_interval = later.intervals[0] == merged.intervals[0]
        merged = _overlaid(merged, later) if same_interval else later
    return merged


def _overlaid(earlier: Readings, later: Readings) -> Readings:
    both = Readings.concatenate([later, earlier])
    gaps_last = np.argsort(np.isnan(both.kwh), kind="stable")
    seconds, first = np.unique(both.seconds[gaps_last], return_index=True)
    columns = (both.kwh, both.estimated, both.export_kwh)
    kept: list[Any] = [None if column is None else column[gaps_last[first]] for column in columns]
    return Readings(later.meter_ids, later.intervals, offsets_of([len(seconds)]), seconds, *kept)
