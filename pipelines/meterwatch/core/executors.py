"""Who does a list of independent jobs: this machine, or a cluster's workers."""

import os
import re
import socket
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import psutil

from meterwatch.core.files import hash_of
from meterwatch.errors import MeterwatchError

if TYPE_CHECKING:
    from distributed import Client


MAX_THREADS = 8  # each holds a partition in memory
WAIT_SECONDS = 30
LONGEST_RUN_SECONDS = 7 * 24 * 3600


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many jobs that each fill a machine can run at once."""

    def share(self, folder: Path) -> AbstractContextManager[str]:
        """A URI under which jobs find this folder's files for the length of the block."""

    def map[Job, Done](
        self, work: Callable[[Job], Done], jobs: Iterable[Job]
    ) -> Iterator[Done]: ...


class ThisMachine:
    workers = 1

    def share(self, folder: Path) -> AbstractContextManager[str]:
        return nullcontext(str(folder))

    def map[Job, Done](self, work: Callable[[Job], Done], jobs: Iterable[Job]) -> Iterator[Done]:
        return map(work, jobs)


def in_threads[Job, Done](work: Callable[[Job], Done], jobs: Iterable[Job]) -> Iterator[Done]:
    """Like `map`, on every core, and drawing no more jobs ahead than there are threads."""
    threads = min(os.process_cpu_count() or 1, MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Done]] = deque()
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@dataclass(frozen=True)
class Cluster:
    """Dask workers, which reach data only through shared storage."""

    client: Client
    storage: str

    @property
    def workers(self) -> int:
        return max(1, len(self.client.nthreads()))

    @contextmanager
    def share(self, folder: Path) -> Iterator[str]:
        import fsspec

        remove_abandoned_copies(self.storage)
        name = f"copy-{_machine()}-{os.getpid()}-{time.time():.0f}-{uuid.uuid4().hex}"
        uri = f"{self.storage.rstrip('/')}/{name}"
        storage, path = fsspec.url_to_fs(uri, use_listings_cache=False)
        storage.put(f"{folder}/", path, recursive=True)
        try:
            yield uri
        finally:
            storage.rm(path, recursive=True)

    def map[Job, Done](self, work: Callable[[Job], Done], jobs: Iterable[Job]) -> Iterator[Done]:
        # Dask runs a lost worker's jobs again, and each result is collected once, in order.
        for future in self.client.map(work, list(jobs), pure=False):
            yield future.result()
            future.release()


def remove_abandoned_copies(uri: str) -> None:
    """Those that `Cluster.share` made for a process of this machine that is gone, or long ago."""
    import fsspec

    storage, root = fsspec.url_to_fs(uri, use_listings_cache=False)
    for path in storage.ls(root, detail=False) if storage.exists(root) else []:
        if made := re.search(r"/copy-(\w+)-(\d+)-(\d+)-\w{32}/?$", path):
            killed = made[1] == _machine() and not psutil.pid_exists(int(made[2]))
            if killed or time.time() - int(made[3]) > LONGEST_RUN_SECONDS:
                storage.rm(path, recursive=True)


def _machine() -> str:
    return hash_of(socket.gethostname())


@contextmanager
def executor_for(scheduler: str | None, storage: str | None) -> Iterator[Executor]:
    """The Dask cluster at `scheduler`, or this machine if there is none."""
    if scheduler is None:
        yield ThisMachine()
    else:
        with _connect(scheduler) as client:
            yield Cluster(client, str(storage))


def _connect(scheduler: str) -> Client:
    try:
        from distributed import Client
    except ImportError:
        raise MeterwatchError(
            "cluster.scheduler is set, but Dask is missing. Install Meterwatch's `cluster` extra."
        ) from None
    try:
        client = Client(scheduler, timeout=WAIT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=WAIT_SECONDS)
    except OSError:
        raise MeterwatchError(
            f"No Dask scheduler with a worker answers at {scheduler}. "
            "Start one, or clear cluster.scheduler in params.yaml."
        ) from None
    return client
