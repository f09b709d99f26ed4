"""One running job per kind, and leases that expire when a server dies."""

import datetime as dt
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from meterwatch.errors import MeterwatchError
from meterwatch.state import jobs
from meterwatch.state.database import begin_write
from meterwatch_serving import jobs as supervision
from tests.support import eventually


def expire_leases(workspace):
    renewed_at = dt.datetime.now(dt.UTC) - dt.timedelta(seconds=jobs.LEASE_SECONDS + 5)
    with begin_write(workspace) as connection:
        connection.execute(jobs.jobs_table.update().values(renewed_at=renewed_at))


def test_concurrent_starts_create_one_job_per_kind(workspace):
    kinds = ["train", "score"] * 4
    with ThreadPoolExecutor(len(kinds)) as pool:
        futures = [pool.submit(jobs.create_job, workspace, kind, "Ann", {}) for kind in kinds]
    errors = [str(future.exception()) for future in futures if future.exception()]
    assert errors == ["Ann has started this already. Wait for it to end."] * 6
    running = jobs.list_recent_jobs(workspace, kinds)
    assert sorted((job.kind, job.state) for job in running) == [
        ("score", "running"),
        ("train", "running"),
    ]


def test_outcome_is_set_once_and_arguments_round_trip(workspace):
    arguments = {"detector": "interval", "version": 2, "reason": "better"}
    job_id = jobs.create_job(workspace, "promote", "Ann", arguments)
    jobs.end_job(workspace, job_id, "done")
    jobs.end_job(workspace, job_id, "failed", "too late")
    job = jobs.read_job(workspace, job_id)
    assert (job.state, job.message, job.arguments) == ("done", "", arguments)


def test_job_with_expired_lease_is_failed_and_cannot_resume_once_replaced(workspace):
    first_id = jobs.create_job(workspace, "train", "Ann", {})
    expire_leases(workspace)
    assert jobs.read_job(workspace, first_id).state == "failed"
    jobs.create_job(workspace, "train", "Bob", {})
    assert not jobs.renew_lease(workspace, first_id)
    recent = jobs.list_recent_jobs(workspace, ["train"])
    assert [(job.by, job.state, job.message) for job in recent] == [
        ("Bob", "running", ""),
        ("Ann", "failed", jobs.LEASE_EXPIRED_MESSAGE),
    ]


def test_supervisor_renews_lease_and_terminates_process_of_ended_job(workspace, monkeypatch):
    monkeypatch.setattr(supervision, "RENEWAL_SECONDS", 0.05)
    job_id = jobs.create_job(workspace, "train", "Ann", {})
    expire_leases(workspace)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(supervision.supervise_job, workspace, job_id, ["sleep", "200"])
        eventually(lambda: jobs.read_job(workspace, job_id).state == "running")
        with pytest.raises(MeterwatchError, match="started this already"):
            jobs.create_job(workspace, "train", "Bob", {})
        jobs.end_job(workspace, job_id, "failed", jobs.LEASE_EXPIRED_MESSAGE)
        future.result(timeout=100)


def test_crashed_process_fails_its_job(workspace):
    job_id = jobs.create_job(workspace, "train", "Ann", {})
    supervision.supervise_job(workspace, job_id, [sys.executable, "-c", "raise SystemExit(3)"])
    job = jobs.read_job(workspace, job_id)
    assert (job.state, "status 3" in job.message) == ("failed", True)
