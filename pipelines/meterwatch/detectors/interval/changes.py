"""Following each change in a meter's readings, week by week, for as long as it holds.

Every Sunday the last twelve weeks get a look. One that leans towards theft opens a change. From
then on the latest four weeks are compared with the eight before its onset, however long ago that
was. Most honest changes pass within weeks and theft lasts, so evidence is a moving average.
"""

from dataclasses import dataclass

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Floats, Ints, take
from meterwatch.core.clock import week_end
from meterwatch.data.timeline import LATEST, NO_DAY, Timeline
from meterwatch.detectors.events import MOVES
from meterwatch.detectors.interval.declines import YEAR, has_fallen_on_the_year
from meterwatch.detectors.interval.looks import Looks
from meterwatch.detectors.interval.windows import BASELINE_DAYS, RECENT_DAYS
from meterwatch.detectors.notes import timeline_of

_NOTES = "weeks"
OPENS_ABOVE = 0.0
NEW_LOOK_WEIGHT = 0.25
LOOK_LIMITS = (-4.0, 8.0)
"""So that no one week decides."""
NORMAL_LOOK, NORMAL_WEEKS = -2.0, 2
"""So many looks running below this show ordinary use again, and close a change at once."""
CLOSES_BELOW, SUREST_PEAK = -0.5, 4.0
"""A change closes when its evidence falls to this share of its peak, so a lead does not flicker."""
REOPENS_ABOVE, SETTLED_PEAK = 2.0, 3.0
"""A change whose peak is below the second gives way to a newer one that leads it by the first."""
LATE_HANDICAP = 0.7
"""Taken off a change's peak after eight weeks: by then honest homes have drifted too."""
SLOW_HANDICAP = 1.0
"""Taken off the looks at a slow decline as well, since they compare across a whole year."""
LAST_SEASON = YEAR - 14
"""A baseline that ends this many days ago spans the same season a year earlier."""


@dataclass(frozen=True)
class Weeks:
    """A record for each week in which a meter has readings, dated by the week's last day."""

    ends: Timeline
    evidence: Floats  # 0 while no change is open
    peak: Floats  # the open change's highest evidence; NaN until the meter can be judged
    onset: Ints


def follow_changes(looks: Looks, meters: Ints) -> Weeks:
    rows = looks.grid.rows
    ends, _ = Timeline.distinct(rows.meters, week_end(rows.days + 6))
    is_over = ends.days <= rows.latest_day(ends.meters, np.full(len(ends), LATEST))
    new = is_over & np.isin(ends.meters, meters) & looks.evidence.notes.lacks(ends)
    ends = Timeline(ends.meters[new], ends.days[new])
    table = looks.evidence.note(_NOTES, ends, _follow(looks, ends))
    ends = timeline_of(table)
    moved = looks.evidence.events.timeline(*MOVES).latest_day(ends.meters, ends.days)
    peak = np.where(_any_since(ends, table["looked"], moved), table["peak"], np.nan)
    return Weeks(ends, table["evidence"], peak, table["onset"])


def _follow(looks: Looks, ends: Timeline) -> Arrays:
    """Whether each of these weeks could be `looked` at, and the `_Changes.state` after it."""
    plain, slid = looks.scores(ends.meters, ends.days), has_fallen_on_the_year(looks, ends)
    moved = looks.evidence.events.timeline(*MOVES).latest_day(ends.meters, ends.days)
    visited = looks.evidence.visits.timeline.latest_day(ends.meters, ends.days)
    settled = np.maximum(moved, visited)
    changes, may_open = _Changes(looks), (plain > OPENS_ABOVE) | slid
    weeks = take(changes.state, ends.meters)
    # Until its first suspect week, a meter at rest needs no following.
    stirs = may_open | ~changes.is_at_rest(ends.meters)
    active = np.flatnonzero(_any_since(ends, stirs, np.full(len(ends), NO_DAY)))
    for turn in Timeline(ends.meters[active], ends.days[active]).turns():
        week = active[turn]
        some = ends.meters[week]
        changes.close_settled(some, settled[week])
        if may_open[week].any() or not changes.is_at_rest(some).all():
            changes.advance(some, ends.days[week], plain[week], slid[week], settled[week])
        for name, values in changes.state.items():
            weeks[name][week] = values[some]
    return weeks | {"looked": ~np.isnan(plain)}


def _any_since(ends: Timeline, flags: Flags, days: Ints) -> Flags:
    """Per week, whether it or an earlier week of its meter, after that day, is flagged."""
    flagged = Timeline(ends.meters[flags], ends.days[flags])
    return flagged.latest_day(ends.meters, ends.days) > days


