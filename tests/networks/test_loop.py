from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from meterwatch.errors import MeterwatchError
from meterwatch.ml.model import Fitting
from meterwatch.ml.networks.export import export
from meterwatch.ml.networks.loop import Schedule, train_network
from meterwatch.ml.networks.recipe import Labelled, Recipe
from meterwatch.settings import Settings

X = np.random.default_rng(0).normal(size=(256, 3))
ROWS = Labelled({"x": X}, X[:, 0] > 0)
RECIPE = Recipe(epochs=12, learning_rate=0.1)


class Linear(nn.Module):
    def __init__(self, outputs=1):
        super().__init__()
        self.dense = nn.Linear(3, outputs)

    def forward(self, x):
        return self.dense(x).squeeze(1)


def fit(train=ROWS, validation=None, recipe=RECIPE, seed=0, outputs=1):
    """The fit, its answers through ONNX, and the losses that it reported."""
    losses = []
    settings = Settings.model_validate({"training": {"seed": seed}})
    fitting = Fitting(settings, lambda step, loss: losses.append(loss))
    fitted = train_network(lambda: Linear(outputs), train, validation, recipe, fitting)
    return fitted, export(fitted.network, train.inputs).run(train.inputs), losses


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_learns_a_label_per_row_without_validation(optimizer):
    fitted, scores, losses = fit(recipe=replace(RECIPE, optimizer=optimizer))
    assert ((scores > 0) == ROWS.labels).mean() > 0.95
    assert (fitted.epochs, losses) == (12, [])


def test_learns_a_label_per_day():
    labels = np.where(np.abs(X) < 0.2, np.nan, X > 0)
    _, scores, _ = fit(Labelled({"x": X}, labels), outputs=3)
    assert ((scores > 0) == labels)[~np.isnan(labels)].mean() > 0.95


def test_learns_several_classes():
    _, scores, _ = fit(Labelled({"x": X}, X.argmax(axis=1)), outputs=3)
    assert (scores.argmax(axis=1) == X.argmax(axis=1)).mean() > 0.9


def test_the_balanced_loss_finds_more_of_a_rare_class():
    rare = Labelled({"x": X}, X[:, 0] + np.random.default_rng(1).normal(size=256) > 2)
    _, plain, _ = fit(rare)
    _, balanced, _ = fit(rare, recipe=replace(RECIPE, loss="class-balanced"))
    assert (balanced[rare.labels] > 0).mean() > (plain[rare.labels] > 0).mean() + 0.3


def test_the_seed_alone_decides_the_fit():
    first = fit()[1]
    state = torch.manual_seed(99).get_state()
    assert (fit()[1] == first).all()
    assert (torch.get_rng_state() == state).all()
    assert (fit(seed=1)[1] != first).any()


def test_stops_early_and_keeps_the_best_epoch():
    contrary = Labelled(ROWS.inputs, ~ROWS.labels)
    fitted, scores, losses = fit(validation=contrary, recipe=replace(RECIPE, patience=3))
    assert (fitted.epochs, len(losses)) == (1, 4)
    kept_loss = np.logaddexp(0, np.where(contrary.labels, -scores, scores)).mean()
    assert kept_loss == pytest.approx(losses[0], rel=1e-5)
    assert (fit(recipe=replace(RECIPE, stop_after=1))[1] == scores).all()


def test_a_report_that_raises_prunes_the_fit():
    def prune(step, loss):
        if step == 2:
            raise InterruptedError(step)

    with pytest.raises(InterruptedError, match="2"):
        train_network(Linear, ROWS, ROWS, RECIPE, Fitting(Settings(), prune))


def test_a_spent_time_budget_ends_the_fit():
    fitted, _, losses = fit(validation=ROWS, recipe=replace(RECIPE, seconds=1e-9))
    assert (fitted.epochs, len(losses)) == (1, 1)


def test_a_diverged_fit_is_refused():
    with pytest.raises(MeterwatchError, match="diverged"):
        fit(Labelled({"x": X * np.inf}, ROWS.labels))


def rates(seconds_per_step):
    taken = []
    schedule = Schedule(steps=100, seconds=100, clock=lambda: len(taken) * seconds_per_step)
    while not schedule.finished:
        taken.append(schedule.advance())
    return taken


def test_the_clock_leaves_alone_a_fit_that_ends_in_time():
    assert rates(0.99) == rates(0)
    assert len(rates(0)) == 100


def test_a_slow_fit_is_wound_down_within_its_budget():
    slow = rates(4)
    assert len(slow) == 25
    assert max(slow) > 0.9
    assert slow[-1] < 0.02
