"""From a request to its results."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.plausible import possible
from meterwatch.data.readings import Readings
from meterwatch.data.tables import BY_METER, Tables
from meterwatch.errors import MeterwatchError
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.results import COLUMNS, REASON_SEPARATOR, Result
from meterwatch.scoring.scorer import Scorer
from meterwatch.store.snapshot import StaleStoreError
from meterwatch_serving.authentication import DataAccess
from meterwatch_serving.conversion import as_sent, utc_second
from meterwatch_serving.known import KnownFleet
from meterwatch_serving.parsing import parse
from meterwatch_serving.replies import RefusalError, Scored
from meterwatch_serving.requests import ScoreRequest
from meterwatch_serving.tables import tables_for


@dataclass(frozen=True)
class Judgement:
    sent: Readings
    """Gaps and impossible values included, and nothing filled in."""
    results: list[Scored]
    record: bool
    """Whether the caller lets it be kept for monitoring."""


def judge(body: bytes, scorer: Scorer, known: KnownFleet, access: DataAccess) -> Judgement:
    request, settings = parse(ScoreRequest, body), scorer.settings
    try:
        scorer = scorer.select_detector(request.detector)
    except MeterwatchError as error:
        raise RefusalError(409, str(error), "detector") from None
    try:
        if known.store:
            known.store.check_settings(settings)
    except StaleStoreError as error:
        raise RefusalError(503, str(error)) from None
    sent = as_sent(request.meters, settings.timezone)
    usable = possible(sent, settings)
    starts = [utc_second(meter.start, settings.timezone) for meter in request.meters]
    readings = known.with_history(usable, starts) if access >= DataAccess.HISTORY else usable
    tables = tables_for(request, known, settings, access)
    results = _score(ScoringContext(MemoryFleet(readings, tables), scorer), readings)

    if access < DataAccess.INSPECTIONS:
        for result in results:
            result.reasons = () if result.quotes_inspection else result.reasons
    present = _meters_by_table(tables, {name for result in results for name in result.evidence})
    filled = np.greater(readings.count_all_rows(), usable.counts).tolist()
    scored = [_scored(*each, present) for each in zip(results, filled, strict=True)]
    return Judgement(sent, scored, request.record)


def _score(context: ScoringContext, readings: Readings) -> list[Result]:
    """Detectors take each meter once, so one that is sent twice waits for a second round."""
    if len(set(readings.meter_ids)) == len(readings):
        return context.score(readings)
    places = defaultdict(list)
    for place, meter_id in enumerate(readings.meter_ids):
        places[meter_id].append(place)
    results: dict[int, Result] = {}
    for turn in zip_longest(*places.values()):
        meters = [place for place in turn if place is not None]
        some = context.score(readings.select(np.array(meters)))
        results.update(zip(meters, some, strict=True))
    return [results[place] for place in sorted(results)]


def _meters_by_table(tables: Tables, names: set[str]) -> dict[str, set[str]]:
    """Which meters each of these tables had something about."""
    present = {
        name: set(getattr(tables, name)["meter_id"].to_list()) for name in names & set(BY_METER)
    }
    if "feeders" in names:
        feeders = set(tables.feeder_days["feeder_id"].to_list())
        rows = zip(tables.meters["meter_id"], tables.meters["feeder_id"], strict=True)
        present["feeders"] = {meter_id for meter_id, feeder_id in rows if feeder_id in feeders}
    return present


def _scored(result: Result, filled: bool, present: dict[str, set[str]]) -> Scored:
    if result.status == "exempt":
        evidence = ["meters"]
    else:
        evidence = ["readings", "stored_readings"] if filled else ["readings"]
        evidence += [name for name in result.evidence if result.meter_id in present.get(name, ())]
    fields = {name: getattr(result, name) for name in COLUMNS}
    fields["reasons"] = REASON_SEPARATOR.join(result.reasons) or None
    return Scored(**fields, evidence=evidence)
