"""The tables of decisions about models, which `registry.log` reads and writes."""

from typing import Any

import sqlalchemy as sa

from meterwatch.state.database import UtcDateTime, metadata


def _define_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("registry", sa.String, nullable=False),
        sa.Column("detector", sa.String, nullable=False),
        sa.Column("at", UtcDateTime, nullable=False),
        sa.Column("action", sa.String, nullable=False),
        sa.Column("version_number", sa.Integer, nullable=False),
        sa.Column("version_key", sa.String, nullable=False),
        sa.Column("by", sa.String, nullable=False),
        sa.Column("reason", sa.String, nullable=False),
        sa.Column("verdict", sa.String),
        sa.Column("replaced_number", sa.Integer),
        sa.Column("replaced_key", sa.String),
    ]


decisions_table = sa.Table("decisions", metadata, *_define_columns())
intents_table = sa.Table(
    "decision_intents", metadata, *_define_columns(), sa.Column("resolved_at", UtcDateTime)
)
"""A decision is stored here before MLflow is changed. `resolved_at` is set once, when the decision
has been logged or is known not to have taken effect."""
