"""The base of the detectors that read totals, and judge a meter afresh each week or each bill."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Floats, Ints, take
from meterwatch.core.clock import day_of, week_end
from meterwatch.data.days import MeterDays
from meterwatch.data.peers import USE, Peers
from meterwatch.data.readings import DAY
from meterwatch.data.series.rows import owners
from meterwatch.data.tables import Tables, narrowed
from meterwatch.data.timeline import NO_DAY, Timeline, pick
from meterwatch.detectors.base import (
    Cases,
    Detector,
    Examples,
    Explanation,
    Judge,
    Nights,
    Opinions,
)
from meterwatch.detectors.evidence import Evidence
from meterwatch.ml.model import Model

PEER_DAYS = 168
"""How far back a fall among a meter's peers is looked for."""
MATURE_PERIODS = 12


class SnapshotDetector(Detector):
    # A score changes little from week to week, so a year holds about four independent ones.
    head_start_days = 84

    @abstractmethod
    def build_cases(self, days: MeterDays, tables: Tables) -> Cases:
        """Return one case per series of `days` that has what it `needs`, as of its last row."""

    @abstractmethod
    def falls(self, cases: Arrays, model: Model) -> list[Explanation]:
        """The likeliest lasting fall in each of these suspect cases, which gives its onset."""

    @abstractmethod
    def explain(
        self, cases: Arrays, model: Model, meter_ids: list[str], tables: Tables
    ) -> list[Explanation]:
        """What seems to have happened in each of these suspect cases."""

    def build_latest_cases(self, evidence: Evidence) -> Cases:
        return self.build_cases(evidence.days, evidence.tables)

    def score_injected(self, examples: Examples, judge: Judge, tables: Tables) -> Floats:
        assert examples.days is not None
        meter_ids = examples.days.meter_ids
        groups = tables.peers.groups(meter_ids, narrowed(tables.meters, "meter_id", meter_ids))
        return self._score_days(examples.days, groups, tables, judge)[0]

    def opinions(self, evidence: Evidence, judge: Judge, nights: Nights) -> Opinions:
        days = evidence.days
        rows = days.find_latest(nights.meters, nights.days)
        last = pick(days.days, rows, NO_DAY)
        whole = np.where(pick(days.lengths, rows, 1) == 1, week_end(last), last)
        cutoffs = np.concatenate([whole, whole if nights.leads_only else last])
        wanted, place = Timeline.distinct(np.tile(nights.meters, 2), cutoffs)
        scores, onsets = np.full(len(wanted), np.nan), np.full(len(wanted), NO_DAY)
        for rows, past in _pasts(evidence, wanted):
            groups = evidence.groups[wanted.meters[rows]]
            scores[rows], onsets[rows] = self._score_days(past, groups, evidence.tables, judge)
        weekly, latest = np.split(place, 2)
        visits = evidence.visits.timeline.latest(nights.meters, nights.days)
        dated = [
            self._dated_by_visits(evidence, judge, wanted, looks, visits, scores, onsets)
            for looks in (latest, weekly)
        ]
        return Opinions(scores[latest], dated[0], scores[weekly], dated[1])

    def describe(
        self, evidence: Evidence, judge: Judge, nights: Nights, onsets: Ints
    ) -> list[Explanation]:
        described = [Explanation()] * len(nights)
        for rows, past in _pasts(evidence, Timeline(nights.meters, nights.days)):
            cases = self.build_cases(past, evidence.tables)
            if len(cases.meters):
                ids = [past.meter_ids[meter] for meter in cases.meters]
                explanations = self.explain(cases.arrays, judge.model, ids, evidence.tables)
                for row, explanation in zip(rows[cases.meters], explanations, strict=True):
                    described[row] = explanation
        return described

    def typical_nights(self, evidence: Evidence, nights: Nights) -> Nights:
        """A few bills give wild scores, and a meter will never again have so few. So it counts
        from `MATURE_PERIODS` on, or if it is still younger than that, as it is now."""
        days = evidence.days
        timeline, _ = Timeline.sorted(owners(days), days.known_on("UTC"))
        known = timeline.count_through(nights.meters, nights.days)
        known -= days.offsets[nights.meters]
        most = np.zeros(len(days), int)
        np.maximum.at(most, nights.meters, known)
        return nights.where(known >= np.minimum(most, MATURE_PERIODS)[nights.meters])

    @classmethod
    def usual_threshold(cls, false_leads: float, look_threshold: Callable[[float], float]) -> float:
        return look_threshold(false_leads * cls.head_start_days / 365)

    def _score_days(
        self, past: MeterDays, groups: Ints, tables: Tables, judge: Judge
    ) -> tuple[Floats, Ints]:
        """Return the score and onset of each series of `past`. `groups` is (series, 3).

        A notable series is scored again without its peers' fall, and keeps the lower score.
        """
        scores, onsets = np.full(len(past), np.nan), np.full(len(past), NO_DAY)
        cases = self.build_cases(past, tables)
        if len(cases.meters):
            scores[cases.meters] = judge(cases.arrays)
        if (notable := scores[cases.meters] > judge.notable).any():
            suspects = cases.meters[notable]
            found = self.falls(take(cases.arrays, notable), judge.model)
            onsets[suspects] = [day_of(each.onset) if each.onset else NO_DAY for each in found]
            lowered = _brought_down(past.select(suspects), tables.peers, groups[suspects])
            again = self.build_cases(lowered, tables)
            np.fmin.at(scores, suspects[again.meters], judge(again.arrays))
        return scores, onsets

    def _dated_by_visits(
        self,
        evidence: Evidence,
        judge: Judge,
        wanted: Timeline,
        looks: Ints,
        visits: Ints,
        scores: Floats,
        onsets: Ints,
    ) -> Ints:
        """Each night's onset. A suspicion that a crew has seen is dated to that visit, which then
        excuses it: old bills stay in a meter's history, and must not send a second crew."""
        dated, visited = onsets[looks], pick(evidence.visits.timeline.days, visits, NO_DAY)
        nights = np.flatnonzero(
            (scores[looks] > judge.notable) & (visits >= 0) & (dated <= visited)
        )
        if len(nights):
            pairs, place = np.unique([looks[nights], visits[nights]], axis=1, return_inverse=True)
            is_new = self._is_new(evidence, judge, wanted.days[pairs[0]], pairs[1])
            dated[nights] = np.where(is_new[place.ravel()], NO_DAY, visited[nights])
        return dated

    def _is_new(self, evidence: Evidence, judge: Judge, cutoffs: Ints, visits: Ints) -> Flags:
        """Whether what came after each visit is suspect by itself, and was not found honest."""
        timeline, is_new = evidence.visits.timeline, np.zeros(len(visits), bool)
        by_meter, order = Timeline.sorted(timeline.meters[visits], cutoffs)
        for rows, past in _pasts(evidence, by_meter):
            own = visits[order[rows]]
            visited = np.repeat(timeline.days[own], past.counts)
            parts = (
                past.where(past.days <= visited),
                past.where(past.days - past.lengths >= visited),
            )
            before, after = (self._is_suspect(part, evidence, judge) for part in parts)
            is_new[order[rows]] = after & ~(before & (evidence.visits.outcomes[own] == "honest"))
        return is_new

    def _is_suspect(self, past: MeterDays, evidence: Evidence, judge: Judge) -> Flags:
        suspect, cases = np.zeros(len(past), bool), self.build_cases(past, evidence.tables)
        if len(cases.meters):
            suspect[cases.meters] = judge(cases.arrays) > judge.notable
        return suspect


def _pasts(evidence: Evidence, cutoffs: Timeline) -> Iterator[tuple[Ints, MeterDays]]:
    """Some of the cutoffs at a time, no two of one meter, with the meters' days up to them."""
    for rows in cutoffs.turns():
        days = evidence.days.select(cutoffs.meters[rows])
        yield rows, days.ended_by(cutoffs.days[rows], "UTC")


def _brought_down(past: MeterDays, peers: Peers, groups: Ints) -> MeterDays:
    """Each day, lowered by as much as the meter's peers have fallen since."""
    last, owner = past.last_seconds() // DAY, owners(past)
    recent = last[:, None] + np.arange(1 - PEER_DAYS, 1)
    falls = peers.falls(groups, recent)[:, :, USE]
    column = np.maximum(past.days - recent[owner, 0], 0)
    return replace(past, kwh=past.kwh * np.exp(falls[owner, column]))
