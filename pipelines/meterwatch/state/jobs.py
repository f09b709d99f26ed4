"""Jobs that were started in the console.

A running job holds a lease, which its server renews. Leases are timed by the database's clock, so
any host can tell that a server has died, whatever the hosts' own clocks say.
"""

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import UtcDateTime, begin_read, begin_write, metadata

Kind = Literal["train", "review", "promote", "score", "monitor", "backtest"]
Outcome = Literal["done", "failed"]
State = Literal["running"] | Outcome
ARGUMENT_NAMES = ("detector", "version", "reason")
LEASE_SECONDS = 60
LEASE_EXPIRED_MESSAGE = "The server was stopped while it ran."

jobs_table = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("kind", sa.String, nullable=False, index=True),
    sa.Column("by", sa.String, nullable=False),
    sa.Column("detector", sa.String),
    sa.Column("version", sa.Integer),
    sa.Column("reason", sa.String),
    sa.Column("started_at", UtcDateTime, nullable=False),
    sa.Column("renewed_at", UtcDateTime, nullable=False),
    sa.Column("outcome", sa.String),  # set once, with the message
    sa.Column("message", sa.String),
)
_columns = jobs_table.c


@dataclass(frozen=True)
class Job:
    id: int
    kind: Kind
    by: str
    arguments: dict[str, Any]
    started_at: dt.datetime
    state: State
    message: str


def create_job(workspace: Workspace, kind: Kind, by: str, arguments: dict[str, Any]) -> int:
    """Record a running job and return its id. Raises if a job of this `kind` is running.

    The keys of `arguments` are among `ARGUMENT_NAMES`.
    """
    with begin_write(workspace) as connection:
        for job in _select_jobs(connection, jobs_table.select().filter_by(kind=kind, outcome=None)):
            if job.state == "running":
                raise MeterwatchError(f"{job.by} has started this already. Wait for it to end.")
            _update_unfinished(connection, job.id, outcome="failed", message=job.message)
        now = _select_now(connection)
        row = {"kind": kind, "by": by, "started_at": now, "renewed_at": now, **arguments}
        return int(
            connection.execute(jobs_table.insert().values(row).returning(_columns.id)).scalar_one()
        )


def renew_lease(workspace: Workspace, job_id: int) -> bool:
    """Extend the job's lease by `LEASE_SECONDS` from now. Returns False if the job has ended."""
    with begin_write(workspace) as connection:
        return _update_unfinished(connection, job_id, renewed_at=_select_now(connection))


def end_job(workspace: Workspace, job_id: int, outcome: Outcome, message: str = "") -> None:
    """Record the job's `outcome`, unless it has one."""
    with begin_write(workspace) as connection:
        _update_unfinished(connection, job_id, outcome=outcome, message=message)


def read_job(workspace: Workspace, job_id: int) -> Job:
    with begin_read(workspace) as connection:
        return _select_jobs(connection, jobs_table.select().filter_by(id=job_id))[0]


def list_recent_jobs(workspace: Workspace, kinds: Collection[str], limit: int = 3) -> list[Job]:
    """Return the latest `limit` jobs of these `kinds`, newest first."""
    query = jobs_table.select().where(_columns.kind.in_(kinds)).order_by(_columns.id.desc())
    with begin_read(workspace) as connection:
        return _select_jobs(connection, query.limit(limit))


def _select_jobs(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[Job]:
    """Run `query`. A job whose lease has expired is returned as failed."""
    cutoff, jobs = _select_now(connection) - dt.timedelta(seconds=LEASE_SECONDS), []
    for row in connection.execute(query):
        state: State = row.outcome or "running"
        message = row.message or ""
        if row.outcome is None and row.renewed_at < cutoff:
            state, message = "failed", LEASE_EXPIRED_MESSAGE
        values = row._asdict()
        arguments = {name: values[name] for name in ARGUMENT_NAMES if values[name] is not None}
        jobs.append(Job(row.id, row.kind, row.by, arguments, row.started_at, state, message))
    return jobs


def _update_unfinished(connection: sa.Connection, job_id: int, **values: Any) -> bool:
    """Set `values` on the job if it has no outcome, and return whether it had none."""
    update = jobs_table.update().filter_by(id=job_id, outcome=None).values(values)
    return connection.execute(update).rowcount == 1


def _select_now(connection: sa.Connection) -> dt.datetime:
    now = sa.type_coerce(sa.func.current_timestamp(), UtcDateTime)
    return connection.execute(sa.select(now)).scalar_one()
