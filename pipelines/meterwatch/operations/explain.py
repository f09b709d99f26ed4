"""`meterwatch explain`: all that is known and said of one meter."""

import datetime as dt
from dataclasses import replace
from typing import Any, cast

import polars as pl

from meterwatch.data.readings import Readings
from meterwatch.data.timeline import NO_DAY
from meterwatch.detectors.balance.losses import feeder_loss
from meterwatch.detectors.base import Nights, Opinions
from meterwatch.detectors.evidence import Evidence
from meterwatch.errors import MeterwatchError
from meterwatch.pages.meter import MeterReport
from meterwatch.registry.champions import load_champions
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.results import Result, Status, as_frame
from meterwatch.scoring.scorer import Scorer
from meterwatch.scoring.sources import BalanceSource, Source
from meterwatch.settings.workspace import Workspace
from meterwatch.state.inspections import load_fleet
from meterwatch.state.lead_actions import join_actions, read_actions
from meterwatch.state.lead_events import read_lead_events, reuse_lead_ids
from meterwatch.store import Store


def explain(
    workspace: Workspace,
    meter_id: str,
    as_of: dt.date | None = None,
    loaded: tuple[Store, Scorer] | None = None,
    replayed: bool = True,
) -> MeterReport:
    """Return the report on `meter_id` as of the date `as_of`.

    A server passes the store and the champions that it has `loaded`. Most of the time goes into
    the meter's past nights, which are left out unless `replayed`.
    """
    store, scorer = loaded or (None, Scorer(load_champions(workspace), workspace.settings))
    timezone = scorer.settings.timezone
    fleet = load_fleet(workspace, store).as_of(as_of, timezone)
    context = ScoringContext(fleet, scorer.select_detector(None)).add_balance(replayed, meter_id)
    readings = Readings.concatenate(list(fleet.partitions([meter_id])))
    inputs = context.prepare_inputs(readings)
    if not (inputs.last_days != NO_DAY).any():
        when = f" up to {as_of}" if as_of else ""
        raise MeterwatchError(f"The workspace has no readings of meter {meter_id!r}{when}.")
    sources: list[Source] = [*map(_AskedOnce, context.list_sources())]
    by_source = {source.name: context.score_inputs(inputs, [source])[0] for source in sources}
    if not by_source[BalanceSource.name].detector:
        del by_source[BalanceSource.name]
    result, tables = context.score_inputs(inputs, sources)[0], inputs.tables
    lead_events, actions = (
        read_lead_events(workspace, [meter_id]),
        read_actions(workspace, [meter_id]),
    )
    if as_of is None:
        result = _apply_dismissal(result, lead_events, actions, tables.inspections)
    else:
        lead_events = lead_events.filter(pl.col("scored_through") <= as_of)
        actions = actions.filter(pl.col("at").dt.date() <= as_of)
    is_balance_suspect = BalanceSource.name in by_source
    return MeterReport(
        verdict=result,
        by_source=by_source,
        evidence=inputs,
        episodes=context.run_backtest(readings)[0] if replayed else None,
        attributes=tables.meters.drop("meter_id"),
        events=tables.events.sort("timestamp"),
        inspections=tables.inspections.sort("date"),
        leads=lead_events,
        acts=actions,
        feeder_loss=feeder_loss(fleet, meter_id, timezone) if is_balance_suspect else None,
    )


def _apply_dismissal(
    result: Result, lead_events: pl.DataFrame, actions: pl.DataFrame, inspections: pl.DataFrame
) -> Result:
    """Return `result` as the nightly list shows it: `dismissed`, if a person has dismissed it."""
    row = reuse_lead_ids(as_frame([result]), lead_events.tail(1), inspections)
    if (reason := join_actions(row, actions)["dismissal"].item()) is None:
        return result
    return replace(result, status=cast(Status, "dismissed"), reasons=(reason, *result.reasons))


class _AskedOnce:
    """A source that gets one question twice: by itself, and then beside the others."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._answer: Opinions | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def opinions(self, evidence: Evidence, nights: Nights) -> Opinions:
        self._answer = self._answer or self._source.opinions(evidence, nights)
        return self._answer
