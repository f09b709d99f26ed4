"""Meters' attributes as model inputs: a code per value, and the theft rate learned for it."""

import math
import re
from collections.abc import Collection
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np
import polars as pl
from pydantic import BaseModel

from meterwatch.core.arrays import Arrays, Flags, Floats, Ints, take
from meterwatch.data.split import id_hash
from meterwatch.data.tables import narrowed
from meterwatch.ml.model import Dataset

PREFIX = "attribute:"
LATEST = "latest "
"""The latest value in a column of bills is an attribute too, with this before its name."""
VALUE = np.dtype([("code", np.uint64), ("number", np.float32)])
MISSING = (0, math.nan)


def attributes_of(meter_ids: list[str], meters: pl.DataFrame, ignored: Collection[str]) -> Arrays:
    """One array of `VALUE` per column of the meters table."""
    rows = narrowed(meters, "meter_id", meter_ids)
    position = {meter_id: row for row, meter_id in enumerate(rows["meter_id"].to_list())}
    picks = [position.get(meter_id, -1) for meter_id in meter_ids]
    return {
        PREFIX + name: np.array([*map(value_of, map(str, values)), MISSING], VALUE)[picks]
        for name, values in rows.to_dict(as_series=False).items()
        if name != "meter_id" and name not in ignored
    }


@lru_cache(maxsize=4096)
def value_of(text: str) -> tuple[int, float]:
    """Files and requests spell one value differently: 3, 3.0 and '03' are alike, as are A and a."""
    text = text.strip().lower()
    if text in ("", "none", "nan"):
        return MISSING
    try:
        number = float(text)
    except ValueError:
        date = re.match(
            r"([12]\d{3})-([01]\d)-[0-3]\d", text
        )  # such as when the account was opened
        return id_hash(text, "attribute"), int(date[1]) + int(date[2]) / 12 if date else math.nan
    return id_hash(repr(number), "attribute"), number if abs(number) < 1e30 else math.nan


MIN_CASES = 20
"""Rarer values are neither learned from nor stored, so a name or an address tells nothing."""
PRIOR_CASES = 20
QUANTILES = np.linspace(0, 1, 21)[1:-1]
COLUMNS = 3
MAX_PAIRED = 10
PAIR_SCALE = 0.4
"""Holds the weights of pairs of values closer to zero than those of single values."""
PARTS = 5


class Attribute(BaseModel):
    name: str
    base_rate: float
    tallies: dict[int, tuple[int, int]]
    """Inspections and thefts, by the code of each common value."""
    quantiles: list[float]

    @classmethod
    def learn(cls, name: str, values: np.ndarray, thefts: Flags) -> Attribute:
        codes, group, counts = np.unique(values["code"], return_inverse=True, return_counts=True)
        found = np.bincount(group, thefts).astype(int)
        common = np.flatnonzero(counts >= MIN_CASES)
        numbers = values["number"][~np.isnan(values["number"])]
        return cls(
            name=name,
            base_rate=(thefts.sum() + 1) / (len(thefts) + 2),
            tallies={int(codes[i]): (int(counts[i]), int(found[i])) for i in common},
            quantiles=np.quantile(numbers, QUANTILES).tolist() if len(numbers) >= MIN_CASES else [],
        )

    @cached_property
    def inspections(self) -> int:
        return max(sum(count for count, _ in self.tallies.values()), 1)

    def values(self, inputs: Arrays) -> np.ndarray:
        if PREFIX + self.name in inputs:
            return inputs[PREFIX + self.name]
        return np.array([MISSING] * _rows(inputs), VALUE)

    def describe(self, values: np.ndarray) -> tuple[Floats, Floats, Floats]:
        """How much more often theft went with each value, how common it is, and its rank."""
        pairs = [self.tallies.get(code, (0, 0)) for code in values["code"].tolist()]
        counts, thefts = np.array(pairs, np.int64).reshape(-1, 2).T
        rate = (thefts + PRIOR_CASES * self.base_rate) / (counts + PRIOR_CASES)
        rank = (np.searchsorted(self.quantiles, values["number"]) + 1) / len(QUANTILES)
        rank[np.isnan(values["number"])] = 0
        return np.log(rate / self.base_rate), np.sqrt(counts / self.inspections), rank


