"""MLflow's pages behind the console's sign-in. `up` runs their server on a private socket."""

import logging
import os
import re
from functools import cache

import httpx
from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from meterwatch.registry.links import MLFLOW_PATH
from meterwatch_serving.console.visit import SignedIn
from meterwatch_serving.limits import MLFLOW_SOCKET_VARIABLE
from meterwatch_serving.replies import RefusalError

_POSTED_READS = re.compile(
    r"graphql|(ajax-)?api/\d\.0/mlflow/(runs|experiments|logged-models)/search(-datasets)?"
)
"""MLflow's pages send these with POST. Its GraphQL schema has nothing that writes."""
_SENT = ("accept", "accept-encoding", "content-type", "if-none-match", "if-modified-since")
_NOT_PASSED_BACK = ("connection", "date", "server", "set-cookie", "transfer-encoding")

router = APIRouter()
log = logging.getLogger(__name__)


def is_running() -> bool:
    return MLFLOW_SOCKET_VARIABLE in os.environ


@router.api_route(MLFLOW_PATH + "/{path:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
async def forward(visit: SignedIn, path: str) -> Response:
    request = visit.request
    changes = request.method != "GET" and not (
        request.method == "POST" and _POSTED_READS.fullmatch(path)
    )
    if changes:
        visit.require("reviewer")
    if not is_running():
        raise RefusalError(404, "MLflow's pages are shown here while `meterwatch up` runs.")
    if changes:
        log.info("%s sent %s %r to MLflow.", visit.user.name, request.method, path)
    target = httpx.URL("http://localhost", raw_path=request.scope["raw_path"])
    passed = _client().build_request(
        request.method,
        target.copy_with(query=request.scope["query_string"] or None),
        headers={"accept-encoding": "identity"}
        | {name: request.headers[name] for name in _SENT if name in request.headers},
        content=await request.body(),
    )
    try:
        answer = await _client().send(passed, stream=True)
    except httpx.TransportError:
        raise RefusalError(503, "MLflow does not answer. See .meterwatch/mlflow.log.") from None
    headers = {k: value for k, value in answer.headers.items() if k not in _NOT_PASSED_BACK}
    return StreamingResponse(
        answer.aiter_raw(), answer.status_code, headers, background=BackgroundTask(answer.aclose)
    )


@cache
def _client() -> httpx.AsyncClient:
    transport = httpx.AsyncHTTPTransport(uds=os.environ[MLFLOW_SOCKET_VARIABLE])
    return httpx.AsyncClient(transport=transport, timeout=120, trust_env=False)
