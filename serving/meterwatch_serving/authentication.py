"""Who is calling: the holder of a token, a signed-in browser, or a user whom a proxy names."""

import datetime as dt
import hmac
import ipaddress
import os
import secrets
from dataclasses import dataclass, field
from enum import IntEnum, auto

from starlette.requests import Request

from meterwatch.errors import MeterwatchError
from meterwatch.operations.accountability import own_name
from meterwatch.settings.operation import ROLES, Role, ServingSettings
from meterwatch.settings.workspace import Workspace
from meterwatch.state import sessions
from meterwatch.state.database import begin_read, begin_write
from meterwatch.state.tokens import NamedToken, is_revoked, select_token
from meterwatch_serving import tokens
from meterwatch_serving.access import api_token
from meterwatch_serving.limits import PROXY_SECRET_VARIABLE, TOKEN_VARIABLE

PROXY_SECRET_HEADER = "X-Meterwatch-Proxy-Secret"
MIN_PROXY_SECRET = 32


class DataAccess(IntEnum):
    """The stored data that a reply of `POST /v1/score` may reveal. Each includes those before."""

    EXEMPTIONS = auto()
    HISTORY = auto()
    INSPECTIONS = auto()


@dataclass(frozen=True)
class User:
    name: str
    role: Role
    secret: str = field(repr=False)
    """What proved who they are. No other site knows it."""
    reads_history: bool = False

    @property
    def data_access(self) -> DataAccess:
        if self.may_act_as("analyst"):
            return DataAccess.INSPECTIONS
        return DataAccess.HISTORY if self.reads_history else DataAccess.EXEMPTIONS

    def may_act_as(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    @property
    def csrf_token(self) -> str:
        return hmac.new(self.secret.encode(), f"form {self.name}".encode(), "sha256").hexdigest()


class Authenticator:
    """Without a workspace, as in a bento, it knows only METERWATCH_API_TOKEN."""

    def __init__(self, workspace: Workspace | None, settings: ServingSettings) -> None:
        self._workspace, self._settings = workspace, settings
        self._proxy_secret = _proxy_secret(settings)
        digest = tokens.digest(api_token())
        environment_token = NamedToken(name=tokens.API_TOKEN, role="reviewer", digest=digest)
        self._api_token = environment_token if api_token() else None
        if workspace:
            tokens.owner_token(workspace)  # fails now if the database cannot be opened
            self._owner_name = own_name(workspace)  # as the command line would record it
            self.cookie_name = f"meterwatch-{workspace.id}"  # browsers share cookies between ports

    def holder(self, token: str) -> NamedToken | None:
        """Of a token, or of the code in a sign-in link."""
        if self._workspace and tokens.is_link_code(self._workspace, token):
            token = tokens.owner_token(self._workspace)
        return self._find_token(tokens.digest(token))

    def open_session(self, token: NamedToken) -> str:
        """Store a new session of `token`, and return the value of its cookie."""
        assert self._workspace
        cookie, now = secrets.token_urlsafe(32), dt.datetime.now(dt.UTC)
        with begin_write(self._workspace) as connection:
            sessions.insert_session(connection, tokens.digest(cookie), token.digest, now)
        return cookie

    def close_session(self, request: Request) -> None:
        if self._workspace and (cookie := request.cookies.get(self.cookie_name)):
            with begin_write(self._workspace) as connection:
                sessions.close_session(connection, tokens.digest(cookie))

    def by_token(self, request: Request) -> User | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return _user(self.holder(token), token) if scheme.lower() == "bearer" else None

    def by_any_means(self, request: Request) -> User | None:
        """For pages. The API takes only tokens, which no browser sends by itself."""
        return self.by_token(request) or self._by_proxy(request) or self._by_session(request)

    def _by_session(self, request: Request) -> User | None:
        if not (self._workspace and (cookie := request.cookies.get(self.cookie_name))):
            return None
        with begin_read(self._workspace) as connection:
            token_digest = sessions.select_token_digest(connection, tokens.digest(cookie))
        return _user(self._find_token(token_digest), cookie) if token_digest else None

    def _by_proxy(self, request: Request) -> User | None:
        header, roles = self._settings.user_header, self._settings.user_roles
        proof = request.headers.get(PROXY_SECRET_HEADER, "").encode("latin-1")
        if not (header and hmac.compare_digest(proof, self._proxy_secret.encode())):
            return None
        names = request.headers.getlist(header)  # two mean that the proxy passed a forged one on
        if len(names) != 1:
            return None
        name = names[0].encode("latin-1").decode(errors="replace").strip()
        role = roles.get(name, roles.get("*"))
        return User(name, role, self._proxy_secret) if name and role else None

    def _find_token(self, digest: str) -> NamedToken | None:
        """Return the valid token with this `digest`, or raise `DatabaseError`.

        Nothing is cached, so a revocation holds at once on every server.
        """
        if self._api_token and digest == self._api_token.digest:
            return self._api_token
        if self._workspace is None:
            return None
        owner_token = tokens.read_owner_file(self._workspace)
        with begin_read(self._workspace) as connection:
            if not (owner_token and digest == tokens.digest(owner_token)):
                return select_token(connection, digest)
            if is_revoked(connection, digest):
                return None
        return NamedToken(name=self._owner_name, role="reviewer", digest=digest)


def check_may_listen(host: str, workspace: Workspace | None) -> None:
    if workspace:
        _proxy_secret(workspace.settings.serving)
    if api_token():
        return
    if workspace is None:
        raise MeterwatchError(f"A bento needs {TOKEN_VARIABLE}: set it to a long random secret.")
    if not (_is_loopback(host) or tokens.list_tokens(workspace)):
        raise MeterwatchError(
            f"Listening on {host} opens the port to the network, where nobody has a token yet. "
            f"Run `meterwatch token add NAME`, or set {TOKEN_VARIABLE}, or listen on 127.0.0.1."
        )


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _proxy_secret(settings: ServingSettings) -> str:
    secret = os.environ.get(PROXY_SECRET_VARIABLE, "").strip()
    if settings.user_header and len(secret) < MIN_PROXY_SECRET:
        raise MeterwatchError(
            f"serving.user_header is trusted only from a proxy that proves itself. Set "
            f"{PROXY_SECRET_VARIABLE} to {MIN_PROXY_SECRET} or more random characters, and have "
            f"the proxy send them in {PROXY_SECRET_HEADER}."
        )
    return secret


def _user(token: NamedToken | None, secret: str) -> User | None:
    return User(token.name, token.role, secret, token.reads_history) if token else None
