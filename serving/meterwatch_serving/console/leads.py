"""The queue and its sister lists: finding leads, acting on them, and handing them to a crew."""

from typing import Annotated, Literal

import polars as pl
from fastapi import APIRouter, Form, Query, Response

from meterwatch.errors import MeterwatchError
from meterwatch.pages.exports import as_text
from meterwatch.state.lead_actions import record_action
from meterwatch.state.lead_queue import IS_OPEN, Filters
from meterwatch_serving.console.visit import HOME, Paging, Posted, SignedIn, redirect

MAX_ON_SHEET = 500

router = APIRouter(prefix="/leads")


class View(Filters):
    page: int = 1


@router.get("")
def listed(visit: SignedIn, view: Annotated[View, Query()]) -> Response:
    everything, scoring = visit.worklist.rows, visit.worklist.scoring
    own = everything.filter(status=view.status)
    rows = visit.worklist.matching(view)
    paging = Paging(rows.height, view.page)
    choices = {
        name: own[name].drop_nulls().unique().sort().to_list()
        for name in ("attack", "detector", "assignee")
    }
    return visit.page(
        "leads",
        view=view,
        rows=rows[paging.rows].to_dicts(),
        paging=paging,
        value=rows["expected_value"].sum(),
        attributes=visit.worklist.attributes,
        choices=choices,
        is_empty=own.is_empty(),
        open_counts=dict(everything.filter(IS_OPEN)["status"].value_counts().rows()),
        scoring=scoring,
        causes=scoring.common_causes[:3] if scoring else [],
    )


@router.get("/export.csv")
def export(visit: SignedIn, filters: Annotated[Filters, Query()]) -> Response:
    rows = visit.worklist.matching(filters)
    name = f"{filters.status}-{visit.now:%Y-%m-%d}.csv"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(as_text(rows).write_csv(), 200, headers, "text/csv")


@router.get("/sheet")
def sheet(visit: SignedIn, filters: Annotated[Filters, Query()]) -> Response:
    rows = visit.worklist.matching(filters)
    shown = rows.head(MAX_ON_SHEET).to_dicts()
    return visit.page(
        "sheet", view=filters, rows=shown, total=rows.height, attributes=visit.worklist.attributes
    )


@router.post("/acts")
def act(
    visit: Posted,
    act: Annotated[Literal["assigned", "unassigned", "dismissed", "reopened"], Form()],
    status: Annotated[Literal["lead", "check_meter"], Form()],
    meter_id: Annotated[list[str], Form(default_factory=list)],
    text: Annotated[str, Form()] = "",
    back: Annotated[str, Form()] = f"{HOME}/leads",
) -> Response:
    if not meter_id:
        raise MeterwatchError("Nothing was recorded: tick at least one meter.")
    rows = visit.worklist.rows.filter(
        pl.col("meter_id").is_in(meter_id), pl.col("state") != "inspected", status=status
    )
    if gone := sorted(set(meter_id).difference(rows["meter_id"])):
        raise MeterwatchError(f"Nothing was recorded: {gone[0]} has left this list. Reload it.")
    record_action(visit.workspace, rows, act, visit.user.name, text)
    return redirect(back, act)