class _Changes:
    """The change that each meter has open, if any. Methods take each meter at most once."""

    def __init__(self, looks: Looks) -> None:
        self._looks, count = looks, len(looks.evidence)
        self.onset = np.full(count, NO_DAY)
        self.evidence, self.peak = np.zeros(count), np.zeros(count)
        self._normal_weeks = np.zeros(count, int)
        self._is_slow = np.zeros(count, bool)
        self._is_spent = np.zeros(count, bool)  # its change was settled, and still shows
        notes = looks.evidence.notes
        if table := notes.tables.get(_NOTES):
            last = timeline_of(table).latest(np.arange(count), notes.through)
            for name, values in self.state.items():
                values[last >= 0] = table[name][last[last >= 0]]

    @property
    def state(self) -> Arrays:
        """All that one week hands to the next, per meter."""
        return {name.lstrip("_"): each for name, each in vars(self).items() if name != "_looks"}

    def is_at_rest(self, meters: Ints) -> Flags:
        return (self.onset[meters] == NO_DAY) & ~self._is_spent[meters]

    def close_settled(self, meters: Ints, settled: Ints) -> None:
        """An inspection or a move ends the change before it."""
        ended = meters[(self.onset[meters] != NO_DAY) & (settled >= self.onset[meters])]
        self._close(ended)
        self._is_spent[ended] = True

    def advance(self, meters: Ints, ends: Ints, plain: Floats, slid: Flags, settled: Ints) -> None:
        """Take in one week. `plain` are its looks at the last twelve weeks as they are."""
        suspect = plain > OPENS_ABOVE
        self._is_spent[meters[plain <= OPENS_ABOVE]] = False
        slow = slid & ~suspect & (self.onset[meters] == NO_DAY) & (settled < ends - LAST_SEASON)
        self.onset[meters[slow]], self._is_slow[meters[slow]] = ends[slow] - LAST_SEASON, True

        is_old = (self.onset[meters] != NO_DAY) & (self.onset[meters] <= ends - RECENT_DAYS)
        scores = plain.copy()
        scores[is_old] = self._spliced(meters[is_old], ends[is_old])
        overtakes = (plain > scores + REOPENS_ABOVE) & (self.peak[meters] < SETTLED_PEAK)
        fresh = np.flatnonzero(suspect & ~self._is_spent[meters] & (~is_old | overtakes))
        onsets = self._looks.onsets(meters[fresh], ends[fresh])
        is_new = onsets > settled[fresh]
        fresh, onsets = fresh[is_new], onsets[is_new]
        scores[fresh] = plain[fresh]
        self.onset[meters[fresh]], self._is_slow[meters[fresh]] = onsets, False
        self.evidence[meters[fresh]] = np.maximum(self.evidence[meters[fresh]], 0)

        seen = (self.onset[meters] != NO_DAY) & ~np.isnan(scores)
        self._add(meters[seen], ends[seen], scores[seen])

    def _spliced(self, meters: Ints, ends: Ints) -> Floats:
        """Against the weeks before the onset, and last year's same season if that is older."""
        onsets = self.onset[meters]
        scores = self._looks.scores(meters, ends, onsets)
        young = ends - LAST_SEASON < onsets
        seasonal = self._looks.scores(meters[young], ends[young], ends[young] - LAST_SEASON)
        scores[young] += np.nan_to_num(seasonal - scores[young]) / 2
        return scores - SLOW_HANDICAP * self._is_slow[meters]

    def _add(self, meters: Ints, ends: Ints, scores: Floats) -> None:
        evidence = self.evidence[meters]
        evidence += NEW_LOOK_WEIGHT * (np.clip(scores, *LOOK_LIMITS) - evidence)
        self._normal_weeks[meters] = (self._normal_weeks[meters] + 1) * (scores < NORMAL_LOOK)
        is_late = ends - self.onset[meters] >= BASELINE_DAYS
        peak = np.maximum(self.peak[meters], evidence - LATE_HANDICAP * is_late)
        self.evidence[meters], self.peak[meters] = evidence, peak
        faded = evidence <= CLOSES_BELOW * np.minimum(peak, SUREST_PEAK)
        self._close(meters[faded | (self._normal_weeks[meters] >= NORMAL_WEEKS)])

    def _close(self, meters: Ints) -> None:
        self.onset[meters], self.evidence[meters], self.peak[meters] = NO_DAY, 0, 0
