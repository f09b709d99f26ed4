"""The HTTP routes. The guard's list of paths and the OpenAPI description both come from here."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import bentoml
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

import meterwatch
from meterwatch.state.database import DatabaseError
from meterwatch.state.lead_queue import ExpiredCursorError, read_open_leads_page
from meterwatch_serving import limits
from meterwatch_serving.parsing import parse
from meterwatch_serving.replies import (
    Fault,
    Lead,
    LeadsPage,
    Overview,
    Receipt,
    RefusalError,
    Refused,
    ScoreReply,
)
from meterwatch_serving.requests import InspectionsRequest, LeadsQuery, ScoreRequest

_REFUSALS = {
    400: "A field is malformed or past its limit. `detail` names it.",
    401: "The token is missing, wrong or revoked.",
    403: "The token's role does not allow this.",
    404: "This endpoint runs without a workspace.",
    408: f"The body took over {limits.UPLOAD_SECONDS} s to arrive, or stalled while others waited.",
    409: "The detector that the request names has no champion.",
    413: f"The body has over {limits.MAX_BODY_BYTES:,} bytes.",
    415: "The body is not application/json.",
    429: "Too many requests are in progress.",
    503: "There is no champion yet, or the workspace cannot be read or written.",
}
_ANY_CALL = (400, 429, 503)
_ANY_POST = (*_ANY_CALL, 408, 413, 415)


class _OwnParsingRoute(APIRoute):
    """Keeps FastAPI from parsing a body. It still describes it, and the handler calls `parse`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        if self.body_field is None:
            return super().get_route_handler()

        async def handle(request: Request) -> Response:
            return await self.endpoint(request, None)

        return handle


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the token, which the guard checks, and drops 422: malformed input gets 400."""
        description = super().openapi()
        description["security"] = [{"token": []}]
        components = description["components"]
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for name in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(name, None)
        for methods in description["paths"].values():
            for operation in methods.values():
                operation["responses"].pop("422", None)
        return description


def _refusals(*codes: int) -> dict[int | str, dict[str, Any]]:
    return {code: {"model": Refused, "description": _REFUSALS[code]} for code in sorted(codes)}


app = _Api(
    title="Meterwatch",
    version=meterwatch.__version__,
    docs_url=None,  # these two pages load scripts from the network
    redoc_url=None,
    responses=_refusals(401, 403),
    generate_unique_id_function=lambda route: route.name,
)
app.router.route_class = _OwnParsingRoute


@app.exception_handler(RefusalError)
async def _refuse(request: Request, refusal: RefusalError) -> Response:
    return refusal.response


@app.exception_handler(DatabaseError)
async def _report_database_failure(request: Request, error: DatabaseError) -> Response:
    return RefusalError.from_database_error(error).response


@app.exception_handler(RequestValidationError)
async def _refuse_query(request: Request, error: RequestValidationError) -> Response:
    faults = [Fault(loc=each["loc"][1:], msg=each["msg"]) for each in error.errors()]
    return RefusalError.malformed(faults).response


@app.post("/v1/score", response_model=ScoreReply, responses=_refusals(*_ANY_POST, 409))
async def score(request: Request, _: ScoreRequest) -> Response:
    """Judge each meter as of its own last reading."""
    results = await bentoml.get_current_service().score(
        await request.body(), request.user.data_access
    )
    return ScoreReply(results=results).response()


@app.get("/v1/leads", responses=_refusals(*_ANY_CALL, 404))
def leads(query: Annotated[LeadsQuery, Query()]) -> LeadsPage:
    """Open leads, best first."""
    workspace = bentoml.get_current_service().own_workspace()
    try:
        page, following = read_open_leads_page(workspace, query.after, query.limit)
    except ExpiredCursorError as error:
        raise RefusalError(400, str(error), "after") from None
    except OSError:
        raise RefusalError(503, "The leads cannot be read just now.") from None
    return LeadsPage(leads=[Lead(**row) for row in page.to_dicts()], next=following)


@app.post(
    "/v1/inspections",
    status_code=202,
    response_model=Receipt,
    responses=_refusals(*_ANY_POST, 404),
)
async def inspections(request: Request, _: InspectionsRequest) -> Response:
    """Record what crews found: all of the reports, or none."""
    receipt = await run_in_threadpool(_record_reports, await request.body(), request.user.name)
    return Response(receipt.model_dump_json(exclude_defaults=True), 202, None, "application/json")


def _record_reports(body: bytes, by: str) -> Receipt:
    service, reports = bentoml.get_current_service(), parse(InspectionsRequest, body).inspections
    workspace, directory = service.own_workspace(), service.directory()
    # Late, because a bento lacks the file readers, whose rules for ids apply.
    from meterwatch.operations.inspections import InvalidInspectionError, record_inspections

    try:
        meter_ids = record_inspections(workspace, [each.model_dump() for each in reports], by)
    except InvalidInspectionError as error:
        raise RefusalError(400, error.reason, "inspections", error.index, error.field) from None
    return Receipt(queued=len(reports), unknown_meters=directory.unknown(meter_ids))


@app.get("/")
async def overview() -> Overview:
    """What is being served."""
    served = bentoml.get_current_service().served
    return Overview(
        champions=dict(served.versions),
        problems=list(served.problems.values()),
        timezone=served.scorer.settings.timezone,
    )


@app.get("/docs.json", include_in_schema=False)
async def description() -> dict[str, Any]:
    """Where BentoML's users look for the OpenAPI description."""
    return app.openapi()
