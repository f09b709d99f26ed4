"""Scoring readings that are already in a data frame."""

import polars as pl

from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.frames import readings_from_frame
from meterwatch.data.plausible import possible
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.results import as_frame
from meterwatch.scoring.scorer import Scorer


def score_frame(scorer: Scorer, readings: pl.DataFrame) -> pl.DataFrame:
    """One row per meter, from `meter_id`, `timestamp` (UTC) and `kwh`."""
    checked = possible(readings_from_frame(readings), scorer.settings)
    results = ScoringContext(MemoryFleet(checked), scorer).score(checked)
    return as_frame(results).drop("detector", "model_version")
