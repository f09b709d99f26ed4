"""Tokens and sessions across servers that share one database."""

import asyncio
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
from starlette.requests import Request
from starlette.responses import Response

from meterwatch.core import processes
from meterwatch.errors import MeterwatchError
from meterwatch.settings.operation import ServingSettings
from meterwatch.state.database import URL_VARIABLE, get_marker_path
from meterwatch_serving import routes, tokens
from meterwatch_serving.authentication import Authenticator
from meterwatch_serving.console.app import console_app
from meterwatch_serving.guard import Guard


def build_session_request(authenticator, cookie):
    header = (b"cookie", f"{authenticator.cookie_name}={cookie}".encode())
    return Request({"type": "http", "headers": [header]})


def test_random_operations_match_in_memory_model_on_both_servers(workspace):
    rng = random.Random(0)
    servers = [Authenticator(workspace, ServingSettings()) for _ in range(2)]
    active = {tokens.OWNER: tokens.owner_token(workspace)}
    issued, session_tokens = set(active.values()), {}
    for _ in range(50):
        name, server = rng.choice(["a", "b", tokens.OWNER]), rng.choice(servers)
        operation = rng.choice(["revoke", "sign_in", "sign_in", "sign_out"])
        if name not in active:
            active[name] = tokens.add(workspace, name, "analyst")
        elif operation == "revoke":
            tokens.revoke(workspace, name)
            del active[name]
            active[tokens.OWNER] = tokens.owner_token(workspace)
        elif operation == "sign_in":
            session_tokens[server.open_session(server.holder(active[name]))] = active[name]
        elif session_tokens:
            cookie = rng.choice(list(session_tokens))
            server.close_session(build_session_request(server, cookie))
            session_tokens[cookie] = None
        issued |= set(active.values())
        for server in servers:
            assert {token for token in issued if server.holder(token)} == set(active.values())
            for cookie, token in session_tokens.items():
                user = server.by_any_means(build_session_request(server, cookie))
                assert bool(user) == (token in active.values())
        assert {token.name for token in tokens.list_tokens(workspace)} == {*active} - {tokens.OWNER}


def test_revoked_owner_token_stays_invalid_in_a_stale_file(workspace, tmp_path):
    server, token = Authenticator(workspace, ServingSettings()), tokens.owner_token(workspace)
    shutil.copy(tokens.owner_path(workspace), tmp_path / "stale")
    tokens.revoke(workspace, tokens.OWNER)
    shutil.copy(tmp_path / "stale", tokens.owner_path(workspace))
    assert server.holder(token) is None
    assert server.holder(tokens.owner_token(workspace)).role == "reviewer"


def test_empty_token_is_invalid_when_owner_file_is_missing(workspace, monkeypatch):
    monkeypatch.delenv("METERWATCH_API_TOKEN")
    server = Authenticator(workspace, ServingSettings())
    tokens.owner_path(workspace).unlink()
    assert server.holder("") is None


def test_concurrent_adds_of_one_name_create_one_token(workspace):
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(tokens.add, workspace, "desk", "analyst") for _ in range(4)]
    errors = [future.exception() for future in futures]
    assert (
        sum(isinstance(error, MeterwatchError) and "has a token" in str(error) for error in errors)
        == 3
    )
    assert len(tokens.list_tokens(workspace)) == 1


def test_unavailable_database_gives_503_and_no_access(workspace, monkeypatch):
    token, server = (
        tokens.add(workspace, "desk", "analyst"),
        Authenticator(workspace, ServingSettings()),
    )
    owner_token, link_code = tokens.owner_token(workspace), tokens.link_code(workspace)
    cookie = f"{server.cookie_name}={server.open_session(server.holder(token))}"
    guard = Guard(Response("granted"), routes.app.routes, server, 1, console_app(server))

    def send_request(method, path, **options):
        client = httpx.AsyncClient(transport=httpx.ASGITransport(guard), base_url="http://test")
        return asyncio.run(client.request(method, path, **options))

    assert (
        send_request("GET", "/v1/leads", headers={"Authorization": f"Bearer {token}"}).text
        == "granted"
    )

    if get_marker_path(workspace).exists():
        monkeypatch.setenv(URL_VARIABLE, f"postgresql://mw@127.0.0.1:{processes.free_port()}/mw")
    else:
        workspace.database.write_bytes(b"damaged" * 1000)
    responses = [
        send_request("GET", "/v1/leads", headers={"Authorization": f"Bearer {token}"}),
        send_request("GET", "/v1/leads", headers={"Authorization": f"Bearer {owner_token}"}),
        send_request("GET", "/console", headers={"Cookie": cookie}),
        send_request("GET", "/console", params={"token": link_code}),
        send_request("POST", "/console/sign-in", data={"token": token}),
    ]
    for response in responses:
        assert response.status_code == 503
        assert "set-cookie" not in response.headers
        assert str(workspace.root) not in response.text and "127.0.0.1" not in response.text
    assert send_request("GET", "/livez").status_code == 200
