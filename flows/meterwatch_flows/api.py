"""What the commands do, for notebooks and scripts. `workspace` is always the workspace's folder.

Imports are late, because the tools take seconds to load and most calls need few of them.
"""

from __future__ import annotations  # so that inspect.signature needs none of the late imports

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meterwatch.detectors import catalog
from meterwatch.errors import MeterwatchError
from meterwatch.operations.workspaces import open_workspace, open_workspace_for_scoring

if TYPE_CHECKING:
    from meterwatch.evaluation.shadow import Shadow
    from meterwatch.operations.backtest import Backtest
    from meterwatch.operations.decisions import Promoted
    from meterwatch.operations.erasure import Plan
    from meterwatch.operations.listing import Listing
    from meterwatch.operations.reviews import Reviewed
    from meterwatch.pages.meter import MeterReport
    from meterwatch.readers import ReadOptions
    from meterwatch.registry.log import Decision
    from meterwatch.registry.register import Training
    from meterwatch.store.batches import Admission
    from meterwatch_flows.flows.monitor import Monitored

Place = Path | str


def init(workspace: Place, timezone: str = "UTC") -> Path:
    """Make a workspace, and give its folder."""
    from meterwatch.store.versioning import create

    return create(Path(workspace), timezone).root


def ingest(
    workspace: Place, files: Sequence[Place], options: ReadOptions | None = None
) -> list[Admission]:
    """Validate, version and store files. If one is refused, none is stored."""
    from meterwatch.store.staging import staging
    from meterwatch.store.versioning import writing
    from meterwatch_flows.orchestration import orchestrated

    opened, purpose = open_workspace(workspace), "`meterwatch ingest`"
    imports = ["meterwatch_flows.flows.ingest", "meterwatch.store.validation.great_expectations"]
    with (
        writing(opened, purpose),
        staging(opened, _absolute(files)) as staged,  # while the server starts
        orchestrated(opened, purpose, imports),
    ):
        from meterwatch.readers import ReadOptions
        from meterwatch_flows.flows.ingest import ingest

        return ingest(opened.root, staged.result(), options or ReadOptions())


def withdraw(workspace: Place, batch_id: str) -> str:
    """Take an ingested batch out again, by its id or its number. Gives its id."""
    from meterwatch_flows.orchestration import orchestrated

    opened = open_workspace(workspace)
    with orchestrated(opened, "`meterwatch withdraw`"):
        from meterwatch_flows.flows.ingest import withdraw

        return withdraw(opened.root, batch_id)


def erase(
    workspace: Place,
    meter_ids: Sequence[str],
    reason: str,
    confirm: Callable[[Plan], bool] = lambda plan: True,
    by: str | None = None,
) -> Plan | None:
    """Remove these meters for good, if `confirm` agrees to the plan. Gives the plan if it did."""
    from meterwatch.operations.erasure import erase

    return erase(open_workspace(workspace), meter_ids, reason, confirm, by)


def train(
    workspace: Place,
    detector: str | None = None,
    models: Sequence[str] = (),
    trials: int | None = None,
    as_of: dt.date | None = None,
) -> list[Training]:
    """Train challengers: by default, each detector that the data allows."""
    from meterwatch_flows.orchestration import orchestrated

    opened = open_workspace(workspace)
    catalog.choose(detector, list(models))  # refuses a wrong name before a server is started
    if not any(opened.data.glob("*")):
        raise MeterwatchError("The workspace has no data. Run `meterwatch ingest FILE` first.")
    with orchestrated(opened, "`meterwatch train`", ["meterwatch_flows.flows.train"]):
        from meterwatch_flows.flows.train import train

        return train(opened.root, detector, list(models), trials, as_of)


def review(workspace: Place, detector: str) -> Reviewed:
    """Compare the challenger with the champion, and write the review's page."""
    from meterwatch.operations import decisions

    return decisions.review(open_workspace_for_scoring(workspace), detector)


def promote(
    workspace: Place,
    detector: str,
    reason: str,
    version: int | None = None,
    force: bool = False,
    by: str | None = None,
) -> Promoted:
    """Make the challenger, or another version, the champion."""
    from meterwatch.operations import decisions

    return decisions.promote(open_workspace(workspace), detector, version, reason, force, by)


def rollback(workspace: Place, detector: str, reason: str, by: str | None = None) -> Promoted:
    """Restore the previous champion."""
    from meterwatch.operations import decisions

    return decisions.rollback(open_workspace(workspace), detector, reason, by)


def reject(
    workspace: Place, detector: str, reason: str, version: int | None = None, by: str | None = None
) -> Decision:
    """Turn the challenger down."""
    from meterwatch.operations import decisions

    return decisions.reject(open_workspace(workspace), detector, reason, version, by)


