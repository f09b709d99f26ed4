"""The inbox loses no delivered row, whatever the sender or the machine does meanwhile."""

import datetime as dt
import errno
import os
import random
import sys
from contextlib import suppress
from itertools import count, pairwise

import polars as pl
import pytest

from meterwatch.errors import MeterwatchError
from meterwatch.operations.ingest import ingest_files
from meterwatch.state.ingest_attempts import list_rejected, list_unresolved, read_accepted
from meterwatch.store import Store, batches, deliveries
from meterwatch.store.staging import staging
from meterwatch_flows import inbox
from tests.data_in.support import START, frame_of, rows_of

# The id is last, so a truncated line can create a meter as well as change a value.
TEXT = "timestamp,kwh,meter_id\n" + "".join(
    f"2024-03-12 0{hour}:00,{kwh},M123\n" for hour, kwh in enumerate([1.25, 0.75, 1.5, 0.25])
)
EXPECTED = [("M123", 1.25), ("M123", 0.75), ("M123", 1.5), ("M123", 0.25)]


@pytest.fixture
def path(workspace, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLE_SECONDS", -1)
    workspace.inbox.mkdir()
    return workspace.inbox / "readings.csv"


def process_inbox(workspace, during_ingest=lambda: None):
    """Run the inbox without Prefect, git and DVC, and return the number of rejected files."""

    def ingest_file(file):
        with staging(workspace, [file]) as staged:
            (admission,) = ingest_files(workspace, staged.result(), record_rejection=False)
        during_ingest()
        batches.refresh(workspace)
        return admission

    def withdraw_batch(batch_id):
        batches.withdraw(workspace, batch_id)
        batches.refresh(workspace)

    return inbox.InboxProcessor(workspace, ingest_file, withdraw_batch).process_files()


def read_rows(workspace):
    return frame_of(Store(workspace.store).partitions()).select("meter_id", "kwh").rows()


def append_bytes(path, content):
    with path.open("ab") as file:
        file.write(content)


def test_a_delivery_of_the_same_name_during_an_ingest_is_ingested_next(workspace, path):
    path.write_text(rows_of([1, 2]))
    next_day = rows_of([4, 3], start=START + dt.timedelta(days=1))
    process_inbox(workspace, during_ingest=lambda: path.write_text(next_day))
    process_inbox(workspace)
    assert [kwh for _, kwh in read_rows(workspace)] == [1, 2, 4, 3]
    assert not inbox.has_pending_files(workspace)


@pytest.mark.skipif(sys.platform != "linux", reason="needs file leases")
def test_a_file_that_is_open_for_writing_waits(workspace, path):
    with path.open("w") as file:
        file.write(TEXT[:-3])
        file.flush()
        assert not inbox.has_pending_files(workspace)
        file.write(TEXT[-3:])
    process_inbox(workspace)
    assert read_rows(workspace) == EXPECTED


def test_an_undetected_writer_can_finish_after_the_ingest(workspace, path):
    path.write_text(TEXT[:-3])
    descriptors = []

    def open_received_file():
        (delivery,) = deliveries.list_deliveries(workspace)
        descriptors.append(os.open(delivery.path, os.O_WRONLY | os.O_APPEND))

    process_inbox(workspace, during_ingest=open_received_file)
    assert ("M1", 0.25) in read_rows(workspace)
    os.write(descriptors[0], TEXT[-3:].encode())
    os.close(descriptors[0])
    deliveries.delete_deliveries(workspace, retention=dt.timedelta(0))
    process_inbox(workspace)
    assert read_rows(workspace) == EXPECTED
    deliveries.delete_deliveries(workspace, retention=dt.timedelta(0))
    assert not [file for file in workspace.inbox.rglob("*") if file.is_file()]


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_an_upload_appended_by_name_ends_as_the_whole_file(workspace, path, seed):
    offsets = [0, *sorted(random.Random(seed).sample(range(1, len(TEXT)), 2)), len(TEXT)]
    for start, stop in pairwise(offsets):
        append_bytes(path, TEXT[start:stop].encode())
        process_inbox(workspace)
    assert read_rows(workspace) == EXPECTED
    assert not list(workspace.inbox.glob("refused/*"))


def test_a_parquet_file_can_arrive_in_two_parts(workspace, path, tmp_path):
    pl.read_csv(TEXT.encode()).write_parquet(tmp_path / "whole.parquet")
    content = (tmp_path / "whole.parquet").read_bytes()
    for part, rejected_count in ((content[:300], 1), (content[300:], 0)):
        append_bytes(path, part)
        assert process_inbox(workspace) == rejected_count
    assert read_rows(workspace) == EXPECTED
    assert list_unresolved(workspace) == []


def test_a_bad_file_is_not_taken_for_the_rest_of_a_good_one(workspace, path):
    path.write_text(rows_of([1, 2] * 20))
    process_inbox(workspace)
    path.write_text(bad := rows_of([-1, -2], start=START + dt.timedelta(days=1)))
    assert process_inbox(workspace) == 1
    (attempt,) = list_unresolved(workspace)
    assert "range_impossible" in [check.name for check in attempt.checks if check.fault]
    copy = workspace.inbox / "refused" / attempt.inbox_copy
    assert copy.read_text() == bad
    assert process_inbox(workspace) == 0
    copy.unlink()
    assert (list_unresolved(workspace), len(list_rejected(workspace))) == ([], 1)


@pytest.mark.parametrize("failure", ["disk", "database"])
def test_a_failure_of_the_machine_is_retried(workspace, path, monkeypatch, failure):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path.write_text(TEXT)
    with monkeypatch.context() as patch:
        if failure == "disk":  # within the reader, which reports it as its own error
            patch.setattr("meterwatch.readers.formats.files.File.start", raise_disk_full)
        else:
            workspace.state.mkdir(exist_ok=True)
            workspace.database.write_text("not a database" * 100)
        with pytest.raises(MeterwatchError, match=r"No space left|state database"):
            process_inbox(workspace)
    workspace.database.unlink(missing_ok=True)
    assert inbox.has_pending_files(workspace)
    assert process_inbox(workspace) == 0
    assert read_rows(workspace) == EXPECTED
    assert len(read_accepted(workspace, Store(workspace.store).batch_ids)) == 1
    assert list_rejected(workspace) == []


@pytest.mark.story
def test_interruptions_at_successive_file_operations_lose_nothing(workspace, path, monkeypatch):
    remaining = [0]

    def make_interruptible(operation):
        def run_operation(*arguments, **options):
            remaining[0] -= 1
            if remaining[0] == 0:
                raise KeyboardInterrupt
            return operation(*arguments, **options)

        return run_operation

    for name in ("replace", "rename"):
        monkeypatch.setattr(os, name, make_interruptible(getattr(os, name)))
    for part in (TEXT[:-3], TEXT[-3:]):
        append_bytes(path, part.encode())
        for operation_count in count(1, 2):
            remaining[0] = operation_count
            with suppress(KeyboardInterrupt):
                process_inbox(workspace)
                break
        assert operation_count > 5
    assert read_rows(workspace) == EXPECTED
    assert len(Store(workspace.store).batch_ids) == 1
