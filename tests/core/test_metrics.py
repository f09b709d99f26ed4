import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from meterwatch.data import split
from meterwatch.ml import metrics

cases = st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=2, max_size=40).filter(
    lambda rows: len({label for _, label in rows}) == 2
)


@given(cases)
def test_areas_match_scikit_learn_even_with_ties(rows):
    scores, labels = map(np.array, zip(*rows, strict=True))
    assert metrics.roc_auc(scores, labels) == pytest.approx(roc_auc_score(labels, scores))
    assert metrics.pr_auc(scores, labels) == pytest.approx(average_precision_score(labels, scores))


def test_recall_counts_thefts_above_the_honest_quantile():
    honest = np.arange(101.0)  # one in a hundred passes 99
    assert metrics.recall_at(np.array([50, 99, 99.5, 200]), honest, 0.01) == 0.5


def test_a_constant_score_gains_nothing_from_the_order_of_rows():
    labels = np.array([True, True, False, False])
    assert metrics.precision_in_top(np.zeros(4), labels, 2) == 0


def test_copies_of_a_meter_do_not_narrow_the_interval():
    values, meters = np.arange(10.0), list("abcdefghij")
    once = metrics.by_meter(lambda rows: values[rows].mean(), meters)
    copied = metrics.by_meter(lambda rows: np.tile(values, 50)[rows].mean(), meters * 50)
    assert copied == pytest.approx(once)
    assert once.low < once.value < once.high


def test_a_meter_keeps_its_side_in_every_release_and_fleet():
    assert split.folds(["MAC000002", "A1", "007"]).tolist() == [1, 2, 1]
    assert split.is_test(map(str, range(5000))).mean() == pytest.approx(0.2, abs=0.02)
