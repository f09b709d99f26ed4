"""What a waiting challenger said beside the champions, and how inspections came out afterwards."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal

import polars as pl

from meterwatch.data.tables import OUTCOMES
from meterwatch.registry.aliases import Version
from meterwatch.settings.workspace import Workspace
from meterwatch.state import shadow as shadow_state
from meterwatch.state.database import begin_read, begin_write
from meterwatch.state.inspections import join_outcomes, read_inspections
from meterwatch.store.erasures import without_erased

Source = Literal["fleet", "traffic"]


@dataclass(frozen=True)
class Shadow:
    runs: dict[str, dict[str, int]]
    """By source, then by the date of each run: how many meters it scored."""
    leads: pl.DataFrame
    """A row per `source` and `meter_id` that either side called a lead: the latest `change`, the
    date `since` when that has held, the `attack`, and the `outcome` of any inspection from then."""

    def tally(self) -> pl.DataFrame:
        """By `source` and `change`: the `leads`, and how many had each outcome."""
        counts = {
            name: pl.col("outcome").eq(name).sum() for name in OUTCOMES if name != "no_access"
        }
        rows = self.leads.group_by("source", "change").agg(leads=pl.len(), **counts)
        return rows.sort("source", "change")


def record(
    workspace: Workspace,
    detector: str,
    versions: tuple[Version, Version | None],
    source: Source,
    results: pl.DataFrame,
    champion_leads: pl.DataFrame,
) -> None:
    """Add one run. `versions` are the challenger and the champion, and `results` the former's."""
    will, was = (
        each.filter(status="lead").select("meter_id", "attack", since="scored_through")
        for each in (results, champion_leads)
    )
    parts = {
        "add": will.join(was, "meter_id", "anti"),
        "drop": was.join(will, "meter_id", "anti"),
        "keep": will.join(was, "meter_id", "semi"),
    }
    rows = pl.concat(
        each.with_columns(source=pl.lit(source), change=pl.lit(change))
        for change, each in parts.items()
    )
    pair, today = _get_version_pair(detector, *versions), dt.datetime.now(dt.UTC).date()
    with begin_write(workspace) as connection:
        shadow_state.delete_other_pairs(connection, pair)
        shadow_state.insert_run(connection, pair, source, today, results.height)
        shadow_state.insert_leads(connection, pair, without_erased(workspace, rows))


def results(
    workspace: Workspace, detector: str, challenger: Version, champion: Version | None
) -> Shadow | None:
    """None until this challenger has been scored beside this champion."""
    pair = _get_version_pair(detector, challenger, champion)
    with begin_read(workspace) as connection:
        if not (runs := shadow_state.select_runs(connection, pair)):
            return None
        rows = shadow_state.select_leads(connection, pair)
    dated = rows.with_columns(onset="since", scored_through="since")
    leads = join_outcomes(dated, read_inspections(workspace))
    return Shadow(runs, leads.select(*rows.columns, "outcome"))


def _get_version_pair(
    detector: str, challenger: Version, champion: Version | None
) -> shadow_state.VersionPair:
    return shadow_state.VersionPair(detector, challenger.key, champion.key if champion else "none")
