"""Named access tokens, stored as hashes, and the revocations of any token."""

import datetime as dt

import sqlalchemy as sa
from pydantic import BaseModel, Field

from meterwatch.settings.operation import Role
from meterwatch.state.database import UtcDateTime, metadata

tokens_table = sa.Table(
    "tokens",
    metadata,
    sa.Column("digest", sa.String, primary_key=True),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("role", sa.String, nullable=False),
    sa.Column("reads_history", sa.Boolean, nullable=False),
    sa.Column("created", UtcDateTime, nullable=False),
)
revocations_table = sa.Table(
    "token_revocations",
    metadata,
    sa.Column("digest", sa.String, primary_key=True),  # of a named token, or of an owner's
    sa.Column("revoked_at", UtcDateTime, nullable=False),
)

# Every request runs one of these, so they are built once.
_SELECT_ACTIVE = tokens_table.select().where(
    ~sa.exists().where(revocations_table.c.digest == tokens_table.c.digest)
)
_SELECT_BY_DIGEST = _SELECT_ACTIVE.where(tokens_table.c.digest == sa.bindparam("digest"))
_SELECT_REVOCATION = sa.select(revocations_table.c.digest).where(
    revocations_table.c.digest == sa.bindparam("digest")
)


class NamedToken(BaseModel):
    name: str
    role: Role
    digest: str
    reads_history: bool = False
    """Whether replies to a `caller` may rest on stored data. For other roles they always do."""
    created: dt.datetime = Field(default_factory=lambda: dt.datetime.now(dt.UTC))


def insert_token(connection: sa.Connection, token: NamedToken) -> None:
    connection.execute(tokens_table.insert(), token.model_dump())


def insert_revocation(connection: sa.Connection, digest: str) -> None:
    """Revoke the token with this `digest`, unless it is revoked already."""
    if not is_revoked(connection, digest):
        row = {"digest": digest, "revoked_at": dt.datetime.now(dt.UTC)}
        connection.execute(revocations_table.insert(), row)


def is_revoked(connection: sa.Connection, digest: str) -> bool:
    return connection.execute(_SELECT_REVOCATION, {"digest": digest}).first() is not None


def select_token(connection: sa.Connection, digest: str) -> NamedToken | None:
    """Return the named token with this `digest`, or None if it is unknown or revoked."""
    row = connection.execute(_SELECT_BY_DIGEST, {"digest": digest}).first()
    return NamedToken(**row._asdict()) if row else None


def select_tokens(connection: sa.Connection) -> list[NamedToken]:
    """Return the named tokens that are not revoked, oldest first."""
    rows = connection.execute(_SELECT_ACTIVE.order_by(tokens_table.c.created))
    return [NamedToken(**row._asdict()) for row in rows]
