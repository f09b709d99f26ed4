"""Convolutions on images of very few channels, several times faster.

A CPU's vector units work on 16 channels at once, so an image of 4 leaves most of them idle.
Folding each 2×2 patch into the channels (`nn.PixelUnshuffle`) fills them, and a matching fold of
the kernel gives the same result.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

PHASES = 4
"""A folded image has this many channels for each of the image's, one per pixel of a patch."""


class FoldedConv(nn.Conv2d):
    """The weights of an ordinary convolution of up to 5×5, applied to a folded image."""

    taps: Tensor

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(inputs, outputs, size, bias=False)
        self.reach = 0 if size == 1 else 1
        # Along one axis, which tap of the kernel joins a pixel of the output patch to a pixel of
        # an input patch that lies some patches away.
        output, source, away, tap = torch.meshgrid(
            torch.arange(2),
            torch.arange(2),
            torch.arange(-self.reach, self.reach + 1),
            torch.arange(size),
            indexing="ij",
        )
        joins = 2 * away + source - output == tap - size // 2
        self.register_buffer("taps", joins.float(), persistent=False)

    def forward(self, folded: Tensor) -> Tensor:
        kernel = torch.einsum("oiyx,pquy,rsvx->opriqsuv", self.weight, self.taps, self.taps)
        return functional.conv2d(folded, kernel.flatten(3, 5).flatten(0, 2), padding=self.reach)


class FoldedNorm(nn.BatchNorm2d):
    """Batch normalisation of a folded image.

    In training each phase is normalised by its own statistics, which differ little from the whole
    image's. The running statistics, the scale and the shift are shared, as they would be unfolded.
    """

    running_mean: Tensor
    running_var: Tensor

    def forward(self, folded: Tensor) -> Tensor:
        shared = (self.running_mean, self.running_var, self.weight, self.bias)
        mean, variance, scale, shift = (each.repeat_interleave(PHASES) for each in shared)
        normal = functional.batch_norm(folded, mean, variance, scale, shift, self.training)
        if self.training:
            self.running_mean.copy_(mean.view(-1, PHASES).mean(1))
            self.running_var.copy_(variance.view(-1, PHASES).mean(1))
        return normal
