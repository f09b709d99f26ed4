"""The two networks of `onset`: one weighs the evidence, and one finds the first tampered day."""

import numpy as np
import torch
from torch import Tensor, nn

from meterwatch.core.arrays import Floats

SAMPLE = 10_000


class Squash(nn.Module):
    """Centres and scales each feature by its quantiles, and tames its long tails."""

    centre: Tensor
    spread: Tensor

    def __init__(self, features: Floats) -> None:
        super().__init__()
        sample = features[:: len(features) // SAMPLE + 1].astype(np.float32)
        low, middle, high = np.quantile(sample, [0.1, 0.5, 0.9], axis=0)
        spread = np.maximum((high - low) / 2, sample.std(axis=0) / 10 + 1e-3)
        self.register_buffer("centre", torch.tensor(middle, dtype=torch.float32))
        self.register_buffer("spread", torch.tensor(spread, dtype=torch.float32))

    def forward(self, features: Tensor) -> Tensor:
        scaled = (features - self.centre) / self.spread
        return scaled.sign() * (1 + scaled.abs()).log()


def _perceptron(inputs: int, width: int, outputs: int, dropout: float) -> nn.Module:
    hidden = nn.Linear(inputs, width), nn.SiLU(), nn.Dropout(dropout)
    return nn.Sequential(*hidden, nn.Linear(width, width), nn.SiLU(), nn.Linear(width, outputs))


class AttackClassifier(nn.Module):
    """Perceptrons with different starting weights, each naming a class: (rows, members, classes).

    With a class per attack, each attack's evidence adds up on its own, where one theft-or-not
    output would blur them together.
    """

    def __init__(
        self, features: Floats, classes: int, members: int, width: int, dropout: float
    ) -> None:
        super().__init__()
        self.squash = Squash(features)
        self.members = nn.ModuleList(
            _perceptron(features.shape[1], width, classes, dropout) for _ in range(members)
        )

    def forward(self, features: Tensor) -> Tensor:
        squashed = self.squash(features)
        return torch.stack([member(squashed) for member in self.members], dim=1)


class OnsetEstimator(nn.Module):
    """Scores each day as the onset, from learned summaries of the days around it: (rows, days).

    `days` is (rows, days, channels) of small integers, whose first channel signatures usable days.
    """

    pools: Tensor

    def __init__(self, features: Floats, days: int, channels: int, unit: int) -> None:
        super().__init__()
        self.unit, width = unit, 24
        self.context = nn.Sequential(
            Squash(features), nn.Linear(features.shape[1], width), nn.SiLU()
        )
        self.read, self.advise = nn.Linear(channels, 2 * width), nn.Linear(width, 2 * width)
        self.embed = nn.Sequential(nn.SiLU(), nn.Linear(2 * width, width), nn.SiLU())
        lag = torch.arange(days)[None] - torch.arange(days)[:, None]
        later, earlier, distance = lag > 0, lag < 0, lag.abs()
        near, far = 0.5**distance, 0.93**distance
        pools = [later * 1.0, earlier * far, later * near, earlier * near, (lag == 0) * 1.0]
        self.register_buffer("pools", torch.stack(pools, dim=1).flatten(0, 1))
        self.compare = nn.Linear(len(pools) * width, 2 * width)
        self.place = nn.Parameter(torch.zeros(days, 2 * width))
        self.score = nn.Sequential(nn.SiLU(), nn.Linear(2 * width, 1))

    def forward(self, features: Tensor, days: Tensor) -> Tensor:
        values = days.float() / self.unit
        usable = values[:, :, :1]
        embedded = self.embed(self.read(values) + self.advise(self.context(features))[:, None])
        pooled = self.pools @ (embedded * usable) / (self.pools @ usable + 0.1)
        around = pooled.reshape(days.shape[0], days.shape[1], -1)
        return 3 * self.score(self.compare(around) + self.place)[:, :, 0]
