"""The console's app: its sections, the checks on every request, and its pages of refusal."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from threadpoolctl import threadpool_limits

from meterwatch.errors import MeterwatchError, describe, without_passwords
from meterwatch.pages.layout import console_policy
from meterwatch.state.database import DatabaseError
from meterwatch_serving.authentication import Authenticator
from meterwatch_serving.console import (
    data,
    leads,
    meters,
    mlflow_proxy,
    models,
    outcomes,
    overview,
    sign_in,
)
from meterwatch_serving.console.visit import HOME, Visit
from meterwatch_serving.replies import RefusalError

_HEADERS = {"Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff"}


def console_app(authenticator: Authenticator) -> FastAPI:
    # The balance multiplies small matrices, for which more threads only wait for a busy core.
    threadpool_limits(1, "blas")
    app = FastAPI(openapi_url=None)
    app.state.authenticator = authenticator
    for section in (sign_in, overview, leads, outcomes, meters, models, data):
        app.include_router(section.router, prefix=HOME)
    app.include_router(mlflow_proxy.router)
    app.middleware("http")(_protect)
    for kind in (RefusalError, MeterwatchError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    return app


async def _protect(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    if request.method not in ("GET", "HEAD") and _is_cross_site(request):
        response = _refuse(request, RefusalError(403, "This request came from another site."))
    elif request.method == "GET" and "token" in request.query_params:
        try:
            response = await run_in_threadpool(sign_in.by_link, request)
        except DatabaseError as error:  # exception handlers do not cover middleware
            response = _refuse(request, error)
    else:
        response = await answer(request)
    response.headers.update(_HEADERS)
    if request.url.path.startswith(HOME):
        response.headers["Content-Security-Policy"] = console_policy()
        response.headers["Cache-Control"] = "no-store"
    else:
        response.headers.append("Content-Security-Policy", "frame-ancestors 'self'")
    return response


def _is_cross_site(request: Request) -> bool:
    """Another port of this machine is another site too, although cookies don't say so."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and urlsplit(origin).netloc != request.headers.get("host")


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, DatabaseError):
        error = RefusalError.from_database_error(error)
    if request.user is None and not isinstance(error, RefusalError):
        return sign_in.form(request)
    match error:
        case RefusalError(status=401):
            return sign_in.form(request, error.message)
        case RefusalError():
            status, message = error.status, error.message
        case RequestValidationError():
            faults = (f"{each['loc'][-1]}: {each['msg']}." for each in error.errors()[:5])
            status, message = 400, " ".join(faults)
        case HTTPException():
            status, message = error.status_code, f"{error.detail}."
        case _:
            status = 400 if isinstance(error, MeterwatchError) else 503
            message = without_passwords(describe(error))
    return Visit(request).page("refusal", status, message=message, status=status)