class Attributes(BaseModel):
    each: list[Attribute] = []
    weights: dict[int, float] = {}
    """Of a logistic regression on the common values and pairs of values, by `_terms`."""
    intercept: float = 0

    @classmethod
    def learn(cls, train: Dataset) -> Attributes:
        names = [key.removeprefix(PREFIX) for key in train.inputs if key.startswith(PREFIX)]
        names.sort(key=lambda name: (name.startswith(LATEST), name))  # only the first are paired
        each = [Attribute.learn(name, train.inputs[PREFIX + name], train.labels) for name in names]
        telling = [one.name for one in each if max(len(one.tallies), len(set(one.quantiles))) > 1]
        return cls._learn(telling, train.inputs, train.labels)

    @classmethod
    def _learn(cls, names: list[str], inputs: Arrays, thefts: Flags) -> Attributes:
        each = [Attribute.learn(name, inputs[PREFIX + name], thefts) for name in names]
        if not each or thefts.all() or not thefts.any():
            return cls(each=each)
        codes = np.stack([one.values(inputs)["code"] for one in each], axis=1)
        weights, intercept = _regress(_terms(codes), len(each), thefts)
        return cls(each=each, weights=weights, intercept=intercept)

    @property
    def topics(self) -> list[str]:
        """What each column of `describe` measures."""
        names = [f"attribute {one.name}" for one in self.each for _ in range(COLUMNS)]
        return [*names, "attributes together", "having attributes"]

    def describe(self, inputs: Arrays) -> Floats:
        """A meter without any attribute gets zeros.

        An empty cell may go with theft, but a request that leaves the attributes out must not.
        """
        out = np.zeros((_rows(inputs), COLUMNS * len(self.each) + 2), np.float32)
        if self.each:
            values = [one.values(inputs) for one in self.each]
            columns = [c for one, v in zip(self.each, values, strict=True) for c in one.describe(v)]
            codes = np.stack([each["code"] for each in values], axis=1)
            terms, place = np.unique(_terms(codes), return_inverse=True)
            weights = np.array([self.weights.get(term, 0.0) for term in terms.tolist()])
            together = weights[place].sum(axis=1) + self.intercept
            known = codes.any(axis=1)
            out[known] = np.stack([*columns, together, known], axis=1)[known]
        return out

    def describe_apart(self, train: Dataset) -> Floats:
        """The training rows, each described by other meters' inspections only.

        A row's own label would otherwise show in its theft rate.
        """
        out = np.zeros((len(train), len(self.topics)), np.float32)
        if names := [one.name for one in self.each]:
            values = {PREFIX + name: train.inputs[PREFIX + name] for name in names}
            parts = np.array([id_hash(each, "apart") % PARTS for each in train.truth["meter_id"]])
            for inside in (parts == part for part in np.unique(parts)):
                others = self._learn(names, take(values, ~inside), train.labels[~inside])
                out[inside] = others.describe(take(values, inside))
        return out


def _rows(inputs: Arrays) -> int:
    return len(next(iter(inputs.values())))


def _terms(codes: Ints) -> Ints:
    """Per row, a key for each of its values and then for each pair of them."""
    singles = codes ^ np.arange(codes.shape[1], dtype=np.uint64)
    pairs = combinations(range(min(codes.shape[1], MAX_PAIRED)), 2)
    # An odd multiplier keeps (a, b) apart from (b, a); the product is meant to wrap around.
    mixed = [(singles[:, i] + 1) * np.uint64(0x9E3779B97F4A7C15) + singles[:, j] for i, j in pairs]
    return np.column_stack([singles, *mixed])


def _regress(terms: Ints, singles: int, thefts: Flags) -> tuple[dict[int, float], float]:
    """Each common term's weight, and an intercept that puts an average meter near zero."""
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    keys, place, counts = np.unique(terms, return_inverse=True, return_counts=True)
    common, scale = counts >= MIN_CASES, np.full(len(keys), PAIR_SCALE)
    if not common.any():
        return {}, 0.0
    scale[place[:, :singles]] = 1
    starts = np.arange(0, terms.size + 1, terms.shape[1])
    table = csr_array((scale[place].ravel(), place.ravel(), starts))[:, common]
    fitted = LogisticRegression(C=0.3, max_iter=1000).fit(table, thefts)
    weights = fitted.coef_[0] * scale[common]
    intercept = fitted.intercept_[0] - np.log(thefts.sum() / (~thefts).sum())
    return dict(zip(keys[common].tolist(), weights.tolist(), strict=True)), float(intercept)
