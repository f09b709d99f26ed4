"""The drop directory: which files are ready, and ingesting each of them exactly as delivered."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from meterwatch.core.files import file_hash, stamp_of, write_text
from meterwatch.core.progress import say
from meterwatch.settings.workspace import Workspace
from meterwatch.state.ingest_attempts import record_attempts
from meterwatch.state.notifications import Notification, send_notification
from meterwatch.store import deliveries
from meterwatch.store.batches import Admission
from meterwatch.store.data_folder import DIGEST
from meterwatch.store.deliveries import Delivery, Receipt, UnterminatedBatch, concatenate_files
from meterwatch.store.folders import scratch_in
from meterwatch.store.validation.attempts import IngestAttempt, RejectedFileError

SETTLE_SECONDS = 10
_UNFINISHED = (".part", ".partial", ".tmp", ".filepart", ".crdownload")


def has_pending_files(workspace: Workspace) -> bool:
    """Return whether `InboxProcessor.process_files` has anything to do."""
    try:
        return bool(_list_arrivals(workspace) or _list_pending(workspace))
    except FileNotFoundError:  # a running ingest has moved or deleted a file
        return False


class InboxProcessor:
    """Ingests the inbox's files. The caller holds the workspace's lock.

    `ingest_file` stores and commits the file at a path, and `withdraw_batch` removes a batch.
    """

    def __init__(
        self,
        workspace: Workspace,
        ingest_file: Callable[[Path], Admission],
        withdraw_batch: Callable[[str], object],
    ) -> None:
        self._workspace = workspace
        self._ingest_file, self._withdraw_batch = ingest_file, withdraw_batch
        self._rejected_directory = workspace.inbox / "refused"

    def process_files(self) -> int:
        """Ingest the files that are ready, oldest first, and return how many were rejected.

        Any other failure is raised at once. That file and the later ones stay pending, in order.
        """
        for path in _list_arrivals(self._workspace):
            deliveries.receive_file(self._workspace, path)
        rejected_count = 0
        for delivery in _list_pending(self._workspace):
            try:
                rejected_count += not self._process_delivery(delivery)
            except Exception:
                say(f"{delivery.path} was not ingested. The next run of the inbox tries again.")
                raise
        deliveries.delete_deliveries(self._workspace)
        return rejected_count

    def _process_delivery(self, delivery: Delivery) -> bool:
        """Ingest `delivery` alone, or else as the rest of an upload. Return False if rejected."""
        if not os.access(delivery.path, os.R_OK):
            self._reject_inaccessible(delivery)
            return False
        receipt = delivery.read_receipt()
        previous = None if receipt else self._find_previous(delivery)
        earlier = previous.read_receipt() if previous else receipt
        result, error = self._ingest_parts(delivery, delivery.list_parts(), earlier)
        if error and previous and delivery.may_continue(previous):
            concatenate_files(previous.list_parts(), delivery.prefix_path)
            result, _ = self._ingest_parts(delivery, [delivery.prefix_path, delivery.path], earlier)
        # The copies in refused/ of earlier parts or states of the same upload
        copies = earlier.rejected_copies if earlier and (receipt or result.has_prefix) else []
        if result.is_accepted:
            for name in (f"{name}{suffix}" for name in copies for suffix in ("", ".txt")):
                (self._rejected_directory / name).unlink(missing_ok=True)
        elif error:
            copy = self._record_rejection(delivery, error)
            concatenate_files([delivery.path], copy)
            result.rejected_copies = [*copies, copy.name]
        delivery.write_receipt(result)
        return result.is_accepted or not error

    def _ingest_parts(
        self, delivery: Delivery, parts: list[Path], earlier: Receipt | None
    ) -> tuple[Receipt, RejectedFileError | None]:
        """Ingest the concatenation of `parts`, and return its receipt and any rejection.

        `earlier` is the receipt of this delivery before it grew, or of the previous one.
        """
        signature, unterminated = stamp_of(delivery.path), earlier.unterminated if earlier else None
        with scratch_in(self._workspace) as directory:
            # The receipt describes this copy, whatever is written to the delivery meanwhile.
            snapshot = directory / delivery.path.name
            concatenate_files(parts, snapshot)
            digest = file_hash(snapshot, DIGEST)
            if (own := delivery.read_receipt()) and own.digest == digest:  # only metadata changed
                return own.model_copy(update={"signature": signature}), None
            receipt = Receipt(signature=signature, digest=digest, has_prefix=len(parts) > 1)
            try:
                batch_id = self._ingest_file(snapshot).batch_id
            except RejectedFileError as error:
                receipt.unterminated = unterminated
                return receipt, error
            self._withdraw_truncated(snapshot, unterminated)
            receipt.is_accepted = True
            receipt.unterminated = _describe_unterminated(snapshot, digest, batch_id)
        return receipt, None

    def _find_previous(self, delivery: Delivery) -> Delivery | None:
        """Return the last delivery before `delivery` that has the same file name."""
        earlier = (d for d in deliveries.list_deliveries(self._workspace) if d.path < delivery.path)
        return next((d for d in reversed(list(earlier)) if d.path.name == delivery.path.name), None)

    def _withdraw_truncated(self, path: Path, batch: UnterminatedBatch | None) -> None:
        """Withdraw `batch` if the file at `path` continues its last line."""
        if batch is None or not (self._workspace.data / batch.batch_id).exists():
            return
        with path.open("rb") as file:
            file.seek(batch.size)
            is_continued = file.read(1) not in (b"", b"\r", b"\n")
        if is_continued and _hash_prefix(path, batch.size) == batch.digest:
            self._withdraw_batch(batch.batch_id)

    def _reject_inaccessible(self, delivery: Delivery) -> None:
        """Move `delivery`, which cannot be read or copied, to inbox/refused/."""
        message = f"{delivery.path.name} cannot be opened for reading. Check its permissions."
        attempt = IngestAttempt(delivery.path.name, "unreadable", cause=message)
        delivery.path.replace(self._record_rejection(delivery, RejectedFileError(message, attempt)))

    def _record_rejection(self, delivery: Delivery, error: RejectedFileError) -> Path:
        """Record and announce `error`, and return the path in inbox/refused/ for the file."""
        copy = self._rejected_directory / f"{delivery.path.parent.name}-{delivery.path.name}"
        cause_path = copy.with_name(f"{copy.name}.txt")
        record_attempts(self._workspace, [replace(error.attempt, inbox_copy=copy.name)])
        write_text(cause_path, f"{error}\n")
        say(f"{delivery.path.name} was refused: {error}")
        text = f"{delivery.path.name} in the inbox was refused."
        send_notification(self._workspace, Notification("data_fault", text, str(cause_path)))
        return copy


def _list_arrivals(workspace: Workspace) -> list[Path]:
    """Return the files in inbox/ that no process seems to be writing, oldest first."""
    timestamps = {}
    for path in workspace.inbox.glob("[!.]*"):
        with suppress(FileNotFoundError):
            if path.is_file() and path.suffix not in _UNFINISHED and _has_settled(path):
                timestamps[path] = path.stat().st_mtime
    return sorted(timestamps, key=lambda path: (timestamps[path], path.name))


def _list_pending(workspace: Workspace) -> list[Delivery]:
    """Return the deliveries that were never ingested, or have grown and settled again."""
    return [
        delivery
        for delivery in deliveries.list_deliveries(workspace)
        if delivery.is_pending() and (not delivery.read_receipt() or _has_settled(delivery.path))
    ]


def _has_settled(path: Path) -> bool:
    is_unchanged = time.time() - path.stat().st_ctime > SETTLE_SECONDS
    return is_unchanged and not deliveries.is_open_for_writing(path)


def _describe_unterminated(path: Path, digest: str, batch_id: str) -> UnterminatedBatch | None:
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(size - 1)
        is_terminated = file.read(1) in (b"\r", b"\n")
    return None if is_terminated else UnterminatedBatch(batch_id=batch_id, size=size, digest=digest)


def _hash_prefix(path: Path, size: int) -> str:
    """Return the digest of the first `size` bytes of `path`."""
    digest = hashlib.new(DIGEST)
    with path.open("rb") as file:
        while block := file.read(min(2**22, size - file.tell())):
            digest.update(block)
    return digest.hexdigest()
