"""What each model would say of the fleet as it stands, through the scorer that serves it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from meterwatch.data import split
from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import DAY, Readings
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.results import as_frame
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.trained import TrainedModel

GAP_METERS = 200
GAP_SHARE = 0.2


@dataclass(frozen=True)
class DryRun:
    fleet_size: int
    results: dict[str, pl.DataFrame]
    """By role: the same meters in the same order."""
    with_gaps: dict[str, pl.DataFrame]
    """The first of those meters again, with some of their days removed."""


def score_sample(
    fleet: Fleet, models: Mapping[str, TrainedModel], settings: Settings, limit: int
) -> DryRun:
    meter_ids = fleet.census()["meter_id"].sort()
    drawn = meter_ids.gather(np.argsort(split.lottery(meter_ids))[:limit])
    contexts = {
        role: ScoringContext(fleet, Scorer({model.card.detector: model}, settings))
        for role, model in models.items()
    }
    whole, gappy, room = [], [], GAP_METERS
    for readings in fleet.partitions(drawn.to_list()):
        whole.append(_score_by_role(contexts, readings))
        if some := min(room, len(readings)):
            with_gaps = _with_gaps(readings.select(np.arange(some)))
            gappy.append(_score_by_role(contexts, with_gaps))
            room -= some

    def joined(parts: list[dict[str, pl.DataFrame]]) -> dict[str, pl.DataFrame]:
        return {role: pl.concat([as_frame([]), *(part[role] for part in parts)]) for role in models}

    return DryRun(len(meter_ids), joined(whole), joined(gappy))


def _score_by_role(
    contexts: Mapping[str, ScoringContext], readings: Readings
) -> dict[str, pl.DataFrame]:
    return {role: as_frame(context.score(readings)) for role, context in contexts.items()}


def _with_gaps(readings: Readings) -> Readings:
    """Each meter loses days at random, but not its last, so it is judged as of the same date."""
    day = readings.seconds // DAY
    last_day = np.repeat(readings.last_seconds() // DAY, readings.counts)
    run = np.cumsum(np.diff(day, prepend=0) != 0)
    lost = np.random.default_rng(0).random(run.max(initial=0) + 1) < GAP_SHARE
    return readings.where(~lost[run] | (day == last_day))
