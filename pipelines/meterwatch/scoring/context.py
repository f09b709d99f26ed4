"""The one path from a fleet and its models to statuses.

`score`, `backtest`, `explain`, the endpoint, MLflow's model, shadow scoring, calibration, the gate
and the monitor all come here, so none of them assembles the status rule's inputs by itself.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import polars as pl

from meterwatch.core.executors import in_threads
from meterwatch.core.progress import track
from meterwatch.data.billed import without_readings
from meterwatch.data.fleet import Fleet, FleetWith
from meterwatch.data.readings import Readings
from meterwatch.data.timeline import LATEST, NO_DAY
from meterwatch.detectors.balance.detector import Balance, balance
from meterwatch.detectors.base import Detector, Nights
from meterwatch.detectors.evidence import Evidence
from meterwatch.errors import MeterwatchError
from meterwatch.scoring.episodes import build_episodes, list_nights
from meterwatch.scoring.reasons import explanations
from meterwatch.scoring.results import RANKED, Result, Status, as_frame
from meterwatch.scoring.rule import STATUSES, Finding, Verdicts, assign_statuses
from meterwatch.scoring.scorer import Scorer
from meterwatch.scoring.sources import BALANCE_SHARE, BalanceSource, Source
from meterwatch.settings import Settings
from meterwatch.trained import TrainedModel, probability

type FleetExecutor = Callable[[ScoringContext], Iterable[pl.DataFrame]]
"""Scores each meter in the census once, and yields the results in frames of `RANKED`."""


@dataclass(frozen=True)
class ScoringContext:
    """All that a status depends on besides the meter's own readings.

    Attributes:
        fleet: The tables, the inspections in force and the watermark, all as of one date.
        scorer: The models and the settings.
        balance: The feeder balance of `fleet`, once `add_balance` has computed it.
    """

    fleet: Fleet
    scorer: Scorer
    balance: Balance | None = None

    @property
    def settings(self) -> Settings:
        return self.scorer.settings

    def add_balance(self, every_week: bool = False, meter_id: str | None = None) -> Self:
        """Return this context with the feeder balance, which reads the feeders' meters once.

        Args:
            every_week: Check every past week, as `run_backtest` needs, and not only the latest.
            meter_id: Check only this meter's feeder.
        """
        fleet = self.fleet
        if meter_id is not None:
            attributes = fleet.tables.meters.filter(meter_id=meter_id)
            supply = fleet.tables.feeders.join(attributes, "feeder_id", "semi")
            fleet = FleetWith(fleet, replace(fleet.tables, feeders=supply))
        budget = self.settings.leads.false_alarms * BALANCE_SHARE
        return replace(self, balance=balance(fleet, self.settings, budget, every_week))

    def with_models(self, models: Mapping[str, TrainedModel]) -> Self:
        """Return this context with `models` in place of its own."""
        return replace(self, scorer=Scorer(models, self.settings))

    def list_sources(self) -> list[Source]:
        sources: list[Source] = [*self.scorer.sources.values()]
        return [*sources, BalanceSource(self.balance.weekly)] if self.balance else sources

    def prepare_inputs(self, readings: Readings) -> Evidence:
        """Join `readings` with their meters' rows of the tables, as every detector takes them."""
        return Evidence(readings, self.fleet.get_tables(readings.meter_ids), self.settings)

    def assign_statuses(self, inputs: Evidence, nights: Nights) -> Verdicts:
        """Apply the status rule to each of `nights`."""
        return assign_statuses(self.list_sources(), inputs, nights, self.fleet.watermark_day)

    def score(self, readings: Readings) -> list[Result]:
        """Return one result per meter of `readings`, in their order."""
        return self.score_inputs(self.prepare_inputs(readings))

    def score_inputs(self, inputs: Evidence, sources: list[Source] | None = None) -> list[Result]:
        """Return one result per meter of `inputs`, from `sources` or by default from all."""
        sources = self.list_sources() if sources is None else sources
        nights = Nights(np.arange(len(inputs)), np.full(len(inputs), LATEST))
        verdicts = assign_statuses(sources, inputs, nights, self.fleet.watermark_day)
        explained = explanations(sources, inputs, nights, verdicts, self.fleet.watermark_day)
        is_scored = ~np.isnan(verdicts.score)
        probabilities = probability(np.nan_to_num(verdicts.score), self.settings.leads.prevalence)
        days = inputs.last_days
        last_dates = np.where(days != NO_DAY, days.astype("M8[D]"), np.datetime64("NaT", "D"))
        models = filter(None, (self.scorer.sources.get(source.name) for source in sources))
        requirements = tuple(f"{model.name} needs {model.detector.needs}" for model in models)
        results = []
        rows = zip(inputs.meter_ids, verdicts.finding.tolist(), last_dates.tolist(), strict=True)
        for index, (meter_id, finding, last_date) in enumerate(rows):
            result = Result(meter_id, cast(Status, STATUSES[finding]), scored_through=last_date)
            if is_scored[index]:
                source = sources[verdicts.source[index]]
                result.probability, result.evidence = float(probabilities[index]), source.tables
                result.detector, result.model_version = source.name, source.version
            if finding == Finding.UNJUDGED:
                result.reasons = requirements
            elif explanation := explained.get(index):
                result.attack, result.onset = explanation.attack, explanation.onset
                result.lost_kwh, result.reasons = explanation.lost_kwh, explanation.reasons
                result.worth_kwh = explanation.worth_kwh
                result.quotes_inspection = finding in (Finding.CONFIRMED, Finding.FOUND_HONEST)
            results.append(result)
        return results

    def score_partitions(self, partitions: Iterable[Readings]) -> Iterator[pl.DataFrame]:
        """Yield a frame of `RANKED` for each of `partitions`, scoring them on every core."""
        return in_threads(lambda readings: as_frame(self.score(readings), RANKED), partitions)

    def score_fleet(self, executor: FleetExecutor | None = None) -> pl.DataFrame:
        """Return a row of `RANKED` for every known meter. By default, threads read it whole.

        A stored fleet also knows the meters that are only in its meters table.

        Raises:
            MeterwatchError: If `executor` omits a meter or gives one twice.
        """
        frames = executor(self) if executor else self.score_partitions(self.fleet.partitions())
        results = pl.concat([as_frame([], RANKED), *track(frames, "Scoring")])
        expected_ids = self.fleet.list_meter_ids()
        _check_row_count(results["meter_id"], expected_ids)
        if expected_ids is None or results.is_empty():
            return results
        unread = self.fleet.tables.meters.join(results, "meter_id", "anti")["meter_id"].to_list()
        return pl.concat([results, *self.score_partitions(without_readings(unread))])

    def list_typical_nights(self, inputs: Evidence, detector: Detector) -> Nights:
        """Return the past nights on which false leads of `detector` are counted.

        They end with each meter's data, since later nights only repeat its last score.
        """
        return detector.typical_nights(inputs, list_nights(inputs))

    def run_backtest(
        self, readings: Readings, typical_for: Detector | None = None
    ) -> tuple[pl.DataFrame, float]:
        """Return a row of `EPISODES` for each time a meter was listed, and the meter-years scored.

        Every night up to the watermark is replayed, or only those that are `typical_for` one
        detector.
        """
        inputs, watermark_day = self.prepare_inputs(readings), self.fleet.watermark_day
        if typical_for:
            nights = self.list_typical_nights(inputs, typical_for)
        else:
            nights = list_nights(inputs, watermark_day)
        return build_episodes(self.list_sources(), inputs, nights, watermark_day)


def _check_row_count(scored_ids: pl.Series, expected_ids: Collection[str] | None) -> None:
    expected = pl.Series(scored_ids if expected_ids is None else expected_ids, dtype=pl.String)
    missing_count = (~expected.is_in(scored_ids.implode())).sum()
    repeated_count = len(scored_ids) - scored_ids.n_unique()
    if missing_count or repeated_count:
        raise MeterwatchError(
            f"The scoring omitted {missing_count:,} and repeated {repeated_count:,} of "
            f"{len(expected):,} meters, so it was discarded. This is a bug in Meterwatch. "
            "Deleting .meterwatch-cache/ may get round it."
        )
