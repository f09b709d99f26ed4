"""Notifications: posted to the webhook at once, and stored until Prefect has their event."""

import datetime as dt
import os
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Literal
from uuid import UUID, uuid4

import sqlalchemy as sa

from meterwatch.core.progress import say
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import UtcDateTime, begin_read, begin_write, metadata

notifications_table = sa.Table(
    "notifications",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("event_id", sa.Uuid, nullable=False, unique=True),
    sa.Column("event", sa.String, nullable=False),
    sa.Column("text", sa.String, nullable=False),
    sa.Column("page", sa.String),
    sa.Column("created_at", UtcDateTime, nullable=False),
    sa.Column("delivered_at", UtcDateTime, index=True),  # set once
)


@dataclass(frozen=True)
class Notification:
    """Holds no readings and no meter ids."""

    event: Literal["drift", "data_fault", "review_waiting", "ungated_promotion"]
    text: str
    page: str | None = None


def send_notification(workspace: Workspace, notification: Notification) -> None:
    """Post `notification` to the webhook, and store it for the next flow to emit to Prefect."""
    import httpx  # late, since opening the database imports every module of `state`

    payload = asdict(notification)
    with begin_write(workspace) as connection:
        row = payload | {"event_id": uuid4(), "created_at": dt.datetime.now(dt.UTC)}
        connection.execute(notifications_table.insert(), row)
    if url := os.environ.get("METERWATCH_WEBHOOK_URL") or workspace.settings.monitor.webhook_url:
        try:
            httpx.post(url, json=payload, timeout=10).raise_for_status()
        except httpx.HTTPError as error:
            # The error's own text would show the URL, which often holds a token.
            cause = type(error).__name__
            say(f"The webhook did not accept the {notification.event} notification ({cause}).")


def read_pending_notifications(workspace: Workspace) -> dict[UUID, Notification]:
    """Return the undelivered notifications by Prefect event id, oldest first."""
    query = notifications_table.select().filter_by(delivered_at=None).order_by("id")
    with begin_read(workspace) as connection:
        rows = connection.execute(query).all()
    return {row.event_id: Notification(row.event, row.text, row.page) for row in rows}


def mark_delivered(workspace: Workspace, event_ids: Collection[UUID]) -> None:
    if event_ids:
        update = notifications_table.update().filter_by(delivered_at=None)
        update = update.where(notifications_table.c.event_id.in_(event_ids))
        with begin_write(workspace) as connection:
            connection.execute(update.values(delivered_at=dt.datetime.now(dt.UTC)))
