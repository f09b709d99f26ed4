"""The one door to the service: nothing reaches BentoML before these checks have passed."""

import asyncio
from collections.abc import Callable, Iterable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from meterwatch.registry.links import MLFLOW_PATH
from meterwatch.settings.operation import Role
from meterwatch.state.database import DatabaseError
from meterwatch_serving import limits, metrics
from meterwatch_serving.authentication import Authenticator, User
from meterwatch_serving.replies import RefusalError
from meterwatch_serving.uploads import Uploads

PROBES = ("/livez", "/healthz", "/readyz")
BENTOML_PATHS = (*PROBES, "/metrics", "/schema.json")
PAGES = ("/console/", f"{MLFLOW_PATH}/")
ROLE_NEEDED: dict[str, Role] = {"/v1/leads": "analyst", "/v1/inspections": "analyst"}
MAX_BYTES_IN_PROGRESS = 8 * limits.MAX_BODY_BYTES


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        routes: Iterable[BaseRoute],
        authenticator: Authenticator,
        max_concurrency: int,
        console: ASGIApp | None = None,
    ) -> None:
        self.app, self._console = app, console
        self._methods = {path: {"GET"} for path in BENTOML_PATHS} | {
            route.path: route.methods or set() for route in routes if isinstance(route, Route)
        }
        self._authenticator = authenticator
        self._max_concurrency = max_concurrency
        self._sizes_in_progress: list[int] = []
        # Anyone may post the sign-in form, so forms must not take room from the API's bodies.
        self._bodies, self._forms = Uploads(limits.MAX_BODY_BYTES), Uploads(limits.MAX_FORM_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})

        async def counting_send(message: Message) -> None:
            if message.get("status", 200) >= 400 and scope["path"] not in PROBES:
                metrics.REFUSALS.labels(message["status"]).inc()
            await send(message)

        try:
            await self._admit(Request(scope, receive), counting_send)
        except RefusalError as refusal:
            await refusal.response(scope, receive, counting_send)
        except DatabaseError as error:
            await RefusalError.from_database_error(error).response(scope, receive, counting_send)
        except ClientDisconnect:
            pass
        return None

    async def _admit(self, request: Request, send: Send) -> None:
        scope, path = request.scope, request.scope["path"]
        if self._console and f"{path}/".startswith(PAGES):
            scope["user"] = await _authenticate(self._authenticator.by_any_means, request)
            return await self._console(scope, (await self._forms.buffered(request))[0], send)
        if self._console and path == "/" and _is_from_browser(request):
            return await RedirectResponse("/console", 303)(scope, request.receive, send)
        if path not in PROBES:
            scope["user"] = await self._caller(request, ROLE_NEEDED.get(path, "caller"))
        self._check_route(path, request.method)
        if not path.startswith("/v1/"):
            return await self.app(scope, request.receive, send)

        receive, size = request.receive, 0
        if request.method == "POST":
            _check_is_json(request)
            receive, size = await self._bodies.buffered(request)
        sizes = self._sizes_in_progress
        if len(sizes) >= self._max_concurrency or sum(sizes) + size > MAX_BYTES_IN_PROGRESS:
            raise RefusalError(429, "Too many requests are in progress. Try again in a moment.")
        sizes.append(size)
        try:
            return await self.app(scope, receive, send)
        finally:
            sizes.remove(size)

    async def _caller(self, request: Request, role: Role) -> User:
        if (user := await _authenticate(self._authenticator.by_token, request)) is None:
            message = (
                "Send a token in the header `Authorization: Bearer TOKEN`. "
                "`meterwatch token add NAME` makes one."
            )
            raise RefusalError(401, message, **{"WWW-Authenticate": "Bearer"})
        if not user.may_act_as(role):
            raise RefusalError(403, f"This needs the role {role}, and the token's is {user.role}.")
        return user

    def _check_route(self, path: str, method: str) -> None:
        """BentoML labels its metrics by path, so made-up paths would grow them without end."""
        if path not in self._methods:
            raise RefusalError(404, "There is no such path. /openapi.json lists them.")
        if method not in self._methods[path]:
            allowed = ", ".join(sorted(self._methods[path]))
            raise RefusalError(405, f"This path takes {allowed}.", Allow=allowed)


async def _authenticate(method: Callable[[Request], User | None], request: Request) -> User | None:
    """Run `method` in a thread, so that a slow database does not block the event loop."""
    return await asyncio.to_thread(method, request)


def _is_from_browser(request: Request) -> bool:
    headers = request.headers
    return "authorization" not in headers and "text/html" in headers.get("accept", "")


def _check_is_json(request: Request) -> None:
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise RefusalError(415, "Send JSON, with the header `Content-Type: application/json`.")
