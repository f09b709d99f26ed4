"""The live queue: a scoring's listed meters, in the state that actions and inspections give."""

from collections.abc import Sequence
from typing import Literal

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, Field

from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import begin_read
from meterwatch.state.inspections import join_outcomes, select_inspections
from meterwatch.state.lead_actions import MAX_TEXT_LENGTH, join_actions, select_actions
from meterwatch.state.scorings import (
    listed_meters_table,
    select_kept_ids,
    select_latest_id,
    select_listed_meters,
)

IS_OPEN = pl.col("state").is_in(["new", "assigned"])
_IS_LEAD = listed_meters_table.c.status == "lead"
_CURSOR_STRIDE = 10**8
"""A cursor is a scoring's id times this, plus a rank. Id 0 stands for the latest."""


class ExpiredCursorError(MeterwatchError):
    """The list that a cursor points into is no longer kept."""


class Filters(BaseModel):
    status: Literal["lead", "watch", "check_meter", "clear"] = "lead"
    """`clear` is the random sample."""
    state: Literal["open", "new", "assigned", "dismissed", "inspected", "any"] = "open"
    q: str = Field("", max_length=256)
    """Part of an id, of an assignee, or of one of the meter's attributes."""
    attack: str = Field("", max_length=256)
    detector: str = Field("", max_length=256)
    assignee: str = Field("", max_length=MAX_TEXT_LENGTH)
    sort: Literal["rank", "probability", "lost_kwh", "onset", "meter_id"] = "rank"


def read_queue(workspace: Workspace, meter_id: str | None = None) -> pl.DataFrame:
    """Return each listed meter, or only `meter_id`, by rank.

    Each row has its `state`, and its `assignee`, `dismissal` and `outcome` or null.
    """
    conditions = [] if meter_id is None else [listed_meters_table.c.meter_id == meter_id]
    with begin_read(workspace) as connection:
        return _select_queue(connection, workspace, select_latest_id(connection), *conditions)


def read_leads(workspace: Workspace) -> pl.DataFrame:
    """Return the rows of `read_queue` that are leads, in any state."""
    with begin_read(workspace) as connection:
        return _select_queue(connection, workspace, select_latest_id(connection), _IS_LEAD)


def read_open_leads_page(
    workspace: Workspace, cursor: int, limit: int
) -> tuple[pl.DataFrame, int | None]:
    """Return up to `limit` open leads after `cursor`, and the cursor of that list's next page."""
    scoring_id, rank = divmod(cursor, _CURSOR_STRIDE)
    with begin_read(workspace) as connection:
        if scoring_id and scoring_id not in select_kept_ids(connection):
            raise ExpiredCursorError("That list is no longer kept. Start again without `after`.")
        scoring_id = scoring_id or select_latest_id(connection)
        is_after = listed_meters_table.c.rank > rank
        leads = _select_queue(connection, workspace, scoring_id, _IS_LEAD, is_after).filter(IS_OPEN)
    if leads.height <= limit:
        return leads, None
    return leads.head(limit), scoring_id * _CURSOR_STRIDE + leads["rank"][limit - 1]


def filter_queue(
    rows: pl.DataFrame, filters: Filters, attributes: Sequence[str] = ()
) -> pl.DataFrame:
    """Return the `rows` that match `filters`. `attributes` are further columns to search."""
    conditions = [pl.col("status") == filters.status]
    if filters.state != "any":
        conditions.append(IS_OPEN if filters.state == "open" else pl.col("state") == filters.state)
    for name in ("attack", "detector", "assignee"):
        if value := getattr(filters, name):
            conditions.append(pl.col(name) == value)
    if query := filters.q.strip().lower():
        texts = pl.col("meter_id", "lead_id", "assignee", *attributes).cast(pl.String)
        matches = texts.str.to_lowercase().str.contains(query, literal=True)
        conditions.append(pl.any_horizontal(matches))
    descending = filters.sort not in ("rank", "meter_id")
    return rows.filter(conditions).sort(
        filters.sort, "rank", descending=[descending, False], nulls_last=True
    )


def _select_queue(
    connection: sa.Connection,
    workspace: Workspace,
    scoring_id: int,
    *conditions: sa.ColumnElement[bool],
) -> pl.DataFrame:
    """Only the listed meters' records are read, so the cost does not grow with the years."""
    columns = listed_meters_table.c
    meters = sa.select(columns.meter_id).where(columns.scoring_id == scoring_id, *conditions)
    rows = select_listed_meters(connection, scoring_id, *conditions)
    rows = join_outcomes(rows, select_inspections(connection, workspace, meters))
    state = (
        pl.when(pl.col("outcome").is_not_null())
        .then(pl.lit("inspected"))
        .when(pl.col("dismissal").is_not_null())
        .then(pl.lit("dismissed"))
        .when(pl.col("assignee").is_not_null())
        .then(pl.lit("assigned"))
        .otherwise(pl.lit("new"))
    )
    return join_actions(rows, select_actions(connection, meters)).with_columns(state=state)
