"""What is said about each meter."""

import datetime as dt
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

Status = Literal[
    "lead", "watch", "check_meter", "confirmed", "clear", "exempt", "insufficient_data"
]


@dataclass(slots=True)
class Result:
    meter_id: str
    status: Status
    probability: float | None = None
    attack: str | None = None
    onset: dt.date | None = None
    lost_kwh: float | None = None
    reasons: tuple[str, ...] = ()
    scored_through: dt.date | None = None
    detector: str | None = None
    model_version: int | None = None
    evidence: tuple[str, ...] = ()
    """The tables that the deciding detector read."""
    worth_kwh: float | None = None
    """See `Explanation.worth_kwh`."""
    quotes_inspection: bool = False
    """Whether `reasons` give the outcome of an inspection."""


COLUMNS: dict[str, Any] = {
    "meter_id": pl.String,
    "status": pl.String,
    "probability": pl.Float64,
    "attack": pl.String,
    "onset": pl.Date,
    "lost_kwh": pl.Float64,
    "reasons": pl.String,
    "scored_through": pl.Date,
    "detector": pl.String,
    "model_version": pl.Int64,
}
RANKED = COLUMNS | {"worth_kwh": pl.Float64}
"""What ranking needs."""
REASON_SEPARATOR = "; "


def as_frame(results: list[Result], schema: dict[str, Any] = COLUMNS) -> pl.DataFrame:
    columns = {name: [getattr(result, name) for result in results] for name in schema}
    columns["reasons"] = [REASON_SEPARATOR.join(each) or None for each in columns["reasons"]]
    return pl.DataFrame(columns, schema=schema)
