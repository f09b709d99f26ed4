"""The first layer of every network that reads a week of kWh."""

import numpy as np
from torch import Tensor, nn

from meterwatch.core.arrays import Floats


class LogScale(nn.Module):
    """Log kWh, centred and scaled as the training weeks were. A constant share stolen then looks
    the same in a large home and a small one."""

    def __init__(self, weeks: Floats) -> None:
        super().__init__()
        self.floor = 0.05 * float(np.abs(weeks).mean()) or 1.0  # keeps a zero within reach
        logs = np.log(np.maximum(weeks, 0) + self.floor)
        self.centre, self.spread = float(logs.mean()), float(logs.std()) or 1.0

    def forward(self, kwh: Tensor) -> Tensor:
        return ((kwh.clamp(min=0) + self.floor).log() - self.centre) / self.spread
