"""Notifications as Prefect events. Each stays pending until the server returns its event."""

import time
from contextlib import suppress
from uuid import UUID

import httpx
from prefect import get_client
from prefect.events import emit_event
from prefect.events.filters import EventFilter, EventIDFilter

from meterwatch.core.progress import say
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import DatabaseError
from meterwatch.state.notifications import Notification, mark_delivered, read_pending_notifications

TIMEOUT_SECONDS = 10


def emit_notifications(workspace: Workspace) -> None:
    """Emit the pending notifications. If Prefect or the database is down, they stay pending.

    `emit_event` only queues, so the events are read back. Their ids prevent duplicates.
    """
    pending: dict[UUID, Notification] = {}
    with suppress(httpx.HTTPError, DatabaseError):
        pending = read_pending_notifications(workspace)
        for event_id, notification in (pending := _drop_delivered(workspace, pending)).items():
            resource = {
                "prefect.resource.id": f"meterwatch.workspace.{workspace.root.name}",
                "meterwatch.workspace.id": workspace.id,
            }
            payload = {"text": notification.text, "page": notification.page}
            emit_event(f"meterwatch.{notification.event}", resource, id=event_id, payload=payload)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (pending := _drop_delivered(workspace, pending)) and time.monotonic() < deadline:
            time.sleep(0.2)
    if pending:
        say(f"Prefect has not received {len(pending)} notifications. The next run retries them.")


def _drop_delivered(
    workspace: Workspace, pending: dict[UUID, Notification]
) -> dict[UUID, Notification]:
    """Mark those of `pending` that Prefect has as delivered, and return the others."""
    if not pending:
        return {}
    with get_client(sync_client=True) as client:
        page = client.read_events(EventFilter(id=EventIDFilter(id=list(pending))), limit=50)
    delivered_ids = {event.id for event in page.events}
    mark_delivered(workspace, delivered_ids)
    return {event_id: pending[event_id] for event_id in pending if event_id not in delivered_ids}
