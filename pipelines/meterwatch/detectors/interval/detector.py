"""The detector for readings of an hour or finer. It learns from injected attacks."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from meterwatch.core.arrays import Floats, Ints
from meterwatch.data import split
from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import DAY, HOUR
from meterwatch.data.tables import Tables, narrowed
from meterwatch.data.timeline import LATEST, NO_DAY, pick
from meterwatch.detectors.base import (
    Cases,
    Detector,
    Examples,
    Explanation,
    Judge,
    Nights,
    Opinions,
    Request,
)
from meterwatch.detectors.events import MOVES
from meterwatch.detectors.evidence import Evidence
from meterwatch.detectors.interval import examples as made
from meterwatch.detectors.interval.augmentation import MeterGrid
from meterwatch.detectors.interval.changes import follow_changes
from meterwatch.detectors.interval.declines import decline_onset, decline_scores
from meterwatch.detectors.interval.explanations import explanations
from meterwatch.detectors.interval.looks import Looks, score_windows
from meterwatch.detectors.interval.windows import (
    BASELINE_DAYS,
    MIN_SPAN_DAYS,
    Grid,
    fits_grid,
    sufficient,
    window_days,
)
from meterwatch.detectors.pool import count_sharing_meters, for_request, honest_pool

MIN_METERS = 10
EXPLAINED_AT_ONCE = 32
USUAL_THRESHOLD, USUAL_TAIL = 1.9, 0.55
"""On public homes, the strength that 1% of honest meters pass in a year, and the scale of the
exponential tail there. `python -m benchmarks.year` measures both."""


class IntervalDetector(Detector):
    features_version = 3
    needs = "five weeks of readings of an hour or finer, five days of them in the last fortnight"
    evidence = ("readings", "events")
    coarsest_interval = HOUR

    def obstacle(self, fleet: Fleet) -> str | None:
        if (count := len(self._pool(fleet))) >= MIN_METERS:
            return None
        return (
            f"The interval detector needs {MIN_METERS} meters with five weeks of readings of an "
            f"hour or finer, neither exempt nor confirmed as theft or fault. There are {count}."
        )

    def examples(self, fleet: Fleet, request: Request) -> Iterator[Examples]:
        settings = self.settings.interval
        pool = self._pool(fleet)
        limit = min(request.limit or settings.examples, settings.examples)
        most = math.ceil(limit / made.CASES_PER_WINDOW / count_sharing_meters(pool, request))
        neighbours: dict[int, MeterGrid] = {}
        for meter_id, home in self._homes(fleet, for_request(pool, request)):
            rng = np.random.default_rng([self.settings.training.seed, split.id_hash(meter_id)])
            fold = int(split.folds([meter_id])[0])
            if fold == split.TEST:
                newest = request.purpose == "review"
                cases = made.plain_cases(home, neighbours.get(fold), most, newest, rng)
            else:
                home = home.without_latest(settings.unproven_days)
                attacks = made.attack_weights(settings.leave_out)
                cases = made.training_cases(home, neighbours.get(fold), most, attacks, rng)
            if cases:
                neighbours[fold] = home
                yield made.as_examples(meter_id, cases)

    def _homes(self, fleet: Fleet, meter_ids: list[str]) -> Iterator[tuple[str, MeterGrid]]:
        max_days = 7 * self.settings.interval.history_weeks
        for partition in fleet.partitions(meter_ids):
            readings = Evidence(partition, fleet.tables, self.settings).readings
            usable = np.flatnonzero((readings.counts > 0) & fits_grid(readings.intervals))
            for meter in sorted(usable.tolist(), key=readings.meter_ids.__getitem__):
                home = MeterGrid.of(readings, meter, self.settings.timezone, max_days)
                # The census also counts the readings that `Evidence` drops.
                if len(home.kwh) >= MIN_SPAN_DAYS:
                    yield readings.meter_ids[meter], home

    def _pool(self, fleet: Fleet) -> list[str]:
        census = fleet.census()
        span = (pl.col("last") - pl.col("first")).dt.total_seconds() + pl.col("interval")
        able = census.filter(fits_grid(census["interval"].to_numpy()))
        meter_ids = able.filter(span >= MIN_SPAN_DAYS * DAY - HOUR)["meter_id"].to_list()
        return honest_pool(meter_ids, fleet.tables, self.settings)

    def build_latest_cases(self, evidence: Evidence) -> Cases:
        grid = Grid.of(evidence.readings, evidence.wall)
        meters = np.unique(grid.rows.meters)
        last_day = grid.rows.latest_day(meters, np.full(len(meters), LATEST))
        kwh = grid.kwh[grid.rows.find(meters, window_days(last_day))]
        enough = sufficient(kwh)
        return Cases(meters[enough], {"kwh": kwh[enough], "last_day": last_day[enough]})

    def score_injected(self, examples: Examples, judge: Judge, tables: Tables) -> Floats:
        meter_ids = examples.truth["meter_id"].to_list()
        groups = tables.peers.groups(meter_ids, narrowed(tables.meters, "meter_id", meter_ids))
        days = window_days(examples.arrays["last_day"])
        return score_windows(examples.arrays["kwh"], days, groups, tables.peers, judge)

    def opinions(self, evidence: Evidence, judge: Judge, nights: Nights) -> Opinions:
        looks, meters = Looks(evidence, judge), nights.meters
        last_days = looks.grid.rows.latest_day(meters, nights.days)
        last_days = np.where(
            evidence.is_superseded(meters, nights.days, last_days), NO_DAY, last_days
        )
        weeks = follow_changes(looks, meters)
        week = weeks.ends.latest(meters, last_days)
        strength, onset = pick(weeks.peak, week, np.nan), pick(weeks.onset, week, NO_DAY)
        if nights.leads_only:
            return Opinions(strength, onset, strength, onset)

        moved = evidence.events.timeline(*MOVES).latest_day(meters, nights.days)
        latest = looks.scores(meters, last_days, skip_faults=False)
        # Today's window shows a young change best, and no longer shows an old one.
        is_old = (onset != NO_DAY) & (last_days - onset >= BASELINE_DAYS)
        held = np.where(is_old, pick(weeks.evidence, week, 0), np.nan)
        declined = decline_scores(looks, meters, last_days, moved)
        score = np.fmax(held, np.maximum(latest, np.nan_to_num(declined, nan=-np.inf)))

        # An open change is the best dated, unless today's window shows something stronger.
        score_onset, notable = onset.copy(), score > judge.notable
        recent = notable & (score == latest)
        score_onset[recent] = looks.onsets(meters[recent], last_days[recent], skip_faults=False)
        for row in np.flatnonzero(notable & (score == declined)):
            score_onset[row] = decline_onset(looks, meters[row], last_days[row], moved[row])
        return Opinions(score, score_onset, strength, onset)

    def describe(
        self, evidence: Evidence, judge: Judge, nights: Nights, onsets: Ints
    ) -> list[Explanation]:
        looks = Looks(evidence, judge)
        last_days = looks.grid.rows.latest_day(nights.meters, nights.days)
        onsets = np.where(onsets == NO_DAY, last_days - self.memory_days, onsets)
        described = []
        for start in range(0, len(nights), EXPLAINED_AT_ONCE):
            some = slice(start, start + EXPLAINED_AT_ONCE)
            described += explanations(looks, nights.meters[some], last_days[some], onsets[some])
        return described

    @classmethod
    def usual_threshold(cls, false_leads: float, look_threshold: Callable[[float], float]) -> float:
        return USUAL_THRESHOLD + USUAL_TAIL * math.log(0.01 / false_leads)
