"""What the screen remembers across restarts: six weeks a meter, and who is waiting to be sent."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.errors import MeterwatchError
from meterwatch_serving.edge.rules import DAY, WEEK_DAYS
from meterwatch_serving.edge.stream import Reading

KEPT_DAYS = 42
"""Enough for a verdict even on a meter that the workspace has never seen."""
MAX_METERS = 100_000

_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS meters (
    id INTEGER PRIMARY KEY, meter_id TEXT UNIQUE, zoned INTEGER, latest INTEGER,
    screened_day INTEGER, held INTEGER
);
CREATE INDEX IF NOT EXISTS waiting ON meters (held) WHERE held;
CREATE TABLE IF NOT EXISTS readings (
    meter INTEGER, second INTEGER, kwh REAL, estimated INTEGER, PRIMARY KEY (meter, second)
) WITHOUT ROWID;
"""


class Meter(NamedTuple):
    id: int
    meter_id: str
    zoned: bool
    latest: int
    screened_day: int
    """The last day that needs no more screening."""


class Window(NamedTuple):
    seconds: Ints
    kwh: Floats
    estimated: Flags


_METER = ", ".join(Meter._fields)


@contextmanager
def open_state(path: Path) -> Iterator[State]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        database = sqlite3.connect(path, timeout=0)
    except OSError as error:
        raise MeterwatchError(f"Cannot write {path}: {error.strerror}. Set --state.") from None
    try:
        with closing(database):
            database.executescript(_SETUP)
            yield State(database)
    except sqlite3.Error as error:
        raise MeterwatchError(
            f"Cannot keep the screen's state in {path}: {error}. "
            "Give each screen its own --state, on a disk with room."
        ) from None


class State:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run, self.save = database.execute, database.commit

    def add(self, reading: Reading) -> Meter:
        """A reading that is sent again replaces the first."""
        meter = self._meter(reading)
        if meter.zoned != reading.zoned:
            raise MeterwatchError("a meter's timestamps must all have an offset, or none")
        # One stamp from the future would push the window past all that follow.
        future = time.time() + 2 * DAY
        if reading.second > max(future, meter.latest + 2 * DAY):
            raise MeterwatchError("its timestamp is in the future")
        if reading.second < (meter.latest // DAY - KEPT_DAYS) * DAY:
            if meter.latest < future:
                raise MeterwatchError(f"it is over {KEPT_DAYS} days behind the meter's latest")
            meter = meter._replace(latest=reading.second, screened_day=0)
            self._run("DELETE FROM readings WHERE meter = ?", (meter.id,))
            self._run("REPLACE INTO meters VALUES (?, ?, ?, ?, ?, 0)", meter)
        row = (meter.id, reading.second, reading.kwh, reading.estimated)
        self._run("REPLACE INTO readings VALUES (?, ?, ?, ?)", row)
        if reading.second > meter.latest:
            self._run("UPDATE meters SET latest = ? WHERE id = ?", (reading.second, meter.id))
            oldest = (reading.second // DAY - KEPT_DAYS) * DAY
            self._run("DELETE FROM readings WHERE meter = ? AND second < ?", (meter.id, oldest))
        return meter

    def same_time(self, meter: Meter, second: int) -> Floats:
        """Those that exist of this reading and the ones at its time on the seven days before."""
        times = range(second - WEEK_DAYS * DAY, second + 1, DAY)
        rows = self._run(
            "SELECT kwh FROM readings WHERE meter = ? AND second IN (?, ?, ?, ?, ?, ?, ?, ?) "
            "ORDER BY second",
            (meter.id, *times),
        )
        return np.array([kwh for (kwh,) in rows])

    def window(self, meter: Meter) -> Window:
        query = "SELECT second, kwh, estimated FROM readings WHERE meter = ? ORDER BY second"
        seconds, kwh, estimated = np.array(self._run(query, (meter.id,)).fetchall()).T
        return Window(seconds.astype(np.int64), kwh, estimated.astype(bool))

    def screened(self, meter: Meter, day: int) -> None:
        self._run("UPDATE meters SET screened_day = ? WHERE id = ?", (day, meter.id))

    def hold(self, meter: Meter) -> None:
        """A meter waits once however often it is escalated, so an outage fills no disk."""
        self._run("UPDATE meters SET held = max(held, 1) WHERE id = ?", (meter.id,))

    def postpone(self, meter: Meter) -> None:
        """To the back of the queue, in case it is this meter that makes the endpoint fail."""
        self._run("UPDATE meters SET held = held + 1 WHERE id = ?", (meter.id,))

    def release(self, meter: Meter) -> None:
        self._run("UPDATE meters SET held = 0 WHERE id = ?", (meter.id,))

    def held(self) -> list[Meter]:
        query = f"SELECT {_METER} FROM meters WHERE held ORDER BY held, id"
        return list(map(Meter._make, self._run(query)))

    def _meter(self, reading: Reading) -> Meter:
        query = f"SELECT {_METER} FROM meters WHERE meter_id = ?"
        if row := self._run(query, (reading.meter_id,)).fetchone():
            return Meter._make(row)
        (count,) = self._run("SELECT coalesce(max(id), 0) FROM meters").fetchone()
        if count >= MAX_METERS:
            raise MeterwatchError(f"one screen follows at most {MAX_METERS:,} meters")
        meter = Meter(count + 1, reading.meter_id, reading.zoned, reading.second, 0)
        self._run("INSERT INTO meters VALUES (?, ?, ?, ?, ?, 0)", meter)
        return meter
