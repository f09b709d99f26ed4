"""Publishing made-up results, and undoing what a test recorded in a shared workspace."""

import datetime as dt
from pathlib import Path

import polars as pl

from meterwatch.data.tables import empty
from meterwatch.scoring.ranking import ranked
from meterwatch.scoring.results import RANKED, Result, as_frame
from meterwatch.settings.operation import LeadSettings
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import begin_write
from meterwatch.state.inspections import inspections_table, read_inspections
from meterwatch.state.lead_actions import lead_actions_table
from meterwatch.state.scorings import publish_scoring, start_scoring
from meterwatch_flows import api


def create_bare_workspace(directory):
    """Return a workspace without data, git or DVC."""
    workspace = Workspace(Path(directory))
    (workspace.root / "params.yaml").touch()
    workspace.write_marker()
    return workspace


def make_date(day_index):
    return dt.date(2026, 1, 1) + dt.timedelta(days=day_index)


def make_lead(meter_id="A", onset=10, through=30, probability=0.9, lost=100.0):
    onset, through = make_date(onset), make_date(through)
    return Result(meter_id, "lead", probability, "scale", onset, lost, ("fell",), through)


def make_clear(meter_id="A", through=30, probability=0.01):
    return Result(meter_id, "clear", probability, scored_through=make_date(through))


def publish_results(workspace, results, scoring_id=None):
    """Return the lead ids in rank order."""
    scoring_id = scoring_id or start_scoring(workspace)
    rows = ranked(as_frame(results, RANKED), empty("meters"), LeadSettings())
    inspections, no_rows = read_inspections(workspace), pl.DataFrame()
    rows, _ = publish_scoring(workspace, scoring_id, rows, inspections, "0001", no_rows, no_rows)
    return rows["lead_id"].to_list()


def record_outcome(workspace, meter_id, date, outcome):
    report = {"meter_id": meter_id, "date": date, "outcome": outcome}
    api.record_inspections(workspace.root, [report], by="desk")


def delete_reports_and_actions(workspace):
    with begin_write(workspace) as connection:
        for table in (inspections_table, lead_actions_table):
            connection.execute(table.delete())
