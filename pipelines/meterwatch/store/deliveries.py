"""Files that an ingest has moved out of inbox/, each in its own directory in inbox/.received/.

A delivery is moved before it is read, so a later file of the same name is a separate delivery. It
is kept for `RETENTION` after its ingest, since a stalled writer may still add to it: through a
descriptor that it holds, or by appending to the name, which creates a file with only the rest.
"""

import datetime as dt
import fcntl
import shutil
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from pydantic import BaseModel, Field

from meterwatch.core.files import replacing, stamp_of, write_text
from meterwatch.settings.workspace import Workspace

DIRECTORY = ".received"
RETENTION = dt.timedelta(days=7)
_BINARY_SIGNATURES = (b"PAR1", b"PK\x03\x04", b"\x1f\x8b")
_HEAD_BYTES, _HEAD_LINE_COUNT = 2**20, 20


class UnterminatedBatch(BaseModel):
    """A batch whose bytes end within a line, so that its last value may be truncated."""

    batch_id: str
    size: int
    digest: str


class Receipt(BaseModel):
    """The result of a delivery's ingest. It is written last, so without it the ingest repeats."""

    signature: tuple[int, int, int] | None
    """Of the delivered file, from before it was read."""
    digest: str
    """Of the bytes that were read, with any prefix."""
    is_accepted: bool = False
    has_prefix: bool = False
    unterminated: UnterminatedBatch | None = None
    rejected_copies: list[str] = []
    """Names in inbox/refused/ of this delivery and of the parts that it continues."""
    created_at: dt.datetime = Field(default_factory=lambda: dt.datetime.now(dt.UTC))


@dataclass(frozen=True)
class Delivery:
    path: Path

    @property
    def prefix_path(self) -> Path:
        """The bytes of the earlier deliveries that this one continues."""
        return self.path.with_name(".prefix")

    def read_receipt(self) -> Receipt | None:
        path = self.path.with_name(".receipt.json")
        return Receipt.model_validate_json(path.read_bytes()) if path.exists() else None

    def write_receipt(self, receipt: Receipt) -> None:
        write_text(self.path.with_name(".receipt.json"), receipt.model_dump_json())

    def is_pending(self) -> bool:
        """Return whether the file may hold bytes that were not read yet."""
        receipt = self.read_receipt()
        return receipt is None or receipt.signature != stamp_of(self.path)

    def list_parts(self) -> list[Path]:
        """Return the files whose concatenation was last read as this delivery."""
        receipt = self.read_receipt()
        return [self.prefix_path, self.path] if receipt and receipt.has_prefix else [self.path]

    def may_continue(self, previous: Delivery) -> bool:
        """Return whether this file could be the rest of `previous`, and not a file of its own.

        A file of its own starts with a binary format's signature, or repeats a header line.
        """
        own_lines, receipt = _read_first_lines(self.path), previous.read_receipt()
        lines = _read_first_lines(previous.list_parts()[0])
        if not (own_lines and lines and receipt) or own_lines[0].startswith(_BINARY_SIGNATURES):
            return False
        if lines[0].startswith(_BINARY_SIGNATURES):  # such a file is accepted only when complete
            return not receipt.is_accepted
        # A series of rejected files under a new header is no upload. Short fragments can be equal.
        headers = [line for line in _read_first_lines(previous.path)[:1] if len(line) > 20]
        return not any(
            line.endswith((b"\n", b"\r")) for line in set(own_lines) & {*lines, *headers}
        )


def receive_file(workspace: Workspace, path: Path) -> None:
    """Move `path` out of the inbox in one step, after every earlier delivery."""
    root = workspace.inbox / DIRECTORY
    root.mkdir(mode=0o700, exist_ok=True)
    number = max([time.time_ns(), *(int(earlier.name) + 1 for earlier in root.glob("[0-9]*"))])
    (root / str(number)).mkdir()
    target = root / str(number) / path.name
    with suppress(FileNotFoundError):  # the sender has renamed or deleted it
        if path.is_symlink():  # a relative link would break in another directory
            target.symlink_to(path.resolve())
            path.unlink()
        else:
            path.rename(target)


def list_deliveries(workspace: Workspace) -> list[Delivery]:
    """Return the deliveries, oldest first."""
    return [Delivery(path) for path in sorted(workspace.inbox.glob(f"{DIRECTORY}/[0-9]*/[!.]*"))]


def delete_deliveries(workspace: Workspace, retention: dt.timedelta = RETENTION) -> None:
    """Delete the deliveries that were read to their end at least `retention` ago.

    The caller holds the workspace's lock.
    """
    cutoff = dt.datetime.now(dt.UTC) - retention
    for delivery in list_deliveries(workspace):
        is_expired = (receipt := delivery.read_receipt()) and receipt.created_at <= cutoff
        if is_expired and not is_open_for_writing(delivery.path) and not delivery.is_pending():
            delivery.path.unlink()  # first: a file without its receipt would be ingested again
    for directory in workspace.inbox.glob(f"{DIRECTORY}/[0-9]*"):
        if not any(directory.glob("[!.]*")):
            shutil.rmtree(directory)


def concatenate_files(sources: list[Path], target: Path) -> None:
    with replacing(target) as temporary_path, temporary_path.open("wb") as output:
        for source in sources:
            with source.open("rb") as file:
                shutil.copyfileobj(file, output)


def is_open_for_writing(path: Path) -> bool:
    """Return True if a process is known to have `path` open for writing.

    Linux denies a read lease in that case. It cannot tell for another user's file or over a
    network, and other systems have no leases: the result is then False.
    """
    try:
        with path.open("rb") as file:
            # A writer that opens the file during the lease causes a signal. SIGURG is ignored.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return not _is_on_network(path)
    except OSError, AttributeError:
        pass
    return False


def _is_on_network(path: Path) -> bool:
    """NFS and SMB clients also deny a lease whenever the server has granted no delegation."""
    mounts = (
        m for m in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(m.mountpoint)
    )
    mount = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    return mount is not None and mount.fstype.startswith(("nfs", "cifs", "smb"))


def _read_first_lines(path: Path) -> list[bytes]:
    """Return the first lines of `path` that are not blank, with their line endings."""
    with path.open("rb") as file:
        lines = file.read(_HEAD_BYTES).splitlines(keepends=True)
    return [line for line in lines if line.strip()][:_HEAD_LINE_COUNT]
