"""The monitoring flow: one drift check, and retraining when it is due."""

import datetime as dt
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from meterwatch.data.frames import readings_to_frame
from meterwatch.operations.decisions import record_outside_moves
from meterwatch.operations.drift import Check, check
from meterwatch.operations.pruning import prune_reports
from meterwatch.operations.reviews import Reviewed
from meterwatch.operations.shadowing import score_in_shadow
from meterwatch.readers import ReadOptions
from meterwatch.registry.champions import load_champions
from meterwatch.settings.workspace import Workspace
from meterwatch.state.monitor import get_retraining_skip_reason, record_retraining
from meterwatch.state.notifications import Notification, send_notification
from meterwatch_flows.flows.ingest import empty_inbox, ingest_file
from meterwatch_flows.flows.runs import flow, keep_table, log, task
from meterwatch_flows.flows.tasks import working_in
from meterwatch_flows.flows.train import review_challenger, run_training


@dataclass(frozen=True)
class Monitored:
    check: Check
    retrained: bool = False
    held_back: str | None = None
    """Why retraining was due and did not happen."""
    reviews: list[Reviewed] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        reviews = {
            each.detector: {
                "version": each.version,
                "verdict": each.review.verdict,
                "promoted": each.promoted,
                "page": str(each.page),
            }
            for each in self.reviews
        }
        outcome = {"retrained": self.retrained, "held_back": self.held_back, "reviews": reviews}
        return self.check.as_json() | outcome


@task("check for drift")
def check_drift(root: Path, now: dt.datetime) -> Check:
    workspace = Workspace(root)
    found = check(workspace, load_champions(workspace), now)
    log(f"Verdict: {found.verdict}", *found.reasons, f"Page: {found.page}")
    detectors = found.as_json()["detectors"]
    rows = [{"detector": name} | row for name, each in detectors.items() for row in each["signals"]]
    keep_table(root, "signals", rows)
    return found


@flow("monitor")
def monitor(workspace: Path) -> Monitored:
    """Compare new readings with what the champions learned from, and retrain on drift."""
    now = dt.datetime.now(dt.UTC)
    with working_in(workspace, "`meterwatch monitor`") as opened:
        record_outside_moves(opened)
        prune_reports(opened, now)
        empty_inbox(opened)
        score_in_shadow(opened, ["traffic"])
        found = check_drift(opened.root, now)
        if found.verdict in ("drift", "data_fault"):
            send_notification(
                opened, Notification(found.verdict, "; ".join(found.reasons), str(found.page))
            )
        due = {*found.drifted, *found.new_inspections}
        if not due:
            return Monitored(found)
        if held_back := get_retraining_skip_reason(opened, found.data_key, now):
            log(f"Not retrained: {held_back}")
            return Monitored(found, held_back=held_back)
        outcome = _retrain(opened, found, sorted(due))
        record_retraining(opened, found.data_key, now)
        return outcome


def _retrain(workspace: Workspace, found: Check, due: list[str]) -> Monitored:
    if len(found.logged):
        traffic = workspace.scratch / "traffic.parquet"
        readings_to_frame(found.logged).write_parquet(traffic)
        ingest_file(workspace, traffic, ReadOptions(table="readings", logged=True))
    request = {name: [found.examinations[name].champion.card.model] for name in due}
    trainings = run_training(workspace, request, None, found.suspects)
    fresh = [each.detector for each in trainings if each.is_challenger]
    reviews = [done for name in fresh if (done := review_challenger(workspace.root, name, False))]
    obstacles = " ".join(each.report.obstacle for each in trainings if each.report.obstacle)
    return Monitored(found, bool(fresh), obstacles or None, reviews)
