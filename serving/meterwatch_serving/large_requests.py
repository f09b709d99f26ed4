"""A worker process for large requests, whose parsing would hold the GIL against small ones."""

import asyncio
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing import get_context
from pathlib import Path

from meterwatch.core.processes import die_with_owner
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.settings.workspace import Workspace
from meterwatch.store import Store
from meterwatch.store.manifest import Manifest
from meterwatch.trained import TrainedModel
from meterwatch_serving.authentication import DataAccess
from meterwatch_serving.judging import Judgement, judge
from meterwatch_serving.known import KnownFleet
from meterwatch_serving.replies import RefusalError

LARGE_BYTES = 2**19
MANY_METERS = 25
"""A short body can still name many meters, each with a long stored history."""


def is_large(body: bytes) -> bool:
    return len(body) > LARGE_BYTES or body.count(b'"meter_id"') > MANY_METERS


@dataclass(frozen=True)
class _Served:
    """What the endpoint answered from when a request came, for the worker to load too."""

    models: tuple[tuple[str, Path, int | None], ...]  # detector, folder, version
    settings: str
    store: tuple[str, str] | None  # its workspace and its manifest


class Worker:
    """It starts with the first large request, and again if it has died."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    async def judge(
        self, body: bytes, scorer: Scorer, known: KnownFleet, access: DataAccess
    ) -> Judgement:
        workspace, store = known.workspace, known.store
        served = _Served(
            tuple((name, each.folder, each.version) for name, each in scorer.models.items()),
            scorer.settings.model_dump_json(),
            (str(workspace.root), store.manifest.model_dump_json())
            if workspace and store
            else None,
        )
        pool = self._pool = self._pool or ProcessPoolExecutor(1, get_context("spawn"), _start)
        try:
            return await asyncio.get_running_loop().run_in_executor(
                pool, _judge, body, served, access
            )
        except BrokenProcessPool:
            if self._pool is pool:
                self._pool = None
            raise RefusalError(503, "The worker for large requests stopped. Try again.") from None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def _start() -> None:
    die_with_owner()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(10)  # small requests come first on a busy machine


def _judge(body: bytes, served: _Served, access: DataAccess) -> Judgement:
    return judge(body, _scorer(served.models, served.settings), _known(served.store), access)


@lru_cache(maxsize=1)
def _scorer(models: tuple[tuple[str, Path, int | None], ...], settings: str) -> Scorer:
    loaded = {name: TrainedModel.load(folder, version) for name, folder, version in models}
    return Scorer(loaded, Settings.model_validate_json(settings))


@lru_cache(maxsize=1)
def _known(store: tuple[str, str] | None) -> KnownFleet:
    if store is None:
        return KnownFleet()
    workspace = Workspace(Path(store[0]))
    return KnownFleet(workspace, Store(workspace.store, Manifest.model_validate_json(store[1])))
