"""The networks that read a week as a sequence. With `outputs` above 1 they name a class.

The papers that use them as baselines give no layers or sizes, so these are ours.
"""

import torch
from torch import Tensor, nn

from meterwatch.core.arrays import Floats
from meterwatch.detectors.interval.networks.scaling import LogScale

STEPS = 84
"""The LSTM reads two hours at a step: over hundreds of steps it learns far more slowly."""


class WeekLstm(nn.Module):
    def __init__(self, weeks: Floats, width: int, outputs: int = 1) -> None:
        super().__init__()
        self.scale = LogScale(weeks)
        self.lstm = nn.LSTM(weeks.shape[1] // STEPS, width, batch_first=True)
        self.dense = nn.Linear(2 * width, outputs)

    def forward(self, week: Tensor) -> Tensor:
        states, _ = self.lstm(self.scale(week).reshape(len(week), STEPS, -1))
        return self.dense(_pooled(states, 1)).squeeze(1)


class WeekCnnTcn(nn.Module):
    """Convolutions for local shapes, then dilated causal ones that see over two days back."""

    def __init__(self, weeks: Floats, width: int, outputs: int = 1) -> None:
        super().__init__()
        self.scale = LogScale(weeks)
        self.cnn = nn.Sequential(
            nn.Conv1d(1, width, 5, padding=2),
            nn.ReLU(),
            nn.Conv1d(width, width, 4, stride=4, bias=False),
            nn.BatchNorm1d(width),
            nn.ReLU(),
        )
        self.tcn = nn.Sequential(*(CausalBlock(width, dilation) for dilation in (1, 2, 4, 8)))
        self.dense = nn.Linear(2 * width, outputs)

    def forward(self, week: Tensor) -> Tensor:
        states = self.tcn(self.cnn(self.scale(week).unsqueeze(1)))
        return self.dense(_pooled(states, 2)).squeeze(1)


class CausalBlock(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            nn.ConstantPad1d((2 * dilation, 0), 0.0),
            nn.Conv1d(width, width, 3, dilation=dilation, bias=False),
            nn.BatchNorm1d(width),
            nn.ReLU(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.residual(x)


def _pooled(states: Tensor, time: int) -> Tensor:
    return torch.cat([states.mean(time), states.amax(time)], 1)
