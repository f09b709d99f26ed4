"""Scoring with each waiting challenger in its champion's place. Nothing here changes a lead.

Traffic is scored from the endpoint's record of it, in another process, so no reply waits for it.
"""

import datetime as dt
from collections.abc import Callable, Iterable
from functools import partial

import polars as pl

from meterwatch.core.progress import say
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.plausible import possible
from meterwatch.errors import describe, without_passwords
from meterwatch.evaluation import shadow
from meterwatch.monitor.arrivals import from_traffic
from meterwatch.operations.contexts import load_context
from meterwatch.registry import champions
from meterwatch.registry.aliases import CHALLENGER, CHAMPION
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.nightly import score_nightly
from meterwatch.scoring.results import as_frame
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings.workspace import Workspace
from meterwatch.state.inspections import load_fleet
from meterwatch.state.scorings import read_listed_meters
from meterwatch.store.snapshot import open_store
from meterwatch.store.traffic import recent_traffic
from meterwatch.trained import TrainedModel

Scored = tuple[pl.DataFrame, pl.DataFrame]
"""The results with the challenger, and those with the champion."""


def score_in_shadow(
    workspace: Workspace, sources: Iterable[shadow.Source] = ("fleet", "traffic")
) -> None:
    """For `fleet`, call it right after the fleet's own scoring, whose list it compares with."""
    if workspace.settings.review.shadow:
        _harmless(partial(_score_challengers, workspace, list(sources)))


def shadow_results(workspace: Workspace, detector: str) -> shadow.Shadow | None:
    """Those of the detector's waiting challenger, if it has any yet."""
    named = champions.named(workspace).get(detector, {})
    if CHALLENGER not in named:
        return None
    return shadow.results(workspace, detector, named[CHALLENGER], named.get(CHAMPION))


def _score_challengers(workspace: Workspace, sources: list[shadow.Source]) -> None:
    def score(detector: str, source: shadow.Source) -> None:
        versions = named[detector][CHALLENGER], named[detector].get(CHAMPION)
        challenger = champions.load_version(workspace, detector, versions[0])
        scored = (_on_fleet if source == "fleet" else _on_traffic)(workspace, challenger)
        if scored[0].height:
            shadow.record(workspace, detector, versions, source, *scored)

    named = champions.named(workspace)
    for detector in (name for name, aliases in named.items() if CHALLENGER in aliases):
        for source in sources:
            _harmless(partial(score, detector, source))


def _harmless(work: Callable[[], None]) -> None:
    """A challenger is unproven code, and no fault in it may cost the night's list."""
    try:
        work()
    except Exception as error:
        say(f"Shadow scoring was skipped: {without_passwords(describe(error))}")


def _on_fleet(workspace: Workspace, challenger: TrainedModel) -> Scored:
    store, detector = open_store(workspace), challenger.card.detector
    context = load_context(workspace, load_fleet(workspace, store))
    shadow_context = context.with_models(context.scorer.models | {detector: challenger})
    results = shadow_context.score_fleet(partial(score_nightly, workspace, detector, store))
    return results, read_listed_meters(workspace)


def _on_traffic(workspace: Workspace, challenger: TrainedModel) -> Scored:
    """Both sides score it afresh, since the record lacks the tables that a request may carry."""
    settings, store = workspace.settings, open_store(workspace)
    since = dt.datetime.now(dt.UTC) - dt.timedelta(hours=settings.monitor.traffic_hours)
    traffic, limit = recent_traffic(workspace, since), settings.review.max_meters
    scorer = Scorer(champions.load_champions(workspace), settings)
    tables, new, old = load_fleet(workspace, store).tables, [], []
    for arrival in from_traffic(traffic, store, challenger, limit):
        readings = possible(arrival.readings, settings)
        context = ScoringContext(MemoryFleet(readings, tables), scorer)
        old += context.score(readings)
        shadow_context = context.with_models(scorer.models | {challenger.card.detector: challenger})
        new += shadow_context.score(readings)
    return as_frame(new), as_frame(old)
