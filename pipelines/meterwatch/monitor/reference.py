"""What the fleet looked like when a model learned from it, week by week.

The reference is saved with the model, so it holds only averages: no readings and no ids.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from meterwatch.core.arrays import Arrays, Flags, Floats, Ints, concatenate, take
from meterwatch.core.clock import wall_seconds
from meterwatch.data import split
from meterwatch.data.fleet import Fleet, MemoryFleet
from meterwatch.data.plausible import possible
from meterwatch.data.readings import DAY, HOUR, Readings
from meterwatch.data.tables import Tables
from meterwatch.data.timeline import LATEST
from meterwatch.detectors.base import Nights
from meterwatch.detectors.evidence import Evidence
from meterwatch.errors import MeterwatchError
from meterwatch.monitor.periods import Periods, mean, measure_periods, period_seconds
from meterwatch.monitor.signals import SIGNALS, Signal, input_signals, score_signals
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.rule import Finding
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.trained import REFERENCE, TrainedModel

PERIODS = 52
METERS = 500
CASES = 1000
"""Scoring is the costly part, so only this many cases are scored, spread over the periods."""
SCORED_PERIODS = 13
SIZE_QUANTILES = np.linspace(0.05, 0.95, 19)


class Baseline(BaseModel):
    """One signal over the reference periods."""

    usual: float
    spread: float
    by_period: dict[int, float]
    """By how many periods before the end."""


class Reference(BaseModel):
    meters: int
    usual_kwh: float
    baselines: dict[str, Baseline]
    score_quantiles: list[float]
    size_quantiles: list[float]
    """Daily kWh at each of `SIZE_QUANTILES`."""
    hourly_kw: list[float]
    inspections: dict[str, int]

    @classmethod
    def of(cls, trained: TrainedModel) -> Reference:
        try:
            return cls.model_validate_json((trained.folder / REFERENCE).read_bytes())
        except FileNotFoundError:
            raise MeterwatchError(
                f"The {trained.card.detector} model in {trained.folder} has no {REFERENCE} to "
                "compare with. Make one with `meterwatch train`, and promote it."
            ) from None


def build_reference(fleet: Fleet, trained: TrainedModel, settings: Settings) -> dict[str, Any]:
    census = fleet.census()
    census = census.filter(is_read_by(trained, census["interval"].to_numpy()))
    meter_ids = sample(census["meter_id"].to_list(), METERS)
    turns = _scored_periods(len(meter_ids))
    parts, scores, flags = [], [], []
    for readings in fleet.partitions(meter_ids):
        parts.append(vars(measure_periods(readings, readings.last_seconds(), PERIODS, settings)))
        scores.append(_past_scores(readings, turns, trained, fleet.tables, settings))
        flags.append(np.full((len(readings), PERIODS), np.nan))
        flags[-1][:, turns] = suspected(
            findings_by_period(readings, turns, trained, fleet.tables, settings)
        )
    return _summary(
        Periods(**concatenate(parts)), np.vstack(scores), np.vstack(flags), fleet, trained, settings
    )


def is_read_by(trained: TrainedModel, intervals: Ints) -> Flags:
    return (intervals > 0) & (intervals <= (trained.detector_class.coarsest_interval or np.inf))


def sample(meter_ids: Collection[str], size: int) -> list[str]:
    ordered = sorted(meter_ids)
    return [ordered[i] for i in np.sort(np.argsort(split.lottery(ordered, "monitor"))[:size])]


def inspection_counts(tables: Tables) -> dict[str, int]:
    outcomes = tables.inspections["outcome"]
    return {label: int((outcomes == label).sum()) for label in ("theft", "honest")}


def latest_scores(
    readings: Readings, trained: TrainedModel, tables: Tables, settings: Settings
) -> Floats:
    """One per meter; NaN where the detector has too little to go on."""
    scores, detector = np.full(len(readings), np.nan), trained.detector(settings)
    _, inputs = _prepare_scoring(readings, trained, tables, settings)
    cases = detector.cases(inputs.readings, tables)
    if len(cases.meters) and (able := trained.model.can_judge(cases.arrays)).any():
        scores[cases.meters[able]] = trained.model.judge(take(cases.arrays, able))
    if "meters" in detector.evidence and tables.meters.height:
        # A request may have carried a stranger's attributes, but they are not logged.
        described = pl.Series(readings.meter_ids, dtype=pl.String).is_in(
            tables.meters["meter_id"].implode()
        )
        scores[~described.to_numpy()] = np.nan
    return scores


def findings_by_period(
    readings: Readings,
    periods: Sequence[int],
    trained: TrainedModel,
    tables: Tables,
    settings: Settings,
) -> Ints:
    """(meters, periods): the `Finding` of so many periods before each meter's last reading."""
    context, inputs = _prepare_scoring(readings, trained, tables, settings)
    ends = wall_seconds(readings.last_seconds(), settings.timezone)[:, None]
    days = (ends - np.array(periods) * period_seconds(readings.intervals)[:, None]) // DAY
    days[:, np.array(periods) == 0] = LATEST
    nights = Nights(np.repeat(np.arange(len(readings)), len(periods)), days.ravel())
    return context.assign_statuses(inputs, nights).finding.reshape(days.shape)


