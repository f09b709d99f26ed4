"""The networks that Lü et al. compare, reading a meter's totals with its attributes beside them."""

import numpy as np
import torch
from torch import Tensor, nn

from meterwatch.core.arrays import Arrays

CELLS = {"lstm": nn.LSTM, "rnn": nn.RNN}


class SeenSteps(nn.Module):
    """Keeps the steps that some training row has, so that 26 days cost 26 steps."""

    kept: Tensor

    def __init__(self, steps: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("kept", torch.from_numpy(np.flatnonzero(steps[..., 0].any(0))))

    def forward(self, steps: Tensor) -> Tensor:
        return steps.index_select(1, self.kept)


class Recurrent(nn.Module):
    """The last state goes to the sigmoid."""

    def __init__(self, cell: str, width: int, inputs: Arrays) -> None:
        super().__init__()
        self.seen = SeenSteps(inputs["steps"])
        self.cell = CELLS[cell](inputs["steps"].shape[2], width, batch_first=True)
        self.head = nn.Linear(width + inputs["attributes"].shape[1], 1)

    def forward(self, steps: Tensor, attributes: Tensor) -> Tensor:
        states, _ = self.cell(self.seen(steps))
        return self.head(torch.cat([states[:, -1], attributes], 1))[:, 0]


class Perceptron(nn.Module):
    def __init__(self, width: int, inputs: Arrays) -> None:
        super().__init__()
        self.seen = SeenSteps(inputs["steps"])
        size = len(self.seen.kept) * inputs["steps"].shape[2] + inputs["attributes"].shape[1]
        self.layers = nn.Sequential(
            *(nn.Linear(size, width), nn.ReLU(), nn.Dropout(0.2)),
            *(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)),
        )

    def forward(self, steps: Tensor, attributes: Tensor) -> Tensor:
        return self.layers(torch.cat([self.seen(steps).flatten(1), attributes], 1))[:, 0]
