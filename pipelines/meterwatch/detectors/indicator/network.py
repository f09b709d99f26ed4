"""The network of Huang et al. on their three indicators."""

import torch
from torch import Tensor, nn

from meterwatch.core.arrays import Floats


class IndicatorNetwork(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, features: Floats) -> None:
        super().__init__()
        self.register_buffer("centre", torch.tensor(features.mean(0), dtype=torch.float32))
        self.register_buffer("spread", torch.tensor(features.std(0) + 0.1, dtype=torch.float32))
        first, second = nn.Linear(features.shape[1], 5), nn.Linear(5, 2)
        # So few units must all start alive: two dead ones would leave nothing to learn with.
        nn.init.ones_(first.bias)
        nn.init.ones_(second.bias)
        self.layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Linear(2, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers((features - self.centre) / self.spread)[:, 0]
