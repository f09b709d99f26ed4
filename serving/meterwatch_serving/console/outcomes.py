"""Recording what a crew found."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Response
from pydantic import BaseModel, ValidationError

from meterwatch.errors import MeterwatchError
from meterwatch.operations.inspections import InvalidInspectionError, record_inspections
from meterwatch_serving.console.visit import HOME, Posted, SignedIn, address, redirect
from meterwatch_serving.limits import MAX_TEXT
from meterwatch_serving.requests import Inspection

router = APIRouter(prefix="/outcome")


class Report(BaseModel):
    """The form as it was typed, so that it can be shown again."""

    meter_id: str = ""
    outcome: str = ""
    date: str = ""
    kind: str = ""
    recovered_kwh: str = ""
    recovered_amount: str = ""
    confirmed: str = ""
    """The unknown id that the user has been asked about, and stands by."""

    def inspection(self) -> Inspection:
        given = {k: text.strip() for k, text in self if text.strip() and k != "confirmed"}
        if "meter_id" not in given:
            raise MeterwatchError("Name the meter.")
        try:
            return Inspection.model_validate(given, strict=False)
        except ValidationError as error:
            faults = (f"{each['loc'][0]}: {each['msg']}." for each in error.errors())
            raise MeterwatchError(" ".join(faults)) from None


@router.get("")
def form(visit: SignedIn, meter_id: Annotated[str, Query(max_length=MAX_TEXT)] = "") -> Response:
    report = Report(meter_id=meter_id, date=str(visit.now.date()))
    return visit.page("outcome", report=report, problem=None, similar=None)


@router.post("")
def record(visit: Posted, report: Annotated[Report, Form()]) -> Response:
    try:
        inspection = report.inspection()
    except MeterwatchError as error:
        return visit.page("outcome", 400, report=report, problem=str(error), similar=None)
    meter_id = str(inspection.meter_id)
    if report.confirmed != report.meter_id and visit.directory.unknown([meter_id]):
        similar = visit.directory.search(meter_id).head(5).to_list()
        return visit.page("outcome", 409, report=report, problem=None, similar=similar)
    try:
        (meter_id,) = record_inspections(
            visit.workspace, [inspection.model_dump()], visit.user.name
        )
    except InvalidInspectionError as error:
        return visit.page("outcome", 400, report=report, problem=error.reason, similar=None)
    return redirect(address(f"{HOME}/meter", id=meter_id), "reported")
