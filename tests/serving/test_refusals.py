"""Bad requests get a 4xx that names the field and repeats no reading."""

import asyncio
import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks
from starlette.responses import Response

from meterwatch.settings.operation import ServingSettings
from meterwatch_serving import limits, routes, uploads
from meterwatch_serving.access import api_token
from meterwatch_serving.authentication import Authenticator
from meterwatch_serving.guard import Guard
from tests.state.support import (
    delete_reports_and_actions,
)

READING = 0.271828
METER = {"meter_id": "A", "start": "2026-01-05T00:00:00", "interval": "PT30M", "kwh": [READING]}
TOKEN = {"Authorization": f"Bearer {api_token()}"}
JSON = TOKEN | {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"meter_id": 7}, ["meter_id"]),
        ({"meter_id": "x" * 257}, ["meter_id"]),
        ({"start": "05/01/2026"}, ["start"]),
        ({"start": READING}, ["start"]),
        ({"start": "0001-01-01T00:00:00+14:00"}, ["start"]),
        ({"interval": "PT0S"}, ["interval"]),
        ({"interval": "PT7M"}, ["interval"]),
        ({"interval": "P1M", "kwh": [READING] * 3000}, ["kwh"]),
        ({"kwh": [READING, str(READING)]}, ["kwh", 1]),
        ({"kwh": [READING, True]}, ["kwh", 1]),
        ({"kwh": [float("nan")] * 1000}, ["kwh", 0]),
        ({"estimated": [True, False]}, ["estimated"]),
        ({"attributes": {"rooms": [READING]}}, ["attributes", "rooms"]),
        ({"events": [{"timestamp": "2026-01-05"}]}, ["events", 0, "code"]),
        ({"kWh": [READING]}, ["kWh"]),
    ],
)
def test_a_malformed_field_is_named(http, change, field):
    content = json.dumps({"meters": [METER, METER | {"meter_id": "B"} | change]})
    response = http.post("/v1/score", content=content, headers=JSON)
    assert response.status_code == 400
    assert [fault["loc"] for fault in response.json()["detail"]] == [["meters", 1, *field]]
    assert str(READING) not in response.text


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"meters": [METER] * (limits.MAX_METERS + 1)}, "at most 1000"),
        ({"meters": [METER | {"interval": "PT1M", "kwh": [0] * 1_000_001}] * 2}, "2,000,000"),
        ({"meters": [METER | {"attributes": dict.fromkeys(map(str, range(101)), 1)}]}, "100 attr"),
        ({"meters": [METER, METER | {"attributes": {"category": "school"}}]}, "repeats"),
        ({"meters": [METER], "detector": "onset"}, "'interval'"),
        (dict.fromkeys(map(str, range(10_000))), "too many"),
    ],
)
def test_a_limit_is_stated(http, body, words):
    response = http.post("/v1/score", json=body)
    assert response.status_code == 400
    assert words in response.text
    assert len(response.text) < 1000


@pytest.mark.parametrize("kind", ["application/vnd.bentoml+pickle", "multipart/form-data", None])
def test_only_json_is_read(http, kind):
    headers = {"Content-Type": kind} if kind else {}
    content = json.dumps({"meters": [METER]})
    assert http.post("/v1/score", content=content, headers=headers).status_code == 415


def begun(url, size):
    link = HTTPConnection(urlsplit(url).netloc, timeout=20)
    link.request("POST", "/v1/score", headers=JSON | {"Content-Length": str(size)})
    return closing(link)


def test_a_large_body_is_refused_unread_or_as_it_grows(url, http):
    with begun(url, limits.MAX_BODY_BYTES + 1) as link:
        assert link.getresponse().status == 413
    chunks = (b" " * 2**20 for _ in range(17))
    assert http.post("/v1/score", content=chunks, headers=JSON).status_code == 413


def test_stalled_uploads_use_up_no_allowance(url, http, served_workspace):
    with ExitStack() as waiting:
        for _ in range(served_workspace.settings.serving.max_concurrency + 1):
            waiting.enter_context(begun(url, limits.MAX_BODY_BYTES)).send(b"{")
        assert http.post("/v1/score", json={"meters": [METER]}).status_code == 200


def guarded(app, max_concurrency):
    guard = Guard(app, routes.app.routes, Authenticator(None, ServingSettings()), max_concurrency)
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(guard), base_url="http://a", headers=JSON
    )


async def endless(first=b"{"):
    yield first
    await asyncio.Event().wait()


def test_overload_is_refused_and_passes():
    async def answers():
        begun, may_end = asyncio.Event(), asyncio.Event()

        async def slow(*arguments):
            begun.set()
            await may_end.wait()
            await Response()(*arguments)

        async with guarded(slow, 1) as http:
            first = asyncio.create_task(http.post("/v1/score"))
            await begun.wait()
            refused = await http.post("/v1/score")
            may_end.set()
            return [refused, await first, await http.post("/v1/score")]

    found = asyncio.run(answers())
    assert [each.status_code for each in found] == [429, 200, 200]
    assert found[0].headers["Retry-After"] == "1"


def test_a_body_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_SECONDS", 0.01)
    assert asyncio.run(guarded(None, 1).post("/v1/score", content=endless())).status_code == 408


def test_the_longest_silent_upload_gives_way_when_memory_runs_short(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BODY_BYTES", 10)

    async def answers():
        async with guarded(Response(), 1) as http:
            stalled = []
            for _ in range(uploads.BODIES_HELD):
                stalled.append(
                    asyncio.create_task(http.post("/v1/score", content=endless(b" " * 10)))
                )
                await asyncio.sleep(0.01)
            newcomer = await http.post("/v1/score", content=b"{}")
            return newcomer, await stalled[0], [each.done() for each in stalled[1:]]

    newcomer, oldest, others_ended = asyncio.run(answers())
    assert (newcomer.status_code, oldest.status_code) == (200, 408)
    assert "stalled" in oldest.text
    assert not any(others_ended)


def test_no_page_loads_anything_from_the_network(http):
    assert http.get("/").json()["champions"]["interval"] >= 1
    assert http.get("/docs.json").json() == http.get("/openapi.json").json()
    assert http.get("/static_content/index.html").status_code == 404


@pytest.mark.parametrize(
    ("path", "method"), [("/v1/score", "POST"), ("/v1/leads", "GET"), ("/v1/inspections", "POST")]
)
@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_generated_requests_get_the_described_answers(url, served_workspace, path, method, mode):
    schema = schemathesis.openapi.from_url(f"{url}/openapi.json", headers=TOKEN)
    schema.validate()
    conformance = [checks.status_code_conformance, checks.response_schema_conformance]

    @settings(
        max_examples=10,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(schema[path][method].as_strategy(generation_mode=mode))
    def check(case):
        case.call_and_validate(headers=TOKEN, checks=[not_a_server_error, *conformance])

    check()
    delete_reports_and_actions(served_workspace)
