"""Recent days on which many meters failed or fell together: one finding each, and no leads."""

import datetime as dt

import polars as pl

from meterwatch.data.peers import Peers

RECENT = dt.timedelta(days=28)
MIN_SHARE = 0.1
"""Of a group, that must have fallen to zero at once."""
MIN_FALL = 0.3
"""In a group's typical use, from one week to the next."""


def common_causes(peers: Peers) -> pl.DataFrame:
    """A row per `group` and `cause`: its `first` and `last` day, and the most `meters` it hit."""
    date, fleet = pl.col("date"), pl.col("group") == "fleet"
    stopped = pl.col("stopped") >= MIN_SHARE * pl.col("meters")
    cause = (
        pl.when(stopped)
        .then(pl.lit("fell to zero together, as in an outage or a fault of the head-end"))
        .when((pl.col("use_change").exp() < 1 - MIN_FALL) & ~stopped.any().over("group"))
        .then(pl.lit(f"used over {MIN_FALL:.0%} less than the week before"))
    )
    rows = peers.table.filter(date > date.max() - RECENT).with_columns(cause=cause)
    return (
        rows.drop_nulls("cause")
        .filter(fleet | ~fleet.any().over("date", "cause"))  # the fleet's row covers its groups'
        .group_by("group", "cause")
        .agg(
            first=date.min(),
            last=date.max(),
            meters=pl.when(stopped).then("stopped").otherwise("meters").max(),
        )
        .sort("meters", "group", descending=[True, False])
    )
