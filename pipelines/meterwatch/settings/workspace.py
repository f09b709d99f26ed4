"""A workspace is a folder. This module knows where everything in it lives."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from meterwatch.core.files import read_json, write_json
from meterwatch.core.progress import say
from meterwatch.errors import MeterwatchError
from meterwatch.settings import Settings, load_settings

FORMAT = 3
MARKER = "meterwatch.json"
CACHE = ".meterwatch-cache"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, folder: Path | str = ".") -> Workspace:
        root = Path(folder).resolve()
        if not (root / MARKER).is_file():
            raise MeterwatchError(
                f"{root} is not a workspace. Make one with `meterwatch init`, "
                "or name one with --workspace."
            )
        if (stored := cls(root).format) > FORMAT:
            raise MeterwatchError(
                f"This workspace has format {stored}, and this release reads up to {FORMAT}. "
                "Upgrade Meterwatch to open it."
            )
        return cls(root)

    @property
    def format(self) -> int:
        """The version it is stored in. `migrations.upgrade` brings an older one up to `FORMAT`."""
        return int(read_json(self.root / MARKER)["format"])

    @property
    def id(self) -> str:
        """Tells it from others on a shared MLflow or Prefect. A copy or a clone has the same."""
        found = read_json(self.root / MARKER).get("id")
        if not (isinstance(found, str) and re.fullmatch(r"[a-z0-9-]{1,40}", found)):
            raise MeterwatchError(
                f'{self.root / MARKER} needs an "id" of up to 40 small letters, digits and hyphens.'
            )
        return found

    def write_marker(self, format_version: int = FORMAT) -> None:
        """Mark the directory as a workspace of `format_version`, with a new id if it has none."""
        path = self.root / MARKER
        previous = read_json(path) if path.exists() else {}
        write_json(path, {"format": format_version, "id": previous.get("id", secrets.token_hex(4))})

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.root / "params.yaml")

    @property
    def data(self) -> Path:
        """Files as the user gave them, a folder per batch, versioned by DVC."""
        return self.root / "data"

    @property
    def outcome_snapshot(self) -> Path:
        """The database's inspections as the last training saw them. Hidden, so it is no batch."""
        return self.data / ".outcomes.parquet"

    @property
    def store(self) -> Path:
        """The same data, read and checked. The `read` stage can always make it again."""
        return self.root / "store"

    @property
    def cache(self) -> Path:
        """What makes nights quick. It changes no result, and can be deleted at any time."""
        return self.root / CACHE

    @property
    def build(self) -> Path:
        """What the training stages make."""
        return self.root / "build"

    @property
    def request(self) -> Path:
        """What `train` was last asked for. Git tracks it, so that any run can be repeated."""
        return self.root / "train.json"

    @property
    def reports(self) -> Path:
        """Pages for people: Data Docs, reviews and drift checks."""
        return self.root / "reports"

    @property
    def inbox(self) -> Path:
        """Files that wait for `meterwatch up`, or the next `monitor`, to ingest them."""
        return self.root / "inbox"

    @property
    def state(self) -> Path:
        """What git doesn't track and no stage can remake: the databases and the models."""
        return self.root / ".meterwatch"

    @property
    def database(self) -> Path:
        """The state database, unless METERWATCH_DATABASE_URL names one in PostgreSQL."""
        return self.state / "state.db"

    @property
    def registry(self) -> Path:
        """MLflow's database, unless MLFLOW_TRACKING_URI names a shared one."""
        return self.state / "mlflow.db"

    @property
    def models(self) -> Path:
        """Copies of registered versions, by their hash. Each is fetched again when missing."""
        return self.state / "models"

    @property
    def scratch(self) -> Path:
        """Belongs to whoever holds the lock, and is emptied when the lock is taken."""
        return self.state / "scratch"

    @contextmanager
    def lock(self, purpose: str, name: str = "workspace") -> Iterator[None]:
        """Wait for other writers. The system frees the lock of a process that dies."""
        self.state.mkdir(mode=0o700, exist_ok=True)
        lock, holder = FileLock(self.state / f"{name}.lock"), self.state / f"{name}.holder"
        try:
            lock.acquire(blocking=False)
        except Timeout:
            other = holder.read_text() if holder.exists() else "another command"
            say(f"Waiting for {other} to finish: a workspace has one writer at a time.")
            lock.acquire()
        try:
            holder.write_text(purpose)
            yield
        finally:
            lock.release()
