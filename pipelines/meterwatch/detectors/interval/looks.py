"""A look is the model's opinion of one window, with the benefit of every doubt that is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from meterwatch.attacks import carried, rounded
from meterwatch.core.arrays import Arrays, Flags, Floats, Ints
from meterwatch.core.clock import week_end
from meterwatch.data.peers import FEEDER, FLEET, STANDBY, USE, Peers
from meterwatch.data.timeline import LATEST, NO_DAY, Timeline, pick
from meterwatch.detectors.base import Judge
from meterwatch.detectors.events import MOVES
from meterwatch.detectors.evidence import Evidence
from meterwatch.detectors.interval.diagnosis import diagnose
from meterwatch.detectors.interval.features.signatures import resolution
from meterwatch.detectors.interval.windows import DAYS, Grid, sufficient, window_days
from meterwatch.detectors.notes import timeline_of

BATCH = 256
SECOND_LOOK = -1.0
"""A window that scores above this is looked at again, with what might explain it taken out."""
COARSER = 4
"""A meter whose resolution has grown this many times has been swapped or reprogrammed."""
MAX_OUTAGE_SHARE = 0.9
"""The largest share of a week's use that is attributed to outages. It keeps the log finite."""


_grids: WeakKeyDictionary[Evidence, Grid] = WeakKeyDictionary()
"""Opinions and their explanations need the same one."""


@dataclass(frozen=True)
class Daily:
    """`Grid.levels` of every day of each meter's history."""

    rows: Timeline
    kwh: Floats
    standby: Floats


class Looks:
    def __init__(self, evidence: Evidence, judge: Judge) -> None:
        self.evidence, self.judge = evidence, judge
        if evidence not in _grids:
            _grids[evidence] = Grid.of(evidence.readings, evidence.wall)
        self.grid = _grids[evidence]

    @cached_property
    def daily(self) -> Daily:
        new = np.flatnonzero(self.evidence.notes.lacks(rows := self.grid.rows))
        days = Timeline(rows.meters[new], rows.days[new])
        table = self.evidence.note("daily levels", days, self.grid.levels(new))
        return Daily(timeline_of(table), table["kwh"], table["standby"])

    def rows_of(self, meters: Ints, days: Ints) -> Ints:
        """The grid's rows for (cases, ascending days), and -1 for a day without one."""
        if days.size:
            # A meter with no row in the grid has a window that ends on NO_DAY and reads nothing.
            is_truncated = (days[:, 0] < self.evidence.whole_from[meters]) & (days[:, 0] > NO_DAY)
            self.evidence.needs_past[meters[is_truncated]] = True
        return self.grid.rows.find(meters, days)

    def cases(self, meters: Ints, days: Ints, skip_faults: bool = True) -> Arrays:
        """The windows of these (cases, DAYS), less the days known by then not to count.

        Those are an earlier occupant's and, unless told otherwise, dead or stuck spells.
        """
        rows, last_day = self.rows_of(meters, days), days[:, -1]
        hidden_from = self._hidden_from if skip_faults else self._moved_on
        rows[pick(hidden_from, rows, LATEST) <= last_day[:, None]] = -1
        return {"kwh": self.grid.kwh[rows], "last_day": last_day}

    def scores(
        self, meters: Ints, last_days: Ints, onsets: Ints | None = None, skip_faults: bool = True
    ) -> Floats:
        """One per window (see `window_days`), and NaN where it has too few readings."""
        scores = np.full(len(meters), np.nan)
        for start in range(0, len(meters), BATCH):
            some = slice(start, start + BATCH)
            days = window_days(last_days[some], None if onsets is None else onsets[some])
            scores[some] = self._scores(meters[some], days, skip_faults)
        return scores

    def onsets(self, meters: Ints, last_days: Ints, skip_faults: bool = True) -> Ints:
        """Supposing theft, its first day within the twelve weeks up to each of these days."""
        onsets = last_days + 1 - DAYS
        for start in range(0, len(meters), BATCH):
            some = slice(start, start + BATCH)
            cases = self.cases(meters[some], window_days(last_days[some]), skip_faults)
            onsets[some] += diagnose(cases, self.judge.model)[1]
        return onsets

    def _scores(self, meters: Ints, days: Ints, skip_faults: bool) -> Floats:
        kwh, scores = self.cases(meters, days, skip_faults)["kwh"], np.full(len(days), np.nan)
        if len(able := np.flatnonzero(sufficient(kwh))):
            windows = kwh if len(able) == len(kwh) else kwh[able]
            groups, peers = self.evidence.groups[meters[able]], self.evidence.tables.peers
            scores[able] = score_windows(windows, days[able], groups, peers, self.judge)
        return scores

    @cached_property
    def _moved_on(self) -> Ints:
        """Per row of the grid, the day of the first move after it."""
        rows, moves = self.grid.rows, self.evidence.events.timeline(*MOVES)
        moved_on = np.full(len(rows), LATEST)
        for meter, day in zip(moves.meters[::-1], moves.days[::-1], strict=True):
            own = slice(*np.searchsorted(rows.meters, [meter, meter + 1]))
            moved_on[own][rows.days[own] < day] = day
        return moved_on

    @cached_property
    def _hidden_from(self) -> Ints:
        """The same, or the day on which the row's spell was called a fault if that came first."""
        rows, faults = self.grid.rows, self.evidence.faults
        spells = Timeline(faults.called.meters, faults.starts).latest(rows.meters, rows.days)
        spells[rows.days >= pick(faults.ends, spells, 0)] = -1
        return np.minimum(self._moved_on, pick(faults.called.days, spells, LATEST))


