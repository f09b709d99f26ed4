"""Trading a token, or the code in a printed link, for a session."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from meterwatch.state.sessions import SESSION_SECONDS
from meterwatch_serving.console.visit import HOME, Posted, Visit, redirect
from meterwatch_serving.replies import RefusalError

router = APIRouter()


def form(request: Request, problem: str = "") -> Response:
    back = Visit(request).link() if request.method == "GET" else HOME
    response = Visit(request).page("sign_in", 401, problem=problem, back=back)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def by_link(request: Request) -> Response:
    """Good or bad, the code leaves the address bar before any page is shown."""
    clean = Visit(request).link(token=None)
    try:
        return _with_session(request, request.query_params["token"], redirect(clean))
    except RefusalError:
        return redirect(clean, "" if request.user else "expired")


@router.post("/sign-in")
def by_form(
    request: Request, token: Annotated[str, Form()] = "", back: Annotated[str, Form()] = HOME
) -> Response:
    return _with_session(request, token.strip(), redirect(back))


@router.post("/sign-out")
def sign_out(visit: Posted) -> Response:
    authenticator, response = visit.request.app.state.authenticator, redirect(HOME)
    authenticator.close_session(visit.request)
    response.delete_cookie(authenticator.cookie_name)
    return response


def _with_session(request: Request, token: str, response: Response) -> Response:
    authenticator = request.app.state.authenticator
    holder = authenticator.holder(token)
    if holder is None:
        raise RefusalError(401, "That token is wrong, or was revoked.")
    if holder.role == "caller":
        raise RefusalError(401, "That token may only score. The console needs an analyst's.")
    response.set_cookie(
        authenticator.cookie_name,
        authenticator.open_session(holder),
        max_age=SESSION_SECONDS,
        httponly=True,
        samesite="lax",
        # A proxy that ends TLS says so. A false claim would only lock the claimant out.
        secure=request.headers.get("x-forwarded-proto", request.url.scheme) == "https",
    )
    return response
