import math

import numpy as np
import pytest
import torch

from meterwatch.ml.networks.loss import CrossEntropy
from meterwatch.ml.networks.recipe import Recipe, class_balanced_weights

LN2, LN3, LN4 = math.log(2), math.log(3), math.log(4)


def loss_of(logits, labels, **recipe):
    labels = np.array(labels)
    cross_entropy = CrossEntropy(labels, Recipe(**recipe), torch.device("cpu"))
    return cross_entropy(torch.tensor(logits), torch.tensor(labels)).item()


@pytest.mark.parametrize(
    ("counts", "beta", "weights"),
    [
        ([3, 1], 0.5, [1 / 1.75, 1]),  # E = 1 + 1/2 + 1/4
        ([3, 2], 0.9, [1 / 2.71, 1 / 1.9]),
        ([3, 2], None, [9 / 19, 2 / 3]),  # E = 1 + 2/3 + 4/9, and 1 + 1/2
        ([500, 7], 0.0, [1, 1]),
        ([500, 7], 1 - 1e-9, [1 / 500, 1 / 7]),
    ],
)
def test_weights_worked_by_hand(counts, beta, weights):
    assert class_balanced_weights(np.array(counts), beta) == pytest.approx(weights, rel=1e-5)


def test_plain_and_balanced_losses_worked_by_hand():
    # Three honest rows at even odds lose ln 2 each. The theft, given 1/4, loses ln 4.
    logits, labels = [0.0, 0.0, 0.0, -LN3], [False, False, False, True]
    assert loss_of(logits, labels) == pytest.approx((3 * LN2 + LN4) / 4)
    balanced = loss_of(logits, labels, loss="class-balanced", beta=0.5)
    assert balanced == pytest.approx((3 * 4 / 7 * LN2 + LN4) / (3 * 4 / 7 + 1))


def test_days_without_a_label_do_not_count():
    assert loss_of([[0.0, 50.0, -LN3]], [[0, np.nan, 1]]) == pytest.approx((LN2 + LN4) / 2)
    assert loss_of([[3.0]], [[np.nan]]) == 0


def test_several_classes_worked_by_hand():
    logits, labels = [[LN2, 0, 0], [LN2, 0, 0], [LN2, 0, 0]], [0, 0, 2]
    assert loss_of(logits, labels) == pytest.approx((2 * LN2 + LN4) / 3)
    balanced = loss_of(logits, labels, loss="class-balanced", beta=0.5)
    assert balanced == pytest.approx((2 * 2 / 3 * LN2 + LN4) / (2 * 2 / 3 + 1))
