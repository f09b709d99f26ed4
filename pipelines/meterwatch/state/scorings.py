"""The published scorings of a workspace's own fleet: their summaries, lists and random samples."""

import datetime as dt
from dataclasses import dataclass, fields
from typing import Any

import polars as pl
import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from meterwatch.settings.workspace import Workspace
from meterwatch.state import lead_events
from meterwatch.state.database import (
    UtcDateTime,
    begin_read,
    begin_write,
    insert_frame,
    metadata,
    read_frame,
)
from meterwatch.store.erasures import without_erased

KEPT_LIST_COUNT = 10
"""The lists of so many scorings are kept, so that whoever is paging through one can finish."""

scorings_table = sa.Table(
    "scorings",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),  # in the order in which they started
    sa.Column("started_at", UtcDateTime, nullable=False),
    # These stay null for a scoring that failed or was overtaken.
    sa.Column("published_at", UtcDateTime),
    sa.Column("counts", sa.JSON),
    sa.Column("unexplained", sa.JSON),
    sa.Column("common_causes", sa.JSON),
)

listed_meters_table = sa.Table(
    "listed_meters",
    metadata,
    sa.Column("scoring_id", sa.Integer, sa.ForeignKey("scorings.id"), primary_key=True),
    sa.Column("rank", sa.Integer, primary_key=True),
    *lead_events.make_result_columns(),
    sa.Column("lead_id", sa.Text),
    sa.Column("expected_value", sa.Float),
)
"""Leads, meters on watch or for the meter team, and clear meters drawn at random."""

sample_draws_table = sa.Table(
    "sample_draws",
    metadata,
    sa.Column("meter_id", sa.Text, primary_key=True),
    sa.Column("opened", sa.Date, primary_key=True),
)
"""The meters drawn for inspection at random, once a month. Their outcomes give the theft rate."""


@dataclass(frozen=True)
class ScoringSummary:
    published_at: dt.datetime
    counts: dict[str, int]
    """Meters by status."""
    unexplained: list[dict[str, Any]]
    """Feeders with a loss that no meter explains. Dates are ISO text, here and below."""
    common_causes: list[dict[str, Any]]


def start_scoring(workspace: Workspace) -> int:
    """Return the id of a new scoring. Call it before loading the data that will be scored."""
    with begin_write(workspace) as connection:
        insert = scorings_table.insert().values(started_at=dt.datetime.now(dt.UTC))
        return int(connection.execute(insert.returning(scorings_table.c.id)).scalar_one())


def publish_scoring(
    workspace: Workspace,
    scoring_id: int,
    ranked: pl.DataFrame,
    inspections: pl.DataFrame,
    batch_id: str,
    unexplained: pl.DataFrame,
    common_causes: pl.DataFrame,
) -> tuple[pl.DataFrame, bool]:
    """Record a scoring's lead events, lists, sample and summary in one transaction.

    Args:
        workspace: The workspace whose own fleet was scored.
        scoring_id: From `start_scoring`.
        ranked: A row per meter, from `scoring.ranking.ranked`.
        inspections: Those that the scoring saw.
        batch_id: The newest batch that it saw.
        unexplained: See `ScoringSummary`.
        common_causes: See `ScoringSummary`.

    Returns:
        `ranked` with `lead_id`, and whether it was published. It is not if a scoring that started
        later has been.
    """
    with begin_write(workspace) as connection:
        now, ranked = dt.datetime.now(dt.UTC), without_erased(workspace, ranked)
        last_events = _select_last_events(connection)
        ranked = lead_events.reuse_lead_ids(ranked, last_events, inspections)
        if select_latest_id(connection) > scoring_id:
            return ranked, False
        ranked = lead_events.create_lead_ids(ranked)
        events = lead_events.derive_events(ranked, last_events)
        events = events.with_columns(at=pl.lit(now), batch=pl.lit(batch_id))
        insert_frame(connection, lead_events.lead_events_table, events)
        summary = {
            "counts": count_statuses(ranked),
            "unexplained": unexplained.to_dicts(),
            "common_causes": common_causes.to_dicts(),
        }
        update = scorings_table.update().where(scorings_table.c.id == scoring_id)
        values = to_jsonable_python(summary, inf_nan_mode="null")
        connection.execute(update.values(published_at=now, **values))
        _insert_list(connection, scoring_id, ranked)
        _insert_sample_draws(connection, ranked)
    return ranked, True


def count_statuses(results: pl.DataFrame) -> dict[str, int]:
    return dict(results["status"].value_counts().sort("status").rows())


def read_latest_summary(workspace: Workspace) -> ScoringSummary | None:
    columns = scorings_table.c
    query = sa.select(*(columns[field.name] for field in fields(ScoringSummary)))
    with begin_read(workspace) as connection:
        row = connection.execute(query.where(columns.id == select_latest_id(connection))).first()
    return ScoringSummary(**row._asdict()) if row else None


def read_listed_meters(workspace: Workspace) -> pl.DataFrame:
    """Return the latest scoring's rows of `listed_meters_table`, by rank."""
    with begin_read(workspace) as connection:
        return select_listed_meters(connection, select_latest_id(connection))


def read_sample_draws(workspace: Workspace) -> pl.DataFrame:
    with begin_read(workspace) as connection:
        return read_frame(connection, sample_draws_table.select())


def select_kept_ids(connection: sa.Connection, limit: int = KEPT_LIST_COUNT) -> list[int]:
    """Return the ids of the newest `limit` published scorings, newest first."""
    columns = scorings_table.c
    query = sa.select(columns.id).where(columns.published_at.is_not(None))
    return list(connection.scalars(query.order_by(columns.id.desc()).limit(limit)))


def select_latest_id(connection: sa.Connection) -> int:
    """Return the id of the scoring in force, or 0 if none has been published."""
    return max(select_kept_ids(connection, 1), default=0)


def select_listed_meters(
    connection: sa.Connection, scoring_id: int, *conditions: sa.ColumnElement[bool]
) -> pl.DataFrame:
    """Return the rows of one scoring that meet `conditions`, by rank."""
    columns = listed_meters_table.c
    query = listed_meters_table.select().where(columns.scoring_id == scoring_id, *conditions)
    return read_frame(connection, query.order_by(columns.rank)).drop("scoring_id")


def _select_last_events(connection: sa.Connection) -> pl.DataFrame:
    """Return each meter's last lead event. An open lead's has its latest result."""
    events = lead_events.select_lead_events(connection)
    is_lead = listed_meters_table.c.status == "lead"
    leads = select_listed_meters(connection, select_latest_id(connection), is_lead)
    last_events = events.unique("meter_id", keep="last", maintain_order=True)
    return last_events.update(leads, "lead_id", include_nulls=True)


def _insert_list(connection: sa.Connection, scoring_id: int, ranked: pl.DataFrame) -> None:
    is_listed = pl.col("status").is_in(["lead", "watch", "check_meter"]) | pl.col("random_sample")
    rows = ranked.filter(is_listed).with_columns(scoring_id=scoring_id)
    insert_frame(connection, listed_meters_table, rows)
    is_expired = listed_meters_table.c.scoring_id < min(select_kept_ids(connection))
    connection.execute(listed_meters_table.delete().where(is_expired))


def _insert_sample_draws(connection: sa.Connection, ranked: pl.DataFrame) -> None:
    drawn = ranked.filter("random_sample").select("meter_id", opened="scored_through")
    if drawn.height:
        key = [pl.col("meter_id"), pl.col("opened").dt.month_start()]
        earlier = read_frame(connection, sample_draws_table.select())
        insert_frame(connection, sample_draws_table, drawn.join(earlier, key, "anti"))