def score_windows(kwh: Floats, days: Ints, groups: Ints, peers: Peers, judge: Judge) -> Floats:
    """Score each window of `kwh`, (cases, DAYS, SLOTS), with its `days` and its peer `groups`.

    A window above `SECOND_LOOK` takes the lowest score among itself and its `_alternatives`.
    """
    scores = judge({"kwh": kwh, "last_day": days[:, -1]})
    if len(suspects := np.flatnonzero(scores > SECOND_LOOK)):
        falls = peers.falls(groups[suspects], days[suspects])
        stops = peers.stops(groups[suspects, FEEDER, None], days[suspects])
        has_outage = (stops | peers.stops(groups[suspects, FLEET, None], days[suspects])) > 0
        for row in np.flatnonzero(has_outage.any(axis=1) & falls.any(axis=(1, 2))):
            outage_fall = _estimate_outage_fall(
                kwh[suspects[row]], days[suspects[row]], has_outage[row]
            )
            falls[row, :, USE] = np.minimum(falls[row, :, USE] - outage_fall, 0)
        variants = [
            (case, window)
            for case, fall in zip(suspects, falls, strict=True)
            for window in _alternatives(kwh[case], fall)
        ]
        if variants:
            cases = np.array([case for case, _ in variants])
            windows = np.stack([window for _, window in variants], dtype=np.float32)
            np.minimum.at(scores, cases, judge({"kwh": windows, "last_day": days[cases, -1]}))
    return scores


def _estimate_outage_fall(kwh: Floats, days: Ints, has_outage: Flags) -> Floats:
    """Return, per day of the window `kwh`, the log fall in use since then that outages caused.

    The peers' totals include their outage zeros, but the window has those half-hours masked.
    Lowering the window by that part of the peers' fall would discount the outage twice.
    """
    is_read = ~np.isnan(kwh)
    profile = np.nansum(kwh, axis=0) / np.maximum(is_read.sum(axis=0), 1)
    lost_share = (
        (~is_read @ profile) * (has_outage & is_read.any(axis=1)) / max(profile.sum(), 1e-9)
    )
    # Like `Peers.falls`, this compares weeks, and ends with the last whole one.
    _, weeks = np.unique(np.minimum(week_end(days + 6), week_end(days[-1])), return_inverse=True)
    is_counted = days <= week_end(days[-1])
    weekly_share = np.bincount(weeks, lost_share * is_counted) / np.bincount(weeks, is_counted)
    levels = np.log1p(-np.minimum(weekly_share, MAX_OUTAGE_SHARE))[weeks]
    return np.minimum(levels[-1] - levels, 0)


def _alternatives(kwh: Floats, fall: Floats) -> Iterator[Floats]:
    """The window as it would be had the meter always been as it is now, and its peers too."""
    then, now = resolution(kwh.ravel()), resolution(kwh[::-1].ravel())
    if fall.any():
        kwh = _brought_down(kwh, fall, float(then))
    if now >= COARSER * then and now < 1:
        # Some meters round each reading, and some carry the rest into the next.
        yield from (coarse(kwh, round(float(now), 4)) for coarse in (rounded, carried))
    elif fall.any():
        yield kwh


def _brought_down(kwh: Floats, fall: Floats, step: float) -> Floats:
    """Each day, lowered by as much as the peers have fallen since. `fall` is (DAYS, 2)."""
    standby = np.fmin.reduce(kwh, axis=1, keepdims=True)
    mean = np.nansum(kwh, axis=1, keepdims=True) / np.maximum((kwh >= 0).sum(1, keepdims=True), 1)
    use_share, standby_share = np.exp(fall[:, USE, None]), np.exp(fall[:, STANDBY, None])
    rest_share = (mean * use_share - standby * standby_share) / (mean - standby + 1e-9)
    lowered = standby * standby_share + (kwh - standby) * np.clip(rest_share, use_share**2, 1)
    return np.where(fall.any(axis=1, keepdims=True), rounded(lowered, min(step, 1)), kwh)
