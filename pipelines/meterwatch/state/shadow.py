"""Shadow runs of a challenger beside a champion, and the leads that either side opened."""

import datetime as dt
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from meterwatch.state.database import insert_frame, metadata, read_frame

LEAD_COLUMNS = ("meter_id", "attack", "since", "source", "change")
_LEAD_KEY = ["source", "meter_id"]


class VersionPair(NamedTuple):
    """The keys of the two versions. `champion` is "none" if the detector has no champion."""

    detector: str
    challenger: str
    champion: str


def _define_columns() -> list[sa.Column[Any]]:
    names = (*VersionPair._fields, "source")
    return [
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in names),
    ]


runs_table = sa.Table(
    "shadow_runs",
    metadata,
    *_define_columns(),
    sa.Column("date", sa.Date, nullable=False),
    sa.Column("meter_count", sa.Integer, nullable=False),
)
leads_table = sa.Table(
    "shadow_leads",
    metadata,
    *_define_columns(),
    sa.Column("meter_id", sa.String, nullable=False),
    sa.Column("change", sa.String, nullable=False),
    sa.Column("attack", sa.String),
    sa.Column("since", sa.Date),
)
"""A row is appended when a lead differs from its previous row. The latest one holds."""


def insert_run(
    connection: sa.Connection, pair: VersionPair, source: str, date: dt.date, meter_count: int
) -> None:
    row = pair._asdict() | {"source": source, "date": date, "meter_count": meter_count}
    connection.execute(runs_table.insert(), row)


def insert_leads(connection: sa.Connection, pair: VersionPair, leads: pl.DataFrame) -> None:
    """Store `leads`, which have `LEAD_COLUMNS`. An unchanged `change` keeps its earlier `since`."""
    stored = select_leads(connection, pair)
    merged = pl.concat([stored, leads.select(LEAD_COLUMNS).cast(stored.schema)])
    merged = merged.with_columns(pl.min("since").over(*_LEAD_KEY, "change"))
    latest = merged.unique(_LEAD_KEY, keep="last")
    changed = latest.join(stored, LEAD_COLUMNS, "anti", nulls_equal=True)
    pair_columns = {name: pl.lit(value) for name, value in pair._asdict().items()}
    insert_frame(connection, leads_table, changed.with_columns(**pair_columns))


def select_leads(connection: sa.Connection, pair: VersionPair) -> pl.DataFrame:
    """Return `LEAD_COLUMNS` of the latest row per `source` and `meter_id`, sorted by those."""
    query = sa.select(*leads_table.c[LEAD_COLUMNS]).filter_by(**pair._asdict())
    rows = read_frame(connection, query.order_by(leads_table.c.id))
    return rows.unique(_LEAD_KEY, keep="last").sort(_LEAD_KEY)


def select_runs(connection: sa.Connection, pair: VersionPair) -> dict[str, dict[str, int]]:
    """Return the meter count of each day's last run, by source and then by ISO date."""
    runs: dict[str, dict[str, int]] = {}
    for row in connection.execute(runs_table.select().filter_by(**pair._asdict()).order_by("id")):
        runs.setdefault(row.source, {})[row.date.isoformat()] = row.meter_count
    return runs


def delete_other_pairs(connection: sa.Connection, pair: VersionPair) -> None:
    """Prune the rows of the detector's earlier pairs, which nothing reads again."""
    for table in (runs_table, leads_table):
        is_other = (table.c.challenger != pair.challenger) | (table.c.champion != pair.champion)
        connection.execute(table.delete().where(table.c.detector == pair.detector, is_other))