def _prepare_scoring(
    readings: Readings, trained: TrainedModel, tables: Tables, settings: Settings
) -> tuple[ScoringContext, Evidence]:
    """Return a context and inputs in which each meter is scored as of its own last reading."""
    readings = possible(readings, settings)
    scorer = Scorer({trained.card.detector: trained}, settings)
    context = ScoringContext(MemoryFleet(readings, tables), scorer)
    return context, context.prepare_inputs(readings)


def suspected(findings: Ints) -> Floats:
    """1 for a lead or a watched meter, and NaN for one that could not be judged."""
    flagged = np.isin(findings, [Finding.LEAD, Finding.SUSPECT])
    return np.where(findings == Finding.UNJUDGED, np.nan, flagged)


def size_quantiles(daily_kwh: Floats) -> list[float]:
    """Rounded, since a quantile can fall on one home's own figure."""
    return [float(f"{kwh:.2g}") for kwh in _quantiles(daily_kwh, SIZE_QUANTILES)]


def hourly_profile(hourly_kw: Floats) -> list[float]:
    profile = mean(hourly_kw.reshape(-1, 24), axis=0)
    return profile.round(3).tolist() if np.isfinite(profile).all() else []


def _scored_periods(meters: int) -> Sequence[int]:
    turns = int(np.clip(CASES // max(meters, 1), 2, SCORED_PERIODS))
    return range(0, PERIODS, -(-PERIODS // turns))


def _past_scores(
    readings: Readings,
    periods: Sequence[int],
    trained: TrainedModel,
    tables: Tables,
    settings: Settings,
) -> Floats:
    """As (meters, periods): the score that each meter would have had at that period's end."""
    scores = np.full((len(readings), PERIODS), np.nan)
    for period in periods:
        ends = readings.last_seconds() - period * period_seconds(readings.intervals)
        past = readings.where(readings.seconds <= np.repeat(ends, readings.counts))
        scores[:, period] = latest_scores(past, trained, tables, settings)
    return scores


def _summary(
    periods: Periods,
    scores: Floats,
    flags: Floats,
    fleet: Fleet,
    trained: TrainedModel,
    settings: Settings,
) -> dict[str, Any]:
    sizes = periods.daily_kwh[np.isfinite(periods.daily_kwh)]
    usual_kwh = float(np.exp(SIGNALS["level"].average(np.log(sizes)))) if len(sizes) else 1.0
    quantiles = _quantiles(scores, np.linspace(0.005, 0.995, 100))
    signals: Arrays = input_signals(periods, usual_kwh)
    if quantiles:
        signals |= score_signals(scores, np.array(quantiles), flags)
    reads_hours = trained.detector_class.coarsest_interval == HOUR
    return Reference(
        meters=len(scores),
        usual_kwh=usual_kwh,
        baselines={
            name: _baseline(SIGNALS[name], values)
            for name, values in signals.items()
            if np.isfinite(values).any() and (reads_hours or not SIGNALS[name].hourly)
        },
        score_quantiles=quantiles,
        size_quantiles=size_quantiles(sizes),
        hourly_kw=hourly_profile(periods.hourly_kw) if reads_hours else [],
        inspections=inspection_counts(fleet.tables),
    ).model_dump(mode="json")


def _baseline(signal: Signal, values: Floats) -> Baseline:
    """Periods that reach back before most of the meters were read would only add noise."""
    measured = np.isfinite(values)
    full = np.flatnonzero(measured.sum(axis=0) >= measured.sum(axis=0).max() / 2)
    columns = {int(period): values[measured[:, period], period] for period in full}
    pooled = np.concatenate(list(columns.values()))
    return Baseline(
        usual=signal.average(pooled),
        spread=signal.spread(pooled),
        by_period={period: round(signal.average(each), 4) for period, each in columns.items()},
    )


def _quantiles(values: Floats, shares: Floats) -> list[float]:
    known = values[np.isfinite(values)]
    return np.quantile(known, shares).tolist() if len(known) else []