def retire(workspace: Place, detector: str, reason: str, by: str | None = None) -> Decision:
    """Leave a detector without a champion."""
    from meterwatch.operations import decisions

    return decisions.retire(open_workspace(workspace), detector, reason, by)


def decisions(workspace: Place, detector: str | None = None) -> list[Decision]:
    """Who decided what about which version, when and why. Oldest first."""
    from meterwatch.operations.decisions import history

    return history(open_workspace(workspace), detector)


def shadow(workspace: Place, detector: str) -> Shadow | None:
    """The leads that the waiting challenger would add, drop and keep, with their outcomes."""
    from meterwatch.operations.shadowing import shadow_results

    return shadow_results(open_workspace(workspace), catalog.check_detector(detector))


def score(
    workspace: Place,
    files: Sequence[Place] = (),
    detector: str | None = None,
    as_of: dt.date | None = None,
    top: int | None = None,
    options: ReadOptions | None = None,
) -> Listing:
    """Rank the workspace's meters, or those in `files`. `.leads` is the list, as a Polars frame."""
    from meterwatch.operations.listing import list_leads
    from meterwatch.operations.shadowing import score_in_shadow

    opened = open_workspace_for_scoring(workspace)
    listing = list_leads(opened, _absolute(files), detector, as_of, top, options)
    if not (files or detector or as_of):
        score_in_shadow(opened)
    return listing


def record_inspections(
    workspace: Place, rows: Sequence[Mapping[str, Any]], by: str | None = None
) -> None:
    """Commit all `rows` or none. Each has the fields of a report in `POST /v1/inspections`."""
    from pydantic import ValidationError

    from meterwatch.operations import inspections
    from meterwatch.operations.accountability import own_name
    from meterwatch_serving.requests import Inspection

    opened, reports = open_workspace(workspace), []
    for index, row in enumerate(rows):
        try:
            reports.append(Inspection.model_validate(row, strict=False).model_dump())
        except ValidationError as error:
            fault = error.errors()[0]
            field = str(next(iter(fault["loc"]), "meter_id"))
            raise inspections.InvalidInspectionError(index, field, f"{fault['msg']}.") from None
    if reports:
        inspections.record_inspections(opened, reports, by or own_name(opened))


def backtest(
    workspace: Place,
    files: Sequence[Place] = (),
    first: dt.date | None = None,
    last: dt.date | None = None,
    options: ReadOptions | None = None,
    against: Place | None = None,
) -> Backtest:
    """Replay the nights. `.episodes` has a row for each time that a meter was listed."""
    from meterwatch.operations.backtest import backtest

    other = Path(against) if against else None
    return backtest(
        open_workspace_for_scoring(workspace), _absolute(files), first, last, options, other
    )


def explain(workspace: Place, meter_id: str, as_of: dt.date | None = None) -> MeterReport:
    """All that is known and said of one meter, lead or not."""
    from meterwatch.operations.explain import explain

    return explain(open_workspace_for_scoring(workspace), meter_id, as_of)


def monitor(workspace: Place) -> Monitored:
    """Check once for drift, and retrain if that is due."""
    from meterwatch_flows.orchestration import orchestrated

    opened = open_workspace_for_scoring(workspace)
    with orchestrated(opened, "`meterwatch monitor`", ["meterwatch_flows.flows.monitor"]):
        from meterwatch_flows.flows.monitor import monitor

        return monitor(opened.root)


def backup(workspace: Place, directory: Place) -> Path:
    """Write a consistent, private copy of the workspace to `directory`, and return its path."""
    from meterwatch.operations.backup import write_backup

    return write_backup(open_workspace(workspace), Path(directory))


def status(workspace: Place) -> dict[str, Any]:
    """What the workspace holds, and which versions are champion and challenger."""
    from meterwatch.operations.decisions import record_outside_moves
    from meterwatch.registry import champions, log
    from meterwatch.registry.aliases import CHALLENGER, CHAMPION
    from meterwatch.state.lead_queue import IS_OPEN, read_leads
    from meterwatch.store import Store

    opened = open_workspace(workspace)
    if champions.named(opened) or log.read(opened):
        record_outside_moves(opened)
    store = Store(opened.store)
    census = store.census()
    return {
        "batches": len(store.batch_ids),
        "meters": census.height,
        "last_reading": census["last"].max(),
        "open_leads": read_leads(opened).filter(IS_OPEN).height,
        "detectors": {
            name: {alias: found.get(alias) for alias in (CHAMPION, CHALLENGER)}
            for name, found in champions.aliases(opened).items()
        },
    }


def _absolute(files: Sequence[Place]) -> list[Path]:
    return [Path(file).absolute() for file in files]
