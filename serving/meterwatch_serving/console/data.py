"""Batches and refused files, drift checks and backtests, their pages, and starting work."""

import datetime as dt
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Path, Response

from meterwatch.detectors import catalog
from meterwatch.pages.reports import render_report_body
from meterwatch.state.ingest_attempts import (
    list_rejected,
    list_unresolved,
    read_accepted,
    read_attempt,
)
from meterwatch.state.jobs import list_recent_jobs
from meterwatch.state.reports import ReportKind, list_report_headers, read_report
from meterwatch_serving.console.visit import HOME, Paging, Posted, SignedIn, redirect
from meterwatch_serving.jobs import start_job
from meterwatch_serving.replies import RefusalError

RECENT = 10
"""How many refusals, drift checks and backtests are listed."""

router = APIRouter()


@router.get("/data")
def data(visit: SignedIn, page: int = 1) -> Response:
    workspace, batches = visit.workspace, visit.directory.store.manifest.batches[::-1]
    paging = Paging(len(batches), page)
    accepted = read_accepted(workspace, [batch.id for batch in batches[paging.rows]])
    rows = [
        {
            "batch": batch,
            "span": [moment(batch.first), moment(batch.last)],
            "attempt": accepted.get(batch.id),
        }
        for batch in batches[paging.rows]
    ]
    unresolved = list_unresolved(workspace)[:RECENT]
    from_commands = [a for a in list_rejected(workspace, RECENT) if not a.inbox_copy]
    return visit.page(
        "data",
        batches=rows,
        paging=paging,
        rejected=[*unresolved, *from_commands],
        checks=list_report_headers(workspace, "monitor", RECENT),
        backtests=list_report_headers(workspace, "backtests", RECENT),
        jobs=list_recent_jobs(workspace, ("monitor", "backtest")),
    )


@router.get("/data/files/{attempt_id}")
def show_attempt(visit: SignedIn, attempt_id: Annotated[int, Path(ge=0, lt=2**31)]) -> Response:
    if (attempt := read_attempt(visit.workspace, attempt_id)) is None:
        raise RefusalError(404, "No such file is on record.")
    return visit.page("ingest_attempt", attempt=attempt)


@router.get("/reports/{kind}/{name}")
def show_report(visit: SignedIn, kind: ReportKind, name: str) -> Response:
    if (report := read_report(visit.workspace, kind, name)) is None:
        raise RefusalError(404, "That report is no longer kept.")
    body = render_report_body(report)
    return visit.page("report", kind=kind, created_at=report.created_at, body=body)


@router.post("/jobs")
def start(
    visit: Posted,
    kind: Annotated[Literal["train", "review", "score", "monitor", "backtest"], Form()],
    detector: Annotated[str, Form()] = "",
    back: Annotated[str, Form()] = HOME,
) -> Response:
    if kind in ("train", "review", "monitor"):  # each can end in a promotion
        visit.require("reviewer")
    arguments = {}
    if kind == "review" or (kind == "train" and detector):
        arguments["detector"] = catalog.check_detector(detector)
    start_job(visit.workspace, kind, visit.user.name, **arguments)
    return redirect(back, "started")


def moment(seconds: float | None) -> dt.datetime | None:
    return None if seconds is None else dt.datetime.fromtimestamp(seconds, dt.UTC)
