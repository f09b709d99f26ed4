"""Keeps traffic for the monitor, without making any request wait for the disk."""

import logging
import sqlite3
import threading
import time

from meterwatch.settings.workspace import Workspace
from meterwatch.store import traffic
from meterwatch_serving import metrics

FLUSH_SECONDS = 0.5
EXPIRY_SECONDS = 3600
MAX_WAITING_READINGS = 8_000_000
_READINGS_PER_RESULT = 50  # which take about as much memory

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._waiting: list[traffic.Exchange] = []
        self._weight = 0
        self._next_expiry = 0.0
        self._failing = False
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, exchange: traffic.Exchange) -> None:
        """If the disk can't keep up, monitoring gets a sample and memory stays bounded."""
        if not self._workspace.settings.serving.record:
            return
        with self._lock:
            if self._weight > MAX_WAITING_READINGS:
                metrics.UNRECORDED.inc()
                return
            self._waiting.append(exchange)
            self._weight += len(exchange.readings.kwh)
            self._weight += len(exchange.results) * _READINGS_PER_RESULT

    def close(self) -> None:
        """Write what is still waiting."""
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closing.wait(FLUSH_SECONDS):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        with self._lock:
            exchanges, self._waiting, self._weight = self._waiting, [], 0
        if not exchanges and not self._expiry_is_due():
            return
        self._next_expiry = time.monotonic() + EXPIRY_SECONDS
        try:
            traffic.record(self._workspace, exchanges)
        except (OSError, sqlite3.Error) as error:
            metrics.UNRECORDED.inc(len(exchanges))
            if not self._failing:
                log.warning("Scoring goes on, but traffic cannot be recorded: %s", error)
            self._failing = True
        else:
            self._failing = False

    def _expiry_is_due(self) -> bool:
        """Old readings must go even when no new ones come."""
        is_time = time.monotonic() >= self._next_expiry
        return is_time and traffic.traffic_path(self._workspace).exists()
