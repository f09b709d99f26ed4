"""Who gets in: tokens and their roles, links, sessions, and a single sign-on proxy."""

import json
import time

import httpx
import pytest
from starlette.requests import Request

from benchmarks.endpoint_rig import as_meters
from meterwatch.errors import MeterwatchError
from meterwatch.settings.operation import ServingSettings
from meterwatch.state import sessions
from meterwatch.store import Store
from meterwatch_serving import tokens
from meterwatch_serving.authentication import Authenticator, check_may_listen
from meterwatch_serving.launch import sign_in_link
from tests.support import run

PROOF = "p" * 32


@pytest.fixture
def stranger(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        yield http


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_without_a_token_only_the_probes_answer(stranger):
    paths = "/ /metrics /openapi.json /v1/leads /console /console/leads/export.csv /mlflow/"
    for headers in (
        {},
        {"Authorization": "Bearer"},
        bearer("mw_wrong"),
        {"X-Forwarded-User": "desk"},
    ):
        for path in paths.split():
            assert stranger.get(path, headers=headers).status_code == 401, path
        for path in ("/v1/score", "/v1/inspections", "/console/jobs", "/console/leads/acts"):
            assert stranger.post(path, headers=headers, json={}).status_code == 401, path
    assert stranger.get("/livez").status_code == stranger.get("/readyz").status_code == 200
    assert stranger.get("/", headers={"Accept": "text/html"}).headers["Location"] == "/console"


@pytest.mark.parametrize(
    ("role", "expected"),
    [
        ("caller", [200, 403, 403, 403]),
        ("analyst", [200, 200, 200, 403]),
        ("reviewer", [200, 200, 200, 404]),  # only `up` runs MLflow's pages
    ],
)
def test_each_role_has_its_rights(stranger, served_workspace, meter, role, expected):
    stranger.headers.update(bearer(tokens.add(served_workspace, f"a {role}", role)))
    answers = [
        stranger.post("/v1/score", json={"meters": [meter], "record": False}),
        stranger.get("/v1/leads"),
        stranger.get("/console/leads"),
        stranger.post("/mlflow/api/2.0/mlflow/registered-models/alias", json={}),
    ]
    assert [each.status_code for each in answers] == expected


def test_caller_reply_uses_stored_data_only_with_grant(stranger, served_workspace):
    store = Store(served_workspace.store)
    thief_id = store.tables.inspections.filter(outcome="theft")["meter_id"][0]
    exempt_id = store.tables.meters.filter(category="school")["meter_id"][0]
    meters = [as_meters(next(store.partitions([each])), 1)[0] for each in (thief_id, exempt_id)]

    def score_as(name, *options):
        token = run(served_workspace.root, "token", "add", name, *options).stdout.strip()
        body = {"meters": meters, "record": False}
        thief, exempt = stranger.post("/v1/score", json=body, headers=bearer(token)).json()[
            "results"
        ]
        assert exempt["status"] == "exempt"
        return thief

    plain = score_as("plain")
    assert (plain["status"], plain["evidence"]) == ("insufficient_data", ["readings"])
    analyst, granted = score_as("desk", "--role", "analyst"), score_as("granted", "--history")
    assert analyst["reasons"].startswith("an inspection found theft")
    assert "stored_readings" in granted["evidence"]
    assert granted == analyst | {"reasons": None}


def test_revoking_ends_a_token_and_its_sessions_at_once(stranger, served_workspace):
    root = served_workspace.root
    token = run(root, "token", "add", "night desk", "--role", "analyst").stdout.strip()
    listed = json.loads(run(root, "token", "list", "--json").stdout)
    assert ("night desk", "analyst") in [(each["name"], each["role"]) for each in listed]
    stranger.post("/console/sign-in", data={"token": token})
    assert "night desk" in stranger.get("/console").text
    assert stranger.get("/v1/leads").status_code == 401  # the API takes no cookie
    kept = [path for path in served_workspace.state.rglob("*") if path.is_file()]
    secrets = (token, *stranger.cookies.values())
    assert not [path for path in kept for each in secrets if each.encode() in path.read_bytes()]

    run(root, "token", "revoke", "night desk")
    tokens.add(served_workspace, "night desk", "analyst")  # the name's next token is another
    assert stranger.get("/console").status_code == 401
    assert stranger.get("/v1/leads", headers=bearer(token)).status_code == 401


def test_the_printed_link_signs_the_owner_in_and_leaves_a_clean_address(
    stranger, url, served_workspace
):
    link = sign_in_link(served_workspace, url)
    assert tokens.owner_token(served_workspace) not in link
    answer = stranger.get(link)
    assert (answer.status_code, answer.headers["Location"]) == (303, "/console")
    assert {"httponly", "samesite=lax"} <= set(answer.headers["Set-Cookie"].lower().split("; "))
    assert stranger.get("/console").status_code == 200

    tokens.revoke(served_workspace, tokens.OWNER)
    assert stranger.get("/console").status_code == 401
    assert stranger.get(link).headers["Location"] == "/console?done=expired"
    assert tokens.owner_path(served_workspace).stat().st_mode & 0o077 == 0


def test_links_and_sessions_expire(served_workspace, monkeypatch):
    assert not tokens.is_link_code(
        served_workspace, tokens.link_code(served_workspace, int(time.time()) - 1)
    )
    expires, _, signature = tokens.link_code(served_workspace).partition("-")
    assert not tokens.is_link_code(served_workspace, f"{int(expires) + 1}-{signature}")
    authenticator = Authenticator(served_workspace, ServingSettings())
    cookie = authenticator.open_session(authenticator.holder(tokens.owner_token(served_workspace)))
    header = (b"cookie", f"{authenticator.cookie_name}={cookie}".encode())
    request = Request({"type": "http", "headers": [header]})
    assert authenticator.by_any_means(request).role == "reviewer"
    monkeypatch.setattr(sessions, "SESSION_SECONDS", -1)
    assert authenticator.by_any_means(request) is None


@pytest.mark.parametrize(
    "back", ["//meters.example/console", "https://meters.example", "/v1/leads"]
)
def test_signing_in_leads_only_to_our_own_pages(stranger, served_workspace, back):
    form = {"token": tokens.owner_token(served_workspace), "back": back}
    assert stranger.post("/console/sign-in", data=form).headers["Location"] == "/console"


@pytest.mark.parametrize(
    ("name", "role", "words"),
    [("Owner", "caller", "reserved"), ("a\nb", "caller", "letters"), ("a", "admin", "analyst")],
)
def test_a_bad_token_is_refused_with_the_cause(served_workspace, name, role, words):
    with pytest.raises(MeterwatchError, match=words):
        tokens.add(served_workspace, name, role)


def test_a_proxy_is_believed_only_when_configured_and_proven(served_workspace, monkeypatch):
    def role(settings, *names, proof=PROOF):
        headers = [(b"x-meterwatch-proxy-secret", proof.encode())]
        headers += [(b"x-user", name.encode()) for name in names]
        request = Request({"type": "http", "headers": headers})
        user = Authenticator(served_workspace, settings).by_any_means(request)
        return user and user.role

    named = ServingSettings(user_header="X-User", user_roles={"chief": "reviewer"})
    with pytest.raises(MeterwatchError, match="METERWATCH_PROXY_SECRET"):
        role(named, "chief", proof="")
    monkeypatch.setenv("METERWATCH_PROXY_SECRET", PROOF)
    assert role(named, "chief") == "reviewer"
    assert role(named.model_copy(update={"user_roles": {"*": "analyst"}}), "desk") == "analyst"
    assert role(named, "desk") is None
    assert role(named, "chief", proof="q" * 32) is None
    assert role(named, "chief", "desk") is None
    assert role(ServingSettings(user_roles={"chief": "reviewer"}), "chief") is None


def test_a_bento_needs_the_token_on_loopback_too(monkeypatch):
    monkeypatch.delenv("METERWATCH_API_TOKEN")
    with pytest.raises(MeterwatchError, match="METERWATCH_API_TOKEN"):
        check_may_listen("127.0.0.1", None)
