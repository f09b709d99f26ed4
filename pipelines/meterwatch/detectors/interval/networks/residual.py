"""The residual networks of Zheng et al. (2022), which read a week as a 168×168 image."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from meterwatch.core.arrays import Floats, Ints
from meterwatch.detectors.interval.networks.folded import FoldedConv, FoldedNorm
from meterwatch.detectors.interval.networks.scaling import LogScale

WIDTHS = (4, 4, 8, 16, 16)
"""Channels of the five units. The paper's are lost; ours are few where images are large."""
FOLDED_UNITS = 2
LEVEL_REMOVED = 0.75
"""The share of a week's mean level that is taken out, lest a home's size drown its shape."""

Layers = Callable[[int, int, int], list[nn.Module]]
"""Makes a convolution and its batch normalisation, from channels in, channels out and size."""


def plain_layers(inputs: int, outputs: int, size: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


def folded_layers(inputs: int, outputs: int, size: int) -> list[nn.Module]:
    return [FoldedConv(inputs, outputs, size), FoldedNorm(outputs)]


class TwoBranchUnit(nn.Module):
    """With H for convolution, batch normalisation and ReLU: a = H5×5(x), b = H3×3(x),
    m = H1×1(a + b), and the output is H1×1(H5×5(a + m) + H3×3(b + m))."""

    def __init__(self, inputs: int, width: int, layers: Layers) -> None:
        super().__init__()

        def h(channels: int, size: int) -> nn.Module:
            return nn.Sequential(*layers(channels, width, size), nn.ReLU(inplace=True))

        self.wide, self.narrow, self.merge = h(inputs, 5), h(inputs, 3), h(width, 1)
        self.wide_again, self.narrow_again, self.output = h(width, 5), h(width, 3), h(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        a, b = self.wide(x), self.narrow(x)
        m = self.merge(a + b)
        return self.output(self.wide_again(a + m) + self.narrow_again(b + m))


class BasicUnit(nn.Module):
    """ResNet's block: two 3×3 convolutions, added to their input."""

    def __init__(self, inputs: int, width: int, layers: Layers) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *layers(inputs, width, 3), nn.ReLU(inplace=True), *layers(width, width, 3)
        )
        self.shortcut = nn.Sequential(*([] if inputs == width else layers(inputs, width, 1)))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.residual(x) + self.shortcut(x))


class ImageNetwork(nn.Module):
    """A 3×3 convolution, five units each followed by max pooling, and a dense layer.

    `layout` is a table from `week_images`. Without `fast` it is the same network, with the same
    weights, in torch's ordinary layers: the reference for tests and timings.
    """

    layout: Tensor

    def __init__(
        self,
        weeks: Floats,
        layout: Ints,
        unit: Callable[[int, int, Layers], nn.Module],
        fast: bool = True,
    ) -> None:
        super().__init__()
        self.scale = LogScale(weeks)
        self.register_buffer("layout", torch.as_tensor(layout))
        self.memory_format = torch.channels_last if fast else torch.contiguous_format
        self.stages = nn.ModuleList()
        for index, width in enumerate(WIDTHS):
            folded = fast and index < FOLDED_UNITS
            layers = folded_layers if folded else plain_layers
            stem = layers(1, width, 3) if index == 0 else []
            body = nn.Sequential(*stem, unit(WIDTHS[max(index - 1, 0)], width, layers))
            last = index == len(WIDTHS) - 1
            pool = nn.MaxPool2d(6, stride=1) if last else nn.MaxPool2d(2, ceil_mode=True)
            fold, unfold = nn.PixelUnshuffle(2), nn.PixelShuffle(2)
            around = (fold, body, unfold) if folded else (nn.Identity(), body, nn.Identity())
            self.stages.append(nn.Sequential(*around, pool))
        # Two classes under a softmax have one degree of freedom: the log-odds.
        self.dense = nn.Linear(WIDTHS[-1] * 6 * 6, 1)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                # Most ReLUs then start open. With half shut, twenty narrow layers pass only noise.
                nn.init.ones_(layer.bias)

    def forward(self, week: Tensor) -> Tensor:
        logs = self.scale(week)
        image = (logs - LEVEL_REMOVED * logs.mean(1, keepdim=True))[:, self.layout].unsqueeze(1)
        for stage in self.stages:
            image = stage(image.contiguous(memory_format=self.memory_format))
        return self.dense(image.flatten(1)).squeeze(1)
