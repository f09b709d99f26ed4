"""The nightly scoring flow."""

from pathlib import Path

from meterwatch.operations.listing import export_nightly_list
from meterwatch.operations.shadowing import score_in_shadow
from meterwatch.operations.workspaces import open_workspace_for_scoring
from meterwatch_flows.flows.runs import flow, keep_table, log


@flow("score", retries=1, retry_delay_seconds=60)
def score(workspace: Path) -> None:
    """Score the workspace's fleet into reports/leads.csv and reports/leads.html.

    It takes no write lock on the workspace, so it does not wait for a training.
    """
    opened = open_workspace_for_scoring(workspace)
    counts = export_nightly_list(opened).counts.items()
    log(*(f"{status}: {count:,} meters" for status, count in counts))
    keep_table(opened.root, "statuses", [{"status": k, "meters": v} for k, v in counts])
    score_in_shadow(opened)
