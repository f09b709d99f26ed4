import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import conv2d, pixel_shuffle, pixel_unshuffle

from meterwatch.detectors.interval.networks.folded import FoldedConv, FoldedNorm
from meterwatch.detectors.interval.networks.residual import BasicUnit, ImageNetwork, TwoBranchUnit
from meterwatch.detectors.interval.networks.week_images import timing_shifts

WEEKS = np.random.default_rng(0).lognormal(-1, 1, (4, 168)).astype(np.float32)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("size", [1, 3, 5])
def test_a_folded_convolution_is_the_ordinary_one(size):
    convolution, image = FoldedConv(2, 3, size), torch.randn(2, 2, 8, 12)
    folded = pixel_shuffle(convolution(pixel_unshuffle(image, 2)), 2)
    torch.testing.assert_close(folded, conv2d(image, convolution.weight, padding="same"))


def test_folded_normalisation_trains_as_the_ordinary_one_where_phases_are_alike():
    folded, plain = FoldedNorm(3), nn.BatchNorm2d(3)
    nn.init.normal_(plain.weight)
    nn.init.normal_(plain.bias)
    folded.load_state_dict(plain.state_dict())
    quarter = torch.randn(4, 3, 16, 16) * 2 + torch.arange(3).view(3, 1, 1)
    phases = torch.stack([quarter.roll(shift, 2) for shift in range(4)], 2).flatten(1, 2)
    torch.testing.assert_close(pixel_shuffle(folded(phases), 2), plain(pixel_shuffle(phases, 2)))
    torch.testing.assert_close(folded.running_mean, plain.running_mean)
    torch.testing.assert_close(folded.running_var, plain.running_var, atol=1e-3, rtol=0)


@pytest.mark.parametrize("unit", [BasicUnit, TwoBranchUnit])
@torch.no_grad()
def test_the_fast_network_scores_as_the_plain_one(unit):
    fast, plain = (ImageNetwork(WEEKS, timing_shifts(), unit, fast) for fast in (True, False))
    weeks = torch.tensor(WEEKS)
    fast(weeks)  # moves the running statistics off their defaults
    plain.load_state_dict(fast.state_dict())
    torch.testing.assert_close(fast.eval()(weeks), plain.eval()(weeks), atol=1e-4, rtol=1e-4)


def test_the_image_shrinks_as_in_the_paper():
    network, sizes = ImageNetwork(WEEKS, timing_shifts(), TwoBranchUnit), []
    for stage in network.stages:
        stage.register_forward_hook(lambda _, x, y: sizes.append((x[0].shape[2:], y.shape[2:])))
    network(torch.tensor(WEEKS[:1]))
    steps = [(168, 84), (84, 42), (42, 21), (21, 11), (11, 6)]
    assert sizes == [((before, before), (after, after)) for before, after in steps]
    assert sum(isinstance(each, TwoBranchUnit) for each in network.modules()) == 5


def test_the_unit_is_wired_as_in_the_paper():
    def times_size(inputs, outputs, size):
        layer = nn.Linear(1, 1, bias=False)
        nn.init.constant_(layer.weight, size)
        return [layer]

    # a = 5, b = 3, m = 8, and 5 × 13 + 3 × 11 = 98.
    assert TwoBranchUnit(1, 1, times_size)(torch.ones(1)).item() == 98
