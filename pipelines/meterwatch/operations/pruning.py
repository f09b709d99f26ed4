"""Deleting what would otherwise pile up over the years."""

import datetime as dt

from meterwatch.settings.workspace import Workspace
from meterwatch.state.reports import delete_old_reports


def prune_reports(workspace: Workspace, now: dt.datetime) -> None:
    """Delete drift checks and reviews older than `keep_reports_days`. MLflow keeps each review."""
    cutoff = now - dt.timedelta(days=workspace.settings.monitor.keep_reports_days)
    delete_old_reports(workspace, "monitor", cutoff)
    delete_old_reports(workspace, "reviews", cutoff)
