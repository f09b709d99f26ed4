"""Running slow work that was started in the console. Each job is a child process."""

import logging
import subprocess
import sys
import threading
from typing import Any

from meterwatch.core import processes
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import DatabaseError
from meterwatch.state.jobs import LEASE_SECONDS, Kind, create_job, end_job, renew_lease

RUNNER = "meterwatch_flows.jobs"
"""Named and not imported, since the service loads none of the training tools."""
RENEWAL_SECONDS = LEASE_SECONDS / 4

log = logging.getLogger(__name__)


def start_job(workspace: Workspace, kind: Kind, by: str, **arguments: Any) -> None:
    """Start a job in the background. Raises if any server is running one of this `kind`."""
    job_id = create_job(workspace, kind, by, arguments)
    command = [sys.executable, "-P", "-m", RUNNER, str(workspace.root), str(job_id)]
    threading.Thread(target=supervise_job, args=(workspace, job_id, command), daemon=True).start()


def supervise_job(workspace: Workspace, job_id: int, command: list[str]) -> None:
    """Run `command`, renewing the job's lease. It is terminated if another job takes over."""
    with processes.child(command) as process:
        while True:
            try:
                if _poll_job(workspace, job_id, process):
                    return
            except DatabaseError as error:
                log.warning("The state of job %d was not stored. %s", job_id, error)
                if process.poll() is not None:
                    return  # its lease will expire


def _poll_job(workspace: Workspace, job_id: int, process: subprocess.Popen[bytes]) -> bool:
    """Wait up to `RENEWAL_SECONDS` for `process`, and return whether the job has ended."""
    try:
        status = process.wait(RENEWAL_SECONDS)
    except subprocess.TimeoutExpired:
        return not renew_lease(workspace, job_id)
    message = f"Its process ended with status {status}. See the server's log."
    end_job(workspace, job_id, "failed", message)  # no effect if the process stored an outcome
    return True
