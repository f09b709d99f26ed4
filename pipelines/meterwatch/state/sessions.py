"""Console sessions, keyed by the hash of their cookie. A session ends with its token."""

import datetime as dt

import sqlalchemy as sa

from meterwatch.state.database import UtcDateTime, metadata

SESSION_SECONDS = 14 * 86_400

sessions_table = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", sa.String, primary_key=True),
    sa.Column("token_digest", sa.String, nullable=False),
    sa.Column("created_at", UtcDateTime, nullable=False),
    sa.Column("closed_at", UtcDateTime),  # set once, at sign-out
)
_columns = sessions_table.c


def insert_session(
    connection: sa.Connection, digest: str, token_digest: str, created_at: dt.datetime
) -> None:
    """Store a session of the token with `token_digest`, and delete the expired ones."""
    row = {"digest": digest, "token_digest": token_digest, "created_at": created_at}
    connection.execute(sessions_table.insert(), row)
    connection.execute(sessions_table.delete().where(_is_expired()))


def select_token_digest(connection: sa.Connection, digest: str) -> str | None:
    """Return the digest of a session's token, or None if it is unknown, closed or expired."""
    query = sa.select(_columns.token_digest).where(_is_open(digest), ~_is_expired())
    return connection.scalar(query)


def close_session(connection: sa.Connection, digest: str) -> None:
    now = dt.datetime.now(dt.UTC)
    connection.execute(sessions_table.update().where(_is_open(digest)).values(closed_at=now))


def _is_open(digest: str) -> sa.ColumnElement[bool]:
    return (_columns.digest == digest) & _columns.closed_at.is_(None)


def _is_expired() -> sa.ColumnElement[bool]:
    return _columns.created_at < dt.datetime.now(dt.UTC) - dt.timedelta(seconds=SESSION_SECONDS)
