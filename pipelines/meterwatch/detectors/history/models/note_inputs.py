"""Summaries of notes as model inputs: which columns vary, and which values are worth counting."""

import numpy as np
from pydantic import BaseModel

from meterwatch.core.arrays import Arrays, Flags, Floats
from meterwatch.detectors.history.attributes import MIN_CASES
from meterwatch.detectors.history.notes import PREFIX, SUMMARY, Stat

COMMONEST, MOST_TELLING = 4, 6
"""How many values of a column are counted, of each sort."""
TELLING_SIGMAS = 3
SCALE = 5
"""Divides logarithms, which brings them near 1 for the networks."""


class Note(BaseModel):
    name: str
    counted: list[int]
    """The codes of its values that have inputs of their own."""
    risky: list[int]
    """Those among them that went with theft, the surest first."""

    @classmethod
    def learn(cls, name: str, summaries: np.ndarray, thefts: Flags) -> Note:
        case, slot = np.nonzero(summaries["codes"])
        codes, group = np.unique(summaries["codes"][case, slot], return_inverse=True)
        cases, found = np.bincount(group), np.bincount(group, thefts[case])
        rate = (thefts.sum() + 1) / (len(thefts) + 2)
        sigmas = np.abs(found - rate * cases) / np.sqrt(rate * (1 - rate) * cases)
        sigmas[cases < MIN_CASES] = 0
        # In a column of quantities no value is common, and the statistics say all.
        common = [i for i in np.argsort(-cases)[:COMMONEST] if cases[i] >= len(thefts) / 10]
        telling = [i for i in np.argsort(-sigmas)[:MOST_TELLING] if sigmas[i] >= TELLING_SIGMAS]
        chosen = {int(codes[i]) for i in (*common, *telling) if cases[i] >= MIN_CASES}
        risky = [int(codes[i]) for i in telling if found[i] > rate * cases[i]]
        return cls(name=name, counted=sorted(chosen), risky=risky)

    @property
    def width(self) -> int:
        return len(Stat) + 1 + 3 * len(self.counted)

    def summaries(self, inputs: Arrays) -> np.ndarray:
        given = inputs.get(PREFIX + self.name)
        return np.zeros(len(next(iter(inputs.values()))), SUMMARY) if given is None else given

    def tallies(self, inputs: Arrays) -> tuple[Floats, Floats]:
        """(cases, counted values): how often each was seen, and how lately, from 0 to 1."""
        summaries = self.summaries(inputs)
        is_it = summaries["codes"][:, None, :] == np.array(self.counted, np.uint64)[:, None]
        lately = np.exp(-summaries["ages"] / 730)
        return (is_it * summaries["counts"][:, None]).sum(2), (is_it * lately[:, None]).sum(2)

    def describe(self, inputs: Arrays) -> Floats:
        """A meter without the column gets zeros."""
        stats, (counts, lately) = self.summaries(inputs)["stats"], self.tallies(inputs)
        total = np.maximum(stats[:, [Stat.COUNT]], 1)
        shares = np.hstack([stats[:, [Stat.CHANGES]], counts]) / total
        sizes = np.hstack([stats, counts])
        return np.hstack([np.sign(sizes) * np.log1p(np.abs(sizes)) / SCALE, shares, lately])


def learn_notes(inputs: Arrays, thefts: Flags) -> list[Note]:
    notes = []
    for key in sorted(key for key in inputs if key.startswith(PREFIX)):
        codes = inputs[key]["codes"]
        if np.count_nonzero(codes[:, 0]) >= MIN_CASES and (codes != codes[0]).any():
            notes.append(Note.learn(key.removeprefix(PREFIX), inputs[key], thefts))
    return notes
