"""The opening and closing of each lead. Rows are appended, and never changed.

They give leads their ids and say why each one closed. They never decide who is a lead.
"""

import datetime as dt
from collections.abc import Collection
from typing import Any

import polars as pl
import sqlalchemy as sa

from meterwatch.core.files import hash_of
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import UtcDateTime, begin_read, metadata, read_frame
from meterwatch.state.inspections import CHANGE_START, MeterFilter, join_outcomes

SAME_CHANGE_TOLERANCE = dt.timedelta(weeks=6)
"""A lead that comes back with its onset this near the old one's is the same lead."""


def make_result_columns() -> list[sa.Column[Any]]:
    """Return new columns for one meter's result, as `scoring.results.COLUMNS` names them."""
    return [
        sa.Column("meter_id", sa.Text, nullable=False, index=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("probability", sa.Float),
        sa.Column("attack", sa.Text),
        sa.Column("onset", sa.Date),
        sa.Column("lost_kwh", sa.Float),
        sa.Column("reasons", sa.Text),
        sa.Column("scored_through", sa.Date),
        sa.Column("detector", sa.Text),
        sa.Column("model_version", sa.Integer),
    ]


lead_events_table = sa.Table(
    "lead_events",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("lead_id", sa.Text, nullable=False, index=True),
    sa.Column("event", sa.Text, nullable=False),  # opened or closed
    sa.Column("at", UtcDateTime, nullable=False),
    sa.Column("batch", sa.Text),  # the newest at that time
    sa.Column("why", sa.Text),  # the lead closed
    *make_result_columns(),  # its latest result as a lead
)


def read_lead_events(workspace: Workspace, meters: MeterFilter = None) -> pl.DataFrame:
    """Return the events of `meters`, oldest first."""
    with begin_read(workspace) as connection:
        return select_lead_events(connection, meters)


def select_lead_events(connection: sa.Connection, meters: MeterFilter = None) -> pl.DataFrame:
    query = lead_events_table.select().order_by(lead_events_table.c.id)
    if meters is not None:
        query = query.where(lead_events_table.c.meter_id.in_(meters))
    return read_frame(connection, query).drop("id")


def select_lead_meters(connection: sa.Connection, lead_ids: Collection[str]) -> dict[str, str]:
    """Return the meter id of each of `lead_ids` that exists."""
    columns = lead_events_table.c
    query = sa.select(columns.lead_id, columns.meter_id).where(columns.lead_id.in_(lead_ids))
    return {row.lead_id: row.meter_id for row in connection.execute(query)}


def read_inspected_leads(workspace: Workspace, inspections: pl.DataFrame) -> pl.DataFrame:
    """Return each lead that one of `inspections` settles, as it opened, with its `outcome`."""
    leads = read_lead_events(workspace).unique("lead_id", keep="first", maintain_order=True)
    return join_outcomes(leads, inspections).drop_nulls("outcome")


def reuse_lead_ids(
    ranked: pl.DataFrame, last_events: pl.DataFrame, inspections: pl.DataFrame
) -> pl.DataFrame:
    """Add `lead_id` to `ranked`, from each meter's row in `last_events`. It is null for new leads.

    A lead keeps its id while it is open, and whenever the same change is listed or watched.
    """
    earlier = join_outcomes(last_events, inspections).select(
        "meter_id", "lead_id", "event", "inspected", earlier_start=CHANGE_START
    )
    distance = (CHANGE_START - pl.col("earlier_start")).abs()
    is_same = (pl.col("event") == "opened") | (distance <= SAME_CHANGE_TOLERANCE)
    is_same &= ~(pl.col("inspected") < CHANGE_START).fill_null(False)
    return (
        ranked.join(earlier, "meter_id", "left", maintain_order="left")
        .with_columns(pl.when(is_same, pl.col("status").is_in(["lead", "watch"])).then("lead_id"))
        .select(*ranked.columns, "lead_id")
    )


def create_lead_ids(ranked: pl.DataFrame) -> pl.DataFrame:
    """Fill in the `lead_id` of each lead in `ranked` that has none."""
    new_leads = ranked.filter(pl.col("lead_id").is_null(), status="lead")
    keys = new_leads.select("meter_id", "onset", "scored_through").rows()
    lead_ids = pl.Series([f"L-{hash_of(*key)}" for key in keys], dtype=pl.String)
    return ranked.update(new_leads.select("meter_id", lead_id=lead_ids), "meter_id")


def derive_events(ranked: pl.DataFrame, last_events: pl.DataFrame) -> pl.DataFrame:
    """Return the closings and then the openings that lead from `last_events` to `ranked`."""
    leads, were_open = ranked.filter(status="lead"), last_events.filter(event="opened")
    closed = _add_closing_reasons(were_open.join(leads, "lead_id", "anti"), ranked)
    opened = leads.join(were_open, "lead_id", "anti").with_columns(event=pl.lit("opened"))
    return pl.concat([closed, opened], how="diagonal")


def _add_closing_reasons(closed: pl.DataFrame, ranked: pl.DataFrame) -> pl.DataFrame:
    versions = (
        ranked.drop_nulls("detector").group_by("detector").agg(champion=pl.max("model_version"))
    )
    current = ranked.select(
        "meter_id", new_status="status", new_reasons="reasons", new_day="scored_through"
    )
    status, has_reasons = pl.col("new_status"), pl.col("new_reasons").is_not_null()
    why = (
        pl.when(pl.col("new_day").is_null())
        .then(pl.lit("its readings were withdrawn"))
        .when(status == "lead")
        .then(pl.lit("it was inspected, and a newer change is now a lead"))
        .when(
            status.is_in(["confirmed", "check_meter", "exempt"]) | (status == "clear") & has_reasons
        )
        .then("new_reasons")
        .when(pl.col("champion") != pl.col("model_version"))
        .then(pl.format("{} version {} does not call it a lead", "detector", "champion"))
        .when(pl.col("new_day") <= pl.col("scored_through"))
        .then(pl.lit("the same days no longer make it a lead: data or settings were corrected"))
        .otherwise(pl.lit("its use has recovered, or its readings were corrected"))
    )
    joined = closed.join(current, "meter_id", "left").join(versions, "detector", "left")
    return joined.with_columns(event=pl.lit("closed"), why=why).select(closed.columns)
