"""Any one meter, and the feeders."""

from typing import Annotated

import polars as pl
from fastapi import APIRouter, Form, Query, Response

from meterwatch.errors import MeterwatchError
from meterwatch.operations.explain import explain
from meterwatch.pages.feeder import supply_plot
from meterwatch.pages.meter import MeterReport, meter_values
from meterwatch.state.lead_actions import read_actions, record_action
from meterwatch.state.lead_queue import read_queue
from meterwatch_serving.console.visit import (
    HOME,
    Paging,
    Posted,
    SignedIn,
    Visit,
    address,
    redirect,
)
from meterwatch_serving.limits import MAX_TEXT
from meterwatch_serving.replies import RefusalError

Id = Annotated[str, Query(alias="id", min_length=1, max_length=MAX_TEXT)]
"""In the query, since an id may hold a slash."""

router = APIRouter()


@router.get("/meters")
def search(
    visit: SignedIn, q: Annotated[str, Query(max_length=MAX_TEXT)] = "", page: int = 1
) -> Response:
    found = visit.directory.search(q)
    if q.strip() in found:
        return redirect(address(f"{HOME}/meter", id=q.strip()))
    paging = Paging(len(found), page)
    return visit.page("meters", q=q, paging=paging, rows=_described(visit, found[paging.rows]))


@router.get("/meter")
def meter(visit: SignedIn, meter_id: Id) -> Response:
    done = read_actions(visit.workspace, [meter_id])
    is_unknown = bool(visit.directory.unknown([meter_id]))
    if is_unknown and done.is_empty():
        raise RefusalError(404, f"The workspace has no meter {meter_id!r}. Check the id.")
    try:
        values = meter_values(_report(visit, meter_id, replayed=False))
    except MeterwatchError as error:  # it has no readings, or there is no champion
        values = {"report": None, "why_not": str(error), "acts": done.to_dicts()}
    listed = read_queue(visit.workspace, meter_id).to_dicts()
    return visit.page("meter", meter_id=meter_id, listed=next(iter(listed), None), **values)


@router.get("/meter/nights")
def nights(visit: SignedIn, meter_id: Id) -> Response:
    """Replaying takes longer the more history there is, so the meter's page does not wait."""
    return visit.page("nights", meter_id=meter_id, report=_report(visit, meter_id, replayed=True))


@router.post("/meter/notes")
def note(
    visit: Posted, meter_id: Annotated[str, Form()], text: Annotated[str, Form()] = ""
) -> Response:
    if visit.directory.unknown([meter_id]):
        raise RefusalError(404, f"The workspace has no meter {meter_id!r}. Check the id.")
    about = pl.DataFrame({"meter_id": [meter_id]})
    record_action(visit.workspace, about, "noted", visit.user.name, text)
    return redirect(address(f"{HOME}/meter", id=meter_id), "noted")


@router.get("/feeders")
def feeders(visit: SignedIn, page: int = 1) -> Response:
    rows = visit.worklist.unexplained
    paging = Paging(len(rows), page)
    return visit.page(
        "feeders",
        rows=rows[paging.rows],
        paging=paging,
        has_supply=not visit.directory.store.tables.feeders.is_empty(),
        scoring=visit.worklist.scoring,
    )


@router.get("/feeder")
def feeder(visit: SignedIn, feeder_id: Id, page: int = 1) -> Response:
    tables = visit.directory.store.tables
    members = tables.meters.filter(feeder_id=feeder_id)["meter_id"].sort()
    if members.is_empty():
        raise RefusalError(404, f"No meter is on a feeder {feeder_id!r}. Check the id.")
    unexplained = visit.worklist.unexplained
    paging = Paging(len(members), page)
    return visit.page(
        "feeder",
        feeder_id=feeder_id,
        finding=next((row for row in unexplained if row["feeder_id"] == feeder_id), None),
        plot=supply_plot(tables.feeder_days.filter(feeder_id=feeder_id)),
        rows=_described(visit, members[paging.rows]),
        paging=paging,
    )


def _report(visit: Visit, meter_id: str, replayed: bool) -> MeterReport:
    if not visit.served.ready:  # a missing champion could clear a thief
        problems = " ".join(visit.served.problems.values())
        raise MeterwatchError(problems or "No model has been approved yet, so it is not judged.")
    loaded = visit.directory.around(meter_id), visit.served.scorer
    return explain(visit.workspace, meter_id, loaded=loaded, replayed=replayed)


def _described(visit: Visit, meter_ids: pl.Series) -> list[dict[str, object]]:
    rows, directory = meter_ids.to_frame(), visit.directory
    for table in (
        directory.store.tables.meters.select("meter_id", "feeder_id", "category"),
        directory.census.select("meter_id", "last"),
        visit.worklist.rows.select("meter_id", "status", "state"),
    ):
        rows = rows.join(table, "meter_id", "left", maintain_order="left")
    return rows.to_dicts()
