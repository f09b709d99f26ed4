"""A workspace's tokens: the owner's, in a private file, and named ones, kept only as hashes."""

import hashlib
import hmac
import re
import secrets
import time
from pathlib import Path

import sqlalchemy as sa

from meterwatch.core.files import replacing
from meterwatch.errors import MeterwatchError, unknown
from meterwatch.settings.operation import ROLES
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import begin_read, begin_write
from meterwatch.state.tokens import (
    NamedToken,
    insert_revocation,
    insert_token,
    is_revoked,
    select_tokens,
)

OWNER = "owner"
API_TOKEN = "api-token"
"""The name on record for whoever sends METERWATCH_API_TOKEN."""
LINK_HOURS = 12
_NAME = r"\w([\w .@'-]{0,62}\w)?"


def digest(token: str) -> str:
    """Tokens are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).hexdigest()


def list_tokens(workspace: Workspace) -> list[NamedToken]:
    """Return the named tokens that are not revoked, oldest first."""
    with begin_read(workspace) as connection:
        return select_tokens(connection)


def add(workspace: Workspace, name: str, role: str, reads_history: bool = False) -> str:
    """Gives the new token, which cannot be shown again."""
    if role not in ROLES:
        raise unknown("role", role, ROLES)
    if not re.fullmatch(_NAME, name):
        raise MeterwatchError("A token's name is up to 64 letters and digits, with any of: .@'-_")
    if name.casefold() in (OWNER, API_TOKEN):
        raise MeterwatchError(f"The name {name!r} is reserved. Choose another.")
    token = _new_token()
    values = {"name": name, "role": role, "digest": digest(token), "reads_history": reads_history}
    with begin_write(workspace) as connection:
        if name.casefold() in (other.name.casefold() for other in select_tokens(connection)):
            raise MeterwatchError(f"{name!r} has a token. Revoke it first, or choose another name.")
        insert_token(connection, NamedToken.model_validate(values))
    return token


def revoke(workspace: Workspace, name: str) -> None:
    """Revoke the token called `name` on every server. The owner's is replaced by a new one."""
    with begin_write(workspace) as connection:
        digests = {OWNER: digest(read_owner_file(workspace))}
        digests |= {token.name: token.digest for token in select_tokens(connection)}
        if name not in digests:
            raise unknown("token", name, digests)
        insert_revocation(connection, digests[name])
    if name == OWNER:
        owner_token(workspace)


def owner_token(workspace: Workspace) -> str:
    """Return the owner's token, after creating it if it is missing or revoked."""
    with begin_read(workspace) as connection:
        if token := _read_valid_owner_token(workspace, connection):
            return token
    with begin_write(workspace) as connection:  # serializes concurrent creations
        if not _read_valid_owner_token(workspace, connection):
            _write_private(owner_path(workspace), _new_token().encode())
        return read_owner_file(workspace)


def read_owner_file(workspace: Workspace) -> str:
    """Return the token in the owner's file, which may be revoked, or "" if there is none."""
    try:
        return owner_path(workspace).read_text().strip()
    except FileNotFoundError:
        return ""


def _read_valid_owner_token(workspace: Workspace, connection: sa.Connection) -> str:
    token = read_owner_file(workspace)
    return "" if is_revoked(connection, digest(token)) else token


def link_code(workspace: Workspace, expires: int | None = None) -> str:
    """Stands for the owner's token for some hours, since what is printed may end up in a log."""
    expires = expires or int(time.time()) + LINK_HOURS * 3600
    signed = hmac.new(owner_token(workspace).encode(), f"link {expires}".encode(), "sha256")
    return f"{expires}-{signed.hexdigest()[:32]}"


def is_link_code(workspace: Workspace, code: str) -> bool:
    parts = re.fullmatch(r"([0-9]{10})-[0-9a-f]{32}", code)
    if not parts or int(parts[1]) < time.time():
        return False
    return hmac.compare_digest(code, link_code(workspace, int(parts[1])))


def owner_path(workspace: Workspace) -> Path:
    return workspace.state / "owner.token"


def _new_token() -> str:
    return f"mw_{secrets.token_urlsafe(32)}"


def _write_private(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.touch(0o600)
        scratch.write_bytes(content)
