"""Scores of labelled examples from the scoring path, for the training report and the review."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from meterwatch.core.arrays import Floats
from meterwatch.data.fleet import Fleet
from meterwatch.data.timeline import Timeline
from meterwatch.detectors.base import TRUTH, Examples, Nights
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.trained import TrainedModel

UNJUDGED = float(np.finfo(np.float32).min)
"""The score of a case that a model declines. It misses that theft, as it would in service."""


def score_examples(
    fleet: Fleet, chunks: Iterable[Examples], models: Mapping[str, TrainedModel], settings: Settings
) -> pl.DataFrame:
    """Return the `TRUTH` of `chunks`, with a column of scores per key of `models`.

    Scores are on the scale of `Opinions`. A declined case scores `UNJUDGED`, so NaN means that
    the model is defective.
    """
    parts = [pl.DataFrame(schema=TRUTH | dict.fromkeys(models, pl.Float64))]
    for examples in chunks:
        if examples.truth.height:
            scores = {
                key: _score_chunk(fleet, examples, trained, settings)
                for key, trained in models.items()
            }
            parts.append(examples.truth.select(*TRUTH).with_columns(**scores))
    return pl.concat(parts)


def _score_chunk(
    fleet: Fleet, examples: Examples, trained: TrainedModel, settings: Settings
) -> Floats:
    if examples.truth["source"][0] == "inspected":
        scores = _score_inspected(fleet, examples.truth, trained, settings)
    else:
        calibrated = trained.judge(settings.leads.false_alarms)
        scores = trained.detector(settings).score_injected(examples, calibrated, fleet.tables)
    return np.where(trained.model.can_judge(examples.arrays), scores, UNJUDGED)


def _score_inspected(
    fleet: Fleet, truth: pl.DataFrame, trained: TrainedModel, settings: Settings
) -> Floats:
    """Return the status rule's score for each `meter_id` of `truth` as of its `through` day."""
    context = ScoringContext(fleet, Scorer({trained.card.detector: trained}, settings))
    scores, days = np.full(truth.height, np.nan), truth["through"].to_physical().to_numpy()
    for readings in fleet.partitions(truth["meter_id"].unique().to_list()):
        indices = {meter_id: index for index, meter_id in enumerate(readings.meter_ids)}
        meters = np.array([indices.get(meter_id, -1) for meter_id in truth["meter_id"]])
        rows = np.flatnonzero(meters >= 0)
        timeline, order = Timeline.sorted(meters[rows], days[rows].astype(np.int64))
        inputs = context.prepare_inputs(readings)
        queries = Nights(timeline.meters, timeline.days)
        scores[rows[order]] = context.assign_statuses(inputs, queries).score
    return scores
