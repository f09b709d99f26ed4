"""Runs one job that was started in the console: python -m meterwatch_flows.jobs ROOT JOB_ID."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from meterwatch.errors import describe, without_passwords
from meterwatch.operations.listing import export_nightly_list
from meterwatch.operations.shadowing import score_in_shadow
from meterwatch.operations.workspaces import open_workspace_for_scoring
from meterwatch.settings.workspace import Workspace
from meterwatch.state.jobs import Kind, end_job, read_job
from meterwatch_flows import api


def _score(root: Path) -> None:
    """Do the nightly flow's work without Prefect, whose start would wait for a training."""
    workspace = open_workspace_for_scoring(root)
    export_nightly_list(workspace)
    score_in_shadow(workspace)


WORK: dict[Kind, Callable[..., object]] = {
    "train": api.train,
    "review": api.review,
    "promote": api.promote,
    "score": _score,
    "monitor": api.monitor,
    "backtest": api.backtest,
}


def run_job(root: Path, job_id: int) -> None:
    workspace = Workspace(root)
    job = read_job(workspace, job_id)
    signed = {"by": job.by} if job.kind == "promote" else {}
    try:
        WORK[job.kind](root, **job.arguments, **signed)
    except Exception as error:
        end_job(workspace, job_id, "failed", without_passwords(describe(error)))
    else:
        end_job(workspace, job_id, "done")


if __name__ == "__main__":
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)  # Prefect's metrics are not the endpoint's
    run_job(Path(sys.argv[1]), int(sys.argv[2]))
