"""When the monitor has checked for drift, and on which data it has retrained."""

import datetime as dt

import sqlalchemy as sa

from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import UtcDateTime, begin_read, begin_write, metadata

checks_table = sa.Table(
    "monitor_checks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("at", UtcDateTime, nullable=False),
)
retrainings_table = sa.Table(
    "monitor_retrainings",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("at", UtcDateTime, nullable=False),
    sa.Column("data_key", sa.String, nullable=False),
)


def read_last_check_time(workspace: Workspace) -> dt.datetime | None:
    query = sa.select(checks_table.c.at).order_by(checks_table.c.id.desc()).limit(1)
    with begin_read(workspace) as connection:
        return connection.scalar(query)


def record_check(workspace: Workspace, now: dt.datetime) -> None:
    with begin_write(workspace) as connection:
        connection.execute(checks_table.insert(), {"at": now})


def get_retraining_skip_reason(workspace: Workspace, data_key: str, now: dt.datetime) -> str | None:
    """Return why the data named by `data_key` must not be retrained on at `now`, or None."""
    with begin_read(workspace) as connection:
        rows = connection.execute(retrainings_table.select()).all()
    if any(row.data_key == data_key for row in rows):
        return "this data has already been trained on"
    cooldown = dt.timedelta(hours=workspace.settings.monitor.cooldown_hours)
    if rows and now < (cooldown_end := max(row.at for row in rows) + cooldown):
        return f"the cooldown lasts until {cooldown_end:%Y-%m-%d %H:%M} UTC"
    return None


def record_retraining(workspace: Workspace, data_key: str, now: dt.datetime) -> None:
    with begin_write(workspace) as connection:
        connection.execute(retrainings_table.insert(), {"at": now, "data_key": data_key})
