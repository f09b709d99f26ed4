import numpy as np
import polars as pl
import pytest

from meterwatch.training.replay import yearly_tail


def peaks_of(values, lasting):
    return pl.DataFrame({"peak": values, "last": values * lasting, "years": 1.0})


@pytest.fixture
def honest():
    return peaks_of(np.random.default_rng(0).exponential(size=3000), lasting=0)


@pytest.mark.parametrize("budget", [0.003, 0.01, 0.05])
def test_the_threshold_lets_the_budget_through(honest, budget):
    threshold = yearly_tail(honest, 0.02).threshold(budget)
    assert np.exp(-threshold) == pytest.approx(budget, rel=0.35)


def test_unknown_thieves_barely_move_it(honest):
    both = pl.concat([honest, peaks_of(np.full(60, 50.0), lasting=1)])
    clean = yearly_tail(honest, 0.02).threshold(0.01)
    assert yearly_tail(both, 0.02).threshold(0.01) == pytest.approx(clean, abs=0.1)
    assert clean < yearly_tail(both, 0.01).threshold(0.01) < 50
    assert clean < yearly_tail(both, 0).threshold(0.01) < 50


def test_many_inspected_meters_spend_the_budget_though_their_tail_is_not_exponential():
    peaks = np.random.default_rng(0).beta(4, 4, 20_000)
    threshold = yearly_tail(peaks_of(peaks, lasting=1), 0).threshold(0.002)
    assert np.mean(peaks > threshold) == pytest.approx(0.002, rel=0.3)


def test_a_few_meters_give_no_tail(honest):
    assert yearly_tail(honest.head(12), 0.02) is None
