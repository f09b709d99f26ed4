"""The first page of the morning: what needs a person, and whether all is running."""

import datetime as dt

import polars as pl
from fastapi import APIRouter, Response
from markupsafe import Markup

from meterwatch.data.tables import with_details
from meterwatch.monitor.feeds import stopped_feeds
from meterwatch.pages.plots import bar_plot
from meterwatch.state.ingest_attempts import list_unresolved, read_ingest_times
from meterwatch.state.jobs import list_recent_jobs
from meterwatch.state.lead_queue import IS_OPEN
from meterwatch.state.reports import ReportHeader, list_report_headers
from meterwatch_serving.console.models import Standing, standings
from meterwatch_serving.console.visit import SignedIn, Visit

BEST_LEADS = 5
DELIVERY_DAYS = 14

router = APIRouter()


@router.get("")
def overview(visit: SignedIn) -> Response:
    workspace, census = visit.workspace, visit.directory.census
    inspections = visit.worklist.inspections
    waiting = visit.worklist.rows.filter(IS_OPEN)
    leads, deliveries = waiting.filter(status="lead"), _deliveries(visit)
    check = next(iter(list_report_headers(workspace, "monitor", 1)), None)
    models = standings(workspace)
    return visit.page(
        "overview",
        meters=census.height,
        last_reading=census["last"].max(),
        last_delivery=max((at for at, _ in deliveries), default=None),
        deliveries=_deliveries_plot(deliveries, visit.now),
        stopped=stopped_feeds(workspace, visit.now),
        set_aside=len(list_unresolved(workspace)),
        check=check,
        check_needs_a_person=check and _needs_a_person(check, models),
        scoring=visit.worklist.scoring,
        open_counts=dict(waiting["status"].value_counts().rows()),
        unassigned=leads.filter(state="new").height,
        value=leads["expected_value"].sum(),
        best=leads.head(BEST_LEADS).to_dicts(),
        feeders=len(visit.worklist.unexplained),
        standings=models,
        of_leads=_tally(visit.worklist.inspected_leads),
        of_all=_tally(inspections),
        recovered=with_details(inspections)
        .select(pl.sum("recovered_kwh", "recovered_amount"))
        .row(0),
        jobs=list_recent_jobs(workspace, ("score",)),
    )


def _needs_a_person(check: ReportHeader, models: list[Standing]) -> bool:
    """A new champion answers drift. Broken data waits for the next check."""
    answered = any(each.promotion and each.promotion.at > check.created_at for each in models)
    return check.verdict == "data_fault" or (check.verdict == "drift" and not answered)


def _tally(inspected: pl.DataFrame) -> dict[str, int]:
    return dict(inspected["outcome"].value_counts().rows())


def _deliveries(visit: Visit) -> list[tuple[dt.datetime, int]]:
    """When each batch of readings or bills was ingested, and how many rows it had."""
    ingest_times = read_ingest_times(visit.workspace)
    return [
        (at, rows)
        for batch in visit.directory.store.manifest.batches
        if (rows := batch.rows.get("readings", 0) + batch.rows.get("bills", 0))
        and (at := ingest_times.get(batch.id))
    ]


def _deliveries_plot(deliveries: list[tuple[dt.datetime, int]], now: dt.datetime) -> Markup:
    days = {now.date() - dt.timedelta(days=ago): 0 for ago in reversed(range(DELIVERY_DAYS))}
    for at, rows in deliveries:
        if (day := at.astimezone(now.tzinfo).date()) in days:
            days[day] += rows
    counts = {f"{day.day} {day:%b}": rows for day, rows in days.items()}
    return bar_plot("Readings and bills ingested", counts, (400, 130))
