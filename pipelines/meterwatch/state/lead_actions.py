"""What people did about listed meters, with who and when. Rows are appended, and never changed."""

import datetime as dt
from typing import Literal

import polars as pl
import sqlalchemy as sa

from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import (
    UtcDateTime,
    begin_read,
    begin_write,
    insert_frame,
    metadata,
    read_frame,
)
from meterwatch.state.inspections import MeterFilter
from meterwatch.store import Store
from meterwatch.store.erasures import without_erased

Action = Literal["assigned", "unassigned", "dismissed", "reopened", "noted", "reported"]
MAX_TEXT_LENGTH = 1000
_REQUIRED_TEXTS = {"assigned": "who should take it", "dismissed": "a reason", "noted": "the note"}

lead_actions_table = sa.Table(
    "lead_actions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("at", UtcDateTime, nullable=False),
    sa.Column("by", sa.Text, nullable=False),
    sa.Column("batch", sa.Text),  # the newest at that time
    sa.Column("act", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),  # the assignee, reason, comment or outcome
    sa.Column("meter_id", sa.Text, nullable=False, index=True),
    # The listing that the action was about, if any:
    sa.Column("status", sa.Text),
    sa.Column("lead_id", sa.Text),
    sa.Column("scored_through", sa.Date),
)


def read_actions(workspace: Workspace, meters: MeterFilter = None) -> pl.DataFrame:
    """Return the actions on `meters`, oldest first."""
    with begin_read(workspace) as connection:
        return select_actions(connection, meters)


def select_actions(connection: sa.Connection, meters: MeterFilter = None) -> pl.DataFrame:
    query = lead_actions_table.select().order_by(lead_actions_table.c.id)
    if meters is not None:
        query = query.where(lead_actions_table.c.meter_id.in_(meters))
    return read_frame(connection, query).drop("id")


def record_action(
    workspace: Workspace, rows: pl.DataFrame, action: Action, by: str, text: str = ""
) -> None:
    """Record one `action` on each of `rows`: rows of a list or, for a comment, a `meter_id`."""
    text = text.strip()
    if len(text) > MAX_TEXT_LENGTH:
        raise MeterwatchError(f"The text may have {MAX_TEXT_LENGTH:,} characters. Shorten it.")
    if action in _REQUIRED_TEXTS and not text:
        raise MeterwatchError(f"Nothing was recorded: give {_REQUIRED_TEXTS[action]}.")
    batch_id = next(reversed(Store(workspace.store).batch_ids), None)
    with begin_write(workspace) as connection:
        rows = without_erased(workspace, rows).with_columns(text=pl.lit(text))
        insert_actions(connection, rows, action, by, batch_id)


def insert_actions(
    connection: sa.Connection, rows: pl.DataFrame, action: Action, by: str, batch_id: str | None
) -> None:
    """Append `rows`, which have a `meter_id` and a `text`, within the caller's transaction."""
    values = {"at": dt.datetime.now(dt.UTC), "by": by, "batch": batch_id, "act": action}
    rows = rows.with_columns(pl.lit(value).alias(name) for name, value in values.items())
    insert_frame(connection, lead_actions_table, rows)


def join_actions(listed: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """Add each row's `assignee`, and the reason for its `dismissal`. Either may be null."""
    listed = _join_latest(listed, actions, "assignee", "assigned", undone_by="unassigned")
    return _join_latest(listed, actions, "dismissal", "dismissed", undone_by="reopened")


def apply_dismissals(ranked: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """Give the dismissed rows of `ranked` the status `dismissed`, and move them to its end."""
    rows = _join_latest(ranked, actions, "dismissal", "dismissed", undone_by="reopened")
    is_dismissed = pl.col("dismissal").is_not_null()
    if not rows.select(is_dismissed.any()).item():
        return ranked
    return (
        rows.sort(is_dismissed, maintain_order=True)
        .with_columns(
            rank=pl.int_range(1, pl.len() + 1),
            status=pl.when(is_dismissed).then(pl.lit("dismissed")).otherwise("status"),
            reasons=pl.coalesce("dismissal", "reasons"),
            expected_value=pl.when(~is_dismissed).then("expected_value"),
            worth_visit=pl.col("worth_visit") & ~is_dismissed,
        )
        .drop("dismissal")
    )


def _join_latest(
    listed: pl.DataFrame, actions: pl.DataFrame, column: str, action: Action, undone_by: Action
) -> pl.DataFrame:
    """An action holds for the change that was listed then, and not for one that begins later."""
    key = ["meter_id", "status"]
    latest = actions.filter(pl.col("act").is_in([action, undone_by])).unique(key, keep="last")
    in_force = latest.filter(act=action).select(
        *key, pl.col("text").alias(column), action_lead_id="lead_id", action_day="scored_through"
    )
    is_same_change = pl.coalesce(
        pl.col("onset") <= pl.col("action_day"),
        pl.col("lead_id").eq_missing(pl.col("action_lead_id")),
    )
    joined = listed.join(in_force, key, "left", maintain_order="left")
    return joined.with_columns(pl.when(is_same_change).then(column)).drop(
        "action_lead_id", "action_day"
    )
