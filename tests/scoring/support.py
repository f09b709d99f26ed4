"""Scoring readings that are in memory."""

from meterwatch.data.fleet import MemoryFleet
from meterwatch.scoring.context import ScoringContext


def score_readings(scorer, readings, tables, watermark_day=None):
    return ScoringContext(MemoryFleet(readings, tables, watermark_day), scorer).score(readings)


def replay_readings(scorer, readings, tables):
    return ScoringContext(MemoryFleet(readings, tables), scorer).run_backtest(readings)
