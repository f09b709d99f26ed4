"""Which histories a model has learned to judge."""

import numpy as np
from pydantic import BaseModel

from meterwatch.core.arrays import Arrays, Flags, Ints
from meterwatch.detectors.history.billing import SERIES, bill_counts, mean_periods

MIN_EXAMPLES = 20
"""A model can judge daily meters, or billed ones, once it has seen this many."""
FEW = 5
"""It must have seen this many meters with as few bills, or fewer."""
SHORTER = 0.8
"""A history may be this share of the shortest one in training."""
COARSER = 1.5
"""A meter's billing periods may be this many times the longest in training."""


def spans(cases: Arrays) -> Ints:
    """Per case: how far back its days and its months reach, its bills, and their mean length."""
    read = [~np.isnan(cases[grid]) for grid in ("days", "months")]
    reach = [(each.shape[1] - each.argmax(1)) * each.any(1) for each in read]
    return np.stack([*reach, bill_counts(cases), mean_periods(cases).astype(int)], axis=1)


class Scope(BaseModel):
    """The histories that training saw. Of any other kind, a score would be a guess."""

    shortest_daily: tuple[int, int] | None
    shortest_monthly: int | None
    longest: tuple[int, int]
    bills: tuple[int, int] | None = None
    """The fewest and the most. A model of format 1 has none: it learned from months as billed."""
    longest_period: int = 31

    @classmethod
    def of(cls, seen: Ints) -> Scope:
        daily, billed = seen[seen[:, 0] > 0], seen[seen[:, 0] == 0]
        enough = min(MIN_EXAMPLES, len(seen) / 2)
        return cls(
            shortest_daily=daily[:, :2].min(0).tolist() if len(daily) >= enough else None,
            shortest_monthly=int(billed[:, 1].min()) if len(billed) >= enough else None,
            longest=(int(seen[:, 0].max()) if len(daily) >= enough else 0, int(seen[:, 1].max())),
            bills=(int(np.sort(billed[:, 2])[:FEW].max(initial=0)), int(seen[:, 2].max())),
            longest_period=int(billed[:, 3].max(initial=31)),
        )

    def covers(self, cases: Arrays) -> Flags:
        """Days can be summed into months, but months cannot be split into days."""
        reach, covered = spans(cases), np.zeros(len(cases["days"]), bool)
        if self.shortest_daily:
            covered |= (reach[:, :2] >= SHORTER * np.array(self.shortest_daily)).all(1)
        if self.shortest_monthly is not None:
            length, least = (
                (reach[:, 2], self.bills[0]) if self.bills else (reach[:, 1], self.shortest_monthly)
            )
            long_enough = length >= SHORTER * least
            covered |= long_enough & (reach[:, 3] <= COARSER * self.longest_period)
        return covered

    def cropped(self, cases: Arrays) -> Arrays:
        """The cases, without the past that no training example reached back to."""
        days, months = self.longest
        out = dict(cases) if self.bills else cases | {"months": cases["as_billed"]}
        bills = self.bills[1] if self.bills else 0
        for name, kept in {
            "days": days,
            "months": months,
            "read": months,
            **dict.fromkeys(SERIES, bills),
        }.items():
            out[name] = out[name].copy()
            out[name][:, : out[name].shape[1] - kept] = 0 if name == "read" else np.nan
        return out
